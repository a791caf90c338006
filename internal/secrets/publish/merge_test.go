package publish

import (
	"maps"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// republish returns the Secret after a write. stored may be nil.
func republish(stored *corev1.Secret, key coder.Key, url string, templateKeys ...string) *corev1.Secret {
	owned := Owned{Owner: Owner{Owner: secrets.Owner{Kind: v1alpha1.OperatorTokenKind, Name: "t", UID: "uid"}, WantedName: "s"}}.With("s", stored)
	content := Content{URL: &url, Template: v1alpha1.SecretTemplate{Data: map[string]v1alpha1.DataTemplate{}}}
	for _, name := range templateKeys {
		content.Template.Data[name] = "text"
	}
	return merge(stored, owned.renderPublished(content, naming.Write{Name: "s", Key: key}))
}

// asReleased removes what eadcee5 did not write.
func asReleased(s *corev1.Secret) *corev1.Secret {
	delete(s.Annotations, v1alpha1.AnnotationContent)
	delete(s.Annotations, v1alpha1.AnnotationTemplateKeys)
	return s
}

// withTheirs adds a key, as somebody else would.
func withTheirs(s *corev1.Secret) *corev1.Secret {
	s.Data["theirs"] = []byte("x")
	return s
}

func TestOnlyTheProvidersOwnKeysAreRemoved(t *testing.T) {
	key := coder.GenerateKey()
	wiped := withTheirs(republish(nil, key, ""))
	wiped.Annotations = nil
	for name, tc := range map[string]struct {
		stored *corev1.Secret
		want   []string
	}{
		"Shared":           {withTheirs(republish(nil, key, "https://coder.test", "dropped")), []string{"kept", "theirs"}},
		"FromTheRelease":   {asReleased(republish(nil, key, "https://coder.test", "dropped")), []string{"kept"}},
		"AnnotationsWiped": {wiped, []string{"kept", "theirs"}},
	} {
		got := slices.Sorted(maps.Keys(republish(tc.stored, key, "", "kept").Data))
		want := coder.SortedSet(append(tc.want, v1alpha1.KeyToken, v1alpha1.KeyTokenID, v1alpha1.KeyDeploymentID, v1alpha1.KeyCoderSessionToken))
		if diff := gocmp.Diff(want, got); diff != "" {
			t.Errorf("%s: the keys: -want +got:\n%s", name, diff)
		}
	}
}

func TestASecretIsRevisedOnlyWhenTheProvidersKeysChangeUnderOneToken(t *testing.T) {
	const url, otherURL = "https://a.test", "https://b.test"
	key := coder.GenerateKey()
	first := func() *corev1.Secret { return republish(nil, key, url, "extra") }
	edited := first()
	edited.Data[v1alpha1.KeyURL], edited.Data["theirs"] = []byte(otherURL), []byte("x")
	for name, tc := range map[string]struct {
		after *corev1.Secret
		want  bool
	}{
		"New":                    {first(), false},
		"Repaired":               {republish(edited, key, url, "extra"), false},
		"Upgraded":               {republish(asReleased(first()), key, url, "extra"), false},
		"UpgradedWithTheirKey":   {republish(withTheirs(asReleased(first())), key, url, "extra"), false},
		"NewURL":                 {republish(first(), key, otherURL, "extra"), true},
		"NewURLWithTheUpgrade":   {republish(asReleased(first()), key, otherURL, "extra"), true},
		"KeyRemoved":             {republish(first(), key, url), true},
		"URLChangedBack":         {republish(republish(first(), key, otherURL, "extra"), key, url, "extra"), true},
		"NewTokenAfterARevision": {republish(republish(first(), key, otherURL), coder.GenerateKey(), otherURL), false},
	} {
		if got := tc.after.Annotations[v1alpha1.AnnotationRevised] == "true"; got != tc.want {
			t.Errorf("%s: revised is %t, want %t", name, got, tc.want)
		}
	}
}

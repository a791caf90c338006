package publish

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

var testOwner = Owner{
	Owner:      secrets.Owner{Kind: v1alpha1.TokenPublicationKind, Name: "coder", UID: "uid"},
	WantedName: "wanted",
	Composite:  &secrets.Owner{Kind: "ControlPlane", Name: "coder", UID: "plane"},
}

func TestASecretIsOursOnlyUnderTheNameThatWeGaveIt(t *testing.T) {
	type edit func(*corev1.Secret)
	copiedTo := func(name string) edit { return func(s *corev1.Secret) { s.Name = name } }
	withoutOwners := func(s *corev1.Secret) { s.OwnerReferences = nil }
	withoutAnnotations := func(s *corev1.Secret) { s.Annotations = nil }
	fromFirstRelease := func(s *corev1.Secret) { delete(s.Annotations, v1alpha1.AnnotationPublishedAs) }
	controlledBy := func(kind string, uid types.UID) edit {
		return func(s *corev1.Secret) {
			s.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "coder", UID: uid, Controller: new(true)}}
		}
	}
	composed := func(s *corev1.Secret) {
		s.Annotations = map[string]string{
			v1alpha1.AnnotationOwner: "ControlPlane/coder", "crossplane.io/composition-resource-name": "coder-published-secret-" + s.Name,
		}
		controlledBy("ControlPlane", "plane")(s)
	}

	cases := map[string]struct {
		writtenAs string
		edits     []edit
		want      bool
	}{
		"AsWritten":              {"wanted", nil, true},
		"EarlierName":            {"old", nil, true},
		"Restored":               {"old", []edit{withoutOwners}, true},
		"Stripped":               {"wanted", []edit{withoutAnnotations}, true},
		"Foreign":                {"wanted", []edit{withoutAnnotations, withoutOwners}, false},
		"ControlledByAnother":    {"wanted", []edit{controlledBy("ConfigMap", "other")}, false},
		"Copy":                   {"wanted", []edit{copiedTo("copy"), withoutOwners}, false},
		"CopyWithOwners":         {"wanted", []edit{copiedTo("copy")}, false},
		"CopyAtTheWantedName":    {"old", []edit{copiedTo("wanted"), withoutOwners}, false},
		"FirstRelease":           {"wanted", []edit{fromFirstRelease, withoutOwners}, true},
		"CopyWithoutAnnotations": {"wanted", []edit{copiedTo("copy"), withoutAnnotations}, false},
		"FirstReleaseCopy":       {"wanted", []edit{fromFirstRelease, copiedTo("copy"), withoutOwners}, false},
		"Composed":               {"wanted", []edit{composed}, true},
		"ComposedEarlierName":    {"old", []edit{composed}, true},
		"ComposedAndOrphaned":    {"wanted", []edit{composed, withoutOwners}, true},
		"ComposedCopy":           {"wanted", []edit{composed, copiedTo("copy")}, false},
		"ComposedByAnother":      {"wanted", []edit{composed, controlledBy("App", "other")}, false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			s := Owned{Owner: testOwner}.renderPublished(Content{}, naming.Write{Name: tc.writtenAs, Key: testKey()})
			for _, edit := range tc.edits {
				edit(s)
			}
			if got := testOwner.Owns(s); got != tc.want {
				t.Errorf("Owns() = %t", got)
			}
		})
	}
}

func TestAnEarlierNameOfTheFirstReleaseIsOursOnlyForAnOperatorToken(t *testing.T) {
	for kind, want := range map[string]bool{v1alpha1.OperatorTokenKind: true, v1alpha1.TokenPublicationKind: false} {
		owner := testOwner
		owner.Kind = kind
		s := Owned{Owner: owner}.renderPublished(Content{}, naming.Write{Name: "old", Key: testKey()})
		delete(s.Annotations, v1alpha1.AnnotationPublishedAs)
		if got := owner.Owns(s); got != want {
			t.Errorf("%s: Owns() = %t", kind, got)
		}
	}
}

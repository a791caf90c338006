package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// uptestExamples are the files that cluster/test/uptest.sh runs.
var uptestExamples = []string{"controlplane.yaml", "operatortoken.yaml"}

// An exampleManifest has the fields that the rules are about, from whichever kind has them.
type exampleManifest struct {
	Kind     string            `json:"kind"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		URL               string                   `json:"url"`
		ProviderConfigRef v1alpha1.ConfigReference `json:"providerConfigRef"`
		ForProvider       exampleUser              `json:"forProvider"`
		OperatorAccess    struct {
			Token exampleUser `json:"token"`
		} `json:"operatorAccess"`
		Grants []exampleUser `json:"grants"`
	} `json:"spec"`
}

// An exampleUser is a part of a manifest that names a Coder user.
type exampleUser struct {
	User v1alpha1.User `json:"user"`
}

// TestExamplesCanBeCommittedAsTheyAre checks that every example publishes Coder's URL, names its
// user's roles, and has no annotations for uptest unless uptest runs it.
func TestExamplesCanBeCommittedAsTheyAre(t *testing.T) {
	t.Parallel()
	examples := os.DirFS(harness.Path("examples"))
	err := fs.WalkDir(examples, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".yaml" {
			return err
		}
		text, err := fs.ReadFile(examples, file)
		if err != nil {
			return err
		}
		t.Run(file, func(t *testing.T) { exampleFollowsRules(t, file, string(text)) })
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func exampleFollowsRules(t *testing.T, file, text string) {
	runByUptest := slices.Contains(uptestExamples, file)
	// The annotations of uptest and of upjet are all under this domain.
	if !runByUptest && strings.Contains(text, "upbound.io/") {
		t.Errorf("it has annotations for uptest or upjet, which belong only in %v", uptestExamples)
	}
	for i, document := range strings.Split(text, "\n---\n") {
		var m exampleManifest
		if err := yaml.Unmarshal([]byte(document), &m); err != nil {
			t.Fatal(err)
		}
		err := errors.Join(m.hasURL(), m.hasRoles())
		if runByUptest && i == 0 {
			err = errors.Join(err, m.namesHooks())
		}
		if err != nil {
			t.Errorf("%s %s: %v", m.Kind, m.Metadata.Name, err)
		}
	}
}

func (m exampleManifest) hasURL() error {
	takesURL := slices.Contains([]string{"ControlPlane", "ProviderConfig", "ClusterProviderConfig"}, m.Kind)
	return harness.Expect(!takesURL || m.Spec.URL != "", "the %s has no url, want one for CODER_URL in its Secrets", m.Kind)
}

func (m exampleManifest) hasRoles() error {
	var users []exampleUser
	switch m.Kind {
	case "ControlPlane":
		users = []exampleUser{m.Spec.OperatorAccess.Token}
	case "OperatorToken":
		if m.Spec.ProviderConfigRef.Kind == "ProviderConfig" {
			users = []exampleUser{m.Spec.ForProvider}
		}
	case "ClusterProviderConfig":
		users = m.Spec.Grants
	}
	// An empty list is explicit. Only a missing list is nil.
	missing := slices.ContainsFunc(users, func(u exampleUser) bool { return u.User.Roles == nil })
	return harness.Expect(!missing, "the users are %+v, want user.roles in each, since leaving the user out gives an owner without saying so", users)
}

// namesHooks checks that uptest is told to run the same hooks as TestExamples.
func (m exampleManifest) namesHooks() error {
	var err error
	for annotation, hook := range map[string]string{"post-assert-hook": hookApplied, "pre-delete-hook": hookImported, "post-delete-hook": hookDeleted} {
		named := path.Join("examples", m.Metadata.Annotations["uptest.upbound.io/"+annotation])
		err = errors.Join(err, harness.Equal(annotation, named, hook))
	}
	return err
}

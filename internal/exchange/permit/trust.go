package permit

import (
	"maps"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// GitHubIssuer signs the identity tokens of GitHub Actions.
const GitHubIssuer = "https://token.actions.githubusercontent.com"

// Trust is a spec's trust, in the one form that the service knows.
type Trust struct {
	Issuer string
	// All the rules must hold.
	Rules []Rule
}

// A Rule holds if a claim is a string, and has one of some values.
type Rule struct {
	Claim string
	OneOf []string
}

// TrustOf says which claims each kind of trust stands for.
func TrustOf(spec v1alpha1.Trust) Trust {
	var t Trust
	switch {
	case spec.GitHub != nil:
		t.addGitHub(*spec.GitHub)
	case spec.GitLab != nil:
		t.addGitLab(*spec.GitLab)
	case spec.OIDC != nil:
		t.addOIDC(*spec.OIDC)
	}
	return t
}

func (t *Trust) require(claim string, oneOf ...string) {
	t.Rules = append(t.Rules, Rule{Claim: claim, OneOf: coder.SortedSet(oneOf)})
}

func (t *Trust) addGitHub(spec v1alpha1.GitHubTrust) {
	t.Issuer = GitHubIssuer
	t.require("repository_id", string(spec.RepositoryID))
	t.require("repository_owner_id", string(spec.OwnerID))
	t.require("event_name", spec.Events...)
	if len(spec.Refs) > 0 {
		t.require("ref", fullRefs(spec.Refs)...)
	}
	if spec.Environment != "" {
		t.require("environment", spec.Environment)
	}
}

func (t *Trust) addGitLab(spec v1alpha1.GitLabTrust) {
	t.Issuer = string(spec.Issuer)
	t.require("project_id", string(spec.ProjectID))
	// A merge request's pipeline can run a fork's code under the project's ID, and so can its child pipelines.
	sources := []string{"push", "web", "schedule", "api", "trigger", "pipeline"}
	if len(spec.Refs) > 0 {
		sources = append(sources, "parent_pipeline")
		// The claim ref does not tell a branch from a tag of the same name.
		t.require("ref_path", fullRefs(spec.Refs)...)
		t.require("ref_protected", "true")
	}
	if spec.Environment != "" {
		t.require("environment", spec.Environment)
		t.require("environment_protected", "true")
	}
	t.require("pipeline_source", sources...)
}

func (t *Trust) addOIDC(spec v1alpha1.OIDCTrust) {
	t.Issuer = string(spec.Issuer)
	t.require("sub", spec.Subject)
	for _, claim := range slices.Sorted(maps.Keys(spec.Claims)) {
		t.require(claim, string(spec.Claims[claim]))
	}
}

func fullRefs(refs v1alpha1.Refs) []string {
	full := make([]string, len(refs))
	for i, ref := range refs {
		if full[i] = ref; !strings.HasPrefix(ref, "refs/") {
			full[i] = "refs/heads/" + ref
		}
	}
	return full
}

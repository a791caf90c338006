package v1alpha1

import "encoding/json"

// Trust says whose identity tokens are accepted. Every value is compared exactly: there are no patterns.
//
// +kubebuilder:validation:XValidation:rule="[has(self.github), has(self.gitlab), has(self.oidc)].filter(isSet, isSet).size() == 1",message="set exactly one of github, gitlab and oidc"
type Trust struct {
	// The jobs of one repository in GitHub Actions. Set refs, environment or both.
	// +optional
	GitHub *GitHubTrust `json:"github,omitempty"`

	// The jobs of one project in GitLab CI, except a merge request's pipelines. Set refs,
	// environment or both.
	// +optional
	GitLab *GitLabTrust `json:"gitlab,omitempty"`

	// One subject of any other issuer, such as a Kubernetes service account.
	// +optional
	OIDC *OIDCTrust `json:"oidc,omitempty"`
}

// GitHubTrust goes by IDs, since someone else can take over a name.
//
// +kubebuilder:validation:XValidation:rule="has(self.refs) || has(self.environment)",message="set refs or environment, or anyone who may push a branch would get tokens"
type GitHubTrust struct {
	// The repository's numeric ID, which stays when it is renamed.
	RepositoryID NumericID `json:"repositoryID"`

	// The numeric ID of the organization or the user that owns the repository.
	OwnerID NumericID `json:"ownerID"`

	// The refs that a job may run for, such as refs/heads/main. A name without refs/ is a branch.
	// If you leave this out, a job on any ref gets tokens, unless the environment's own rules stop
	// it.
	// +optional
	Refs Refs `json:"refs,omitempty"`

	// The deployment environment that a job must run in. If you leave this out, any job on one of
	// the refs gets tokens.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	Environment string `json:"environment,omitempty"`

	// The events that may have started the workflow. The default is push, workflow_dispatch and
	// schedule. It leaves out those that an outsider can cause on the default branch, such as
	// pull_request_target and issue_comment.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={push, workflow_dispatch, schedule}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:Pattern=`^[a-z_]+$`
	Events []string `json:"events,omitempty"`
}

// GitLabTrust accepts only protected refs and environments, and no pipeline of a merge request.
//
// +kubebuilder:validation:XValidation:rule="has(self.refs) || has(self.environment)",message="set refs or environment, or anyone who may push a branch would get tokens"
type GitLabTrust struct {
	// The URL of the GitLab server. The default is https://gitlab.com.
	// +optional
	// +kubebuilder:default="https://gitlab.com"
	Issuer IssuerURL `json:"issuer,omitempty"`

	// The project's numeric ID, which stays when it is renamed.
	ProjectID NumericID `json:"projectID"`

	// The protected refs that a job may run for, such as refs/heads/main. A name without refs/ is
	// a branch. If you leave this out, a job in the environment gets tokens on any ref, even an
	// unprotected one.
	// +optional
	Refs Refs `json:"refs,omitempty"`

	// The protected environment that a job must run in. If you leave this out, any job on one of
	// the refs gets tokens.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	Environment string `json:"environment,omitempty"`
}

// OIDCTrust names one subject of one issuer.
//
// +kubebuilder:validation:XValidation:rule="!(self.issuer.lowerAscii() + '/').startsWith('https://token.actions.githubusercontent.com/')",message="use trust.github for GitHub's issuer, since a repository's name can be taken over",fieldPath=".issuer"
type OIDCTrust struct {
	// The issuer's URL, exactly as in the identity token's claim iss.
	Issuer IssuerURL `json:"issuer"`

	// The identity token's claim sub, such as system:serviceaccount:team:ci.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Subject string `json:"subject"`

	// Further claims that must have these values. Each must be a string at the top level of the token.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	// +kubebuilder:validation:XValidation:rule="self.all(name, size(name) <= 256)",message="a claim's name has at most 256 characters"
	Claims map[string]ClaimValue `json:"claims,omitempty"`
}

// A ClaimValue is the value of a claim.
//
// +kubebuilder:validation:MaxLength=1024
type ClaimValue string

// An IssuerURL identifies an issuer of identity tokens.
//
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule="self.matches('^https://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')",message="must be an https URL without credentials, query or fragment"
type IssuerURL string

// Refs are Git refs, such as refs/heads/main or refs/tags/v1. A name without refs/ is that of a branch.
//
// +listType=atomic
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=64
// +kubebuilder:validation:items:MaxLength=255
// +kubebuilder:validation:items:XValidation:rule="self.matches('^[^*?[:space:]]+$')",message="must be one ref, such as refs/heads/main; there are no patterns"
type Refs []string

// A NumericID may be written as a number or as a string.
//
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Pattern=`^[1-9][0-9]{0,18}$`
type NumericID string

// UnmarshalJSON takes both spellings.
func (id *NumericID) UnmarshalJSON(data []byte) error {
	var number json.Number
	err := json.Unmarshal(data, &number)
	*id = NumericID(number)
	return err
}

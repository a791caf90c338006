package v1alpha1

// DefaultOrganization stands for Coder's default organization, whatever its name.
const DefaultOrganization = "default"

// DefaultUser is the name of a user that gives none.
const DefaultUser = "crossplane-operator"

// An empty list of roles means something else than none, and must survive a round trip.
// Hence omitzero and not omitempty. cmd/generate/users.go has the rules on when it may be left out.

// A UserType is a kind of Coder user.
//
// +kubebuilder:validation:Enum=System;Regular
type UserType string

// The kinds of user.
const (
	UserTypeSystem  UserType = "System"
	UserTypeRegular UserType = "Regular"
)

// A User is a Coder user that the provider creates.
type User struct {
	// The username. The default is crossplane-operator. Resources that give the same name share
	// one Coder user.
	// +optional
	// +kubebuilder:default=crossplane-operator
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$')",message="must be letters and digits, with single hyphens between them"
	// +kubebuilder:validation:XValidation:rule="!(self.lowerAscii() in ['me', 'new', 'create', 'prebuilds'])",message="me, new, create and prebuilds are reserved by Coder"
	Name string `json:"name,omitempty"`

	// A System user, the default, is hidden in Coder and cannot run coder login. A Regular
	// user is an ordinary account whose password nobody knows. A user's type cannot
	// change.
	// +optional
	Type UserType `json:"type,omitempty"`

	// Site-wide roles, such as owner, template-admin, user-admin or auditor. Write [] for a plain
	// member. The field is required, except in a token that takes its user from a grant.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Roles []string `json:"roles,omitzero"`

	// The organizations that the user is a member of. By default it is a plain member of Coder's
	// default organization.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={{name: default}}
	// +kubebuilder:validation:MaxItems=32
	Organizations []Membership `json:"organizations,omitzero"`
}

// A Membership makes a user a member of one organization.
type Membership struct {
	// The organization's name. "default" is Coder's default organization.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`

	// Roles in the organization, such as organization-admin. Without any, the user is a plain
	// member.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Roles []string `json:"roles,omitzero"`
}

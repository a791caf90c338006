package v1alpha1

// OperatorTokenParameters say which token is wanted, and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.deploymentID) ? has(oldSelf.deploymentID) && self.deploymentID == oldSelf.deploymentID : !has(oldSelf.deploymentID)",message="deploymentID cannot be changed, added or removed; create another OperatorToken"
type OperatorTokenParameters struct {
	// The ID of the Coder deployment that the token is for. If unset, the OperatorToken stays with
	// the Coder deployment of its first token. It cannot be changed, added or removed later.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	DeploymentID string `json:"deploymentID,omitempty"`

	TokenSettings `json:",inline"`
}

// The limits on the three durations are CEL rules that are too long to write by
// hand. cmd/generate/rules.go adds them to every schema with these fields.

// TokenSettings say what a token may do and how long it lives.
type TokenSettings struct {
	// The Coder user that the token acts as. Under a ProviderConfig or a ControlPlane's own
	// database, leaving it out gives crossplane-operator, an owner of the site. Under a
	// ClusterProviderConfig, leave it out or give only its name to get the user of the namespace's
	// grant. Changing its name rotates the token. Changing its roles or organizations changes the
	// user in Coder, once all the user's OperatorTokens ask for the same.
	// +optional
	User User `json:"user,omitzero"`

	// The Coder API key scopes that limit what the token may do. The default, coder:all, limits
	// nothing: the token may do all that its user may. A change rotates the token.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"coder:all"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Scopes []string `json:"scopes,omitzero"`

	// The Coder resources that the token may access, each as type:UUID. Either part may be *. The
	// default, *:*, limits nothing. A change rotates the token.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"*:*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=100
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([*]|[a-z][a-z0-9_]*):([*]|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$')",message="must be type:UUID, such as template:* or *:*"
	AllowList []string `json:"allowList,omitzero"`

	// How long each token lives, from 30s to 3650d. The default is 168h, which is 7 days. The
	// units are s, m, h, d, w, and y for 365 days. A grant's maxDuration can shorten it. Using a
	// token does not extend its life.
	// +optional
	// +kubebuilder:default="168h"
	Duration Duration `json:"duration,omitempty"`

	// How long before its expiry a token is replaced. The default is a third
	// of duration.
	// +optional
	RenewBefore Duration `json:"renewBefore,omitempty"`

	// How long a replaced token stays valid after the new one is published. A hold keeps it valid
	// for longer. The default is 24h, or half of renewBefore if that is less.
	// +optional
	Overlap Duration `json:"overlap,omitempty"`

	// A time such as 2027-01-31T09:00:00Z. When it comes, the provider replaces any token created
	// up to then. The old token stays valid for the overlap, and for as long as something holds
	// it.
	// +optional
	RotateAt Time `json:"rotateAt,omitempty"`

	// A time such as 2027-01-31T09:00:00Z. When it comes, the provider revokes every token created
	// up to then, even a held one, and publishes a new token. It also ends the user's other keys,
	// as otherKeys says. Removing the field afterwards undoes nothing.
	// +optional
	RevokeAt Time `json:"revokeAt,omitempty"`

	// What happens to the user's keys that no OperatorToken minted, such as sessions and
	// workspaces' keys. By default, revokeAt also revokes those created up to its time, and
	// deleting the user's last OperatorToken revokes all but those of running workspaces. With
	// Revoke, the deletion ends those of running workspaces too, and waits until all are gone.
	// With Keep, both revokeAt and a deletion leave them valid.
	// +optional
	OtherKeys OtherKeysPolicy `json:"otherKeys,omitempty"`
}

// An OtherKeysPolicy says what happens to a user's keys that no OperatorToken minted.
//
// +kubebuilder:validation:Enum=Keep;Revoke
type OtherKeysPolicy string

// The policies for other keys.
const (
	OtherKeysKeep   OtherKeysPolicy = "Keep"
	OtherKeysRevoke OtherKeysPolicy = "Revoke"
)

// A SecretTemplate adds metadata and keys to a published Secret.
type SecretTemplate struct {
	// Labels to add. An OperatorToken also puts them on the Secret of each token.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('coder.crossplane.io/'))",message="keys under coder.crossplane.io/ are reserved"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="each key must be a label key, such as team or example.org/team"
	Labels map[string]LabelValue `json:"labels,omitempty"`

	// Annotations to add.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('coder.crossplane.io/'))",message="keys under coder.crossplane.io/ are reserved"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="each key must be an annotation key, such as note or example.org/note"
	Annotations map[string]AnnotationValue `json:"annotations,omitempty"`

	// Keys to add. A value can use the placeholders {{.token}}, {{.tokenID}}, {{.url}} and
	// {{.deploymentID}}. Add the function toJson to get a quoted string.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Data map[string]DataTemplate `json:"data,omitempty"`
}

// A DataTemplate is the template for one key of a published Secret.
//
// +kubebuilder:validation:MaxLength=8192
type DataTemplate string

// A LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule="self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')",message="must be letters, digits, -, _ and ., and start and end with a letter or digit"
type LabelValue string

// An AnnotationValue is the value of an annotation.
//
// +kubebuilder:validation:MaxLength=2048
type AnnotationValue string

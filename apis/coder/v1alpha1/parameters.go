package v1alpha1

// OperatorTokenParameters say which token is wanted, and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.deploymentID) ? has(oldSelf.deploymentID) && self.deploymentID == oldSelf.deploymentID : !has(oldSelf.deploymentID)",message="deploymentID cannot be changed, added or removed; create another OperatorToken"
type OperatorTokenParameters struct {
	// The Coder deployment that the token is for. Without it, the first
	// deployment in which a token is minted or adopted is kept. Immutable.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	DeploymentID string `json:"deploymentID,omitempty"`

	TokenSettings `json:",inline"`
}

// CEL's duration() knows no days, so each rule below turns a Duration into
// seconds in two parts: the days before the "d", and the rest after it. Each
// lets a malformed value pass, which Duration's own rule refuses in plain words.

// TokenSettings say what a token may do and how long it lives.
//
// +kubebuilder:validation:XValidation:rule="!self.duration.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || ((self.duration.contains('d') ? int(self.duration.substring(0, self.duration.indexOf('d'))) * 86400 : 0) + duration('0s' + self.duration.substring(self.duration.indexOf('d') + 1)).getSeconds()) >= 30",message="duration must be at least 30s",fieldPath=".duration"
// +kubebuilder:validation:XValidation:rule="!self.duration.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || ((self.duration.contains('d') ? int(self.duration.substring(0, self.duration.indexOf('d'))) * 86400 : 0) + duration('0s' + self.duration.substring(self.duration.indexOf('d') + 1)).getSeconds()) <= 3650 * 86400",message="duration must be at most 3650d",fieldPath=".duration"
// +kubebuilder:validation:XValidation:rule="!has(self.renewBefore) || !self.renewBefore.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || ((self.renewBefore.contains('d') ? int(self.renewBefore.substring(0, self.renewBefore.indexOf('d'))) * 86400 : 0) + duration('0s' + self.renewBefore.substring(self.renewBefore.indexOf('d') + 1)).getSeconds()) >= 1",message="renewBefore must be at least 1s",fieldPath=".renewBefore"
// +kubebuilder:validation:XValidation:rule="!has(self.renewBefore) || !self.renewBefore.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || !self.duration.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || ((self.renewBefore.contains('d') ? int(self.renewBefore.substring(0, self.renewBefore.indexOf('d'))) * 86400 : 0) + duration('0s' + self.renewBefore.substring(self.renewBefore.indexOf('d') + 1)).getSeconds()) < ((self.duration.contains('d') ? int(self.duration.substring(0, self.duration.indexOf('d'))) * 86400 : 0) + duration('0s' + self.duration.substring(self.duration.indexOf('d') + 1)).getSeconds())",message="renewBefore must be shorter than duration",fieldPath=".renewBefore"
// +kubebuilder:validation:XValidation:rule="!has(self.overlap) || !self.overlap.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || !self.duration.matches('^([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$') || ((self.overlap.contains('d') ? int(self.overlap.substring(0, self.overlap.indexOf('d'))) * 86400 : 0) + duration('0s' + self.overlap.substring(self.overlap.indexOf('d') + 1)).getSeconds()) <= ((self.duration.contains('d') ? int(self.duration.substring(0, self.duration.indexOf('d'))) * 86400 : 0) + duration('0s' + self.duration.substring(self.duration.indexOf('d') + 1)).getSeconds())",message="overlap must not be longer than duration",fieldPath=".overlap"
type TokenSettings struct {
	// The user that owns the token. Another name rotates the token.
	// +optional
	// +kubebuilder:default={}
	User User `json:"user,omitzero"`

	// Coder's API key scopes. A change rotates the token.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"coder:all"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Scopes []string `json:"scopes,omitzero"`

	// The resources that the token may touch, each as type:UUID. Either part
	// may be *. A change rotates the token.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"*:*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=100
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([*]|[a-z][a-z0-9_]*):([*]|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$')",message="must be type:UUID, such as template:* or *:*"
	AllowList []string `json:"allowList,omitzero"`

	// How long each token lives, from 30s to 3650d. Use does not extend it.
	// +optional
	// +kubebuilder:default="168h"
	Duration Duration `json:"duration,omitempty"`

	// How long before its expiry a token is replaced. The default is a third
	// of duration.
	// +optional
	RenewBefore Duration `json:"renewBefore,omitempty"`

	// How long a replaced token stays valid when nothing holds it. The default
	// is 24h, or half of renewBefore if that is less.
	// +optional
	Overlap Duration `json:"overlap,omitempty"`

	// Replaces tokens created up to this time, with overlap and holds.
	// +optional
	RotateAt Time `json:"rotateAt,omitempty"`

	// Revokes tokens created up to this time, whatever holds them, and
	// publishes a new one. Removing the field afterwards undoes nothing.
	// +optional
	RevokeAt Time `json:"revokeAt,omitempty"`
}

// A SecretTemplate adds metadata to a published Secret.
type SecretTemplate struct {
	// Labels to add.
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
}

// A LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule="self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')",message="must be letters, digits, -, _ and ., and start and end with a letter or digit"
type LabelValue string

// An AnnotationValue is the value of an annotation.
//
// +kubebuilder:validation:MaxLength=2048
type AnnotationValue string

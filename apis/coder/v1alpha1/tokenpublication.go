package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A TokenPublication keeps the current token of an OperatorToken in a Secret. Use it
// for a second Secret, or for a Secret with additional keys. A ControlPlane composes one,
// so that its Secret keeps its name when the database moves.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="SECRET",type=string,JSONPath=".spec.secretName"
// +kubebuilder:printcolumn:name="TOKEN-ID",type=string,JSONPath=".status.tokenID"
// +kubebuilder:printcolumn:name="EXPIRES",type=string,JSONPath=".status.expiresAt"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type TokenPublication struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which token to publish, and in which Secret.
	Spec TokenPublicationSpec `json:"spec"`
	// Which token is in the Secret.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status TokenPublicationStatus `json:"status,omitzero"`
}

// TokenPublicationSpec says which token to publish, and how.
type TokenPublicationSpec struct {
	// The OperatorToken, in the same namespace. If you change it, the Secret keeps getting
	// the earlier OperatorToken's token until the new OperatorToken is ready.
	TokenRef TokenReference `json:"tokenRef"`

	// The name of the Secret. If you change it, the old Secret is kept up to date for the
	// length of the OperatorToken's overlap.
	SecretName ObjectName `json:"secretName"`

	// Labels, annotations and further keys for the Secret.
	// +optional
	SecretTemplate SecretTemplate `json:"secretTemplate,omitzero"`
}

// A TokenReference names an OperatorToken in the same namespace.
type TokenReference struct {
	// The OperatorToken's name.
	Name ObjectName `json:"name"`
}

// TokenPublicationStatus describes the published token.
type TokenPublicationStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// The metadata.generation that this status is about. It is -1 until the provider
	// first reports, so that tools such as Flux wait for that.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The OperatorToken whose token is in the Secret. After tokenRef changes, it differs
	// until the new OperatorToken is ready.
	TokenName string `json:"tokenName,omitempty"`
	// The ID of the published token. Absent if that token is no longer valid.
	TokenID string `json:"tokenID,omitempty"`
	// The Coder deployment that the published token belongs to.
	DeploymentID string `json:"deploymentID,omitempty"`
	// When the published token expires.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// The Secret that has the token. It stays at the earlier name while someone else's
	// Secret has the name in the spec.
	SecretName string `json:"secretName,omitempty"`
	// The UID of that Secret.
	SecretUID types.UID `json:"secretUID,omitempty"`
	// True while the condition Healthy only repeats a problem of the OperatorToken. The
	// warning and the alert are then the OperatorToken's.
	RepeatsTokenProblem bool `json:"repeatsTokenProblem,omitempty"`
}

// TokenPublicationList is a list of TokenPublications.
//
// +kubebuilder:object:root=true
type TokenPublicationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TokenPublication `json:"items"`
}

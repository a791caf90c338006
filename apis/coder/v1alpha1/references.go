package v1alpha1

// An ObjectName is the name of a Kubernetes object.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",message="must be a Kubernetes name: lower-case letters, digits, hyphens and dots"
type ObjectName string

// A NamespaceName is the name of a namespace.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="must be a namespace's name"
type NamespaceName string

// A SecretReference names a Secret in the same namespace.
type SecretReference struct {
	// The Secret's name.
	Name ObjectName `json:"name"`
}

// A SecretKeyReference names a Secret in the same namespace, and optionally a key.
type SecretKeyReference struct {
	SecretReference `json:",inline"`

	// The key to read.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
}

// A ClusterSecretReference names a Secret in any namespace.
type ClusterSecretReference struct {
	SecretReference `json:",inline"`

	// The Secret's namespace.
	Namespace NamespaceName `json:"namespace"`
}

// A ClusterSecretKeyReference names a Secret in any namespace, and optionally a key.
type ClusterSecretKeyReference struct {
	SecretKeyReference `json:",inline"`

	// The Secret's namespace.
	Namespace NamespaceName `json:"namespace"`
}

// A URL is the address of a Coder server.
//
// +kubebuilder:validation:MaxLength=2048
// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')",message="must be an http or https URL without credentials, query or fragment"
type URL string

package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	upjet "github.com/crossplane/upjet/v2/apis/configuration/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A ProviderConfig leads the OperatorTokens of its namespace to Coder's
// database, and reports which deployment it finds there.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,provider,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="DEPLOYMENT",type=string,JSONPath=".status.deploymentID"
// +kubebuilder:printcolumn:name="SCHEMA",type=integer,JSONPath=".status.schemaVersion"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message",priority=1
type ProviderConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ProviderConfigSpec `json:"spec"`
	// +optional
	Status ProviderConfigStatus `json:"status,omitzero"`
}

// ProviderConfigSpec is the wanted state of a ProviderConfig.
type ProviderConfigSpec struct {
	// How to reach Coder's database.
	Database Database `json:"database"`

	ConfigOptions `json:",inline"`
}

// A Database is reached with Secrets of the same namespace.
type Database struct {
	// The Secret with the connection string. Without a key, url and uri are
	// tried, and then separate keys for host, port, user and password.
	SecretRef SecretKeyReference `json:"secretRef"`

	DatabaseOverrides `json:",inline"`

	// The authorities that may sign the server's certificate. The key is
	// ca.crt unless another is given.
	// +optional
	CASecretRef *SecretKeyReference `json:"caSecretRef,omitempty"`

	// A client certificate, in the keys tls.crt and tls.key.
	// +optional
	ClientCertSecretRef *SecretReference `json:"clientCertSecretRef,omitempty"`
}

// DatabaseOverrides take the place of what the Secret says.
type DatabaseOverrides struct {
	// The database's name. It overrides the Secret.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`

	// PostgreSQL's sslmode. It overrides the Secret. Where neither has one it
	// is require, as for Coder.
	// +optional
	// +kubebuilder:validation:Enum=disable;allow;prefer;require;verify-ca;verify-full
	SSLMode string `json:"sslMode,omitempty"`
}

// ServerURLs are the addresses of the Coder server.
type ServerURLs struct {
	// Coder's address. It is published beside the token and never called.
	// +optional
	URL URL `json:"url,omitempty"`

	// Ready only while the Coder at this address reports the database's
	// deployment ID.
	// +optional
	VerifyURL URL `json:"verifyURL,omitempty"`
}

// ConfigOptions are common to both kinds of config.
type ConfigOptions struct {
	ServerURLs `json:",inline"`

	// The back-off after failures. By default it starts at 1s, and grows to 10s
	// for a database that cannot be used and to 30s for anything else. Delays
	// are in h, m and s: write 24h and not 1d.
	// +optional
	ReconciliationPolicy *upjet.ReconciliationPolicy `json:"reconciliationPolicy,omitempty"`
}

// ProviderConfigStatus says what a config leads to.
type ProviderConfigStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// The ID of the Coder deployment in the database.
	DeploymentID string `json:"deploymentID,omitempty"`
	// The last migration that Coder has applied to it.
	SchemaVersion int64 `json:"schemaVersion,omitempty"`
	// A fingerprint of the connection that this status is about. It is keyed
	// by the Secret's UID, so it says nothing about the password.
	ObservedConnection string `json:"observedConnection,omitempty"`
}

// ProviderConfigList is a list of ProviderConfigs.
//
// +kubebuilder:object:root=true
type ProviderConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProviderConfig `json:"items"`
}

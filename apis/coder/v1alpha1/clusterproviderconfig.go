package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A ClusterProviderConfig says how to reach Coder's database, and which namespaces may have
// tokens from it. Those namespaces never see its credentials. The one named default serves
// each OperatorToken and TokenExchange that names no config.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories={crossplane,provider,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="HEALTHY",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].status"
// +kubebuilder:printcolumn:name="SCHEMA",type=integer,JSONPath=".status.schemaVersion"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="DEPLOYMENT",type=string,JSONPath=".status.deploymentID",priority=1
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message",priority=1
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type ClusterProviderConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// How to reach Coder's database and its server, and who may have tokens.
	Spec ClusterProviderConfigSpec `json:"spec"`
	// Which database the config points to, and which keys are valid there.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status ProviderConfigStatus `json:"status,omitzero"`
}

// ClusterProviderConfigSpec is the wanted state of a ClusterProviderConfig.
type ClusterProviderConfigSpec struct {
	// How to reach Coder's database.
	Database ClusterDatabase `json:"database"`

	ConfigOptions `json:",inline"`

	// The Secret with the certificate authorities that may sign the certificate at
	// verifyURL, instead of the public ones. The default key is ca.crt.
	// +optional
	VerifyCASecretRef *VerifyCAReference `json:"verifyCASecretRef,omitempty"`

	// Which namespaces may have tokens, and for which user. An empty list allows nobody.
	// Withdrawing a grant revokes the tokens that it allowed. A grant does not limit a token's
	// scopes or allow list.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Grants []Grant `json:"grants,omitempty"`
}

// A ClusterDatabase says how to reach a database, with Secrets in any namespace.
//
// +kubebuilder:validation:XValidation:rule="has(self.secretRef) || has(self.awsIAM)",message="set secretRef, or awsIAM with host and user",fieldPath=".secretRef"
// +kubebuilder:validation:XValidation:rule="!has(self.awsIAM) || has(self.secretRef) || has(self.host) && has(self.user)",message="without secretRef, awsIAM needs host and user",fieldPath=".awsIAM"
// +kubebuilder:validation:XValidation:rule="!has(self.awsIAM) || !has(self.sslMode) || self.sslMode == 'verify-full'",message="awsIAM needs the sslMode verify-full",fieldPath=".awsIAM"
// +kubebuilder:validation:XValidation:rule="!has(self.awsIAM) || !has(self.passwordKey)",message="awsIAM uses no password, so leave passwordKey out",fieldPath=".awsIAM"
type ClusterDatabase struct {
	// The Secret with the connection string. If no key is given, the provider tries
	// the keys url and uri, and then separate keys for host, port, user and password.
	// It is required, except with awsIAM.
	// +optional
	SecretRef ClusterSecretKeyReference `json:"secretRef,omitzero"`

	DatabaseOverrides `json:",inline"`

	// Log in to Amazon RDS through IAM, as the AWS identity of the provider's pod. No password
	// is used, and the sslMode is verify-full.
	// +optional
	AWSIAM *AWSIAM `json:"awsIAM,omitempty"`

	// The Secret with the certificate authorities that may sign the server's
	// certificate. The default key is ca.crt.
	// +optional
	CASecretRef *ClusterSecretKeyReference `json:"caSecretRef,omitempty"`

	// The Secret with a client certificate, in the keys tls.crt and tls.key.
	// +optional
	ClientCertSecretRef *ClusterSecretReference `json:"clientCertSecretRef,omitempty"`
}

// AWSIAM says how to sign a login to Amazon RDS.
type AWSIAM struct {
	// The region of the database, such as eu-west-1.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z]+(-[a-z]+)+-[0-9]+$')",message="must be the name of an AWS region, such as eu-west-1"
	Region string `json:"region"`
}

// A VerifyCAReference names a Secret, by default beside the database's Secret.
type VerifyCAReference struct {
	SecretKeyReference `json:",inline"`

	// The Secret's namespace. The default is the namespace of database.secretRef. If the config
	// has no database.secretRef, this field is required.
	// +optional
	Namespace NamespaceName `json:"namespace,omitempty"`
}

// A Grant lets namespaces have tokens.
type Grant struct {
	// Names of namespaces, or * for all.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$`
	// +kubebuilder:validation:items:XValidation:rule="self == '*' || !self.contains('*')",message="must be a namespace's name, or * alone"
	Namespaces []string `json:"namespaces"`

	// The only user for which these namespaces may have tokens. A token that lists no roles
	// gets this user, and follows its edits. One that lists roles must match the name, type,
	// roles and organizations. Set either this or anyUser.
	// +optional
	User *User `json:"user,omitempty"`

	// If true, these namespaces may have tokens of a user with any name and roles, including
	// owner. Each token must then list its user's roles. A new grant needs either this or user. An
	// older grant that has neither allows any user.
	// +optional
	AnyUser *bool `json:"anyUser,omitempty"`

	// The longest life of a new token under this grant, at least 30s. Without it, a token may live
	// for ten years. A longer duration is shortened to this. If several grants allow a token, the
	// longest limit applies. Existing tokens keep their expiry.
	// +optional
	MaxDuration Duration `json:"maxDuration,omitempty"`

	// If true, these namespaces may also have TokenExchanges, and so choose which jobs outside the
	// cluster get tokens. The default is false. Taking it away revokes the tokens that those
	// TokenExchanges have issued.
	// +optional
	Exchange bool `json:"exchange,omitempty"`
}

// ClusterProviderConfigList is a list of ClusterProviderConfigs.
//
// +kubebuilder:object:root=true
type ClusterProviderConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterProviderConfig `json:"items"`
}

package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	upjet "github.com/crossplane/upjet/v2/apis/configuration/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A ProviderConfig tells the OperatorTokens and TokenExchanges of its namespace how to reach
// Coder's database, and reports which Coder deployment it finds there. It has no grants, so
// they may ask for any roles, including owner.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,provider,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="HEALTHY",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].status"
// +kubebuilder:printcolumn:name="SCHEMA",type=integer,JSONPath=".status.schemaVersion"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="DEPLOYMENT",type=string,JSONPath=".status.deploymentID",priority=1
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message",priority=1
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type ProviderConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// How to reach Coder's database and its server.
	Spec ProviderConfigSpec `json:"spec"`
	// Which database the config points to, and which keys are valid there.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status ProviderConfigStatus `json:"status,omitzero"`
}

// ProviderConfigSpec is the wanted state of a ProviderConfig.
type ProviderConfigSpec struct {
	// How to reach Coder's database.
	Database Database `json:"database"`

	ConfigOptions `json:",inline"`

	// The Secret with the certificate authorities that may sign the certificate at
	// verifyURL, instead of the public ones. The default key is ca.crt.
	// +optional
	VerifyCASecretRef *SecretKeyReference `json:"verifyCASecretRef,omitempty"`
}

// A Database says how to reach a database, with Secrets in the same namespace.
type Database struct {
	// The Secret with the connection string. If no key is given, the provider tries
	// the keys url and uri, and then separate keys for host, port, user and password.
	SecretRef SecretKeyReference `json:"secretRef"`

	DatabaseOverrides `json:",inline"`

	// The Secret with the certificate authorities that may sign the server's
	// certificate. The default key is ca.crt.
	// +optional
	CASecretRef *SecretKeyReference `json:"caSecretRef,omitempty"`

	// The Secret with a client certificate, in the keys tls.crt and tls.key.
	// +optional
	ClientCertSecretRef *SecretReference `json:"clientCertSecretRef,omitempty"`
}

// DatabaseOverrides override and add to what the Secret says.
type DatabaseOverrides struct {
	// The server's name or IP address. It overrides the Secret. If host or port differs
	// from the Secret, the password is never sent in clear text.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9_][-A-Za-z0-9_.]*$') || isIP(self)",message="must be a host name or an IP address, such as postgres or db.example.org; the port has a field of its own"
	Host string `json:"host,omitempty"`

	// The server's port. It overrides the Secret. If neither sets it, it is 5432.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// The database role to log in as. It overrides the Secret.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	User string `json:"user,omitempty"`

	// The key of the Secret that has the password, whatever it is called. It overrides the
	// password in a connection string.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	PasswordKey string `json:"passwordKey,omitempty"`

	// The database's name. It overrides the Secret. If neither sets it, it is the Secret's user
	// name.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`

	// PostgreSQL's sslmode. It overrides the Secret. If neither sets it, it is require, as it is
	// for Coder. That mode encrypts, but checks the server's certificate only if a certificate
	// authority is given, as in caSecretRef.
	// +optional
	// +kubebuilder:validation:Enum=disable;allow;prefer;require;verify-ca;verify-full
	SSLMode string `json:"sslMode,omitempty"`

	// Earlier addresses of the database whose servers are gone for good, each as
	// host:port/name. If such an address does not answer, the provider gives up revoking
	// tokens there.
	// +optional
	RetiredAddresses *Addresses `json:"retiredAddresses,omitempty"`
}

// Addresses name databases. A field has them behind a pointer, which keeps its
// struct comparable.
//
// +listType=atomic
// +kubebuilder:validation:MaxItems=32
// +kubebuilder:validation:items:MaxLength=2400
// +kubebuilder:validation:items:XValidation:rule="self.matches('^[^/@[:space:]]+:[0-9]{1,5}/.+$')",message="must be host:port/name, such as db.example.org:5432/coder"
type Addresses []string

// ServerURLs are the addresses of the Coder server.
type ServerURLs struct {
	// The URL at which clients reach Coder. It is published beside the token. When it changes, and
	// during a move to another database, the provider asks the Coder there which database it runs on.
	// +optional
	URL URL `json:"url,omitempty"`

	// A URL at which the provider can reach Coder. If it is set, the config is ready
	// only while that Coder reports the same deployment ID as the database.
	// +optional
	VerifyURL URL `json:"verifyURL,omitempty"`
}

// ConfigOptions are common to both kinds of config.
type ConfigOptions struct {
	ServerURLs `json:",inline"`

	// How long to wait before a retry. By default the delay starts at 1s, and grows to 10s for a
	// database that cannot be used and to 30s for anything else. Delays are in h, m and s: write
	// 24h and not 1d.
	// +optional
	ReconciliationPolicy *upjet.ReconciliationPolicy `json:"reconciliationPolicy,omitempty"`

	// IDs of keys to revoke. An ID is the ten characters before a key's hyphen. Each may be any
	// key of a user that the provider created, whether or not a resource has it. A person's key is
	// never revoked. Removing an ID undoes nothing.
	// +optional
	RevokeKeys *KeyIDs `json:"revokeKeys,omitempty"`
}

// ProviderConfigStatus says which database a config points to, and which keys are valid there.
type ProviderConfigStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// The metadata.generation that this status is about. It is -1 until the provider
	// first reports, so that tools such as Flux wait for that.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The ID of the Coder deployment in the database.
	DeploymentID string `json:"deploymentID,omitempty"`
	// A value that changes whenever deploymentID does, and never repeats. It lets a ControlPlane
	// tell a return to a Coder deployment from never having left.
	MoveID string `json:"moveID,omitempty"`
	// The number of the last migration that Coder has applied to the database.
	SchemaVersion int64 `json:"schemaVersion,omitempty"`
	// A fingerprint of the database connection that this status describes. It changes when
	// the Secret does, and cannot be used to guess the password.
	ObservedConnection string `json:"observedConnection,omitempty"`
	// The URL that is published with the tokens. It follows spec.url whenever the config is ready.
	// +optional
	PublishedURL PublishedURL `json:"publishedURL,omitzero"`

	// How many valid keys the provider's users have in the database, by state.
	KeyCounts *KeyCounts `json:"keyCounts,omitempty"`
	// The valid keys that no resource shows, owed ones first. At most 100 are listed.
	// +listType=atomic
	Keys []Key `json:"keys,omitempty"`
	// How many more keys there are that no resource shows.
	UnlistedKeys int64 `json:"unlistedKeys,omitempty"`
	// The IDs in revokeKeys that are confirmed not to be valid in the database.
	// +listType=atomic
	RevokedKeys []string `json:"revokedKeys,omitempty"`

	// Why the provider writes no entries in Coder's audit log. Absent if it writes them.
	NoAuditEntries string `json:"noAuditEntries,omitempty"`
}

// A PublishedURL is the URL that goes with the tokens of one Coder deployment.
type PublishedURL struct {
	// The URL. Absent if there is none.
	URL string `json:"url,omitempty"`
	// The ID of the Coder deployment whose tokens it goes with.
	DeploymentID string `json:"deploymentID,omitempty"`
	// True if the provider has asked at the URL, and no Coder has confirmed the deployment yet.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// The URL before an unconfirmed one. It is published again if another Coder deployment answers first.
	Earlier string `json:"earlier,omitempty"`
	// A URL at which another Coder deployment has answered. It is not published until this one answers there.
	Refused string `json:"refused,omitempty"`
}

// ProviderConfigList is a list of ProviderConfigs.
//
// +kubebuilder:object:root=true
type ProviderConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProviderConfig `json:"items"`
}

package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	coder "github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// TypeOperatorAccess is the condition that gives the reason for
// operatorAccessReady. It repeats the reason of the config or the OperatorToken
// that is not ready.
const TypeOperatorAccess xpv2.ConditionType = "OperatorAccessReady"

// Reasons that only a ControlPlane gives.
const (
	ReasonDisabled       xpv2.ConditionReason = "Disabled"
	ReasonMoving         xpv2.ConditionReason = "Moving"
	ReasonConfigConflict xpv2.ConditionReason = "ProviderConfigConflict"
	ReasonPaused         xpv2.ConditionReason = "Paused"
	ReasonStalled        xpv2.ConditionReason = "Stalled"
)

// A ControlPlane publishes a token for whichever Coder database a Secret points to.
// When the Secret points to another Coder deployment, it publishes a token for that
// one, and revokes the old token.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories={coder}
// +kubebuilder:printcolumn:name="USER",type=string,JSONPath=".status.user.name"
// +kubebuilder:printcolumn:name="SECRET",type=string,JSONPath=".status.operatorTokenSecretRef.name"
// +kubebuilder:printcolumn:name="EXPIRES",type=string,JSONPath=".status.expiresAt"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='OperatorAccessReady')].reason",priority=1
// +kubebuilder:printcolumn:name="HEALTHY",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].status",priority=1
// +kubebuilder:printcolumn:name="TOKEN-ID",type=string,JSONPath=".status.operatorTokenID",priority=1
// +kubebuilder:printcolumn:name="DEPLOYMENT",type=string,JSONPath=".status.deploymentID",priority=1
// +kubebuilder:printcolumn:name="RENEWS",type=string,JSONPath=".status.renewalTime",priority=1
// +kubebuilder:printcolumn:name="ROLES",type=string,JSONPath=".status.user.roles",priority=1
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='OperatorAccessReady')].message",priority=1
// +kubebuilder:printcolumn:name="PROBLEM",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type ControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Coder's database, and the token that is wanted. With only database set, the token belongs to
	// an owner of the site.
	Spec ControlPlaneSpec `json:"spec"`
	// Whether the token is ready, and where it is published.
	// +optional
	Status ControlPlaneStatus `json:"status,omitzero"`
}

// ControlPlaneSpec is the wanted state of a ControlPlane. Crossplane adds
// spec.crossplane, so change a stored ControlPlane by patch and not by update.
//
// +kubebuilder:validation:XValidation:rule="has(self.database) != has(self.providerConfigRef)",message="set either database or providerConfigRef"
// +kubebuilder:validation:XValidation:rule="!has(self.providerConfigRef) || !has(self.url) && !has(self.verifyURL) && !has(self.verifyCASecretRef)",message="with providerConfigRef, url, verifyURL and verifyCASecretRef come from that config"
type ControlPlaneSpec struct {
	// How to reach Coder's database. Set either this or providerConfigRef.
	// +optional
	Database coder.Database `json:"database,omitzero"`

	// An existing config to use, instead of database, url and verifyURL. Unlike an OperatorToken,
	// a ControlPlane has no default config.
	// +optional
	ProviderConfigRef *coder.ConfigReference `json:"providerConfigRef,omitempty"`

	coder.ServerURLs `json:",inline"`

	// The Secret with the certificate authorities that may sign the certificate at
	// verifyURL, instead of the public ones. The default key is ca.crt.
	// +optional
	VerifyCASecretRef *coder.SecretKeyReference `json:"verifyCASecretRef,omitempty"`

	// The token, and who uses it. If this is empty or left out, a token is still issued, and may
	// do all that its user may. That user is crossplane-operator, an owner of the site. Under a
	// ClusterProviderConfig, it is the user of the namespace's grant instead.
	// +optional
	// +kubebuilder:default={}
	OperatorAccess OperatorAccess `json:"operatorAccess,omitzero"`
}

// OperatorAccess describes the token of a ControlPlane.
type OperatorAccess struct {
	// If true, every token is revoked and the Secret is removed. The default is false.
	// +optional
	// +kubebuilder:default=false
	Disabled bool `json:"disabled,omitempty"`

	// The name of the published Secret. The default is the ControlPlane's name
	// followed by -operator-token.
	// +optional
	GeneratedTokenSecretName coder.ObjectName `json:"generatedTokenSecretName,omitempty"`

	// Labels, annotations and further keys for the published Secret.
	// +optional
	SecretTemplate coder.SecretTemplate `json:"secretTemplate,omitzero"`

	// What the provider may do, as on an OperatorToken. With the default, ["*"], it mints, renews
	// and revokes. With [Observe, Create, Update], deleting the ControlPlane leaves its tokens
	// valid.
	// +optional
	// +kubebuilder:default={"*"}
	ManagementPolicies coder.ManagementPolicies `json:"managementPolicies,omitzero"`

	// What the token may do, and how long it lives. By default it lives for 7 days, and may do all
	// that its user may. Without a user, that is an owner of the site, or under a
	// ClusterProviderConfig the user of the namespace's grant.
	// +optional
	// +kubebuilder:default={duration: "168h"}
	Token coder.TokenSettings `json:"token,omitzero"`

	// Workloads that read the Secret. Each gets a TokenConsumer, which keeps a replaced token
	// valid while its pods may use it. A workload that you give by kind and name is also restarted
	// for each new token. Pods that you give by podSelector are not.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:XValidation:rule="has(self.podSelector) ? !has(self.kind) : has(self.kind) && has(self.name)",message="set either kind and name, or podSelector"
	Consumers []coder.WorkloadReference `json:"consumers,omitempty"`
}

// ControlPlaneStatus says how things stand. A move mints nothing until operatorAccessReady
// is saved as false.
type ControlPlaneStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// Whether the published Secret has a valid token for the database that the config
	// pointed to at the last check.
	// +optional
	// +kubebuilder:default=false
	OperatorAccessReady bool `json:"operatorAccessReady"`
	// The ID of the published token.
	OperatorTokenID string `json:"operatorTokenID,omitempty"`
	// Where the token is published.
	OperatorTokenSecretRef *TokenSecretReference `json:"operatorTokenSecretRef,omitempty"`
	// The Coder deployment that the published token belongs to.
	DeploymentID string `json:"deploymentID,omitempty"`
	// The user of the published token.
	User *coder.ObservedUser `json:"user,omitempty"`
	// The scopes of the published token.
	Scopes []string `json:"scopes,omitempty"`
	// When the published token was last used. Coder updates this at most once an hour.
	LastUsedAt *metav1.Time `json:"lastUsedAt,omitempty"`
	// When the published token expires.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// When the published token will be replaced.
	RenewalTime *metav1.Time `json:"renewalTime,omitempty"`
	// The latest revokeAt whose tokens are confirmed to be gone from every database.
	RevokedThrough *metav1.Time `json:"revokedThrough,omitempty"`
	// Each database in which a token may be valid.
	Databases []DatabaseStatus `json:"databases,omitempty"`
}

// A TokenSecretReference names a published Secret.
type TokenSecretReference struct {
	// The Secret's name.
	Name string `json:"name"`
	// The key of the token.
	Key string `json:"key"`
	// The Secret's UID, which distinguishes it from another Secret of the same name.
	UID types.UID `json:"uid"`
}

// A DatabaseState says what is happening to the tokens in a database.
//
// +kubebuilder:validation:Enum=Active;Retiring;Revoking
type DatabaseState string

// The states of a database.
const (
	// DatabaseActive has the published token, or is about to.
	DatabaseActive DatabaseState = "Active"
	// DatabaseRetiring has a token that waits for its overlap and its holds.
	DatabaseRetiring DatabaseState = "Retiring"
	// DatabaseRevoking has yet to confirm that its tokens are gone.
	DatabaseRevoking DatabaseState = "Revoking"
)

// DatabaseStatus reports on one database.
type DatabaseStatus struct {
	// The ID of the Coder deployment in the database.
	DeploymentID string `json:"deploymentID"`
	// Active if this database has the published token, Retiring while its token waits for
	// the overlap and holds, and Revoking until it confirms the revocation.
	State DatabaseState `json:"state"`
	// What the tokens are waiting for, or what is wrong.
	Message string `json:"message,omitempty"`
}

// ControlPlaneList is a list of ControlPlanes.
//
// +kubebuilder:object:root=true
type ControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ControlPlane `json:"items"`
}

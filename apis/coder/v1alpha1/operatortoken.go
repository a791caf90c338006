package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// An OperatorToken keeps a valid Coder API token in a Secret. The provider creates, renews and
// revokes the token in Coder's database. Its external name is the ID of the current token.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,managed,coder}
// +kubebuilder:printcolumn:name="SYNCED",type=string,JSONPath=".status.conditions[?(@.type=='Synced')].status"
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="USER",type=string,JSONPath=".status.atProvider.user.name"
// +kubebuilder:printcolumn:name="SECRET",type=string,JSONPath=".spec.writeConnectionSecretToRef.name"
// +kubebuilder:printcolumn:name="EXPIRES",type=string,JSONPath=".status.atProvider.expiresAt"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="TOKEN-ID",type=string,JSONPath=".status.atProvider.id",priority=1
// +kubebuilder:printcolumn:name="DEPLOYMENT",type=string,JSONPath=".status.atProvider.deploymentID",priority=1
// +kubebuilder:printcolumn:name="RENEWS",type=string,JSONPath=".status.atProvider.renewalTime",priority=1
// +kubebuilder:printcolumn:name="ROLES",type=string,JSONPath=".status.atProvider.user.roles",priority=1
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type OperatorToken struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which token is wanted, and where to publish it.
	Spec OperatorTokenSpec `json:"spec"`
	// What the provider last saw of the tokens.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status OperatorTokenStatus `json:"status,omitzero"`
}

// OperatorTokenSpec is the wanted state of an OperatorToken.
type OperatorTokenSpec struct {
	// The config that says how to reach Coder's database. The default is the ClusterProviderConfig
	// named default, which must have a grant for this namespace.
	// +optional
	// +kubebuilder:default={kind: ClusterProviderConfig, name: default}
	ProviderConfigRef ConfigReference `json:"providerConfigRef,omitzero"`

	// The Secret in which the current token is published. Without it, only a
	// TokenPublication publishes the token.
	// +optional
	WriteConnectionSecretToRef *SecretReference `json:"writeConnectionSecretToRef,omitempty"`

	// Labels, annotations and further keys for the published Secret.
	// +optional
	SecretTemplate SecretTemplate `json:"secretTemplate,omitzero"`

	// What the provider may do. With the default, ["*"], it mints, renews and revokes. With
	// [Observe, Create, Update], deleting the resource leaves its tokens valid. With [Observe] it
	// only reports, and an empty list pauses the resource.
	// +optional
	// +kubebuilder:default={"*"}
	ManagementPolicies ManagementPolicies `json:"managementPolicies,omitzero"`

	// What the token may do, and how long it lives. By default it lives for 7 days, and may do all
	// that its user may. That user is an owner of the site under a ProviderConfig, and the user of
	// the namespace's grant under a ClusterProviderConfig.
	// +optional
	// +kubebuilder:default={duration: "168h"}
	ForProvider OperatorTokenParameters `json:"forProvider"`
}

// ManagementPolicies are the sets of Crossplane's management actions under
// which a token can be kept valid, or left alone.
//
// +listType=atomic
// +kubebuilder:validation:MaxItems=6
// +kubebuilder:validation:XValidation:rule="self.all(p, p == '*') || self.all(p, p == 'Observe') || (!('*' in self) && 'Observe' in self && 'Create' in self && 'Update' in self)",message="must be ['*'], [Observe], [] or contain all of Observe, Create and Update"
type ManagementPolicies []xpv2.ManagementAction

// A ConfigReference names a ProviderConfig or a ClusterProviderConfig.
type ConfigReference struct {
	// The config's kind. A ProviderConfig must be in the same namespace.
	// +kubebuilder:validation:Enum=ProviderConfig;ClusterProviderConfig
	Kind string `json:"kind"`

	// The config's name.
	Name ObjectName `json:"name"`
}

// OperatorTokenStatus is a report. Nothing is minted or revoked because of it.
type OperatorTokenStatus struct {
	xpv2.ManagedResourceStatus `json:",inline"`

	// What the provider saw when it last reconciled the resource.
	// +optional
	AtProvider OperatorTokenObservation `json:"atProvider,omitzero"`
}

// OperatorTokenObservation describes the current token and the tokens that it replaced.
type OperatorTokenObservation struct {
	// The ID of the current token.
	ID string `json:"id,omitempty"`
	// Why the current token is valid. Absent if the resource only observes a token that it has
	// neither minted nor adopted.
	State KeyState `json:"state,omitempty"`
	// The Coder deployment that the tokens belong to.
	DeploymentID string `json:"deploymentID,omitempty"`
	// Coder's ID for the token's user.
	UserID string `json:"userID,omitempty"`
	// When the current token was minted.
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`
	// When the current token expires.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// When the current token was last used. Coder updates this at most once an hour.
	LastUsedAt *metav1.Time `json:"lastUsedAt,omitempty"`
	// When the current token will be replaced, by its renewal, rotateAt or revokeAt.
	RenewalTime *metav1.Time `json:"renewalTime,omitempty"`
	// The latest revokeAt whose tokens are confirmed to be gone, at every address
	// that the database has had.
	RevokedThrough *metav1.Time `json:"revokedThrough,omitempty"`
	// The UID of the published Secret.
	SecretUID types.UID `json:"secretUID,omitempty"`
	// What holds the current token. At most 64 holders are listed.
	HeldBy []string `json:"heldBy,omitempty"`
	// Replaced tokens that are not revoked yet, oldest first.
	Retiring []RetiringToken `json:"retiring,omitempty"`
	// A fingerprint of the database connection that this status describes.
	ObservedConnection string `json:"observedConnection,omitempty"`

	// The user of the current token.
	User *ObservedUser `json:"user,omitempty"`
	// The number of the user's valid keys that no OperatorToken minted.
	OtherKeys *int64 `json:"otherKeys,omitempty"`
	// The scopes of the current token.
	Scopes []string `json:"scopes,omitempty"`
	// The allow list of the current token.
	AllowList []string `json:"allowList,omitempty"`
	// The duration in effect.
	Duration string `json:"duration,omitempty"`
	// The renewBefore in effect, which may be the default.
	RenewBefore string `json:"renewBefore,omitempty"`
	// The overlap in effect, which may be the default.
	Overlap string `json:"overlap,omitempty"`
}

// An ObservedUser is a user as Coder's database has it.
type ObservedUser struct {
	// The username.
	Name string `json:"name"`
	// The site-wide roles.
	Roles []string `json:"roles,omitempty"`
	// The organizations that the user is a member of.
	Organizations []ObservedMembership `json:"organizations,omitempty"`
}

// An ObservedMembership is a membership of an organization as Coder's database has it.
type ObservedMembership struct {
	// The organization's name.
	Name string `json:"name"`
	// The user's roles in the organization. A plain member has none.
	Roles []string `json:"roles,omitempty"`
}

// A RetiringToken is no longer current, and is not yet known to be revoked.
type RetiringToken struct {
	// The token's ID.
	ID string `json:"id"`
	// Why the token is still valid.
	State KeyState `json:"state,omitempty"`
	// The token's user.
	User *ObservedUser `json:"user,omitempty"`
	// The token's scopes.
	Scopes []string `json:"scopes,omitempty"`
	// When the token was minted.
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`
	// When the token expires.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// When the token was last used. Coder updates this at most once an hour.
	LastUsedAt *metav1.Time `json:"lastUsedAt,omitempty"`
	// True if something still uses the token in the second half of its overlap, and is going to fail.
	StillInUse bool `json:"stillInUse,omitempty"`
	// When the token's overlap ends. Absent until the token that replaces it is published.
	RevokeAfter *metav1.Time `json:"revokeAfter,omitempty"`
	// What holds this token. A hold on an earlier token counts too.
	HeldBy []string `json:"heldBy,omitempty"`
}

// OperatorTokenList is a list of OperatorTokens.
//
// +kubebuilder:object:root=true
type OperatorTokenList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OperatorToken `json:"items"`
}

package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A TokenExchange lets a job trade the identity token that its CI system gives it for a
// short-lived Coder token, so that the CI system stores no token. It needs the exchange
// service, which is installed separately.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="USER",type=string,JSONPath=".status.user.name"
// +kubebuilder:printcolumn:name="LIVE-TOKENS",type=integer,JSONPath=".status.liveTokens"
// +kubebuilder:printcolumn:name="LAST-EXCHANGE",type=date,JSONPath=".status.lastExchangeAt"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="AUDIENCE",type=string,JSONPath=".status.audience",priority=1
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Healthy')].message",priority=1
type TokenExchange struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Who may get tokens, and what those may do.
	Spec TokenExchangeSpec `json:"spec"`
	// The audience that jobs need, and what has been issued.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status TokenExchangeStatus `json:"status,omitzero"`
}

// cmd/generate adds the rules on the user and the duration.

// TokenExchangeSpec says who may get tokens, and what those may do.
type TokenExchangeSpec struct {
	// The config that says how to reach Coder's database. The default is the ClusterProviderConfig
	// named default. A ClusterProviderConfig must have a grant for this namespace with exchange:
	// true.
	// +optional
	// +kubebuilder:default={kind: ClusterProviderConfig, name: default}
	ProviderConfigRef ConfigReference `json:"providerConfigRef,omitzero"`

	// The System user that owns the tokens. Under a ClusterProviderConfig, leave it out or give only
	// its name to get the user of the namespace's grant. Under a ProviderConfig it is required, with
	// its roles. A change revokes the live tokens.
	// +optional
	User User `json:"user,omitzero"`

	// The Coder API key scopes that limit what a token may do. The default, coder:all, limits
	// nothing: a token may do all that its user may. A change revokes the live tokens.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"coder:all"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=64
	Scopes []string `json:"scopes,omitzero"`

	// The Coder resources that a token may access, each as type:UUID. Either part may be *. The
	// default, *:*, limits nothing. A change revokes the live tokens.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"*:*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=100
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([*]|[a-z][a-z0-9_]*):([*]|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$')",message="must be type:UUID, such as template:* or *:*"
	AllowList []string `json:"allowList,omitzero"`

	// How long each token lives, from 30s to 1h. The default is 10m. A grant's maxDuration can
	// shorten it.
	// +optional
	// +kubebuilder:default="10m"
	Duration Duration `json:"duration,omitempty"`

	// A time such as 2027-01-31T09:00:00Z. When it comes, the provider revokes the live tokens and
	// the user's other keys, such as those of its workspaces. Identity tokens that were issued up
	// to then are refused. Removing the field undoes nothing.
	// +optional
	RevokeAt Time `json:"revokeAt,omitempty"`

	// If true, one identity token can be traded any number of times until it expires. By default it works once.
	// +optional
	Reusable bool `json:"reusable,omitempty"`

	// Whose identity tokens are accepted. Set exactly one of github, gitlab and oidc. Every value
	// must match exactly: there are no patterns. A change revokes the live tokens.
	Trust Trust `json:"trust"`
}

// TokenExchangeStatus is a report. Nothing is issued or revoked because of it.
type TokenExchangeStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// The metadata.generation that this status is about. It is -1 until the provider
	// first reports, so that tools such as Flux wait for that.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The audience that a job must ask its CI system for, and name to the exchange service.
	Audience string `json:"audience,omitempty"`
	// How many tokens are valid.
	LiveTokens *int64 `json:"liveTokens,omitempty"`
	// When the last token was issued.
	LastExchangeAt *metav1.Time `json:"lastExchangeAt,omitempty"`
	// The user that new tokens are for.
	User *ObservedUser `json:"user,omitempty"`
	// The Coder deployment that new tokens are for.
	DeploymentID string `json:"deploymentID,omitempty"`
	// The latest revokeAt whose tokens are confirmed to be gone, at every address that the database has had.
	RevokedThrough *metav1.Time `json:"revokedThrough,omitempty"`
}

// TokenExchangeList is a list of TokenExchanges.
//
// +kubebuilder:object:root=true
type TokenExchangeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TokenExchange `json:"items"`
}

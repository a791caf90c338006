package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KeyIDs name API keys. A field has them behind a pointer, which keeps its struct comparable.
//
// +listType=atomic
// +kubebuilder:validation:MaxItems=128
// +kubebuilder:validation:items:MaxLength=64
// +kubebuilder:validation:items:XValidation:rule="self.matches('^[0-9A-Za-z]{10}$')",message="must be a key's ID, which is the ten characters before its hyphen"
type KeyIDs []string

// A KeyState says why a key of one of the provider's users is valid.
//
// +kubebuilder:validation:Enum=Wanted;Kept;Owed;Unmanaged;Other
type KeyState string

// The states of a valid key.
const (
	// KeyWanted is a resource's current token, or one in its overlap or held.
	KeyWanted KeyState = "Wanted"
	// KeyKept is a token whose resource is paused, only observes, or was deleted without Delete.
	KeyKept KeyState = "Kept"
	// KeyOwed should be revoked.
	KeyOwed KeyState = "Owed"
	// KeyUnmanaged is named like the provider's tokens, and nothing in this cluster knows it.
	KeyUnmanaged KeyState = "Unmanaged"
	// KeyOther is a session, a workspace's key, or a token that the user made.
	KeyOther KeyState = "Other"
)

// KeyCounts count valid keys by their state.
type KeyCounts struct {
	// Tokens that a resource has as current, in their overlap or held, and those of TokenExchanges.
	Wanted int64 `json:"wanted"`
	// Tokens whose resource is paused, only observes, or was deleted without Delete.
	Kept int64 `json:"kept"`
	// Keys that should be revoked, and are not confirmed to be.
	Owed int64 `json:"owed"`
	// Tokens that nothing in this cluster knows: another cluster's, or a lost cluster's.
	Unmanaged int64 `json:"unmanaged"`
	// Sessions, workspaces' keys, and tokens that the users made.
	Other int64 `json:"other"`
}

// A Key is a valid API key of one of the provider's users.
type Key struct {
	// The key's ID.
	ID string `json:"id"`
	// Why the key is valid. The fields of keyCounts explain each state.
	State KeyState `json:"state"`
	// The name of the key's user.
	User string `json:"user,omitempty"`
	// The user's site-wide roles.
	Roles []string `json:"roles,omitempty"`
	// The organizations that the user is a member of.
	Organizations []ObservedMembership `json:"organizations,omitempty"`
	// The key's scopes.
	Scopes []string `json:"scopes,omitempty"`
	// When the key was created.
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`
	// When the key expires.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// When the key was last used. Coder updates this at most once an hour.
	LastUsedAt *metav1.Time `json:"lastUsedAt,omitempty"`
	// The resource that had the key, as namespace/name. A ProviderConfig names only
	// those of its own namespace.
	Resource string `json:"resource,omitempty"`
	// True if a TokenExchange issued the key.
	Exchanged bool `json:"exchanged,omitempty"`
	// The name that the provider gave the user, if someone has renamed it in Coder.
	RenamedFrom string `json:"renamedFrom,omitempty"`
}

package plugin

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A key is a valid key. Scripts read its JSON, so fields are only ever added.
type key struct {
	ID            string                        `json:"id"`
	State         v1alpha1.KeyState             `json:"state"`
	User          string                        `json:"user"`
	Roles         []string                      `json:"roles"`
	Organizations []v1alpha1.ObservedMembership `json:"organizations"`
	Scopes        []string                      `json:"scopes"`
	CreatedAt     *metav1.Time                  `json:"createdAt"`
	LastUsedAt    *metav1.Time                  `json:"lastUsedAt"`
	ExpiresAt     *metav1.Time                  `json:"expiresAt"`
	DeploymentID  string                        `json:"deploymentID"`

	// Namespace and Resource name the resource that has or had the key, as the other commands take it.
	Namespace string `json:"namespace,omitempty"`
	Resource  string `json:"resource,omitempty"`
	// RenamedFrom is the name that the user had, if someone has renamed it in Coder.
	RenamedFrom string `json:"renamedFrom,omitempty"`
	// Exchanged is set if a TokenExchange issued the key.
	Exchanged bool `json:"exchanged,omitempty"`
	// ListedBy has the configs that list the key, since no resource shows it.
	ListedBy []string `json:"listedBy,omitempty"`

	// The rest is only for a token that a resource shows.
	IsCurrent   bool         `json:"current,omitempty"`
	RevokeAfter *metav1.Time `json:"revokeAfter,omitempty"`
	StillInUse  bool         `json:"stillInUse,omitempty"`
	HeldBy      []string     `json:"heldBy,omitempty"`

	token   *v1alpha1.OperatorToken
	configs []config
}

func (k *key) setUser(u v1alpha1.ObservedUser, scopes []string) {
	// In JSON, a list with nothing in it is [] and not null.
	k.User, k.Roles, k.Scopes = u.Name, append([]string{}, u.Roles...), append([]string{}, scopes...)
	k.Organizations = append([]v1alpha1.ObservedMembership{}, u.Organizations...)
}

// keysOfToken returns the tokens that an OperatorToken shows as its own, oldest first.
func keysOfToken(t *v1alpha1.OperatorToken) []key {
	at := t.Status.AtProvider
	common := key{DeploymentID: at.DeploymentID, Namespace: t.Namespace, Resource: writtenResourceOf(t).String(), token: t}
	var keys []key
	for _, r := range at.Retiring {
		k := common
		k.ID, k.State, k.CreatedAt, k.LastUsedAt, k.ExpiresAt = r.ID, r.State, r.CreatedAt, r.LastUsedAt, r.ExpiresAt
		k.RevokeAfter, k.StillInUse, k.HeldBy = r.RevokeAfter, r.StillInUse, r.HeldBy
		k.setUser(ptr.Deref(r.User, v1alpha1.ObservedUser{}), r.Scopes)
		keys = append(keys, k)
	}
	// The last token of a resource that retires is in both places.
	if at.ID != "" && at.State != "" && !slices.Contains(idsOf(keys), at.ID) {
		k := common
		k.ID, k.State, k.CreatedAt, k.LastUsedAt, k.ExpiresAt = at.ID, at.State, at.CreatedAt, at.LastUsedAt, at.ExpiresAt
		k.IsCurrent, k.HeldBy = true, at.HeldBy
		k.setUser(ptr.Deref(at.User, v1alpha1.ObservedUser{}), at.Scopes)
		keys = append(keys, k)
	}
	return keys
}

func keyOfConfig(c config, listed v1alpha1.Key) key {
	k := key{
		ID: listed.ID, State: listed.State, CreatedAt: listed.CreatedAt, LastUsedAt: listed.LastUsedAt, ExpiresAt: listed.ExpiresAt,
		DeploymentID: c.status.DeploymentID, ListedBy: []string{c.name().String()}, configs: []config{c},
	}
	k.setUser(v1alpha1.ObservedUser{Name: listed.User, Roles: listed.Roles, Organizations: listed.Organizations}, listed.Scopes)
	if namespace, name, hasResource := strings.Cut(listed.Resource, "/"); hasResource {
		kind := tokenKind
		if listed.Exchanged {
			kind = exchangeKind
		}
		k.Namespace, k.Resource = namespace, resourceName{kind: kind, name: name}.String()
	}
	k.Exchanged, k.RenamedFrom = listed.Exchanged, listed.RenamedFrom
	return k
}

// keys returns all the keys that the inventory shows, by namespace, resource and age.
func (inv *inventory) keys(now time.Time) []key {
	keys := inv.keysOfConfigs()
	for i := range inv.tokens {
		keys = append(keys, keysOfToken(&inv.tokens[i])...)
	}
	// A status can be out of date, but no key outlives its expiry.
	keys = slices.DeleteFunc(keys, func(k key) bool { return k.ExpiresAt != nil && k.ExpiresAt.Time.Before(now) })
	slices.SortStableFunc(keys, func(a, b key) int {
		// Keys with no resource come last.
		return cmp.Or(cmp.Compare(cmp.Or(a.Namespace, "~"), cmp.Or(b.Namespace, "~")), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.User, b.User), cmp.Compare(timestamp(a.CreatedAt), timestamp(b.CreatedAt)))
	})
	return keys
}

// keysOfConfigs has a key once, however many configs of its database list it.
//
// Anyone's database can claim an ID. So two entries are joined only if they agree, and an entry never
// takes the place of a token that a resource shows. A false entry can then add a line, but hide none.
func (inv *inventory) keysOfConfigs() []key {
	var keys []key
	indexesByID := map[string][]int{}
	for _, c := range inv.configs {
		for _, listed := range c.status.Keys {
			k := keyOfConfig(c, listed)
			same := slices.IndexFunc(indexesByID[k.ID], func(i int) bool { return keys[i].agreesWith(k) })
			if same < 0 {
				indexesByID[k.ID] = append(indexesByID[k.ID], len(keys))
				keys = append(keys, k)
				continue
			}
			first := &keys[indexesByID[k.ID][same]]
			first.ListedBy, first.configs = append(first.ListedBy, k.ListedBy...), append(first.configs, c)
			first.Namespace, first.Resource = cmp.Or(first.Namespace, k.Namespace), cmp.Or(first.Resource, k.Resource)
		}
	}
	return keys
}

// agreesWith allows one of two configs not to name the resource, which may be in another namespace.
func (k *key) agreesWith(other key) bool {
	isSameResource := k.Resource == "" || other.Resource == "" || k.Namespace == other.Namespace && k.Resource == other.Resource
	return isSameResource && k.DeploymentID == other.DeploymentID && k.State == other.State && k.User == other.User &&
		slices.Equal(k.Roles, other.Roles) && slices.Equal(k.Scopes, other.Scopes) && slices.Equal(k.memberships(), other.memberships()) &&
		k.CreatedAt.Equal(other.CreatedAt) && k.ExpiresAt.Equal(other.ExpiresAt) && k.LastUsedAt.Equal(other.LastUsedAt)
}

// isOfUser also goes by the name that the provider gave the user, since whoever has a token may be able to change that.
func (k *key) isOfUser(name string) bool {
	return strings.EqualFold(k.User, name) || k.RenamedFrom != "" && strings.EqualFold(k.RenamedFrom, name)
}

func (k *key) hasUserOf(other key) bool {
	return other.DeploymentID == k.DeploymentID && other.User == k.User
}

// memberships has each role in an organization as organization:role, and the name alone for a plain member.
func (k *key) memberships() []string {
	var all []string
	for _, m := range k.Organizations {
		if len(m.Roles) == 0 {
			all = append(all, m.Name)
		}
		for _, role := range m.Roles {
			all = append(all, m.Name+":"+role)
		}
	}
	return all
}

// allRoles has the site-wide roles, and those in organizations.
func (k *key) allRoles() []string {
	inOrganizations := slices.DeleteFunc(k.memberships(), func(m string) bool { return !strings.Contains(m, ":") })
	return slices.Concat(k.Roles, inOrganizations)
}

// describeState explains the state in a few words.
func (k *key) describeState() string {
	switch {
	case k.State == v1alpha1.KeyOwed:
		return "Owed: it should be revoked, and the database has not confirmed that"
	case k.State == v1alpha1.KeyKept:
		return "Kept: its resource is paused, only observes, or was deleted without Delete"
	case k.State == v1alpha1.KeyUnmanaged:
		return "Unmanaged: a token of another cluster, or of a lost one"
	case k.State == v1alpha1.KeyOther:
		return "Other: a session, a workspace's key, or a token that the user made"
	case k.Exchanged:
		return "Wanted: a job has traded its identity for it"
	case k.token == nil:
		return string(k.State) + ": its resource does not show it"
	case k.IsCurrent:
		return "Wanted: the current token"
	case k.RevokeAfter == nil:
		return "Wanted: its successor is not published yet"
	case k.StillInUse:
		return "Wanted: replaced, and still in use; its readers fail after " + timestamp(k.RevokeAfter)
	}
	return "Wanted: replaced; its overlap ends at " + timestamp(k.RevokeAfter)
}

func idsOf(keys []key) []string {
	ids := make([]string, len(keys))
	for i, k := range keys {
		ids[i] = k.ID
	}
	return ids
}

func keysWhere(keys []key, match func(key) bool) []key {
	return slices.DeleteFunc(slices.Clone(keys), func(k key) bool { return !match(k) })
}

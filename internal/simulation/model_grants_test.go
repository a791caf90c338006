package simulation

import (
	"cmp"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// This is the model's own reading of users and grants.

// An identity is a user with its roles. A role in an organization is written as organization/role.
type identity struct {
	name    string
	regular bool
	// roles are sorted, and joined by spaces.
	roles string
}

func identityInSpec(u v1alpha1.User) identity { return identityInCoder(asCoderUser(u)) }

func asCoderUser(u v1alpha1.User) coder.User {
	user := coder.User{Name: u.Name, Regular: u.Type == v1alpha1.UserTypeRegular, Roles: u.Roles}
	for _, m := range u.Organizations {
		user.Organizations = append(user.Organizations, coder.Membership{Name: m.Name, Roles: m.Roles})
	}
	return user
}

func identityInCoder(u coder.User) identity {
	roles := slices.Clone(u.Roles)
	for _, m := range u.Organizations {
		for _, role := range m.Roles {
			roles = append(roles, m.Name+"/"+role)
		}
	}
	slices.Sort(roles)
	return identity{name: u.Name, regular: u.Regular, roles: strings.Join(roles, " ")}
}

// identityOf returns a user of the provider's as a database has it, under the name that it was created with.
func (db *server) identityOf(user string) identity {
	found := identityInCoder(db.users[user].User)
	found.name = user
	return found
}

func (id identity) hasNoMoreRolesThan(other identity) bool {
	return !slices.ContainsFunc(strings.Fields(id.roles), func(role string) bool { return !slices.Contains(strings.Fields(other.roles), role) })
}

// defaultOwner is the one user that leaving a field out may give.
var defaultOwner = identity{name: "crossplane-operator", roles: "owner"}

func (r *resource) followsGrant() bool { return r.usesGrant() && r.Spec.ForProvider.User.Roles == nil }

// writtenUser is for a resource that does not follow its grant.
func (r *resource) writtenUser() identity {
	if r.Spec.ForProvider.User.Roles == nil {
		return defaultOwner
	}
	return identityInSpec(r.Spec.ForProvider.User)
}

// usersSupplied returns those that a config names for a namespace. config may be nil, and name empty.
func usersSupplied(config *v1alpha1.ClusterProviderConfig, namespace, name string) (supplied []*v1alpha1.User) {
	for _, g := range cmp.Or(config, &v1alpha1.ClusterProviderConfig{}).Spec.Grants {
		if g.User != nil && slices.Contains(g.Namespaces, namespace) && (name == "" || name == g.User.Name) {
			supplied = append(supplied, g.User)
		}
	}
	return supplied
}

// mayAskFor returns the users that a resource's spec may stand for now.
func (r *resource) mayAskFor(config *v1alpha1.ClusterProviderConfig) (asked []identity) {
	if !r.followsGrant() {
		return []identity{r.writtenUser()}
	}
	for _, user := range usersSupplied(config, r.Namespace, r.Spec.ForProvider.User.Name) {
		asked = append(asked, identityInSpec(*user))
	}
	return asked
}

func grantsName(config *v1alpha1.ClusterProviderConfig, namespace, name string) bool {
	return grants(config, namespace, func(granted identity) bool { return granted.name == name })
}

// sharedConfig returns the ClusterProviderConfig, or nil.
func sharedConfig(m *memoryAPI) *v1alpha1.ClusterProviderConfig {
	return named[*v1alpha1.ClusterProviderConfig](m, "", sharedConfigName)
}

// grants reports whether a config has a grant for a namespace, of any user or of one that fits.
func grants(config *v1alpha1.ClusterProviderConfig, namespace string, fits func(granted identity) bool) bool {
	return slices.ContainsFunc(config.Spec.Grants, func(g v1alpha1.Grant) bool {
		return slices.Contains(g.Namespaces, namespace) && (g.User == nil || fits(identityInSpec(*g.User)))
	})
}

func grantsExactly(config *v1alpha1.ClusterProviderConfig, namespace string, asked identity) bool {
	return grants(config, namespace, func(granted identity) bool { return granted == asked })
}

func grantsAtLeast(config *v1alpha1.ClusterProviderConfig, namespace string, has identity) bool {
	return grants(config, namespace, func(granted identity) bool { return granted.name == has.name && has.hasNoMoreRolesThan(granted) })
}

// isWithinGrants is grantsAtLeast for a user as a database has it, with its organizations.
func (db *server) isWithinGrants(user string, config *v1alpha1.ClusterProviderConfig, namespace string) bool {
	return slices.ContainsFunc(config.Spec.Grants, func(g v1alpha1.Grant) bool {
		return slices.Contains(g.Namespaces, namespace) && (g.User == nil || g.User.Name == user && db.hasNoMoreThan(*g.User))
	})
}

// hasNoMoreThan reports whether the user of that name has no other role and, unless it may be an owner, no other organization.
func (db *server) hasNoMoreThan(granted v1alpha1.User) bool {
	isUnlisted := func(m coder.Membership) bool {
		return !slices.ContainsFunc(granted.Organizations, func(listed v1alpha1.Membership) bool { return listed.Name == m.Name })
	}
	isInAnother := slices.ContainsFunc(db.users[granted.Name].Organizations, isUnlisted)
	return db.identityOf(granted.Name).hasNoMoreRolesThan(identityInSpec(granted)) && (!isInAnother || slices.Contains(granted.Roles, "owner"))
}

// isOffboarded reports whether no grant names a user, and a namespace may not have just any user.
func isOffboarded(config *v1alpha1.ClusterProviderConfig, namespace, user string) bool {
	isNamed := slices.ContainsFunc(config.Spec.Grants, func(g v1alpha1.Grant) bool { return g.User != nil && g.User.Name == user })
	return !isNamed && !grants(config, namespace, func(identity) bool { return false })
}

func (k *key) namespace() string { return k.claimants[0].Namespace }

// grantedTokens returns the tokens that may count as used under the ClusterProviderConfig.
func (m *model) grantedTokens() []*key {
	return m.keysWhere(func(k *key) bool { return k.mayBeGranted })
}

// isWithdrawn reports whether the grant of a token is gone for certain.
func (s *simulation) isWithdrawn(k *key) bool {
	config := sharedConfig(s.api)
	if config == nil || !k.isGranted || k.mayFollowGrant && grantsName(config, k.namespace(), k.user) {
		return false
	}
	for user := range k.mayBeFor {
		if grantsExactly(config, k.namespace(), user) {
			return false
		}
	}
	return true
}

const grantWithdrawn = "its grant was withdrawn"

// noteGrants notes what the specs and the grants, as they are now, allow the provider to conclude.
func (s *simulation) noteGrants() {
	config := sharedConfig(s.clusters[0].api)
	for _, k := range s.keys {
		for _, r := range k.claimants {
			if r.end == "" {
				k.noteSpecOf(r, config)
			}
		}
		if config == nil || !k.mayBeGranted {
			continue
		}
		for user := range k.mayBeFor {
			if !grantsExactly(config, k.namespace(), user) && (!k.followsGrant || !grantsName(config, k.namespace(), k.user)) {
				k.excuseBy(grantWithdrawn)
			}
		}
		if isOffboarded(config, k.namespace(), k.user) {
			s.offboardedUntil[k.user] = never
		}
	}
	s.noteUsersAskedFor(config)
	s.noteRolesBeyondGrants()
}

// noteUsersAskedFor lets a user be offboarded that was granted to a resource, even if its mint failed. config may be nil.
func (s *simulation) noteUsersAskedFor(config *v1alpha1.ClusterProviderConfig) {
	for _, r := range s.resources {
		for _, asked := range r.mayAskFor(config) {
			if r.end != "" {
				break
			}
			r.users[asked.name] = true
			if config != nil && r.usesGrant() && grantsExactly(config, r.Namespace, asked) {
				r.grantedUsers[asked.name] = true
			}
		}
		for user := range r.grantedUsers {
			if config != nil && isOffboarded(config, r.Namespace, user) {
				s.offboardedUntil[user] = never
			}
		}
	}
}

// noteSpecOf notes what the spec of a resource that may have the token asks for now. config may be nil.
func (k *key) noteSpecOf(r *resource, config *v1alpha1.ClusterProviderConfig) {
	k.mayFollowGrant = k.mayFollowGrant || r.hasLeftRolesToGrant
	k.followsGrant = k.followsGrant && r.followsGrant()
	// Only the lost record could show that the token is from before the resource used a grant.
	k.mayBeGranted = k.mayBeGranted || k.hasLostRecord && r.usesGrant()
	for _, asked := range r.mayAskFor(config) {
		isGranted := config != nil && r.usesGrant() && grantsExactly(config, r.Namespace, asked)
		if asked.name == k.user && (isGranted || !k.isGranted) {
			k.mayBeFor[asked] = true
		}
		// While an edit of the user waits, the resource goes on with the one that it had.
		k.mayBeGranted = k.mayBeGranted || isGranted && asked.name == k.user
	}
}

// noteRolesBeyondGrants excuses the tokens whose user has too many roles that cannot be taken away.
func (s *simulation) noteRolesBeyondGrants() {
	// The provider may compare the user with the grants that its cache has.
	for _, config := range []*v1alpha1.ClusterProviderConfig{sharedConfig(s.clusters[0].api), sharedConfig(s.clusters[0].provider.cache)} {
		for _, db := range s.servers {
			for id := range db.rows {
				k := s.keys[id]
				isStuck := db.cannotEditUsers || db.users[k.user].Name != k.user
				if config != nil && isExchanged(k) && isStuck {
					s.noteExchangedBeyondGrant(db, k, config)
				}
				if config != nil && k.mayBeGranted && isStuck && !db.isWithinGrants(k.user, config, k.namespace()) {
					k.excuseBy("its user has roles beyond the grant")
				}
			}
		}
	}
}

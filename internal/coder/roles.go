package coder

import (
	"slices"
	"strings"
)

// AgentsAccess is the one role that Coder's migrations give to users, and take from them.
const AgentsAccess = "agents-access"

// The migrations at which Coder's built-in roles change.
const (
	// AgentsAccessAdded gives that role, site-wide, to every user who has a chat.
	AgentsAccessAdded = 457
	// AgentsAccessMoved takes it away there, and gives it in each of the user's organizations.
	AgentsAccessMoved = 475
	// WorkspaceAccessAdded is the first to name the role organization-workspace-access.
	WorkspaceAccessAdded = 516
	// A migration after this one takes agents-access from every membership.
	agentsAccessCleared = 569
)

// BuiltInRoles returns the roles that Coder has in its code, and not in its database, at a migration.
func BuiltInRoles(schemaVersion int64) (site, organization []string) {
	site = []string{"owner", "template-admin", "user-admin", "auditor"}
	organization = []string{
		"organization-admin", "organization-auditor", "organization-user-admin",
		"organization-template-admin", "organization-workspace-creation-ban",
	}
	switch {
	case schemaVersion >= AgentsAccessMoved:
		organization = append(organization, AgentsAccess)
	case schemaVersion >= AgentsAccessAdded:
		site = append(site, AgentsAccess)
	}
	if schemaVersion >= WorkspaceAccessAdded {
		organization = append(organization, "organization-workspace-access")
	}
	return site, organization
}

// An upgrade of Coder must not stop a token's renewal. So where a migration may have given or
// taken agents-access, it is no conflict that an account differs from its spec in that role.
// The role lets a user work with its own chats, and nothing else.
//
// A roleLevel says what migrations may have done, site-wide or in organizations.
type roleLevel struct{ mayBeGiven, mayBeTaken bool }

func (a *Account) siteLevel() roleLevel {
	return roleLevel{
		mayBeGiven: a.SchemaVersion >= AgentsAccessAdded,
		mayBeTaken: a.SchemaVersion >= AgentsAccessMoved,
	}
}

func (a *Account) organizationLevel() roleLevel {
	return roleLevel{
		mayBeGiven: a.SchemaVersion >= AgentsAccessMoved,
		mayBeTaken: a.SchemaVersion > agentsAccessCleared,
	}
}

// agree reports whether two sorted sets of roles differ at most by what a migration did.
func (l roleLevel) agree(actual, wanted []string) bool {
	return slices.Equal(actual, wanted) ||
		l.mayBeGiven && slices.Equal(without(actual, AgentsAccess), wanted) ||
		l.mayBeTaken && slices.Equal(actual, without(wanted, AgentsAccess))
}

// after returns the roles that an edit of the spec leads to. What a migration did stays,
// unless the edit is about that role.
func (l roleLevel) after(actual, from, to []string) []string {
	has, asked, asks := slices.Contains(actual, AgentsAccess), slices.Contains(from, AgentsAccess), slices.Contains(to, AgentsAccess)
	switch {
	case l.mayBeGiven && has && !asked:
		return SortedSet(append(slices.Clone(to), AgentsAccess))
	case l.mayBeTaken && !has && asked && asks:
		return without(to, AgentsAccess)
	}
	return to
}

// within returns those of the actual roles that are allowed, or that a migration may have given.
func (l roleLevel) within(actual, allowed []string) []string {
	return slices.DeleteFunc(slices.Clone(actual), func(role string) bool {
		wasGiven := role == AgentsAccess && l.mayBeGiven
		return !wasGiven && !slices.Contains(allowed, role)
	})
}

// LimitedTo describes the account without the roles and the organizations that another description lacks.
func (a *Account) LimitedTo(allowed User) User {
	limited := a.withRolesOf(allowed)
	limited.Organizations = slices.DeleteFunc(limited.Organizations, func(m Membership) bool { return !a.mayStayIn(m, allowed) })
	return limited
}

// WithoutRoles describes the account as a plain member of the organizations that it is in.
func (a *Account) WithoutRoles() User { return a.withRolesOf(User{}) }

// HasRoles reports whether the account has a role, site-wide or in an organization, that no migration may have given.
func (a *Account) HasRoles() bool { return !a.WithoutRoles().Equal(a.User) }

func (a *Account) withRolesOf(allowed User) User {
	limited := User{Name: a.Name, Regular: a.Regular, Roles: a.siteLevel().within(a.SiteRoles(), allowed.SiteRoles())}
	for _, m := range a.Organizations {
		m.Roles = a.organizationLevel().within(m.StoredRoles(), allowed.RolesIn(m))
		limited.Organizations = append(limited.Organizations, m)
	}
	return limited
}

// mayStayIn reports whether a description allows one of the account's memberships. Two kinds need not be listed:
//
//   - An owner's, which gives it nothing more. Coder makes it a member of each organization that it creates.
//   - One that may be listed under the name that it had before a rename. Leaving would cost the user its groups there.
func (a *Account) mayStayIn(m Membership, allowed User) bool {
	isUnknown := func(listed Membership) bool {
		return listed.Name != DefaultOrganization && !slices.Contains(a.KnownOrganizations, strings.ToLower(listed.Name))
	}
	return allowed.IsIn(m) || slices.Contains(allowed.Roles, "owner") || slices.ContainsFunc(allowed.Organizations, isUnknown)
}

func (a *Account) isWithin(allowed User) bool { return a.LimitedTo(allowed).Equal(a.User) }

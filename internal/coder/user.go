package coder

import (
	"fmt"
	"slices"
	"strings"
)

// DefaultOrganization stands for Coder's default organization, whatever its name.
const DefaultOrganization = "default"

// Access is what a token may do.
type Access struct {
	User      User
	Scopes    []string
	AllowList []string
	// Proven has those entries of both lists that Coder has accepted before. If it has removed one
	// since, a token without that entry is better than none.
	Proven []string
}

// Without returns the access without some scopes and entries of the allow list.
func (a Access) Without(entries []string) Access {
	isListed := func(entry string) bool { return slices.Contains(entries, entry) }
	a.Scopes, a.AllowList = slices.DeleteFunc(slices.Clone(a.Scopes), isListed), slices.DeleteFunc(slices.Clone(a.AllowList), isListed)
	return a
}

// MissingFrom returns the scopes and the entries of the allow list that a row lacks.
func (a Access) MissingFrom(row *Row) []string {
	missing := a.Without(slices.Concat(row.Scopes, row.AllowList))
	return slices.Concat(missing.Scopes, missing.AllowList)
}

// A User is a Coder user as a spec or a grant describes it.
type User struct {
	Name string
	// Regular is set for an ordinary account, and unset for a system user.
	Regular       bool
	Roles         []string
	Organizations []Membership

	// FollowsGrant is set if the spec lists no roles, and so wants whatever a grant says. Until
	// a grant has supplied the rest, there is at most a name. Equal ignores it.
	FollowsGrant bool
}

// A Membership is a user's roles in one organization.
type Membership struct {
	// Name is the organization's name.
	Name  string
	Roles []string
	// Default is set if the database says that this is the default organization.
	Default bool
}

// IsSameAccount reports whether two descriptions differ at most in roles and organizations.
func (u User) IsSameAccount(other User) bool {
	return strings.EqualFold(u.Name, other.Name) && u.Regular == other.Regular
}

// Equal reports whether two descriptions mean the same user with the same roles.
func (u User) Equal(other User) bool {
	return u.IsSameAccount(other) &&
		slices.Equal(u.SiteRoles(), other.SiteRoles()) &&
		slices.Equal(u.comparableMemberships(), other.comparableMemberships())
}

// Describe returns all that Equal compares, for a message.
func (u User) Describe() string {
	kind := "user"
	if u.Regular {
		kind = "Regular user"
	}
	return fmt.Sprintf("%s %q with %s", kind, u.Name, u.DescribeRoles())
}

// DescribeRoles returns the site-wide roles, and the organizations with the roles there.
func (u User) DescribeRoles() string {
	organizations := make([]string, len(u.Organizations))
	for i, m := range u.Organizations {
		organizations[i] = m.Name
		if roles := m.StoredRoles(); len(roles) > 0 {
			organizations[i] += " as " + strings.Join(roles, " and ")
		}
	}
	return fmt.Sprintf("the roles [%s] and the organizations [%s]", strings.Join(u.SiteRoles(), ", "), strings.Join(organizations, ", "))
}

// Within returns the description without the roles and the organizations that another one lacks.
func (u User) Within(other User) User {
	keep := func(roles, allowed []string) []string {
		return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return !slices.Contains(allowed, role) })
	}
	var kept []Membership
	for _, m := range u.Organizations {
		organization := Membership{Name: m.Name, Default: m.Default || m.Name == DefaultOrganization}
		if other.IsIn(organization) {
			m.Roles = keep(m.Roles, other.RolesIn(organization))
			kept = append(kept, m)
		}
	}
	u.Roles, u.Organizations = keep(u.Roles, other.Roles), kept
	return u
}

// IsIn reports whether the description lists an organization of the database.
func (u User) IsIn(organization Membership) bool {
	return slices.ContainsFunc(u.Organizations, func(m Membership) bool { return m.RefersTo(organization) })
}

func (u User) comparableMemberships() []string {
	out := make([]string, len(u.Organizations))
	for i, m := range u.Organizations {
		out[i] = fmt.Sprintf("%q %q", strings.ToLower(m.Name), m.StoredRoles())
	}
	return SortedSet(out)
}

// SiteRoles returns the user's site-wide roles as Coder stores them. Coder
// implies the role "member", and does not store it.
func (u User) SiteRoles() []string { return without(u.Roles, "member") }

// StoredRoles returns the membership's roles as Coder stores them. Coder implies
// the role "organization-member", and does not store it.
func (m Membership) StoredRoles() []string { return without(m.Roles, "organization-member") }

// RolesIn returns the roles that the user is to have in an organization. The
// default organization can be listed twice, as "default" and by its name, so the
// roles of all matching entries are joined.
func (u User) RolesIn(organization Membership) []string {
	var joined Membership
	for _, m := range u.Organizations {
		if m.RefersTo(organization) {
			joined.Roles = append(joined.Roles, m.Roles...)
		}
	}
	return joined.StoredRoles()
}

// RefersTo reports whether a membership in a spec is about an organization in
// the database.
func (m Membership) RefersTo(organization Membership) bool {
	if m.Name == DefaultOrganization {
		return organization.Default
	}
	return strings.EqualFold(m.Name, organization.Name)
}

func without(roles []string, unwanted string) []string {
	return slices.DeleteFunc(SortedSet(roles), func(role string) bool { return role == unwanted })
}

// SortedSet returns the values in order, each once. The result is never nil,
// which PostgreSQL would take for NULL.
func SortedSet(values []string) []string {
	set := append([]string{}, values...)
	slices.Sort(set)
	return slices.Compact(set)
}

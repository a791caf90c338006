package coder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// DefaultOrganization stands for Coder's default organization, whatever its name.
const DefaultOrganization = "default"

// Access is what a token may do.
type Access struct {
	User      User
	Scopes    []string
	AllowList []string
}

// A User is a Coder user as a spec or a grant describes it.
type User struct {
	Name          string
	Roles         []string
	Organizations []Membership
}

// A Membership is a user's roles in one organization.
type Membership struct {
	// Name is the organization's name.
	Name  string
	Roles []string
	// Default is set if the database says that this is the default organization.
	Default bool
}

// An Account is a user as the database has it.
type Account struct {
	User

	ID                string
	CreatedByProvider bool
	Suspended         bool
}

// Equal reports whether two descriptions mean the same user with the same roles.
func (u User) Equal(other User) bool {
	return strings.EqualFold(u.Name, other.Name) &&
		slices.Equal(u.SiteRoles(), other.SiteRoles()) &&
		slices.Equal(u.comparableMemberships(), other.comparableMemberships())
}

// Describe returns all that Equal compares, for a message.
func (u User) Describe() string {
	organizations := make([]string, len(u.Organizations))
	for i, m := range u.Organizations {
		organizations[i] = m.Name
		if roles := m.StoredRoles(); len(roles) > 0 {
			organizations[i] += " as " + strings.Join(roles, " and ")
		}
	}
	return fmt.Sprintf("user %q with the roles [%s] and the organizations [%s]", u.Name, strings.Join(u.SiteRoles(), ", "), strings.Join(organizations, ", "))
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

// IsProviderUser reports whether the provider created the account, and it has
// this name. a may be nil.
func (a *Account) IsProviderUser(name string) bool {
	return a != nil && a.CreatedByProvider && strings.EqualFold(a.Name, name)
}

// CheckMintable returns why no token can be minted for this account as the
// wanted user, or nil. A nil Account is no problem: the mint creates the user.
func (a *Account) CheckMintable(want User) *problem.Problem {
	switch {
	case a == nil:
		return nil
	case !a.CreatedByProvider:
		return userConflict(want, "exists, and the provider did not create it")
	case a.Suspended:
		return problem.New(reason.UserSuspended, "user %q is suspended, so Coder refuses its tokens; activate it, or choose another user.name", want.Name)
	case !slices.Equal(a.SiteRoles(), want.SiteRoles()):
		return userConflict(want, "has the roles %v, but the spec asks for %v", a.SiteRoles(), want.SiteRoles())
	}
	for _, wanted := range want.Organizations {
		if !slices.ContainsFunc(a.Organizations, wanted.RefersTo) {
			return userConflict(want, "is not a member of organization %q", wanted.Name)
		}
	}
	// Coder makes whoever creates an organization a plain member of it. So a
	// membership that the spec does not list is a conflict only if it has roles.
	for _, actual := range a.Organizations {
		if wanted := want.RolesIn(actual); !slices.Equal(actual.StoredRoles(), wanted) {
			return userConflict(want, "has the roles %v in organization %q, but the spec asks for %v", actual.StoredRoles(), actual.Name, wanted)
		}
	}
	return nil
}

func userConflict(user User, format string, args ...any) *problem.Problem {
	return problem.New(reason.UserConflict, "user %q %s; the provider never changes a user, so choose another user.name", user.Name, fmt.Sprintf(format, args...))
}

func without(roles []string, implied string) []string {
	return slices.DeleteFunc(SortedSet(roles), func(role string) bool { return role == implied })
}

// SortedSet returns the values in order, each once. The result is never nil,
// which PostgreSQL would take for NULL.
func SortedSet(values []string) []string {
	set := append([]string{}, values...)
	slices.Sort(set)
	return slices.Compact(set)
}

package coder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// emailDomain marks the users that the provider created. Being a system user
// proves nothing, since Coder has system users of its own.
const emailDomain = "@provider-coder.invalid"

// A User is a user as a token asks for it. Revocation records store it as JSON.
type User struct {
	Name          string       `json:"name"`
	Roles         []string     `json:"roles,omitempty"`
	Organizations []Membership `json:"organizations,omitempty"`
}

// A Membership is a user's place in one organization.
type Membership struct {
	Name  string   `json:"name"`
	Roles []string `json:"roles,omitempty"`
	// Default is set in an Account's membership of the default organization.
	Default bool `json:"default,omitempty"`
}

// An Account is a user as the database has it.
type Account struct {
	User

	ID string
	// Own is set if the provider created the user.
	Own       bool
	Suspended bool
}

// Equal reports whether two tokens ask for the same user.
func (u User) Equal(other User) bool {
	return strings.EqualFold(u.Name, other.Name) && slices.Equal(siteRoles(u.Roles), siteRoles(other.Roles)) &&
		slices.Equal(u.memberships(), other.memberships())
}

func (u User) memberships() []string {
	out := make([]string, len(u.Organizations))
	for i, m := range u.Organizations {
		out[i] = fmt.Sprintf("%q %q", strings.ToLower(m.Name), organizationRoles(m.Roles))
	}
	return Set(out)
}

// Is reports whether a is the provider's own user of this name. a may be nil.
func (a *Account) Is(name string) bool {
	return a != nil && a.Own && strings.EqualFold(a.Name, name)
}

// Refuses says why no token can be minted for a as the wanted user. A nil
// Account refuses nothing, since the user can still be created.
func (a *Account) Refuses(want User) *problem.Problem {
	conflict := func(format string, args ...any) *problem.Problem {
		return problem.New(v1alpha1.ReasonUserConflict, "user %q %s; the provider never changes a user, so choose another user.name", want.Name, fmt.Sprintf(format, args...))
	}
	switch {
	case a == nil:
		return nil
	case !a.Own:
		return conflict("exists, and the provider did not create it")
	case a.Suspended:
		return problem.New(v1alpha1.ReasonUserSuspended, "user %q is suspended, so Coder refuses its tokens; activate it, or choose another user.name", want.Name)
	case !slices.Equal(siteRoles(a.Roles), siteRoles(want.Roles)):
		return conflict("has the roles %v and not %v", siteRoles(a.Roles), siteRoles(want.Roles))
	}
	for _, w := range want.Organizations {
		if !slices.ContainsFunc(a.Organizations, w.names) {
			return conflict("is not a member of organization %q", w.Name)
		}
	}
	// Coder makes whoever creates an organization a plain member of it, so a
	// further membership conflicts only if it has roles.
	for _, has := range a.Organizations {
		if wanted := want.rolesIn(has); !slices.Equal(organizationRoles(has.Roles), wanted) {
			return conflict("has the roles %v and not %v in organization %q", organizationRoles(has.Roles), wanted, has.Name)
		}
	}
	return nil
}

// names reports whether a wanted membership is about the given organization.
func (m Membership) names(organization Membership) bool {
	if m.Name == v1alpha1.DefaultOrganization {
		return organization.Default
	}
	return strings.EqualFold(m.Name, organization.Name)
}

// rolesIn joins the roles of every entry for an organization. The default one
// can be named twice.
func (u User) rolesIn(organization Membership) []string {
	var roles []string
	for _, m := range u.Organizations {
		if m.names(organization) {
			roles = append(roles, m.Roles...)
		}
	}
	return organizationRoles(roles)
}

// Coder implies the member roles and does not store them.
func siteRoles(roles []string) []string         { return without(roles, "member") }
func organizationRoles(roles []string) []string { return without(roles, "organization-member") }

func without(roles []string, implied string) []string {
	return slices.DeleteFunc(Set(roles), func(r string) bool { return r == implied })
}

// Set returns the values in order and each once. The result is never nil, which
// PostgreSQL would take for NULL.
func Set(values []string) []string {
	set := append([]string{}, values...)
	slices.Sort(set)
	return slices.Compact(set)
}

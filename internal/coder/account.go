package coder

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// An Account is a user as the database has it.
type Account struct {
	User

	ID string
	// CreatedAs is the name, in lower case, under which the provider created the account. It
	// is empty for anyone else's account, and differs from Name after a rename.
	CreatedAs string
	Suspended bool
	// SchemaVersion is the last migration that the account has been through.
	SchemaVersion int64
	// KnownOrganizations has the names, in lower case, of all the organizations that Coder has.
	KnownOrganizations []string

	// OtherKeys counts the live keys that no OperatorToken minted, if the provider created
	// the account. OldestOtherKey is when the first of them was created.
	OtherKeys      int64
	OldestOtherKey time.Time
}

// An EnsuredUser is an account that has been created if there was none.
type EnsuredUser struct {
	*Account

	// LacksSSHKey is as in Minted.
	LacksSSHKey bool
}

// IsUnderItsOwnName reports whether the provider created the account, and nobody has renamed it.
// Only such an account gets tokens. The keys of a renamed one are still revoked.
func (a *Account) IsUnderItsOwnName() bool {
	return a.CreatedAs != "" && strings.EqualFold(a.Name, a.CreatedAs)
}

// IsProviderUser reports whether the provider created the account, and it has
// this name. a may be nil.
func (a *Account) IsProviderUser(name string) bool {
	return a != nil && a.IsUnderItsOwnName() && strings.EqualFold(a.Name, name)
}

// Matches reports whether the account is the provider's, and is as described. a may be nil.
func (a *Account) Matches(want User) bool {
	return a.IsProviderUser(want.Name) && a.compare(want) == nil
}

// OrganizationsToLeave returns the account's memberships that one description lists, and
// the next does not.
func (a *Account) OrganizationsToLeave(from, to User) []Membership {
	return slices.DeleteFunc(slices.Clone(a.Organizations), func(m Membership) bool { return !from.IsIn(m) || to.IsIn(m) })
}

// IsChangedBy reports whether a change would do anything to an account that matches its From.
func (a *Account) IsChangedBy(c UserChange) bool {
	getsOtherRoles := func(m Membership) bool { return !slices.Equal(m.StoredRoles(), a.RolesAfter(c, m)) }
	return !a.Matches(c.To) || len(a.OrganizationsToLeave(c.From, c.To)) > 0 ||
		!slices.Equal(a.SiteRoles(), a.SiteRolesAfter(c)) || slices.ContainsFunc(a.Organizations, getsOtherRoles)
}

// SiteRolesAfter returns the site-wide roles that a change leaves the account with.
func (a *Account) SiteRolesAfter(c UserChange) []string {
	return a.siteLevel().after(a.SiteRoles(), c.From.SiteRoles(), c.To.SiteRoles())
}

// RolesAfter returns the roles that a change leaves one of the account's memberships with.
func (a *Account) RolesAfter(c UserChange, m Membership) []string {
	return a.organizationLevel().after(m.StoredRoles(), c.From.RolesIn(m), c.To.RolesIn(m))
}

// CheckMintable returns why no token can be minted for this account as the
// wanted user, or nil. A nil Account is no problem: the mint creates the user.
func (a *Account) CheckMintable(want User) *problem.Problem {
	switch {
	case a == nil:
		return nil
	case a.Suspended && a.IsUnderItsOwnName():
		return problem.New(problem.UserSuspended, "user %q is suspended, so Coder refuses its tokens; activate it, or choose another user.name", want.Name)
	}
	return a.compare(want)
}

// CheckCanBe returns why no change of its roles could make the account the wanted user, or nil. a may be nil.
func (a *Account) CheckCanBe(want User) *problem.Problem {
	switch {
	case a == nil:
		return nil
	case !a.IsUnderItsOwnName():
		return problem.New(problem.UserConflict, "user %q exists, and the provider did not create it; choose another user.name", want.Name)
	case a.Regular != want.Regular:
		return problem.New(problem.UserConflict, "user %q exists with another type, and a user keeps its type; change user.type back, or choose another user.name", want.Name)
	}
	return nil
}

func (a *Account) compare(want User) *problem.Problem {
	if p := a.CheckCanBe(want); p != nil {
		return p
	}
	if !a.siteLevel().agree(a.SiteRoles(), want.SiteRoles()) {
		return otherRoles(want, "has the roles %v, but the spec asks for %v", a.SiteRoles(), want.SiteRoles())
	}
	for _, wanted := range want.Organizations {
		if !slices.ContainsFunc(a.Organizations, wanted.RefersTo) {
			return otherRoles(want, "is not a member of organization %q", wanted.Name)
		}
	}
	// Coder makes whoever creates an organization a plain member of it. So a membership that
	// the spec does not list is a conflict only if it has roles. Grants.Cover is stricter.
	for _, actual := range a.Organizations {
		if wanted := want.RolesIn(actual); !a.organizationLevel().agree(actual.StoredRoles(), wanted) {
			return otherRoles(want, "has the roles %v in organization %q, but the spec asks for %v", actual.StoredRoles(), actual.Name, wanted)
		}
	}
	return nil
}

func otherRoles(user User, format string, args ...any) *problem.Problem {
	return problem.New(problem.UserConflict,
		"user %q %s; the provider undoes no change that someone else made, so first ask for what the user has, or choose another user.name",
		user.Name, fmt.Sprintf(format, args...))
}

// A UserChange gives a user other roles or organizations.
type UserChange struct {
	// From is what the account must still be.
	From User
	To   User

	Motive Motive
}

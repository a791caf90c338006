package keys

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An edit of the spec's roles or organizations changes the user only if:
//
//   - the database still has what the spec asked for before, so that no change that was
//     made in Coder is undone (but see undonechange.go), and
//   - every valid token of the user belongs to a resource that asks for the same, and
//     whose grants allow it. Roles apply to all of a user's tokens at once.
//
// Until then the resource renews as the unchanged user, and is not healthy.
//
// A resource that is new to a user, or has lost its grant since, takes the user as its spec says, provided
// that the user has no valid key and no other resource asks for it differently. So does one whose user has
// lost its roles to another team's offboarding.
//
// A suspension is never undone.

// UserChange returns the change that the spec asks for, or nil. r is the record as the verdict has it.
func (inv *Inventory) UserChange(r record.Record) *UserChange {
	asked := inv.facts.Spec.User
	switch restored := inv.restoredUser(); {
	case inv.IsUserEdited():
		return &UserChange{UserChange: coder.UserChange{From: inv.AgreedUser, To: asked}, Namespace: r.Namespace}
	case restored != nil:
		return &UserChange{UserChange: coder.UserChange{From: *restored, To: asked}, Namespace: r.Namespace}
	case inv.mayTakeOver(r):
		return &UserChange{UserChange: coder.UserChange{From: inv.facts.Configured.User.User, To: asked}, IsTakeover: true, Namespace: r.Namespace}
	}
	return nil
}

func (inv *Inventory) mayTakeOver(r record.Record) bool {
	a, asked := inv.facts.Configured.User, inv.facts.Spec.User
	if inv.ConfigProblem != nil || !a.IsProviderUser(asked.Name) || !a.IsSameAccount(asked) || a.Suspended {
		return false
	}
	hasToken := slices.ContainsFunc(inv.Tokens, func(t *Token) bool { return t.Row != nil && t.User.IsSameAccount(asked) })
	switch {
	case hasToken, a.OtherKeys > 0:
		return false
	case a.Matches(asked):
		// It may be in an organization that its grant does not list.
		return inv.Home.exceedsGrant
	}
	return !inv.AgreedUser.IsSameAccount(asked) || r.LostItsGrant || inv.facts.IsUserOffboarded
}

// A UserChange asks for the user to be changed in the configured database. It may be
// made only if Approve agrees for each of the user's valid keys.
type UserChange struct {
	coder.UserChange

	// IsTakeover is set if the resource did not ask for what the user has now.
	IsTakeover bool
	// Namespace is that of the resource that asks.
	Namespace string
}

// A Claim is what is known of one valid key of the user.
type Claim struct {
	TokenID string
	// Series is set for a token of a TokenExchange.
	Series string
	// IsOtherKey is set if no OperatorToken minted the key. The rest is then empty.
	IsOtherKey bool
	// Record is that of the resource that owns the token. It is nil if no resource does.
	Record *record.Record
	// Asks is the user that the resource asks for. It is nil if its config does not grant that.
	Asks *coder.User
	// Grants has the grants of the record's grantors.
	Grants map[string]coder.Grants
}

// Approve returns a problem if a key stands in the way of the change. The message
// names no resource of another namespace.
func (c UserChange) Approve(claim Claim) *problem.Problem {
	blocked := func(format string, args ...any) *problem.Problem {
		return problem.New(problem.UserShared, "user %q keeps its roles, since its token %s %s", c.To.Name, claim.TokenID, fmt.Sprintf(format, args...))
	}
	switch {
	case c.IsTakeover:
		return c.refuseTakeover("has a valid key")
	case claim.IsOtherKey:
		return nil
	case claim.Record == nil:
		return blocked("belongs to no resource in this cluster; list it in the config's revokeKeys, wait until it expires, or choose another user.name")
	}
	owner := c.describe(claim.Record.Resource)
	if claim.Asks == nil || !claim.Asks.Equal(c.To) {
		return blocked("belongs to %s, which does not ask for the same or is not granted it; edit that too, or choose another user.name", owner)
	}

	entry := claim.Record.Token(cmp.Or(claim.Series, claim.TokenID))
	if entry == nil || !allAllow(claim.Grants, *entry, claim.Record.Namespace, c.To) {
		return blocked("belongs to %s, under a grant that does not allow the new roles; widen that grant, or wait until the token is replaced and revoked", owner)
	}
	return nil
}

// RefuseFor returns the problem of a takeover while another resource asks for the user differently.
func (c UserChange) RefuseFor(rival record.Resource) *problem.Problem {
	return c.refuseTakeover("is asked for differently by " + c.describe(rival))
}

// RefuseForScopesOf returns the problem of an edit while another resource of the user has scopes that Coder does not know.
func (c UserChange) RefuseForScopesOf(other record.Resource) *problem.Problem {
	return problem.New(problem.UserShared, "user %q keeps its roles, since it has a token of %s, whose scopes or allowList Coder does not know; correct those", c.To.Name, c.describe(other))
}

func (c UserChange) refuseTakeover(why string) *problem.Problem {
	return problem.New(problem.UserConflict, "user %q keeps its roles, since it %s", c.To.Name, why)
}

func (c UserChange) describe(r record.Resource) string {
	if r.Namespace != c.Namespace {
		return "a resource in another namespace"
	}
	if r.IsExchange() {
		return fmt.Sprintf("TokenExchange %q", r.Name)
	}
	return fmt.Sprintf("OperatorToken %q", r.Name)
}

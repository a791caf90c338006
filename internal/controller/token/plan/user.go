package plan

import (
	"fmt"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An edit of the spec's roles or organizations changes the user only if:
//
//   - the database still has what the spec asked for before, so that no change that was
//     made in Coder is undone, and
//   - every live token of the user belongs to a resource that asks for the same, and
//     whose grants allow it. Roles apply to all of a user's tokens at once.
//
// Until then the resource renews as the unchanged user, and is not healthy.

// followUser notes when the database has come to agree with the spec. That may be
// the doing of this resource, of another one, or of someone in Coder.
//
// A namespace can point its own ProviderConfig at a server that says anything. So what is
// learned through one never counts for a ClusterProviderConfig, or for a token that one granted.
func (s *state) followUser() {
	s.user = s.lastAgreedUser()
	account := s.Configured.User
	if s.configProblem != nil || !account.Matches(s.Spec.User) || s.isUserEdited() {
		return
	}

	s.user = s.Spec.User
	for _, t := range s.tokens {
		isTrusted := len(t.Grantors) == 0 || s.Configured.Grantor != ""
		// Two descriptions can both match, say with "default" and with the organization's name.
		// The token then keeps the one that its grants allow.
		onlyOldIsGranted := account.Matches(t.User) && !allAllow(s.Grants, t.Grantors, s.Record.Namespace, s.user)
		if t.User.IsSameAccount(s.user) && !t.Revoked && isTrusted && !onlyOldIsGranted {
			// From now on its grants judge the token by the roles that it has.
			t.User = s.user
		}
	}
}

// lastAgreedUser returns what the spec last asked for while the database agreed, or the zero User.
func (s *state) lastAgreedUser() coder.User {
	needsGrant := s.Configured.Grantor != ""
	endpoints := s.Record.Endpoints
	cameFromOwnConfig := len(endpoints) > 0 && endpoints[len(endpoints)-1].Grantor == ""
	if s.Record.User.Name != "" && (!needsGrant || !cameFromOwnConfig) {
		return s.Record.User
	}
	for _, t := range slices.Backward(s.Record.Tokens) {
		if !needsGrant || len(t.Grantors) > 0 {
			return t.User
		}
	}
	return coder.User{}
}

// isUserEdited reports whether the spec has been edited, and the database has not followed yet.
func (s *state) isUserEdited() bool {
	account := s.Configured.User
	if s.configProblem != nil || !s.user.IsSameAccount(s.Spec.User) || !account.Matches(s.user) {
		return false
	}
	return account.IsChangedBy(coder.UserChange{From: s.user, To: s.Spec.User})
}

// userToMintFor returns the unchanged user while an edit waits, if the config still grants that.
func (s *state) userToMintFor() coder.User {
	if s.isUserEdited() && allAllow(s.Grants, []string{s.Configured.Grantor}, s.Record.Namespace, s.user) {
		return s.user
	}
	return s.Spec.User
}

func (s *state) planUserChange(p *Plan) {
	if s.isUserEdited() && !s.Spec.Retire && s.RefusedUserChange == nil {
		p.ChangeUser = &UserChange{UserChange: coder.UserChange{From: s.user, To: s.Spec.User}, namespace: s.Record.Namespace}
	}
}

// A UserChange asks for the user to be changed in the configured database. It may be
// made only if Approve agrees for each of the user's live tokens.
type UserChange struct {
	coder.UserChange

	namespace string
}

// A Claim is what is known of one live token of the user.
type Claim struct {
	TokenID string
	// Record is that of the resource that owns the token. It is nil if no resource does.
	Record *record.Record
	// Asks is the user that the resource asks for. It is nil if its config does not grant that.
	Asks *coder.User
	// Grants has the grants of the record's grantors.
	Grants map[string]coder.Grants
}

// Approve returns a problem if a token stands in the way of the change. The message
// names no resource of another namespace.
func (c UserChange) Approve(claim Claim) *problem.Problem {
	blocked := func(format string, args ...any) *problem.Problem {
		return problem.New(problem.UserShared, "user %q keeps its roles, since its token %s %s", c.To.Name, claim.TokenID, fmt.Sprintf(format, args...))
	}
	if claim.Record == nil {
		return blocked("belongs to no resource in this cluster; revoke that token, wait until it expires, or choose another user.name")
	}
	owner := "a resource in another namespace"
	if claim.Record.Namespace == c.namespace {
		owner = fmt.Sprintf("OperatorToken %q", claim.Record.Name)
	}
	if claim.Asks == nil || !claim.Asks.Equal(c.To) {
		return blocked("belongs to %s, which does not ask for the same or is not granted it; edit that too, or choose another user.name", owner)
	}

	i := slices.IndexFunc(claim.Record.Tokens, func(t record.TokenEntry) bool { return t.ID == claim.TokenID })
	if i < 0 || !allAllow(claim.Grants, claim.Record.Tokens[i].Grantors, claim.Record.Namespace, c.To) {
		return blocked("belongs to %s, under a grant that does not allow the new roles; widen that grant, or wait until the token is replaced and revoked", owner)
	}
	return nil
}

package keys

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Only a lost right or a lost database stops renewal. While the config points elsewhere and
// the move waits, the token renews in the database that it is in, as the user that it has.

// A Home is the database that a resource mints in, and the user that it mints for.
type Home struct {
	EndpointView

	// Unusable says why nothing can be minted there, if so.
	Unusable *problem.Problem
	// MintFor is the user, and MaxDuration the limit of its grant, or zero.
	MintFor     coder.User
	MaxDuration time.Duration
	// MayBeLeft is set if Coder may have moved to a copy of the database that the provider cannot
	// see into. It would not know a token that is minted here.
	MayBeLeft bool
	// Scopes, AllowList and Proven are those of the next token, as in coder.Access.
	Scopes, AllowList, Proven []string

	// exceedsGrant is set if the user has more than the namespace's grants for it allow.
	exceedsGrant bool
}

// Access returns what the next token may do.
func (h Home) Access() coder.Access {
	return coder.Access{User: h.MintFor, Scopes: h.Scopes, AllowList: h.AllowList, Proven: h.Proven}
}

// CheckMintable says why the database or the user would fail the next mint, if so.
func (h Home) CheckMintable() *problem.Problem {
	if p := cmp.Or(h.Unusable, h.CheckPrivileges(), h.CheckWritable(h.Connection)); p != nil {
		return p
	}
	if own := h.AccountCreatedAs(h.MintFor.Name); own != nil && !own.IsUnderItsOwnName() {
		return problem.New(problem.UserConflict, "user %q has been renamed to %q in Coder; rename it back, or choose another user.name", h.MintFor.Name, own.Name)
	}
	if p := h.User.CheckMintable(h.MintFor); p != nil || !h.exceedsGrant {
		return p
	}
	return problem.New(problem.UserConflict, "user %q has %s, which its grant does not allow; take it out of the other organizations, or grant them",
		h.MintFor.Name, h.User.DescribeRoles())
}

// noteProven notes which of the scopes and entries that are asked for a token has had.
func (j *judge) noteProven() {
	had := j.facts.Record.Proven
	if t := j.NewestDelivered; t != nil && t.Row != nil {
		had = slices.Concat(had, t.Row.Scopes, t.Row.AllowList)
	}
	asked := slices.Concat(j.Home.Scopes, j.Home.AllowList)
	j.next.Proven = slices.DeleteFunc(asked, func(entry string) bool { return !slices.Contains(had, entry) })
	j.Home.Proven = j.next.Proven
}

func (j *judge) findHome() {
	f := j.facts
	j.Home = Home{EndpointView: f.Configured, Unusable: j.ConfigProblem, MintFor: j.userToMintFor()}
	if active := j.activeEndpoint(); j.awaitsMoveFrom(active) {
		hasNoCopy := j.ConfigProblem.Has(problem.DeploymentMismatch, problem.NotMigrated, problem.NotCoderDatabase) || j.ConfigProblem.HasCause(problem.DatabaseDropped)
		j.Home = Home{EndpointView: active.EndpointView, Unusable: active.unavailable, MintFor: j.AgreedUser, MayBeLeft: !hasNoCopy}
		j.Home.User = active.AccountCreatedAs(j.AgreedUser.Name)
	}
	j.Home = j.withGrants(j.Home)
}

// withGrants returns a home with what the grants say of its user.
func (inv *Inventory) withGrants(h Home) Home {
	namespace := inv.facts.Record.Namespace
	grants := inv.grantsOf(h.Grantor).For(namespace)
	h.MaxDuration = grants.MaxDuration(namespace, h.MintFor)
	h.exceedsGrant = h.User != nil && grants.Name(h.User.CreatedAs) && !grants.Cover(namespace, h.User)
	return h
}

// HomeToRenew returns Home for a token like one that has a row, whatever the spec says now. It returns false without a right to that.
func (inv *Inventory) HomeToRenew(t *Token) (Home, bool) {
	h := inv.Home
	h.MintFor, h.User = t.User, t.Row.User
	h.Scopes, h.AllowList, h.Proven = t.Row.Scopes, t.Row.AllowList, nil
	return inv.withGrants(h), h.User != nil && inv.mayMintFor(t.User, h.EndpointView)
}

// followScopes notes the scopes and the allow list of the next token. An edit that waits does so
// as a whole, since its wider scopes may be meant only for its weaker user.
func (j *judge) followScopes() {
	f := j.facts
	if t := j.NewestDelivered; len(f.Record.Scopes) == 0 && t != nil && t.User.IsSameAccount(j.AgreedUser) {
		// The record was lost, or is of an earlier release.
		if row := j.LatestRowOf(t); row != nil {
			j.next.Scopes, j.next.AllowList = row.Scopes, row.AllowList
		}
	}
	j.Home.Scopes, j.Home.AllowList = j.next.Scopes, j.next.AllowList

	// A spec lacks scopes only if its edit has been put aside for a record that has none.
	editWaits := len(f.Spec.Scopes) == 0 || !j.Home.MintFor.Equal(f.Spec.User)
	switch {
	case !f.Spec.resourceExists():
	case !editWaits:
		j.Home.Scopes, j.Home.AllowList = f.Spec.Scopes, f.Spec.AllowList
	case len(j.next.Scopes) == 0:
		// Nothing is left that says what a token could do before the edit, so none is minted until the edit is through.
		j.Home.Unusable = cmp.Or(j.Home.Unusable, f.RefusedEdit, j.ConfigProblem,
			problem.New(problem.UserConflict, "user %q does not have the roles in the spec yet", j.Home.MintFor.Name))
	}
	// The record's scopes go with the record's user and its roles, even while an outage hides that an
	// edit of those waits. The scopes of a new user are noted with its first mint.
	if !editWaits && j.userToRecord().Equal(f.Spec.User) {
		j.next.Scopes, j.next.AllowList = j.Home.Scopes, j.Home.AllowList
	}
}

// awaitsMoveFrom reports whether the config has been pointed away from an endpoint that the resource
// still has the right to. That the config or its Secret is gone takes that right away. e may be nil.
func (j *judge) awaitsMoveFrom(e *endpoint) bool {
	f := j.facts
	if e == nil || j.ConfigProblem.Unless(problem.Connecting) == nil || f.Spec.Retire || j.AgreedUser.Name == "" || !f.Record.WasLastUnder(e.Grantor) {
		return false
	}
	pointsElsewhere := f.Configured.Address() != e.address
	if hasConnection := len(f.Configured.Connection.Hosts) > 0; !hasConnection {
		next := f.Configured.Source
		pointsElsewhere = next.IsKnown() && (next.Secret != e.Source.Secret || next.Host != e.Source.Host)
	}
	return pointsElsewhere && j.mayMintFor(j.AgreedUser, e.EndpointView)
}

// userToMintFor returns the unchanged user while an edit waits, if the config still grants that.
func (inv *Inventory) userToMintFor() coder.User {
	if inv.IsUserEdited() && inv.mayMintFor(inv.AgreedUser, inv.facts.Configured) {
		return inv.AgreedUser
	}
	return inv.facts.Spec.User
}

// mayMintFor reports whether the config that an endpoint came from allows new tokens of a user.
func (inv *Inventory) mayMintFor(user coder.User, e EndpointView) bool {
	namespace := inv.facts.Record.Namespace
	grants, account := inv.grantsOf(e.Grantor), e.AccountCreatedAs(user.Name)
	isWithinGrant := grants.Keep(namespace, user) && account != nil && grants.Cover(namespace, account)
	return e.Grantor == "" || grants.Allow(namespace, user) || isWithinGrant
}

// grantsOf returns those of a config's grants that count for the resource's next token.
func (inv *Inventory) grantsOf(grantor string) coder.Grants {
	return grantsFor(record.TokenEntry{IsSeries: inv.facts.Record.IsExchange()}, inv.facts.Grants[grantor])
}

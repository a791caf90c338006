package keys

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// What was made with a token ends with it. The provider does not know a user's other keys one
// by one. So the record has a cutoff, which says whose keys are owed, and a sweep applies that
// cutoff at one address.

// findOwedOtherKeys adds the cutoffs that have come due, and drops those that are done.
func (j *judge) findOwedOtherKeys() {
	if active := j.activeEndpoint(); active != nil && active.unavailable == nil {
		account := active.AccountCreatedAs(j.AgreedUser.Name)
		j.next.SawOtherKeys = account != nil && account.OtherKeys > 0
	}
	j.noteEarlierUsers()

	// Naming a user in a spec gives no right to its keys.
	hasHadTokens := j.facts.RecordUID != "" || len(j.Tokens) > 0 || j.hasOwnTokenSecret()
	if hasHadTokens && j.facts.Standing != Restored {
		if j.facts.Spec.OtherKeys != record.KeepOtherKeys {
			j.cutOffForRevokeAt()
			j.cutOffForDeletion()
		}
		j.cutOffForOffboarding()
	}

	var cutoffs []record.Cutoff
	for _, c := range j.next.Cutoffs {
		c.Addresses = slices.DeleteFunc(slices.Clone(c.Addresses), func(address string) bool { return j.isDoneAt(address, c) })
		// The latest revokeAt stays, in case the config is pointed at a copy from before it.
		isLatestRevokeAt := c.Cause == record.CauseRevokeAt && c.Time.Equal(EndOfSecond(j.next.RevokeAt))
		if len(c.Addresses) > 0 || isLatestRevokeAt {
			cutoffs = append(cutoffs, c)
		}
	}
	j.next.Cutoffs = cutoffs
}

func (j *judge) cutOffForRevokeAt() {
	f, revokeAt := j.facts, j.next.RevokeAt
	// A manifest that is applied again may still have the revokeAt of an incident long past.
	if revokeAt.IsZero() || !f.Spec.resourceExists() || revokeAt.Before(f.Spec.CreatedAt) {
		return
	}
	cutoff := record.Cutoff{Cause: record.CauseRevokeAt, Time: EndOfSecond(revokeAt)}
	isNew, isConfirmed := revokeAt.After(f.Record.RevokeAt), !revokeAt.After(f.Record.RevokedThrough)
	if !isConfirmed {
		j.cutOffUsersOfTokens(cutoff, record.CauseRevokeAt)
	}
	hasCutoff := slices.ContainsFunc(j.next.Cutoffs, func(c record.Cutoff) bool { return c.Cause == record.CauseRevokeAt })
	switch {
	case isNew:
		j.cutOffUsersOfOwedTokens(cutoff)
		j.cutOffAgreedUser(cutoff, j.endpoints)
	case j.takesOverRevoke() && !isConfirmed && !hasCutoff:
		cutoff.SparesUnmanaged = true
		j.cutOffAgreedUser(cutoff, j.endpoints)
	case f.Spec.OtherKeys == record.RevokeOtherKeys && !hasCutoff:
		// Revoke was set after revokeAt. Only the keys that an endpoint shows are owed then.
		j.cutOffAgreedUser(cutoff, nil)
	}
}

// takesOverRevoke reports whether an earlier release may have been waiting for other keys. Its record has no cutoff to say so.
func (j *judge) takesOverRevoke() bool {
	return j.facts.Record.AwaitsMigration() && j.facts.Spec.OtherKeys == record.RevokeOtherKeys
}

func (j *judge) cutOffForDeletion() {
	f := j.facts
	cutoff := record.Cutoff{Cause: record.CauseDeleted, Time: f.Now, SparesWorkspaces: f.Spec.OtherKeys != record.RevokeOtherKeys}
	j.cutOffUsersOfTokens(cutoff, record.CauseVanished)
	if f.Standing == Deleted && f.Record.End != record.Deleted {
		j.cutOffUsersOfTokens(cutoff, record.CauseDeleted)
		j.cutOffUsersOfOwedTokens(cutoff)
		j.cutOffAgreedUser(cutoff, j.endpoints)
	}
}

// cutOffForOffboarding ends all keys of each user that a withdrawal has left without a grant.
func (j *judge) cutOffForOffboarding() {
	f := j.facts
	for _, granted := range j.next.GrantedUsers {
		grants, exists := f.Grants[granted.Grantor]
		isOffboarded := exists && !grants.AllowName(f.Record.Namespace, granted.Name) && !slices.Contains(f.StillNamed, granted.Name)
		switch {
		case !isOffboarded:
			continue
		case slices.ContainsFunc(j.endpoints, func(e *endpoint) bool { return e.Grantor == granted.Grantor }):
			j.cutOff(record.Cutoff{Cause: record.CauseOffboarded, Time: f.Now}, granted.Name, j.endpoints)
			j.next.LostItsGrant = true
		case !slices.Contains(f.LeftToGrantors, granted):
			// The resource has moved on to another config, so only the grantor has the connection for this.
			j.leaveToGrantors = append(j.leaveToGrantors, granted)
			continue
		}
		j.next.GrantedUsers = slices.DeleteFunc(slices.Clone(j.next.GrantedUsers), func(u record.GrantedUser) bool { return u == granted })
	}
}

// cutOffUsersOfTokens adds a cutoff for the user of each token that has just become owed for a cause.
func (j *judge) cutOffUsersOfTokens(cutoff record.Cutoff, cause record.Cause) {
	for _, t := range j.Tokens {
		if t.becameOwed && t.Owed == cause {
			j.cutOff(cutoff, t.User.Name, j.endpoints)
		}
	}
}

// cutOffUsersOfOwedTokens does the same for the tokens that are owed for another cause, and may have been valid at the cutoff's time.
func (j *judge) cutOffUsersOfOwedTokens(cutoff record.Cutoff) {
	for _, t := range j.Tokens {
		mayHaveBeenValid := (t.MayExist() || j.wasAtSilentAddress(t)) && t.CreatedAt.Before(cutoff.Time) && t.ExpiresAt.After(cutoff.Time)
		if t.Owed != "" && mayHaveBeenValid && !j.hasLostUser(t.User.Name) {
			j.cutOff(cutoff, t.User.Name, j.endpoints)
		}
	}
}

// wasAtSilentAddress reports whether the record has a token at an address that does not answer. The
// token itself loses that address as soon as it expires.
func (j *judge) wasAtSilentAddress(t *Token) bool {
	recorded := j.facts.Record.Token(t.ID)
	return recorded != nil && slices.ContainsFunc(j.endpoints, func(e *endpoint) bool {
		return e.unavailable != nil && slices.Contains(recorded.Addresses, e.address)
	})
}

// cutOffAgreedUser adds a cutoff for the resource's user, although it may have no valid token just now.
func (j *judge) cutOffAgreedUser(cutoff record.Cutoff, at []*endpoint) {
	// While a switch to a grant waits, nothing is agreed under it. The record still has the user from before.
	name := cmp.Or(j.lastAgreedUser().Name, j.facts.Record.User.Name)
	if name == "" && j.hasOwnTokenSecret() {
		// The record is lost.
		name = j.AgreedUser.Name
	}
	if name != "" && !j.hasLostUser(name) {
		j.cutOff(cutoff, name, at)
	}
}

// hasLostUser reports whether a user's grant has been withdrawn. The user may be another team's by now.
func (j *judge) hasLostUser(name string) bool {
	return slices.ContainsFunc(j.next.GrantedUsers, func(u record.GrantedUser) bool {
		grants, exists := j.facts.Grants[u.Grantor]
		return strings.EqualFold(u.Name, name) && exists && !grants.AllowName(j.facts.Record.Namespace, name)
	})
}

func (j *judge) hasOwnTokenSecret() bool {
	return slices.ContainsFunc(j.facts.TokenSecrets, func(s TokenSecret) bool { return s.Controlled })
}

// cutOff adds a cutoff for a user at some endpoints. It takes the place of an earlier one for the same cause.
func (j *judge) cutOff(c record.Cutoff, user string, at []*endpoint) {
	c.User = strings.ToLower(user)
	c.Insists = j.next.SawOtherKeys || j.facts.Spec.OtherKeys == record.RevokeOtherKeys
	for _, e := range at {
		isUnproven := func(t *Token) bool {
			return strings.EqualFold(t.User.Name, user) && t.mayBeAt(e) && j.lacksRightTo(t, e)
		}
		if j.mayActFor(c.User, e.Grantor) {
			c.Addresses = append(c.Addresses, e.address)
		} else if (slices.ContainsFunc(j.Tokens, isUnproven) || j.takesOverRevoke()) && mayHaveOtherKeys(c, e) {
			j.abandoned = append(j.abandoned, Abandoned{Address: e.address, OtherKeysOf: c.User})
		}
	}
	j.next.Cutoffs = slices.DeleteFunc(slices.Clone(j.next.Cutoffs), func(earlier record.Cutoff) bool {
		isSame := earlier.Cause == c.Cause && earlier.User == c.User
		if isSame {
			c.Addresses, c.Insists = slices.Concat(c.Addresses, earlier.Addresses), c.Insists || earlier.Insists
		}
		return isSame
	})
	c.Addresses = coder.SortedSet(c.Addresses)
	j.next.Cutoffs = append(j.next.Cutoffs, c)
}

// mayHaveOtherKeys reports whether an endpoint may have keys that a cutoff is about. A leaked token may have made some that no poll has seen.
func mayHaveOtherKeys(c record.Cutoff, e *endpoint) bool {
	account := e.AccountCreatedAs(c.User)
	return c.Cause == record.CauseRevokeAt || e.unavailable != nil || account != nil && account.OtherKeys > 0
}

// isDoneAt reports whether nothing is left to do about a cutoff at an address.
//
// An address that has failed is waited for as long as a token may be valid there. After that
// it is waited for only if the cutoff insists, and the database may yet come back.
func (j *judge) isDoneAt(address string, c record.Cutoff) bool {
	e := j.endpointAt(address)
	if e == nil || slices.Contains(j.facts.Swept, SweepID{Address: address, Cause: c.Cause, User: c.User}) {
		return true
	}
	hasValidToken := slices.ContainsFunc(j.Tokens, func(t *Token) bool { return t.mayBeAt(e) && j.mayBeValid(t) })
	switch {
	case j.hasLostRightTo(c.User, e):
		j.abandoned = append(j.abandoned, Abandoned{Address: address, OtherKeysOf: c.User})
		return true
	case !e.hasFailed(), hasValidToken:
		return false
	case c.Cause == record.CauseRevokeAt && j.facts.Spec.resourceExists() && (j.mayBeConfigured(e) || j.isCurrent(e) && !j.facts.Spec.Retire):
		// Coder may be running there, and a leaked token may have made keys that no poll has seen.
		return false
	case c.Insists && e.unavailable.Has(problem.DeploymentMismatch):
		j.abandoned = append(j.abandoned, Abandoned{Address: address, OtherKeysOf: c.User})
		return true
	}
	return !c.Insists
}

// A Sweep applies a cutoff at one endpoint.
type Sweep struct {
	record.Cutoff

	Connection coder.Connection
	// Grantor is the ClusterProviderConfig that the connection came from, if any.
	Grantor string
	// IncludesUnmanaged is set for a revokeAt that the endpoint has not confirmed yet. Later on, a
	// token can look unmanaged only because the cluster is being restored.
	IncludesUnmanaged bool
}

// A SweepID tells sweeps apart.
type SweepID struct {
	Address string
	Cause   record.Cause
	User    string
}

// ID returns what tells the sweep from others.
func (s Sweep) ID() SweepID {
	return SweepID{Address: s.Connection.Address(), Cause: s.Cause, User: s.User}
}

func (j *judge) sweeps() []Sweep {
	var sweeps []Sweep
	for _, e := range j.endpoints {
		// A token that is still valid could make another key after the sweep.
		hasOwedToken := slices.ContainsFunc(j.Tokens, func(t *Token) bool { return t.Owed != "" && t.mayBeAt(e) })
		for _, c := range j.next.Cutoffs {
			if e.unavailable == nil && !hasOwedToken && j.owesOtherKeys(c, e) {
				isUnconfirmedRevokeAt := c.Cause == record.CauseRevokeAt && slices.Contains(c.Addresses, e.address)
				sweeps = append(sweeps, Sweep{Cutoff: c, Connection: e.Connection, Grantor: e.Grantor, IncludesUnmanaged: isUnconfirmedRevokeAt && !c.SparesUnmanaged})
			}
		}
	}
	return sweeps
}

// owesOtherKeys reports whether an endpoint has yet to confirm a cutoff, or shows keys that a
// revokeAt has ended elsewhere or before a restore.
func (j *judge) owesOtherKeys(c record.Cutoff, e *endpoint) bool {
	if slices.Contains(c.Addresses, e.address) {
		return true
	}
	account := e.AccountCreatedAs(c.User)
	showsKeys := e.unavailable == nil && account != nil && account.OtherKeys > 0 && account.OldestOtherKey.Before(c.Time)
	isSwept := slices.Contains(j.facts.Swept, SweepID{Address: e.address, Cause: c.Cause, User: c.User})
	return c.Cause == record.CauseRevokeAt && showsKeys && !isSwept && j.mayActFor(c.User, e.Grantor)
}

// A Choice is what a sweep makes of a user's valid keys.
type Choice struct {
	// Revoke are the keys to delete.
	Revoke []coder.Row
	// InUse is set if the user has a token that stays. Its roles then stay too.
	InUse bool
	// AwaitsTokens is set if such a token is from before the cutoff. Spared counts the other keys that stay because of it.
	AwaitsTokens bool
	Spared       int
	// Unmanaged has the IDs of the tokens that stay, if nothing in this cluster knows any of them.
	Unmanaged []string
}

// IsManaged reports whether something else in this cluster is going to deal with a token. A revokeAt
// that has ended an unmanaged token at one address must not leave it to the ledger at the next.
func (s Sweep) IsManaged(f Finding) bool {
	return f.State != Unmanaged && (!f.IsRemembered || s.Cause != record.CauseRevokeAt)
}

// Choose applies the cutoff to all the valid keys of its user. isManaged reports whether
// anything in this cluster knows a token.
func (s Sweep) Choose(valid []coder.Row, isManaged func(coder.Row) bool) Choice {
	var tokens, others []coder.Row
	for _, row := range valid {
		switch {
		case row.Owner() != "":
			tokens = append(tokens, row)
		case !s.SparesWorkspaces || !row.IsWorkspaceKey():
			others = append(others, row)
		}
	}

	if s.Cause == record.CauseRevokeAt {
		choice := Choice{Revoke: createdBefore(others, s.Time), InUse: true}
		if s.IncludesUnmanaged {
			choice.Revoke = append(choice.Revoke, slices.DeleteFunc(createdBefore(tokens, s.Time), isManaged)...)
		}
		return choice
	}

	if len(tokens) == 0 {
		return Choice{Revoke: others}
	}
	firstToken := slices.MinFunc(tokens, func(a, b coder.Row) int { return a.CreatedAt.Compare(b.CreatedAt) }).CreatedAt
	if firstToken.After(s.Time) {
		// The user had no token left when its keys became owed, and has been taken up again since.
		return Choice{Revoke: createdBefore(others, firstToken), InUse: true}
	}
	choice := Choice{InUse: true, AwaitsTokens: true, Spared: len(others)}
	if !slices.ContainsFunc(tokens, isManaged) {
		choice.Unmanaged = coder.IDsOf(tokens)
	}
	return choice
}

func createdBefore(rows []coder.Row, t time.Time) []coder.Row {
	return slices.DeleteFunc(slices.Clone(rows), func(r coder.Row) bool { return !r.CreatedAt.Before(t) })
}

// Package keys decides which keys are revoked, whatever has become of their resource. It does
// no I/O and has no clock: Judge turns Facts into a Verdict.
//
//   - owed.go: the whole rule for when a key is revoked, and its part on the resource's own tokens
//   - overlap.go: when a replaced token's overlap runs, and what holds the token
//   - otherkeys.go: the part of the rule on a user's other keys
//   - earlierusers.go: whose other keys may be ended through a ClusterProviderConfig
//   - series.go: how the rule applies to the tokens of a TokenExchange
//   - roles.go: which user a token has, and the roles that a grant takes away
//   - userchange.go: when a user gets the roles that a spec asks for
//   - undonechange.go: how a restore that has undone such a change is told from a person's edit
//   - home.go: where the resource's next token is minted, even while a move waits
//   - adopt.go: how a token passes from one record to another
//   - nextrecord.go: what the revocation record keeps, and what the ledger does after it
//   - pending.go: what is said of keys that are not revoked yet
//   - census.go: the state of any key in a database, for a config's status
//
// inventory.go and endpoints.go sort the facts by token and by address, and define the
// terms that the rules use.
package keys

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A Verdict is what to do now about the keys of one resource. Each action rests on the
// facts alone, so any action may fail without making another one wrong. An action that must
// come after another is not in the verdict until the facts show that the other is done.
type Verdict struct {
	// Record is what the record should say, and SaveRecord is set if it does not.
	Record     record.Record
	SaveRecord bool
	// Abandoned are the keys that Record gives up on.
	Abandoned []Abandoned
	// Close is set if the record is no longer needed. Memories then take its place in the ledger.
	Close    bool
	Memories []record.Memory

	// ConfirmCopies asks for Facts.CopiesConfirmed.
	ConfirmCopies bool
	// AwaitsCopies is set if that is the next step to a revocation.
	AwaitsCopies bool
	// DeleteTokenSecrets are the IDs of the tokens whose Secrets are to be deleted.
	DeleteTokenSecrets []string

	// WithdrawPermit is set if the permit of a TokenExchange is to be deleted, before any revocation.
	WithdrawPermit bool

	Demotions   []Demotion
	Revocations []Revocation
	Sweeps      []Sweep
	// LeaveToGrantors are the users to put in the ledger, for their configs to offboard.
	LeaveToGrantors []record.GrantedUser

	Pending Pending
	// Wake is the next time at which the verdict may change with no other cause, or zero.
	Wake time.Time
}

// ChangesDatabase reports whether the verdict revokes a key or takes a role away, or has a config do so.
func (v Verdict) ChangesDatabase() bool {
	return len(v.Demotions)+len(v.Revocations)+len(v.Sweeps)+len(v.LeaveToGrantors) > 0
}

// A judge applies the rules to an inventory, and has what they have concluded so far.
type judge struct {
	*Inventory

	// next is the record as it should be. Its tokens and endpoints are filled in last.
	next record.Record
	// overlapAwaitsCopies is set if an overlap would start, were the copies confirmed.
	overlapAwaitsCopies bool
	leaveToGrantors     []record.GrantedUser
}

// Judge returns the verdict on a resource's keys, and the inventory that it rests on.
func Judge(f Facts) (Verdict, *Inventory) {
	j := &judge{Inventory: takeInventory(f), next: f.Record}
	j.noteStanding()
	j.followUser()
	j.noteUserVersions()
	j.findHome()
	j.findOwedTokens()
	j.findCurrent()
	j.followScopes()
	j.noteProven()
	j.startOverlaps()
	j.findDueTokens()
	j.findOwedOtherKeys()

	v := Verdict{Record: j.nextRecord(), Abandoned: j.abandoned, LeaveToGrantors: j.leaveToGrantors}
	// Until there is a token there is nothing to revoke, and no reason to store a password.
	v.SaveRecord = !v.Record.Equal(f.Record)
	if f.RecordUID == "" {
		v.SaveRecord = len(v.Record.Tokens) > 0
	}
	j.planRevocations(&v)
	v.WithdrawPermit = j.mustWithdrawPermit()
	v.Demotions = j.demotions()
	// A demotion that is refused makes its tokens owed, and only this reconcile knows that.
	v.ConfirmCopies = v.ConfirmCopies || len(v.Demotions) > 0 && !f.CopiesConfirmed && !f.Standing.HasEnded()
	v.Sweeps = j.sweeps()
	j.planClosing(&v)
	v.Pending = j.pending()
	v.Wake = j.nextWake()
	return v, j.Inventory
}

// reached reports whether a time has come. A rule that asks about a time must
// also list it in nextWake, or nothing makes the provider decide again then.
func (inv *Inventory) reached(t time.Time) bool { return !t.After(inv.facts.Now) }

// nextWake returns the next time at which some rule may give another answer, or zero.
func (j *judge) nextWake() time.Time {
	times := []time.Time{EndOfSecond(j.facts.Spec.RevokeAt), j.endOfVanishing()}
	if j.facts.Standing == Deleted {
		times = append(times, j.facts.Record.LastExpiry)
	}
	for _, t := range j.Tokens {
		times = append(times, t.ExpiresAt, t.Expiry(), t.OverlapEnd)
		if j.mayBeInFlight(t) {
			times = append(times, t.CreatedAt.Add(Grace))
		}
	}
	for _, e := range j.endpoints {
		times = append(times, e.firstExpiry)
	}
	return FirstAfter(j.facts.Now, times...)
}

// FirstAfter returns the first of some times that is still to come, or zero.
func FirstAfter(now time.Time, times ...time.Time) time.Time {
	future := slices.DeleteFunc(slices.Clone(times), func(t time.Time) bool { return !t.After(now) })
	if len(future) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(future, time.Time.Compare)
}

// EndOfSecond returns the end of the second that a rotateAt or revokeAt names, or
// zero if the field is not set. The field covers every token created before that
// end. Acting any sooner would mint a successor that the field covers too.
func EndOfSecond(second time.Time) time.Time {
	if second.IsZero() {
		return time.Time{}
	}
	return second.Add(time.Second)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

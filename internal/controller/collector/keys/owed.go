package keys

import (
	"maps"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This is the whole rule for when a key is revoked.
//
// Nothing is revoked for want of a reason alone. A key becomes owed by one of the facts below,
// and then stays owed, whatever is edited, paused or deleted afterwards. It is revoked at
// every address where it may be, and again if a restore brings it back.
//
// A resource's token is owed at once, whatever holds it and even if the resource is paused, when:
//   - it has expired
//   - revokeAt covers it, or a config has found it in its revokeKeys
//   - its grant has been withdrawn, or its user has roles beyond the grant that cannot be taken away
//   - someone revoked it in Coder, so that it must end in every copy of the database
//   - its resource is deleted, under management policies that include Delete
//
// It is owed when nobody can have it:
//   - it never reached a Secret, and its mint can no longer be under way
//
// It is owed after its overlap when:
//   - its successor is published or its resource retires, nothing holds it or an earlier
//     token, and the resource is not paused (overlap.go)
//   - its resource has vanished, and no successor has adopted it
//
// The tokens of a TokenExchange are owed by the same facts, a whole series at a time (series.go), and also when:
//   - its trust, user, scopes or allow list is edited
//
// A user's other keys are owed, unless otherKeys is Keep (otherkeys.go):
//   - up to the time of a revokeAt, together with the user's unmanaged tokens
//   - when the user's last resource is deleted
//   - even under Keep, when a withdrawal offboards the user
//
// Any key of the provider's users is owed when a config lists it in revokeKeys (census.go).

// A Revocation deletes tokens at one endpoint. Revoking a key is deleting its row.
type Revocation struct {
	Connection coder.Connection
	// Record says which Coder deployment must be there, and which rows are the resource's.
	Record record.Record
	// Causes has the cause for each token or series to revoke, by ID.
	Causes map[string]record.Cause
	// Now decides which tokens of a TokenExchange have expired. Those go one by one.
	Now time.Time
}

// CauseOf returns why a row is to be deleted, or "".
func (r Revocation) CauseOf(row coder.Row) record.Cause {
	switch series := row.Series(); {
	case series == "":
		return r.Causes[row.ID]
	case row.ExpiresAt.After(r.Now):
		return r.Causes[series]
	}
	return record.CauseExpired
}

// Query returns the query that lists the rows to pick from.
func (r Revocation) Query() coder.Query {
	return coder.Query{Owner: r.Record.UID, IDs: slices.Sorted(maps.Keys(r.Causes))}
}

// Pick returns the rows to delete. A row that the resource neither minted nor adopted always stays.
func (r Revocation) Pick(l coder.Listing) []coder.Row {
	return slices.DeleteFunc(slices.Clone(l.Rows), func(row coder.Row) bool { return r.CauseOf(row) == "" || !r.Record.Owns(row) })
}

// findOwedTokens finds the tokens that wait for no overlap and no hold.
func (j *judge) findOwedTokens() {
	// A resource that has ended mints no successor, and may be gone before that second is over.
	if revokeAt := j.facts.Spec.RevokeAt; j.reached(EndOfSecond(revokeAt)) || j.facts.Standing.HasEnded() && j.reached(revokeAt) {
		j.next.RevokeAt = Later(j.next.RevokeAt, revokeAt)
	}
	j.noteGrantors()
	for _, t := range j.Tokens {
		if t.Owed == "" {
			j.owe(t, j.whyOwed(t))
		}
		t.Addresses = j.addressesOf(t)
	}
}

func (j *judge) owe(t *Token, cause record.Cause) {
	t.Owed, t.becameOwed = cause, cause != ""
	if cause != "" && t.ID != j.facts.Permitted {
		t.isOpen = false
	}
	if cause == record.CauseGrantWithdrawn {
		j.next.LostItsGrant = true
	}
}

func (j *judge) whyOwed(t *Token) record.Cause {
	switch {
	case j.reached(t.ExpiresAt):
		return record.CauseExpired
	case j.facts.Standing == Restored:
		// The token may be in use by the cluster that the record came from.
		return ""
	case j.facts.RevokedFor[t.ID] != "":
		return j.facts.RevokedFor[t.ID]
	case t.IsCoveredBy(j.next.RevokeAt):
		return record.CauseRevokeAt
	case IsGrantWithdrawn(j.facts.Record.Namespace, t.TokenEntry, j.facts.Grants), j.exceedsGrantForGood(t):
		return record.CauseGrantWithdrawn
	case j.facts.Standing == Deleted:
		return record.CauseDeleted
	case slices.Contains(j.facts.RevokedEarlier, t.ID):
		// Only the config that listed it acts on it otherwise, and only in its own database.
		return record.CauseRevokeKeys
	case j.facts.Standing == Vanished && j.reached(j.endOfVanishing()):
		return record.CauseVanished
	case t.IsSeries && j.hasOtherTerms(t):
		return record.CauseSpecChanged
	case t.IsSeries:
		return ""
	case j.isRevokedInCoder(t) && !j.overlapEnd(t).IsZero():
		// It was on its way out anyway. Most likely the provider deleted the row itself.
		return record.CauseReplaced
	case j.isRevokedInCoder(t):
		return record.CauseLost
	}
	return ""
}

// isRevokedInCoder reports whether the active endpoint shows that the token no longer works,
// or the last endpoint that had it does.
func (j *judge) isRevokedInCoder(t *Token) bool {
	active := j.activeEndpoint()
	switch {
	case len(t.rows)+len(j.addressesOf(t)) == 0:
		// An address that is retired or dropped has shown nothing. Its dump may be on the way to the
		// next address, unless Coder has moved on to another deployment.
		hasAnswered := func(address string) bool { return j.endpointAt(address) != nil }
		return slices.ContainsFunc(t.Addresses, hasAnswered) || j.facts.Spec.Retire && !j.isPublishedByOthers(t)
	case active == nil, active.unavailable != nil:
		return false
	case t.Row == nil:
		// A token that was never at this address is just missing from an older copy.
		return slices.Contains(t.Addresses, active.address) && !j.mayBeInFlight(t)
	}
	return t.Row.Hash != t.Hash || j.reached(t.Row.ExpiresAt)
}

// IsGrantWithdrawn reports whether a ClusterProviderConfig that granted a token no
// longer allows it.
//
// It goes by the token's own grantors, and not by the config that the spec names now.
// So changing providerConfigRef neither saves a token nor revokes it. A config that has
// been deleted has withdrawn nothing.
func IsGrantWithdrawn(namespace string, t record.TokenEntry, grantsByConfig map[string]coder.Grants) bool {
	return slices.ContainsFunc(t.Grantors, func(grantor string) bool {
		grants, exists := grantsByConfig[grantor]
		return exists && !grantsFor(t, grants).Keep(namespace, t.User)
	})
}

// endOfVanishing returns when the tokens of a resource that has vanished are owed, or zero.
// Until then a restored resource can adopt them.
func (j *judge) endOfVanishing() time.Time {
	if j.facts.Standing != Vanished {
		return time.Time{}
	}
	return j.next.EndedAt.Add(j.facts.Spec.Overlap)
}

// findDueTokens finds the tokens to revoke now. One that nobody can have any more becomes owed.
func (j *judge) findDueTokens() {
	for _, t := range j.Tokens {
		t.OverlapEnd, t.HeldBy = j.overlapEnd(t), j.holdersOf(t)
		t.Due = j.whyDue(t)
		if t.Owed == "" && t.Due != "" && j.isBeyondHolding(t) && !j.awaitsCopies(t) {
			j.owe(t, t.Due)
		}
	}
}

func (j *judge) whyDue(t *Token) record.Cause {
	// The Secrets of a resource that has ended may be gone, so the record's word is taken for a delivery.
	mayHaveBeenDelivered := t.Delivered || j.facts.Standing.HasEnded() && j.facts.Record.Token(t.ID) != nil
	switch {
	case t.Owed != "":
		return t.Owed
	case j.mayBeInFlight(t):
		return ""
	case !mayHaveBeenDelivered:
		// Its Secret could not be written, a crash left the row behind, or a database
		// restore brought it back.
		return record.CauseStray
	case j.facts.Standing != Attended:
		return ""
	case t.OverlapEnd.IsZero():
		// The token is current, or its successor is not published yet.
		return ""
	case !j.reached(t.OverlapEnd), len(t.HeldBy) > 0:
		return ""
	}
	return record.CauseReplaced
}

// isBeyondHolding reports whether no hold can be put on the token any more.
//
// Safety: a token's Secret is deleted before its row. Kubernetes refuses a new finalizer
// on a Secret that is being deleted. So a hold either arrives in time to keep both the
// Secret and the row, or its holder gets an error.
func (j *judge) isBeyondHolding(t *Token) bool { return t.Secret == nil || t.Secret.Terminating }

// awaitsCopies reports whether the copies must be read from the API server before the token is revoked.
//
// Safety: a copy is a hold, and one that was created a moment ago may not be in the cache
// yet. An undeliverable token has no copies, and after the end of a resource nothing holds.
func (j *judge) awaitsCopies(t *Token) bool {
	return !j.facts.CopiesConfirmed && !j.isUndeliverable(t) && !j.facts.Standing.HasEnded()
}

// planRevocations deletes the Secrets and rows of the tokens that are due, each only
// when it is safe. Each step changes the facts, and the next verdict has the next step.
func (j *judge) planRevocations(v *Verdict) {
	secretsToDelete := j.ObsoleteTokenSecrets()
	hasStepToTake := func(t *Token) bool { return t.Due != "" && (len(t.rows) > 0 || t.Owed == "") }
	v.AwaitsCopies = len(secretsToDelete) > 0 && !j.facts.CopiesConfirmed || slices.ContainsFunc(j.TokensWhere(hasStepToTake), j.awaitsCopies)
	v.ConfirmCopies = v.AwaitsCopies || j.overlapAwaitsCopies

	// Safety: save the record before deleting a Secret. Until the record lists an
	// adopted token, its Secret is the only proof that the row is ours to revoke.
	if j.facts.CopiesConfirmed && !v.SaveRecord {
		v.DeleteTokenSecrets = secretsToDelete
	}

	for _, e := range j.endpoints {
		causes := map[string]record.Cause{}
		for _, t := range j.Tokens {
			// The row of a mint that is in flight may not show yet. A revocation waits for its commit.
			if t.Owed != "" && e.unavailable == nil && t.mayBeAt(e) && (t.rows[e] == nil || !j.awaitsCopies(t)) {
				causes[t.ID] = t.Owed
			}
		}
		if len(causes) > 0 || e.hasExpiredRows {
			v.Revocations = append(v.Revocations, Revocation{Connection: e.Connection, Record: v.Record, Causes: causes, Now: j.facts.Now})
		}
	}
}

// ObsoleteTokenSecrets returns the IDs of the tokens whose Secrets are to go. Only an
// attended resource changes its Secrets.
func (inv *Inventory) ObsoleteTokenSecrets() []string {
	if inv.facts.Standing != Attended {
		return nil
	}
	ids := idsOf(inv.TokensWhere(func(t *Token) bool { return t.Due != "" && t.Secret != nil && !t.Secret.Terminating }))
	// Keep an unmatched Secret until the configured database confirms that its token
	// cannot be adopted. A resource that must end without a token will never see that
	// database again, so it goes by the endpoints in its record.
	if inv.ConfigProblem == nil || inv.MustEndWithoutToken() && inv.KnowsAllTokens() {
		for _, secret := range inv.UnmatchedSecrets {
			if !secret.Terminating {
				ids = append(ids, secret.Key.ID())
			}
		}
	}
	return ids
}

package keys

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// noteStanding copies into the record what must be known when the resource is gone.
func (j *judge) noteStanding() {
	f := j.facts
	if f.Spec.resourceExists() {
		j.next.SecretUID = f.RecordUID
		j.next.Settings = record.Settings{
			ConfigKind: f.Spec.ConfigKind, ConfigName: f.Spec.ConfigName,
			Overlap: f.Spec.Overlap, OtherKeys: f.Spec.OtherKeys, SparedOnDeletion: f.Spec.SparedOnDeletion,
		}
	}
	end := map[Standing]record.End{Deleted: record.Deleted, Left: record.Left, Vanished: record.Vanished}[f.Standing]
	if end != "" && end != f.Record.End {
		j.next.End, j.next.EndedAt = end, f.Now
	}
}

// addressesOf returns the addresses at which a token may still have a row.
func (j *judge) addressesOf(t *Token) []string {
	addresses := slices.Clone(t.Addresses)
	for _, e := range j.endpoints {
		// An earlier address that shows a new token is the same database under another
		// name, and need not be kept for it. One that shows an owed token must confirm.
		if t.rows[e] != nil && (e == j.activeEndpoint() || t.Owed != "") && !slices.Contains(addresses, e.address) {
			addresses = append(addresses, e.address)
		}
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return j.isGoneFrom(address, t) })
}

// isGoneFrom reports whether nothing is left to do about a token at an address.
func (j *judge) isGoneFrom(address string, t *Token) bool {
	e := j.endpointAt(address)
	switch {
	case e == nil:
		return true
	case e.unavailable != nil:
		return j.reached(t.ExpiresAt)
	case t.rows[e] != nil:
		return false
	case t.IsSeries:
		return j.isSeriesGoneFrom(address, t)
	}
	return !j.mayBeInFlight(t) || t.Owed != "" && slices.Contains(j.facts.RevokedAt, address)
}

// WithTimesOf returns a record that still knows when a token was created and expires, after it has dropped the token.
func WithTimesOf(r record.Record, t record.TokenEntry) record.Record {
	r.LastMint, r.LastExpiry = Later(r.LastMint, t.CreatedAt), Later(r.LastExpiry, t.ExpiresAt)
	return r
}

// nextRecord returns what the record should say now.
func (j *judge) nextRecord() record.Record {
	r := j.next
	r.DeploymentID, r.User, r.UpgradedAt = j.DeploymentID, j.userToRecord(), j.UpgradedAt
	r.RevokedThrough = j.revokedThrough()
	r.LostItsGrant = r.LostItsGrant && j.Current == nil
	r.Tokens, r.Endpoints = nil, nil
	if len(j.ceded) > 0 {
		r.Ceded = coder.SortedSet(slices.Concat(r.Ceded, j.ceded))
	}
	for _, t := range j.Tokens {
		entry := t.TokenEntry
		if t.isOpen {
			entry.ExpiresAt = time.Time{}
		}
		r = WithTimesOf(r, entry)
		if j.mustRemember(t) {
			r.Tokens = append(r.Tokens, entry)
		}
	}
	r.EarlierUsers = earlierUsersToKeep(r)
	for _, e := range j.endpoints {
		if j.mustKeep(e, r) {
			stored := e.Endpoint
			stored.Connection = e.Connection.WithoutLargeBundle(e.Authority)
			r.Endpoints = append(r.Endpoints, stored)
		}
	}
	return r
}

// mustRemember reports whether a token stays in the record.
//
// A database restore can bring back a row that is gone. Usually the row's name
// shows that it is ours, and having no Secret shows that it is unwanted. But an
// adopted row has another resource's name, and a token that is still in a Secret
// would look wanted. And the name proves nothing for a record from a backup. Those
// are remembered until they expire.
func (j *judge) mustRemember(t *Token) bool {
	if t.IsSeries {
		return j.mustRememberSeries(t)
	}
	mayLookWanted := j.isInASecret(t) && !j.facts.Standing.HasEnded()
	return t.MayExist() || (t.Adopted || mayLookWanted || !j.listsEveryMint()) && !j.reached(t.ExpiresAt)
}

// mustKeep reports whether an endpoint, with its password, stays in the record.
func (j *judge) mustKeep(e *endpoint, r record.Record) bool {
	mayHaveToken := slices.ContainsFunc(r.Tokens, func(t record.TokenEntry) bool { return slices.Contains(t.Addresses, e.address) })
	mayHaveOtherKeys := slices.ContainsFunc(r.Cutoffs, func(c record.Cutoff) bool { return slices.Contains(c.Addresses, e.address) })
	// While a deletion is under way, the active endpoint stays so that no earlier one is taken for it.
	return mayHaveToken || mayHaveOtherKeys || e == j.activeEndpoint() && j.facts.Spec.resourceExists()
}

// revokedThrough returns the latest revokeAt that has left no key anywhere.
func (j *judge) revokedThrough() time.Time {
	owesToken := slices.ContainsFunc(j.Tokens, func(t *Token) bool { return t.MayExist() && t.IsCoveredBy(j.next.RevokeAt) })
	owesOtherKeys := slices.ContainsFunc(j.next.Cutoffs, func(c record.Cutoff) bool { return c.Cause == record.CauseRevokeAt && len(c.Addresses) > 0 })
	if owesToken || owesOtherKeys || !j.KnowsAllTokens() {
		return j.facts.Record.RevokedThrough
	}
	return j.next.RevokeAt
}

// planClosing gives up the record of a resource that has ended, once nothing needs its passwords.
func (j *judge) planClosing(v *Verdict) {
	f := j.facts
	needsRecord := func(t *Token) bool {
		// A token that was left on purpose needs the record only so that its grant can be withdrawn.
		isLeftForGood := f.Standing == Left && j.listsEveryMint() && t.Owed == "" && len(t.Grantors) == 0 && !t.IsSeries
		return t.isOpen || j.mayBeValid(t) && !isLeftForGood
	}
	owesOtherKeys := slices.ContainsFunc(v.Record.Cutoffs, func(c record.Cutoff) bool { return len(c.Addresses) > 0 })
	hasRecord := f.RecordUID != "" || v.Record.LastExpiry.After(f.Now)
	if !f.Standing.HasEnded() || !hasRecord || slices.ContainsFunc(j.Tokens, needsRecord) || owesOtherKeys {
		return
	}
	v.Close, v.SaveRecord = true, false
	v.Memories = j.memories(v.Record)
}

// memories returns what the ledger keeps of a record, so that a restore cannot bring its tokens back.
func (j *judge) memories(r record.Record) []record.Memory {
	var memories []record.Memory
	spared := slices.Clone(r.Ceded)
	for _, t := range j.TokensWhere(func(t *Token) bool { return !j.reached(t.ExpiresAt) }) {
		if t.IsSeries {
			if t.Owed != "" {
				memories = append(memories, record.MemoryOfSeries(r.Resource, t.TokenEntry))
			}
			continue
		}
		if t.Owed == "" {
			spared = append(spared, t.ID)
		}
		// Nobody chose to leave the token of a restored record. If it comes back, it is unmanaged.
		isUnmanaged := j.facts.Standing == Restored && t.Owed == ""
		if (t.Adopted || !j.listsEveryMint()) && !isUnmanaged {
			memories = append(memories, record.MemoryOfKey(t.ID, t.Hash, t.ExpiresAt, t.Owed == "").Of(r.Resource))
		}
	}
	// A TokenExchange may come back to a Coder deployment, and then names its rows as before.
	mayComeBack := r.IsExchange() && j.facts.Standing == Left
	if j.listsEveryMint() && !j.reached(r.LastExpiry) && !mayComeBack {
		memories = append(memories, record.MemoryOfResource(r.Resource, r.LastExpiry, spared))
	}
	if j.facts.Standing != Restored {
		for _, granted := range r.GrantedUsers {
			memories = append(memories, record.MemoryOfGrantedUser(granted, r.DeploymentID, r.EndedAt).Of(r.Resource))
		}
	}
	return memories
}

package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This file is the whole rule for when a token is revoked. Nothing outside it
// creates a Revocation, and a row is deleted only if a Revocation says so.
//
// At once, whatever holds the token:
//   - it has expired
//   - revokeAt covers it
//   - its grant has been withdrawn
//   - someone revoked it in Coder, so it must die in every copy of the database
//   - its resource is being deleted, under management policies that include Delete
//
// When nobody can have it:
//   - it never reached a Secret, and its mint can no longer be under way
//
// Otherwise, only when all of these are true:
//   - its successor is published, or its resource has been told to retire
//   - its overlap has passed since then
//   - nothing holds it, or any earlier token
//
// While a resource is paused or only observes, only a withdrawn grant revokes.
//
// planRevocations has the safety conditions: what must be done first.

// A Revocation deletes rows at one endpoint. Revoking a token is deleting its row.
type Revocation struct {
	Connection coder.Connection
	// Record says which Coder deployment must be there, and which rows are the resource's.
	Record record.Record

	// OtherKeys are to be deleted after the tokens. It is nil if none are. See otherkeys.go.
	OtherKeys *coder.OtherKeys

	// causes has the cause for each token to revoke, by ID.
	causes map[string]Cause
	// everything also revokes rows that appeared after the facts were read.
	everything bool
}

// TokenIDs returns the tokens that are known to be due.
func (r Revocation) TokenIDs() []string { return slices.Sorted(maps.Keys(r.causes)) }

// Query returns the query that lists the rows to ask CauseFor about.
func (r Revocation) Query() coder.Query {
	return coder.Query{Owner: r.Record.UID, IDs: r.Record.TokenIDs()}
}

// CauseFor says why a row is to be deleted, or returns "" if it stays. A row
// that the resource neither minted nor adopted always stays.
func (r Revocation) CauseFor(row coder.Row) Cause {
	switch {
	case !r.Record.Owns(row):
		return ""
	case r.everything:
		return CauseDeleted
	}
	return r.causes[row.ID]
}

// Deletes reports whether a row is to be deleted.
func (r Revocation) Deletes(row coder.Row) bool { return r.CauseFor(row) != "" }

// findDeadTokens finds the tokens that wait for no overlap and no hold.
func (s *state) findDeadTokens() {
	if s.isDue(s.Spec.RevokeAt) {
		s.revokeAt = later(s.revokeAt, s.Spec.RevokeAt)
	}
	for _, t := range s.tokens {
		if s.configProblem == nil && t.User.Equal(s.userToMintFor()) {
			// The config grants that user, so it grants this token too.
			t.Grantors = withGrantor(t.Grantors, s.Configured.Grantor)
		}
		// A withdrawal is remembered, so that restoring the grant does not save the token.
		t.Revoked = t.Revoked || s.isRevokedInCoder(t) || s.isGrantWithdrawn(t)
		t.Addresses = s.addressesOf(t)
		t.deadCause = s.whyDead(t)
	}
}

// isRevokedInCoder reports whether the active endpoint shows that the token no
// longer works.
func (s *state) isRevokedInCoder(t *token) bool {
	active := s.activeEndpoint()
	switch {
	case active == nil, active.unavailable != nil:
		return false
	case t.row == nil:
		// A token that was never at this address is just missing from an older copy.
		return slices.Contains(t.Addresses, active.address) && !s.isBeingMinted(t)
	}
	return t.row.Hash != t.Hash || s.reached(t.row.ExpiresAt)
}

func (s *state) whyDead(t *token) Cause {
	switch {
	case s.reached(t.ExpiresAt):
		return CauseExpired
	case t.isCoveredBy(s.revokeAt):
		return CauseRevokeAt
	case s.isGrantWithdrawn(t):
		return CauseGrantWithdrawn
	case !t.Revoked && t.mayExist():
		return ""
	case !s.overlapEnd(t).IsZero():
		// It was on its way out anyway. Most likely the provider deleted the row itself.
		return CauseReplaced
	}
	return CauseLost
}

func (s *state) isGrantWithdrawn(t *token) bool {
	return isGrantWithdrawn(s.Record, t.TokenEntry, s.Grants)
}

// isGrantWithdrawn reports whether a ClusterProviderConfig that granted a token no
// longer allows it.
//
// It goes by the token's own grantors, and not by the config that the spec names now.
// So changing providerConfigRef neither saves a token nor revokes it. A config that has
// been deleted has withdrawn nothing.
func isGrantWithdrawn(r record.Record, t record.TokenEntry, grantsByConfig map[string]coder.Grants) bool {
	return !allAllow(grantsByConfig, t.Grantors, r.Namespace, t.User)
}

// allAllow reports whether each of some configs that exists grants a user to a namespace.
func allAllow(grantsByConfig map[string]coder.Grants, grantors []string, namespace string, user coder.User) bool {
	return !slices.ContainsFunc(grantors, func(grantor string) bool {
		grants, exists := grantsByConfig[grantor]
		return exists && !grants.Allow(namespace, user)
	})
}

// withGrantor adds a grantor, which is "" for a ProviderConfig.
func withGrantor(grantors []string, grantor string) []string {
	if grantor == "" {
		return grantors
	}
	return coder.SortedSet(append(slices.Clone(grantors), grantor))
}

// startOverlaps starts the overlap of each token that readers can no longer pick
// up. The start is the moment at which the provider sees the successor published.
// So a crash can lengthen an overlap, but never shorten it.
func (s *state) startOverlaps() {
	successorIsPublished := s.isCurrentPublished()
	for _, t := range s.tokens {
		if t == s.newestDelivered || t.deadCause != "" || !s.isDelivered(t) {
			continue
		}
		if s.isPublishedByOthers(t) {
			t.ReplacedAt = time.Time{}
		} else if t.ReplacedAt.IsZero() && successorIsPublished {
			t.ReplacedAt = s.overlapStart()
		}
	}

	// The last token of a retiring resource has its successor in another resource.
	if !s.Spec.Retire || slices.ContainsFunc(s.tokens, s.isPublishedByOthers) {
		s.retiredAt = time.Time{}
	} else if s.retiredAt.IsZero() {
		s.retiredAt = s.overlapStart()
	}
}

// overlapStart returns the start of an overlap that is due, or zero if it has to wait.
//
// Safety: confirm the copies first. A TokenPublication may just have published the old
// token. If the provider stopped before its cache showed that, the overlap would run
// out while readers were still getting the token.
func (s *state) overlapStart() time.Time {
	if !s.CopiesConfirmed && len(s.tokens) > 0 {
		s.overlapAwaitsCopies = true
		return time.Time{}
	}
	return s.Now
}

// isPublishedByOthers reports whether another resource's published Secret still has
// this token, or an earlier one.
func (s *state) isPublishedByOthers(t *token) bool {
	return slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.Follows && s.copyCovers(c, t) })
}

// overlapEnd returns when a token's overlap ends, or zero if it has not begun.
func (s *state) overlapEnd(t *token) time.Time {
	for _, start := range []time.Time{t.ReplacedAt, s.retiredAt} {
		if !start.IsZero() {
			return start.Add(s.Spec.Overlap)
		}
	}
	return time.Time{}
}

// holdersOf returns who holds a token. A hold on one token covers every later
// token too, since a pod that started in the meantime may have read any of them.
func (s *state) holdersOf(t *token) []string {
	var holders []string
	for _, secret := range s.TokenSecrets {
		issuedAt := secret.IssuedAt
		if held := s.token(secret.Key.ID()); held != nil {
			issuedAt = held.IssuedAt
		}
		if !issuedAt.After(t.IssuedAt) {
			holders = append(holders, secret.Holders...)
		}
	}
	for _, c := range s.Copies {
		if s.copyCovers(c, t) {
			holders = append(holders, c.holderName())
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

// copyCovers reports whether a copy has the token, or an earlier one.
func (s *state) copyCovers(c Copy, t *token) bool {
	copied := s.token(c.TokenID)
	return copied != nil && !copied.IssuedAt.After(t.IssuedAt)
}

func (c Copy) holderName() string { return "Secret/" + c.Name }

func (s *state) findTokensToRevoke() {
	for _, t := range s.tokens {
		t.heldBy = s.holdersOf(t)
		t.revokeCause = s.whyRevokeNow(t)
	}
}

// whyRevokeNow says why a token is to be revoked now, or returns "" if it stays.
func (s *state) whyRevokeNow(t *token) Cause {
	switch {
	case t.deadCause != "":
		return t.deadCause
	case s.isBeingMinted(t):
		return ""
	case !s.isDelivered(t):
		// Its Secret could not be written, a crash left the row behind, or a database
		// restore brought it back.
		return CauseStray
	case s.overlapEnd(t).IsZero():
		// The token is current, or its successor is not published yet.
		return ""
	case !s.reached(s.overlapEnd(t)), len(t.heldBy) > 0:
		return ""
	}
	return CauseReplaced
}

// isUndeliverable reports whether this reconcile minted the token and could not
// write its Secret. The value is lost when the reconcile ends, so there is no
// need to wait for Grace.
func (s *state) isUndeliverable(t *token) bool { return slices.Contains(s.Undeliverable, t.ID) }

// planRevocations deletes the Secrets and rows of the tokens to revoke, each only
// when it is safe. Each step changes the facts, and the next plan has the next step.
func (s *state) planRevocations(p *Plan) {
	secretsToDelete := s.obsoleteTokenSecrets()
	rowsToDelete := s.tokensWhere(func(t *token) bool {
		if t.revokeCause == "" || len(t.seenAt) == 0 {
			return false
		}
		// Safety: delete a live token's Secret before its row. Kubernetes refuses a
		// new finalizer on a Secret that is being deleted. So a hold either arrives in
		// time to keep both the Secret and the row, or its holder gets an error.
		return t.deadCause != "" || t.secret == nil || t.secret.Terminating
	})

	// Safety: confirm the copies first. A copy is a hold, and one that was created a
	// moment ago may not be in the cache yet. An undeliverable token has no copies.
	if !s.CopiesConfirmed {
		mayHaveCopies := func(t *token) bool { return !s.isUndeliverable(t) }
		p.deletionAwaitsCopies = len(secretsToDelete) > 0 || slices.ContainsFunc(rowsToDelete, mayHaveCopies)
		p.ConfirmCopies = p.deletionAwaitsCopies || s.overlapAwaitsCopies
		secretsToDelete = nil
		rowsToDelete = slices.DeleteFunc(rowsToDelete, mayHaveCopies)
	}

	// Safety: save the record before deleting a Secret. Until the record lists an
	// adopted token, its Secret is the only proof that the row is ours to revoke.
	if !p.SaveRecord {
		p.DeleteTokenSecrets = secretsToDelete
	}

	for _, e := range s.endpoints {
		causes := map[string]Cause{}
		for _, t := range rowsToDelete {
			if slices.Contains(t.seenAt, e) {
				causes[t.ID] = t.revokeCause
			}
		}
		if otherKeys := s.otherKeysCutOff(e); len(causes) > 0 || otherKeys != nil {
			p.Revocations = append(p.Revocations, Revocation{Connection: e.Connection, Record: p.Record, OtherKeys: otherKeys, causes: causes})
		}
	}
}

// obsoleteTokenSecrets returns the IDs of the tokens whose Secrets are to go.
func (s *state) obsoleteTokenSecrets() []string {
	var ids []string
	for _, t := range s.tokens {
		if t.revokeCause != "" && t.secret != nil && !t.secret.Terminating {
			ids = append(ids, t.ID)
		}
	}
	// Keep an unmatched Secret until the configured database confirms that its token
	// cannot be adopted. A resource that must end without a token will never see that
	// database again, so it goes by the endpoints in its record.
	if s.configProblem == nil || s.mustEndWithoutToken() && s.knowsAllTokens() {
		for _, secret := range s.unmatchedSecrets {
			if !secret.Terminating {
				ids = append(ids, secret.Key.ID())
			}
		}
	}
	return ids
}

func (s *state) tokensWhere(match func(*token) bool) []*token {
	return slices.DeleteFunc(slices.Clone(s.tokens), func(t *token) bool { return !match(t) })
}

// revokeForDeletion revokes every token of a resource that is being deleted, at
// each endpoint that answers. No overlap and no hold delays that.
func (s *state) revokeForDeletion() []Revocation {
	r := s.nextRecord()
	var revocations []Revocation
	for _, e := range s.endpoints {
		if e.unavailable == nil {
			revocations = append(revocations, Revocation{Connection: e.Connection, Record: r, OtherKeys: s.otherKeysAtDeletion(e), everything: true})
		}
	}
	return revocations
}

// WithdrawnTokens returns the IDs of a record's tokens whose grant has been withdrawn.
func WithdrawnTokens(r record.Record, grants map[string]coder.Grants) []string {
	var ids []string
	for _, t := range r.Tokens {
		if isGrantWithdrawn(r, t, grants) {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// RevokeUnattended returns the revocations for a record whose resource is paused,
// only observes, is being deleted or is gone.
//
// A namespace's editors can bring about each of those, and must not be able to
// outlast their grant by it. So a withdrawn grant is still enforced. Nothing else
// is revoked: a resource that vanished is what a restore looks like, and the
// restored resource will have adopted its tokens.
func RevokeUnattended(r record.Record, grants map[string]coder.Grants, grantors []Grantor) []Unattended {
	causes := map[string]Cause{}
	for _, id := range WithdrawnTokens(r, grants) {
		causes[id] = CauseGrantWithdrawn
	}
	if len(causes) == 0 {
		return nil
	}
	endpoints := endpointsToRevokeAt(r, grantors)
	for i := range endpoints {
		endpoints[i].Revocation = Revocation{Connection: endpoints[i].Endpoint.Connection, Record: r, causes: causes}
	}
	return endpoints
}

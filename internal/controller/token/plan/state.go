package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Grace is longer than a reconcile can last. Until it has passed, a mint may
// still be on its way from the record to the row, or from the row to the Secret.
const Grace = 25 * time.Second

// A state is the facts sorted by endpoint and by token, with what has been
// concluded from them so far. The facts themselves are never changed.
type state struct {
	Facts

	// deploymentID is the Coder deployment that the resource belongs to. It is
	// empty until one has been named or reached.
	deploymentID string
	// revokeAt and retiredAt are as in the record, brought up to date.
	revokeAt  time.Time
	retiredAt time.Time
	// overlapAwaitsCopies is set if an overlap would start, were the copies confirmed.
	overlapAwaitsCopies bool

	// endpoints has each address once. See activeEndpoint for the last of them.
	endpoints []*endpoint
	// abandoned has the tokens at retired addresses, which are not among the endpoints.
	abandoned []Abandoned
	// configProblem says why the configured database cannot be used, if so.
	configProblem *problem.Problem

	// user is as in the record, brought up to date.
	user coder.User

	// tokens are oldest first.
	tokens []*token
	// newestDelivered is the newest token that anyone may have.
	newestDelivered *token
	// current is the token to publish. It is newestDelivered, provided that is
	// alive and a Secret still has its value. An older token never stands in,
	// because readers may already have moved on from it.
	current *token
	// unmatchedSecrets are token Secrets for which there is no row and no entry
	// in the record.
	unmatchedSecrets []*TokenSecret
}

// A token joins what the record, the databases and the Secrets say about one token.
type token struct {
	record.TokenEntry

	// row is the token's row at the active endpoint, or nil.
	row *coder.Row
	// seenAt are all the endpoints that show a row.
	seenAt []*endpoint

	// secret is the token's own Secret, or nil.
	secret *TokenSecret
	// key is the token's value, if any of the resource's Secrets has it.
	key *coder.Key

	// deadCause is set if the token must go whatever its overlap and holds. Such a token
	// is never published.
	deadCause Cause
	// revokeCause is set if the token is to be revoked now, because it is dead or
	// for another cause.
	revokeCause Cause
	heldBy      []string
}

func newState(f Facts) *state {
	s := &state{Facts: f, revokeAt: f.Record.RevokeAt, retiredAt: f.Record.RetiredAt}
	s.findEndpoints()
	for _, t := range f.Record.Tokens {
		t.Addresses = slices.Clone(t.Addresses)
		s.tokens = append(s.tokens, &token{TokenEntry: t})
	}
	s.matchRows()
	s.matchSecrets()
	slices.SortStableFunc(s.tokens, func(a, b *token) int { return a.IssuedAt.Compare(b.IssuedAt) })

	s.followUser()
	s.Spec.MaxDuration = s.Grants[s.Configured.Grantor].MaxDuration(s.Record.Namespace, s.userToMintFor())
	s.findDeadTokens()
	for _, t := range s.tokens {
		if s.isDelivered(t) {
			s.newestDelivered = t
		}
	}
	if t := s.newestDelivered; t != nil && t.deadCause == "" && t.key != nil && t.ReplacedAt.IsZero() {
		s.current = t
	}
	return s
}

// matchRows gives each row that the resource owns, or can adopt, to its token.
func (s *state) matchRows() {
	for _, e := range s.endpoints {
		if e.unavailable != nil {
			continue
		}
		for i := range e.Rows {
			row := &e.Rows[i]
			t := s.tokenOfRow(e, row)
			if t == nil {
				continue
			}
			t.seenAt = append(t.seenAt, e)
			t.ExpiresAt = later(t.ExpiresAt, row.ExpiresAt)
			if e == s.activeEndpoint() {
				t.row = row
			}
		}
	}
}

// tokenOfRow returns the token that a row belongs to, and adds the token if the
// record lacks it. It returns nil for a row that is not the resource's.
func (s *state) tokenOfRow(e *endpoint, row *coder.Row) *token {
	known, owned := s.token(row.ID), s.Record.Owns(*row)
	switch {
	case known != nil && (owned || known.Hash == row.Hash):
		return known
	case known != nil:
		return nil
	case owned:
		return s.addToken(e, row, false)
	case e.isConfigured && s.adopts(row):
		return s.addToken(e, row, true)
	}
	return nil
}

func (s *state) addToken(e *endpoint, row *coder.Row, adopted bool) *token {
	t := &token{TokenEntry: record.TokenEntry{
		ID: row.ID, Hash: row.Hash, User: s.Spec.User, Adopted: adopted,
		IssuedAt: row.CreatedAt, CreatedAt: row.CreatedAt, Addresses: []string{e.address}, Grantors: withGrantor(nil, e.Grantor),
	}}
	if row.User != nil && !row.User.IsProviderUser(s.Spec.User.Name) {
		t.User = row.User.User
	}
	// If a clock went back before the mint, only the Secret has the true order.
	if secret := s.tokenSecret(row.ID); secret != nil && secret.IssuedAt.Before(row.ExpiresAt) {
		t.IssuedAt = later(t.IssuedAt, secret.IssuedAt)
	}
	s.tokens = append(s.tokens, t)
	return t
}

// matchSecrets gives each token its Secret, and its value if some Secret has it.
func (s *state) matchSecrets() {
	for i := range s.TokenSecrets {
		secret := &s.TokenSecrets[i]
		t := s.token(secret.Key.ID())
		if t == nil {
			s.unmatchedSecrets = append(s.unmatchedSecrets, secret)
			continue
		}
		t.secret = secret
		if secret.Key.Hash() == t.Hash {
			t.key = &secret.Key
		}
	}
	for _, secret := range s.Published.Existing {
		if t := s.token(secret.Key.ID()); t != nil && secret.Key.Hash() == t.Hash {
			t.key = &secret.Key
		}
	}
}

// isDelivered reports whether anyone may have the token's value.
func (s *state) isDelivered(t *token) bool {
	return t.Delivered || t.ID == s.Spec.ExternalName || s.isInASecret(t)
}

func (s *state) isInASecret(t *token) bool {
	return t.secret != nil || t.key != nil || slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.TokenID == t.ID })
}

// isBeingMinted reports whether another reconcile may still be about to insert
// the token's row, or to write its Secret.
func (s *state) isBeingMinted(t *token) bool {
	return !t.Revoked && !t.Adopted && !s.isUndeliverable(t) && !s.isDelivered(t) && !s.reached(t.CreatedAt.Add(Grace))
}

// mayExist reports whether some endpoint has the token's row, or might have it.
func (t *token) mayExist() bool { return len(t.Addresses)+len(t.seenAt) > 0 }

// expiry returns when the token stops working at the active endpoint.
func (t *token) expiry() time.Time {
	if t.row != nil {
		return t.row.ExpiresAt
	}
	return t.ExpiresAt
}

func (s *state) token(id string) *token {
	return find(s.tokens, func(t *token) bool { return t.ID == id })
}

func (s *state) tokenSecret(id string) *TokenSecret {
	if i := slices.IndexFunc(s.TokenSecrets, func(t TokenSecret) bool { return t.Key.ID() == id }); i >= 0 {
		return &s.TokenSecrets[i]
	}
	return nil
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

package plan

import (
	"slices"
	"time"
)

// Measures are what the metrics say. They follow what readers have, which is not
// always the current token.
type Measures struct {
	// ExpiresAt is the earliest expiry of the current token and of any token that is
	// still published. RenewsAt is the earliest time at which one of those was to be
	// replaced. Both are zero if there is no such token.
	ExpiresAt time.Time
	RenewsAt  time.Time
	// PublishesDeadToken is set if a published Secret has a token that no longer works.
	PublishesDeadToken bool

	// HeldSince is the earliest time from which only a hold has kept a token, or zero.
	HeldSince time.Time
	// PendingRevocations counts the tokens to revoke that are not confirmed to be gone.
	PendingRevocations int
}

func (s *state) measure(pending []*token) Measures {
	m := Measures{PendingRevocations: len(pending) + s.countUnrevokableWithoutRecord()}
	if slices.ContainsFunc(s.endpoints, s.owesOtherKeys) {
		m.PendingRevocations++
	}
	published := s.publishedIDs()
	for _, id := range published {
		t := s.token(id)
		m.PublishesDeadToken = m.PublishesDeadToken || t == nil && s.knowsAllTokens() || t != nil && t.deadCause != ""
	}
	for _, t := range s.tokens {
		if slices.Contains(published, t.ID) || t == s.current && !s.Spec.Retire {
			m.ExpiresAt = earlier(m.ExpiresAt, t.expiry())
			m.RenewsAt = earlier(m.RenewsAt, s.replacementTime(t))
		}
		if len(t.heldBy) > 0 && t.revokeCause == "" {
			m.HeldSince = earlier(m.HeldSince, s.dueButForHolds(t))
		}
	}
	return m
}

// publishedIDs returns the tokens in the resource's published Secrets, and in those of
// its TokenPublications.
func (s *state) publishedIDs() []string {
	var ids []string
	for _, secret := range s.Published.Existing {
		ids = append(ids, secret.Key.ID())
	}
	for _, c := range s.Copies {
		if c.Follows {
			ids = append(ids, c.TokenID)
		}
	}
	return ids
}

// dueButForHolds returns when a token would be revoked if nothing held it, or zero.
func (s *state) dueButForHolds(t *token) time.Time {
	if end := s.overlapEnd(t); !end.IsZero() {
		return end
	}
	// A published Secret that does not follow keeps the overlap from even starting.
	successor := find(s.tokens, func(other *token) bool { return other.IssuedAt.After(t.IssuedAt) && s.isDelivered(other) })
	if successor == nil {
		return time.Time{}
	}
	return successor.CreatedAt.Add(s.Spec.Overlap)
}

// countUnrevokableWithoutRecord counts the unwanted tokens that are known only from their
// Secrets, because the record is lost and the configured database does not show them.
func (s *state) countUnrevokableWithoutRecord() int {
	if s.knowsAllTokens() {
		return 0
	}
	count := 0
	for _, secret := range s.unmatchedSecrets {
		if s.mustEndWithoutToken() || secret.IssuedAt.Before(endOfSecond(s.revokeAt)) {
			count++
		}
	}
	return count
}

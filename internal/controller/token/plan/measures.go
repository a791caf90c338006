package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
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

func (r reporter) measure() Measures {
	m := Measures{PendingRevocations: r.verdict.Pending.Count + r.countUnrevokableWithoutRecord()}
	published := r.publishedIDs()
	for _, id := range published {
		t := r.tokens.Token(id)
		m.PublishesDeadToken = m.PublishesDeadToken || t == nil && r.tokens.KnowsAllTokens() || t != nil && t.Owed != ""
	}
	for _, t := range r.tokens.Tokens {
		if slices.Contains(published, t.ID) || t == r.tokens.Current && !r.facts.Spec.Retire {
			m.ExpiresAt = earlier(m.ExpiresAt, t.Expiry())
			m.RenewsAt = earlier(m.RenewsAt, r.minter.replacementTime(t))
		}
		if len(t.HeldBy) > 0 && t.Due == "" {
			m.HeldSince = earlier(m.HeldSince, r.dueButForHolds(t))
		}
	}
	return m
}

// publishedIDs returns the tokens in the resource's published Secrets, and in those of
// its TokenPublications.
func (r reporter) publishedIDs() []string {
	var ids []string
	for _, secret := range r.facts.Published.Existing {
		ids = append(ids, secret.Key.ID())
	}
	for _, c := range r.facts.Copies {
		if c.Follows {
			ids = append(ids, c.TokenID)
		}
	}
	return ids
}

// dueButForHolds returns when a token would be revoked if nothing held it, or zero.
func (r reporter) dueButForHolds(t *keys.Token) time.Time {
	if end := t.OverlapEnd; !end.IsZero() {
		return end
	}
	// A published Secret that does not follow keeps the overlap from even starting.
	successors := r.tokens.TokensWhere(func(other *keys.Token) bool { return other.IssuedAt.After(t.IssuedAt) && other.Delivered })
	if len(successors) == 0 {
		return time.Time{}
	}
	return successors[0].CreatedAt.Add(r.tokens.OverlapOf(t))
}

// countUnrevokableWithoutRecord counts the unwanted tokens that are known only from their
// Secrets, because the record is lost and the configured database does not show them.
func (r reporter) countUnrevokableWithoutRecord() int {
	if r.tokens.KnowsAllTokens() {
		return 0
	}
	count := 0
	for _, secret := range r.tokens.UnmatchedSecrets {
		if r.tokens.MustEndWithoutToken() || secret.IssuedAt.Before(keys.EndOfSecond(r.verdict.Record.RevokeAt)) {
			count++
		}
	}
	return count
}

// earlier takes the zero time for "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

package plan

import (
	"slices"
	"time"
)

// This file is the whole rule for when a token is revoked, short of deleting
// its resource, which revokes them all.

// A Revocation deletes one token's row in one database.
type Revocation struct {
	Database *Database
	ID       string
	Cause    Cause
}

// whyDead names the causes that wait for no overlap and no hold.
func (s *state) whyDead(t *token) Cause {
	switch {
	case s.reached(t.ExpiresAt):
		return CauseExpired
	case t.createdUpTo(s.next.RevokeAt):
		return CauseRevokeAt
	case slices.Contains(s.Withdrawn, t.ID):
		return CauseGrantWithdrawn
	case !t.Revoked && t.mayExist():
		return ""
	case !s.overlapEnd(t).IsZero():
		return CauseReplaced
	}
	// Someone revoked it in Coder. It dies in every copy, and stays dead.
	return CauseLost
}

// whyDue says why a token is to go now, or "" if it stays.
func (s *state) whyDue(t *token) Cause {
	switch {
	case t.dead != "":
		return t.dead
	case s.inFlight(t):
		return ""
	case !s.delivered(t):
		// A crash left it behind, or a restore brought it back. Nobody has it.
		return CauseStray
	case s.overlapEnd(t).IsZero():
		// It is current, or its successor is not yet published.
		return ""
	case !s.reached(s.overlapEnd(t)), len(t.heldBy) > 0:
		return ""
	}
	return CauseReplaced
}

func (s *state) planRevocations(p *Plan) {
	s.findHolds()
	for _, t := range s.tokens {
		t.due = s.whyDue(t)
		if t.due == "" {
			continue
		}
		if t.secret != nil && !t.secret.Terminating {
			p.DeleteSecrets = append(p.DeleteSecrets, t.ID)
			// The Secret of a live token goes first. A hold that came since we
			// looked then still counts, and none can come afterwards.
			if t.dead == "" {
				continue
			}
		}
		for _, at := range t.seen {
			p.Revoke = append(p.Revoke, Revocation{Database: at.Database, ID: t.ID, Cause: t.due})
		}
	}
}

// findHolds notes what holds each token. A hold covers every later token too,
// since a pod that started in the meantime may have read any of them.
func (s *state) findHolds() {
	for _, t := range s.tokens {
		for _, secret := range s.Tokens {
			earlier := s.token(secret.Key.ID())
			if earlier == nil && !secret.IssuedAt.After(t.IssuedAt) || earlier != nil && !earlier.IssuedAt.After(t.IssuedAt) {
				t.heldBy = append(t.heldBy, secret.Holds...)
			}
		}
		for _, c := range s.Copies {
			if s.covers(c, t) {
				t.heldBy = append(t.heldBy, c.holder())
			}
		}
		slices.Sort(t.heldBy)
		t.heldBy = slices.Compact(t.heldBy)
	}
}

func (c Copy) holder() string { return "Secret/" + c.Name }

// covers reports whether a copy has the token or an earlier one.
func (s *state) covers(c Copy, t *token) bool {
	copied := s.token(c.TokenID)
	return copied != nil && !copied.IssuedAt.After(t.IssuedAt)
}

// startOverlaps stores the time for each token that readers can no longer pick
// up. That is never before the switch, however late a crash makes it.
func (s *state) startOverlaps() {
	stillPublished := func(t *token) bool {
		return slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.Follows && s.covers(c, t) })
	}
	for _, t := range s.tokens {
		switch {
		case t == s.head, t.dead != "", !s.delivered(t):
		case stillPublished(t):
			t.ReplacedAt = time.Time{}
		case t.ReplacedAt.IsZero() && s.published:
			t.ReplacedAt = s.Now
		}
	}
	switch {
	case !s.Spec.Retire, slices.ContainsFunc(s.tokens, stillPublished):
		s.next.RetiredAt = time.Time{}
	case s.next.RetiredAt.IsZero():
		s.next.RetiredAt = s.Now
	}
}

// overlapEnd returns when a token's overlap ends, or zero if it has not begun.
func (s *state) overlapEnd(t *token) time.Time {
	for _, start := range []time.Time{t.ReplacedAt, s.next.RetiredAt} {
		if !start.IsZero() {
			return start.Add(s.Spec.Overlap)
		}
	}
	return time.Time{}
}

package plan

import (
	"slices"
	"time"
)

// reached reports whether a time has come. A rule that asks about a time must
// also list it in nextWake, or nothing makes the provider decide again then.
func (s *state) reached(t time.Time) bool { return !t.After(s.Now) }

// endOfSecond returns the end of the second that a rotateAt or revokeAt names, or
// zero if the field is not set. The field covers every token created before that
// end. Acting any sooner would mint a successor that the field covers too.
func endOfSecond(second time.Time) time.Time {
	if second.IsZero() {
		return time.Time{}
	}
	return second.Add(time.Second)
}

// isDue reports whether a rotateAt or revokeAt is set, and has come due.
func (s *state) isDue(second time.Time) bool {
	return !second.IsZero() && s.reached(endOfSecond(second))
}

// isCoveredBy reports whether a rotateAt or revokeAt covers the token.
func (t *token) isCoveredBy(second time.Time) bool { return t.CreatedAt.Before(endOfSecond(second)) }

// nextWake returns the next time at which some rule may give another answer,
// or zero if there is none.
func (s *state) nextWake() time.Time {
	times := []time.Time{endOfSecond(s.Spec.RotateAt), endOfSecond(s.Spec.RevokeAt)}
	if s.current != nil {
		times = append(times, s.renewalTime(s.current))
	}
	if s.mayBeRestoring() {
		times = append(times, s.restoreDeadline())
	}
	if cause := s.whyMint(); cause != "" {
		times = append(times, s.mintAllowedAt(cause))
	}
	if s.FailedMint != nil {
		times = append(times, s.FailedMint.RetryAt)
	}
	for _, t := range s.tokens {
		times = append(times, t.ExpiresAt, t.expiry(), s.overlapEnd(t))
		if s.isBeingMinted(t) {
			times = append(times, t.CreatedAt.Add(Grace))
		}
	}
	times = append(times, s.Published.OverlapEnds(s.Spec.Overlap)...)

	future := slices.DeleteFunc(times, s.reached)
	if len(future) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(future, time.Time.Compare)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earlier takes the zero time for "never".
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

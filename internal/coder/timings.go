package coder

import (
	"hash/fnv"
	"time"
)

// maxRenewalSpread is the most that a token is renewed early by.
const maxRenewalSpread = 10 * time.Minute

// Timings say how long tokens live, and when they are replaced.
type Timings struct {
	Duration    time.Duration
	RenewBefore time.Duration
	// RenewBeforeIsDefault is set if the spec leaves RenewBefore at a third of Duration.
	RenewBeforeIsDefault bool
	Overlap              time.Duration
	// MaxDuration is a grant's limit on the life of new tokens, or zero.
	MaxDuration time.Duration
	// UpgradedAt is as in the resource's revocation record.
	UpgradedAt time.Time

	// RotateAt and RevokeAt are the starts of the seconds that they name, or zero.
	RotateAt time.Time
	RevokeAt time.Time
}

// DefaultOverlap returns the overlap of a spec that sets none.
func DefaultOverlap(renewBefore time.Duration) time.Duration { return min(24*time.Hour, renewBefore/2) }

// ForNewTokens returns the timings with MaxDuration applied.
func (t Timings) ForNewTokens() Timings {
	if t.MaxDuration == 0 || t.MaxDuration >= t.Duration {
		return t
	}
	t.RenewBefore, t.Duration = t.renewBeforeFor(t.MaxDuration, t.MaxDuration), t.MaxDuration
	// A token that is renewed has no more than RenewBefore left.
	t.Overlap = min(t.Overlap, t.RenewBefore)
	return t
}

// renewBeforeFor fits RenewBefore into a shorter life. It stays as it is up to a third of what is
// left of that life, so that readers keep their margin. A larger share stays the same share.
func (t Timings) renewBeforeFor(lifetime, left time.Duration) time.Duration {
	sameShare := time.Duration(float64(t.RenewBefore) * (float64(lifetime) / float64(t.Duration)))
	return max(sameShare, min(t.RenewBefore, left/3)).Round(time.Millisecond)
}

// RenewalTime returns when a token is to be replaced. The timings may have
// changed since the token was minted. That can bring its renewal forward, but
// cannot move it past the expiry that the token already has.
func (t Timings) RenewalTime(id string, createdAt, expiresAt time.Time) time.Time {
	lifetime := min(t.Duration, expiresAt.Sub(createdAt))
	renewBefore := t.RenewBefore
	if t.RenewBeforeIsDefault {
		// After duration was raised, a third of it can be more than this token's
		// whole lifetime. Take a third of the token's own lifetime instead.
		renewBefore = lifetime / 3
	} else if t.MaxDuration != 0 {
		// A token from before the upgrade had RenewBefore scaled to its shorter life. A wider
		// margin must come out of the time that it had left, or the upgrade would replace it.
		leftAtUpgrade := createdAt.Add(lifetime).Sub(t.UpgradedAt) - spread(id, lifetime)
		renewBefore = t.renewBeforeFor(lifetime, min(lifetime, leftAtUpgrade))
	}
	age := lifetime - renewBefore
	if age <= 0 {
		return createdAt
	}
	return createdAt.Add(age - spread(id, age))
}

// spread returns how much earlier a token is renewed, up to a twentieth of its
// age. It depends on the token's ID, so tokens created together renew apart.
func spread(id string, age time.Duration) time.Duration {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // A hash accepts every write.
	return time.Duration(float64(min(age/20, maxRenewalSpread)) * float64(hash.Sum64()%1000) / 1000)
}

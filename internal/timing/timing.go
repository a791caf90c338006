// Package timing fills in the defaults of a token's timings.
package timing

import (
	"cmp"
	"errors"
	"hash/fnv"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

const (
	defaultDuration = v1alpha1.Duration("168h")
	defaultOverlap  = 24 * time.Hour
	maxSpread       = 10 * time.Minute
)

// Timings are the times and spans in force for a token.
type Timings struct {
	Duration, RenewBefore, Overlap time.Duration
	// RotateAt and RevokeAt are the starts of the seconds that they name, or zero.
	RotateAt, RevokeAt time.Time

	// byThirds is set if RenewBefore is the default.
	byThirds bool
}

// Of returns the timings of a spec. It fails only on values that admission refuses.
func Of(s v1alpha1.TokenSettings) (Timings, error) {
	var t Timings
	var errs [5]error
	t.Duration, errs[0] = cmp.Or(s.Duration, defaultDuration).Parse()
	if t.RenewBefore = t.Duration / 3; s.RenewBefore != "" {
		t.RenewBefore, errs[1] = s.RenewBefore.Parse()
	}
	if t.Overlap = min(defaultOverlap, t.RenewBefore/2); s.Overlap != "" {
		t.Overlap, errs[2] = s.Overlap.Parse()
	}
	t.byThirds = s.RenewBefore == ""
	t.RotateAt, errs[3] = s.RotateAt.Parse()
	t.RevokeAt, errs[4] = s.RevokeAt.Parse()
	return t, errors.Join(errs[:]...)
}

// Renewal returns when a token is due. New timings can bring that forward, but
// cannot make a token outlive its expiry. Each token is early by a share of its
// own, up to a twentieth, so that tokens created together renew apart.
func (t Timings) Renewal(id string, createdAt, expiresAt time.Time) time.Time {
	life := min(t.Duration, expiresAt.Sub(createdAt))
	if t.byThirds {
		// A third of a longer duration could be more than this token ever had.
		life -= life / 3
	} else {
		life -= t.RenewBefore
	}
	if life <= 0 {
		return createdAt
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(id))
	early := time.Duration(float64(min(life/20, maxSpread)) * float64(h.Sum64()%1000) / 1000)
	return createdAt.Add(life - early)
}

package plan

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
)

// A reader that never reads its Secret again fails when the overlap ends. So a replaced token is
// reported as still in use if:
//
//   - half of its overlap has passed, which leaves the other half to act in,
//   - nothing holds it, since a held token does not end,
//   - Coder has recorded a use from after readers had the time to switch, and
//   - that use is recent.
//
// Coder records a use only if the last one that it recorded is over an hour old. So the record of a
// token in constant use is up to an hour behind, and one of two hours ago proves an hour without a request.
const (
	recentUse = 2 * time.Hour
	// switchTime is how long a kubelet may take to update a mounted Secret. A short overlap allows a tenth of its length.
	switchTime = 2 * time.Minute
)

// A period is the time during which a token is reported as still in use. It is zero if there is none.
type period struct{ from, until time.Time }

func (p period) includes(t time.Time) bool { return !t.Before(p.from) && t.Before(p.until) }

func (r reporter) periodStillInUse(t *keys.Token) period {
	if r.tokens.StateOf(t) != keys.Wanted || t.OverlapEnd.IsZero() || len(t.HeldBy) > 0 {
		return period{}
	}
	start := t.OverlapEnd.Add(-r.tokens.OverlapOf(t))
	length := endOf(t).Sub(start)
	if !t.LastUsedAt().After(start.Add(min(switchTime, length/10))) {
		return period{}
	}
	return period{from: start.Add(length / 2), until: t.LastUsedAt().Add(recentUse)}
}

// endOf returns when a replaced token stops working, if nothing holds it.
func endOf(t *keys.Token) time.Time { return earlier(t.OverlapEnd, t.Expiry()) }

// times returns those at which the report may change with no other cause.
func (r reporter) times() []time.Time {
	var times []time.Time
	for _, t := range r.tokens.Tokens {
		p := r.periodStillInUse(t)
		times = append(times, p.from, p.until)
	}
	return times
}

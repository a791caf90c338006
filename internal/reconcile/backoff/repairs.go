package backoff

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// A write may have to be made again and again, because someone undoes it or because
// admission changes what is written. Each such write succeeds and wakes its resource, so
// the back-off of a failed reconcile never applies. This file slows those writes.

// A RepairPace says how often a write may be repeated.
type RepairPace struct {
	// Burst is how many times in a row it is repeated at once.
	Burst int
	// Policy spaces the repeats after those.
	Policy Policy
	// Memory is the least time for which a write must last to be forgotten.
	Memory time.Duration
	// Advice ends the message of the problem.
	Advice string
}

// end returns when the last write will have lasted long enough to be forgotten.
func (p RepairPace) end(s streak) time.Time { return s.last.Add(max(p.Memory, 2*s.delay)) }

func (p RepairPace) contested(what string) *problem.Problem {
	return problem.New(problem.Contested, "%s does not stay as the provider leaves it, so repairs wait up to %s; %s", what, v1alpha1.NewDuration(p.Policy.Max), p.Advice)
}

// RepairHistory has the recent writes of one controller's resources. The zero value is
// ready for use. A restart loses it, which allows another burst.
type RepairHistory struct {
	// Pace is Repairs if it is zero.
	Pace RepairPace

	mu      sync.Mutex
	streaks map[wake.Waker]map[string]streak
}

// A streak counts the writes of the same content to one object.
type streak struct {
	content string
	writes  int
	last    time.Time
	// delay is how long after the last write the next one may be made.
	delay   time.Duration
	backoff Backoff
}

// For returns the RepairLimiter of one resource.
func (h *RepairHistory) For(waker wake.Waker) RepairLimiter {
	return RepairLimiter{history: h, pace: cmp.Or(h.Pace, Repairs), waker: waker}
}

// A RepairLimiter makes the writes of one resource.
type RepairLimiter struct {
	history *RepairHistory
	pace    RepairPace
	waker   wake.Waker
}

// Do calls write, unless that would repeat a write too soon. It then returns a problem,
// and wakes the resource when the write is allowed.
//
// what names the object for a message. content must change when there is something new
// to write, such as the next token. New content is never delayed.
func (l RepairLimiter) Do(what, content string, write func() error) error {
	s := l.recent()[what]
	if s.content != content {
		s = streak{content: content}
	}
	if wait := time.Until(s.last.Add(s.delay)); wait > 0 {
		l.waker.After(wait)
		return l.pace.contested(what)
	}
	if err := write(); err != nil {
		return err
	}
	s.writes++
	s.last = time.Now()
	if s.writes > l.pace.Burst {
		s.delay = s.backoff.Next(l.pace.Policy)
	}
	l.store(what, s)
	return nil
}

// Check returns a problem while some write is being slowed, and wakes the resource
// when that ends. The problem lasts between the writes, so a condition does not flap.
func (l RepairLimiter) Check() *problem.Problem {
	streaks := l.recent()
	for _, what := range slices.Sorted(maps.Keys(streaks)) {
		if s := streaks[what]; s.writes > l.pace.Burst {
			l.waker.After(time.Until(l.pace.end(s)))
			return l.pace.contested(what)
		}
	}
	return nil
}

// Forget drops the history of a resource that is gone.
func (l RepairLimiter) Forget() {
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	delete(l.history.streaks, l.waker)
}

// recent drops the resource's streaks that have ended, and returns the others.
func (l RepairLimiter) recent() map[string]streak {
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	streaks := l.history.streaks[l.waker]
	maps.DeleteFunc(streaks, func(_ string, s streak) bool { return !time.Now().Before(l.pace.end(s)) })
	if len(streaks) == 0 {
		delete(l.history.streaks, l.waker)
	}
	return maps.Clone(streaks)
}

func (l RepairLimiter) store(what string, s streak) {
	h := l.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streaks == nil {
		h.streaks = map[wake.Waker]map[string]streak{}
	}
	if h.streaks[l.waker] == nil {
		h.streaks[l.waker] = map[string]streak{}
	}
	h.streaks[l.waker][what] = s
}

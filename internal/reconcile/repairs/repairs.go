// Package repairs slows a write that has to be made again and again, because someone
// undoes it or because admission changes what is written.
//
// Each such write wakes its resource, so the controller's back-off never applies.
package repairs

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

// A Pace says how often a write may be repeated.
type Pace struct {
	// Burst is how many times in a row it is repeated at once.
	Burst int
	// After that, the delay doubles from FirstDelay up to MaxDelay.
	FirstDelay time.Duration
	MaxDelay   time.Duration
	// Memory is the least time for which a write must last to be forgotten.
	Memory time.Duration
	// Advice ends the message of the problem.
	Advice string
}

// Default is the pace of a write that costs little, and that readers may be waiting for.
var Default = Pace{
	Burst: 10, FirstDelay: time.Second, MaxDelay: 30 * time.Second, Memory: time.Minute,
	Advice: "look for a controller, a sync or a mutating webhook that changes it",
}

func (p Pace) delay(s streak) time.Duration {
	if s.writes <= p.Burst {
		return 0
	}
	doublings := min(s.writes-p.Burst-1, 20)
	return min(p.FirstDelay<<doublings, p.MaxDelay)
}

// end returns when the last write will have lasted long enough to be forgotten.
func (p Pace) end(s streak) time.Time { return s.last.Add(max(p.Memory, 2*p.delay(s))) }

func (p Pace) contested(what string) *problem.Problem {
	return problem.New(problem.Contested, "%s does not stay as the provider leaves it, so repairs wait up to %s; %s", what, v1alpha1.NewDuration(p.MaxDelay), p.Advice)
}

// History has the recent writes of one controller's resources. The zero value is
// ready for use. A restart loses it, which allows another burst.
type History struct {
	// Pace is Default if it is zero.
	Pace Pace

	mu      sync.Mutex
	streaks map[wake.Waker]map[string]streak
}

// A streak counts the writes of the same content to one object.
type streak struct {
	content string
	writes  int
	last    time.Time
}

// For returns the Limiter of one resource.
func (h *History) For(waker wake.Waker) Limiter {
	return Limiter{history: h, pace: cmp.Or(h.Pace, Default), waker: waker}
}

// A Limiter makes the writes of one resource.
type Limiter struct {
	history *History
	pace    Pace
	waker   wake.Waker
}

// Do calls write, unless that would repeat a write too soon. It then returns a problem,
// and wakes the resource when the write is allowed.
//
// what names the object for a message. content must change when there is something new
// to write, such as the next token. New content is never delayed.
func (l Limiter) Do(what, content string, write func() error) error {
	s := l.recent()[what]
	if s.content != content {
		s = streak{content: content}
	}
	if wait := time.Until(s.last.Add(l.pace.delay(s))); wait > 0 {
		l.waker.After(wait)
		return l.pace.contested(what)
	}
	if err := write(); err != nil {
		return err
	}
	l.store(what, streak{content: content, writes: s.writes + 1, last: time.Now()})
	return nil
}

// Check returns a problem while some write is being slowed, and wakes the resource
// when that ends. The problem lasts between the writes, so a condition does not flap.
func (l Limiter) Check() *problem.Problem {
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
func (l Limiter) Forget() {
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	delete(l.history.streaks, l.waker)
}

// recent drops the resource's streaks that have ended, and returns the others.
func (l Limiter) recent() map[string]streak {
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	streaks := l.history.streaks[l.waker]
	maps.DeleteFunc(streaks, func(_ string, s streak) bool { return !time.Now().Before(l.pace.end(s)) })
	if len(streaks) == 0 {
		delete(l.history.streaks, l.waker)
	}
	return maps.Clone(streaks)
}

func (l Limiter) store(what string, s streak) {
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

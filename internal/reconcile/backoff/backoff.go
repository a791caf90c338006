// Package backoff says how long the provider waits before it tries something again.
//
// policies.go has every delay, and who waits for it. backoff.go has the one mechanism
// behind them all. repairs.go applies it to writes that succeed, and are then undone.
package backoff

import (
	"cmp"
	"math"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// A Policy is a delay that starts at First, and doubles after each attempt up to Max.
type Policy struct {
	First, Max time.Duration
}

// Or returns the policy with defaults for the fields that are zero.
func (p Policy) Or(defaults Policy) Policy {
	first := cmp.Or(p.First, defaults.First)
	return Policy{First: first, Max: max(first, cmp.Or(p.Max, defaults.Max))}
}

// A Backoff counts the attempts at one thing. The zero value has counted none.
type Backoff struct {
	first   time.Duration
	doubler workqueue.TypedRateLimiter[struct{}]
}

// Next counts an attempt, and returns how long to wait after it. A user can edit the
// policy between two attempts. With another first delay, the count starts again.
func (b *Backoff) Next(p Policy) time.Duration {
	if b.doubler == nil || b.first != p.First {
		b.first = p.First
		b.doubler = workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](p.First, math.MaxInt64)
	}
	return min(b.doubler.When(struct{}{}), p.Max)
}

// ByKey has a Backoff for each of many things. The zero value is ready for use.
type ByKey[K comparable] struct {
	mu       sync.Mutex
	backoffs map[K]Backoff
}

// Next counts an attempt at one thing, and returns how long to wait after it.
func (k *ByKey[K]) Next(key K, p Policy) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.backoffs == nil {
		k.backoffs = map[K]Backoff{}
	}
	b := k.backoffs[key]
	delay := b.Next(p)
	k.backoffs[key] = b
	return delay
}

// Forget is for a thing that has succeeded, or is gone.
func (k *ByKey[K]) Forget(key K) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.backoffs, key)
}

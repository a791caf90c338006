package monitor

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

const (
	// SweepInterval is how often a database with tokens is looked at.
	SweepInterval = 3 * time.Second
	// A database that only configs refer to is looked at so seldom that its
	// session closes in between.
	identityInterval = 30 * time.Second
)

// Backoff spaces the attempts on a failing database. Zero fields have defaults.
type Backoff struct {
	Base, Max time.Duration
}

func (b Backoff) delay(failures int) time.Duration {
	base := cmp.Or(b.Base, time.Second)
	limit := max(base, cmp.Or(b.Max, 10*time.Second))
	if d := float64(base) * math.Exp2(float64(failures-1)); d < float64(limit) {
		return time.Duration(d)
	}
	return limit
}

// A feed sweeps one connection for all its subscribers.
type feed struct {
	lister  Lister
	conn    coder.Connection
	key     coder.ConnectionKey
	started time.Time
	stop    context.CancelFunc
	// answered is closed when the first sweep has ended.
	answered chan struct{}

	mu          sync.Mutex
	subscribers map[wake.Waker]*subscriber
	problem     *problem.Problem
	failures    int
	skew        time.Duration
	// last is when the last sweep ended, or the failures began.
	last time.Time
}

type subscriber struct {
	request Request
	view    *View
	// since is when the request or the view last changed outside a sweep. A
	// sweep that began before that knows less.
	since time.Time
}

func newFeed(l Lister, conn coder.Connection, key coder.ConnectionKey) *feed {
	return &feed{lister: l, conn: conn, key: key, started: time.Now(), answered: make(chan struct{}), subscribers: map[wake.Waker]*subscriber{}}
}

func (f *feed) subscribe(who wake.Waker, req Request) {
	req.Connection = coder.Connection{} // The feed has it once for all.
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.subscribers[who]
	if s == nil || !s.covers(req) {
		s = &subscriber{since: time.Now()}
		f.subscribers[who] = s
	}
	s.request = req
}

// unsubscribe returns how many subscribers are left.
func (f *feed) unsubscribe(who wake.Waker) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscribers, who)
	return len(f.subscribers)
}

// known returns an answer, if there is one that needs no query.
func (f *feed) known(who wake.Waker, fresh bool) (View, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.problem != nil {
		return View{Problem: f.problem, Skew: f.skew}, true
	}
	s := f.subscribers[who]
	if fresh || s.view == nil {
		return View{}, false
	}
	v := *s.view
	v.Skew = f.skew
	return v, true
}

func (f *feed) note(who wake.Waker, v View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.subscribers[who]; s != nil {
		s.view, s.since, f.skew = &v, time.Now(), v.Skew
	}
}

func (f *feed) fail(p *problem.Problem) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last, f.failures = time.Now(), max(f.failures, 1)
	if f.problem != nil && *f.problem == *p {
		return
	}
	f.problem = p
	for who, s := range f.subscribers {
		s.view = nil
		who.Now()
	}
}

func (f *feed) run(ctx context.Context) {
	f.sweep(ctx)
	close(f.answered)
	for {
		// Subscribers come and go, and with them what is due when.
		wait := min(time.Until(f.due()), SweepInterval)
		if wait <= 0 {
			f.sweep(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// due returns when the most impatient subscriber wants the next sweep.
func (f *feed) due() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	wait := time.Duration(math.MaxInt64)
	for _, s := range f.subscribers {
		switch {
		case f.problem != nil:
			wait = min(wait, s.request.Backoff.delay(f.failures))
		case s.view != nil && s.view.MissingPrivileges != "":
			// Someone is waiting for a GRANT to take effect.
			wait = min(wait, SweepInterval)
		case s.request.Owner == "" && len(s.request.IDs) == 0:
			wait = min(wait, identityInterval)
		default:
			return f.last.Add(SweepInterval)
		}
	}
	return f.last.Add(wait)
}

func (f *feed) sweep(ctx context.Context) {
	f.mu.Lock()
	began, q := time.Now(), queryFor(f.subscribers)
	f.mu.Unlock()

	listing, err := f.lister.List(ctx, f.conn, q)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		f.mu.Lock()
		f.failures++
		f.mu.Unlock()
		f.fail(problem.From(err))
		return
	}

	all := indexed(listing)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.problem, f.failures, f.skew, f.last = nil, 0, listing.Skew, time.Now()
	for who, s := range f.subscribers {
		if s.since.After(began) {
			if s.view == nil {
				who.Now()
			}
			continue
		}
		if v := all.viewFor(s.request); s.view == nil || !s.view.equal(v) {
			s.view = new(v)
			who.Now()
		}
	}
}

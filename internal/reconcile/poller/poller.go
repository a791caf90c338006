package poller

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const (
	// Interval is how often a database with tokens is polled.
	Interval = 3 * time.Second
	// A database without tokens is polled only for the status of its configs.
	// The interval is long enough for the idle session to close in between.
	identityInterval = 30 * time.Second
)

// Backoff spaces the attempts on a failing database. Zero fields have defaults.
type Backoff struct {
	Base, Max time.Duration
}

// Delay returns how long to wait after so many failures in a row.
func (b Backoff) Delay(failures int) time.Duration {
	base := cmp.Or(b.Base, time.Second)
	limit := max(base, cmp.Or(b.Max, 10*time.Second))
	if d := float64(base) * math.Exp2(float64(failures-1)); d < float64(limit) {
		return time.Duration(d)
	}
	return limit
}

// A poller reads one database, with one set of credentials, for all its subscribers.
type poller struct {
	lister  Lister
	conn    coder.Connection
	key     coder.ConnectionKey
	started time.Time
	stop    context.CancelFunc
	// answered is closed when the first poll has ended, and before that poll wakes anyone.
	// A resource that was woken sooner would be told "connecting", and never be woken again.
	answered    chan struct{}
	setAnswered func()

	mu          sync.Mutex
	subscribers map[wake.Waker]*subscriber
	problem     *problem.Problem
	failures    int
	skew        time.Duration
	// last is when the last poll ended, or a subscriber's own query failed.
	last time.Time
}

type subscriber struct {
	request Request
	view    *coder.View
	// since is when the request or the view last changed outside a poll. The
	// result of a poll that began earlier is out of date for this subscriber.
	since time.Time
}

func newPoller(l Lister, conn coder.Connection, key coder.ConnectionKey) *poller {
	p := &poller{lister: l, conn: conn, key: key, started: time.Now(), answered: make(chan struct{}), subscribers: map[wake.Waker]*subscriber{}}
	p.setAnswered = sync.OnceFunc(func() { close(p.answered) })
	return p
}

func (p *poller) subscribe(waker wake.Waker, req Request) {
	req.Connection = coder.Connection{} // The poller already has it, so do not keep a copy for each subscriber.
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.subscribers[waker]
	if s == nil || !s.covers(req) {
		s = &subscriber{since: time.Now()}
		p.subscribers[waker] = s
	}
	s.request = req
}

// unsubscribe returns how many subscribers are left.
func (p *poller) unsubscribe(waker wake.Waker) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.subscribers, waker)
	return len(p.subscribers)
}

// cachedView returns a view, if the request can be answered without a query.
func (p *poller) cachedView(waker wake.Waker, fresh bool) (coder.View, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.problem != nil {
		return coder.View{Problem: p.problem, Skew: p.skew}, true
	}
	s := p.subscribers[waker]
	if fresh || s.view == nil {
		return coder.View{}, false
	}
	v := *s.view
	v.Skew = p.skew
	return v, true
}

func (p *poller) update(waker wake.Waker, v coder.View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.subscribers[waker]; s != nil {
		s.view = &v
		s.since = time.Now()
		p.skew = v.Skew
	}
}

// fail records that the database cannot be read, and wakes every subscriber if
// the problem is new.
func (p *poller) fail(failure *problem.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setAnswered()
	p.last = time.Now()
	p.failures = max(p.failures, 1)
	if p.problem != nil && *p.problem == *failure {
		return
	}
	p.problem = failure
	for waker, s := range p.subscribers {
		s.view = nil
		waker.Now()
	}
}

func (p *poller) run(ctx context.Context) {
	p.poll(ctx)
	for {
		// A new subscriber can bring the next poll forward, so never sleep for long.
		wait := min(time.Until(p.due()), Interval)
		if wait <= 0 {
			p.poll(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// due returns the earliest time at which any subscriber wants the next poll.
func (p *poller) due() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := time.Duration(math.MaxInt64)
	for _, s := range p.subscribers {
		switch {
		case p.problem != nil:
			wait = min(wait, s.request.Backoff.Delay(p.failures))
		case s.view != nil && s.view.MissingPrivileges != "":
			// Someone is waiting for a GRANT to take effect.
			wait = min(wait, Interval)
		case s.request.Owner == "" && len(s.request.IDs) == 0:
			wait = min(wait, identityInterval)
		default:
			return p.last.Add(Interval)
		}
	}
	return p.last.Add(wait)
}

func (p *poller) poll(ctx context.Context) {
	p.mu.Lock()
	began, q := time.Now(), queryFor(p.subscribers)
	p.mu.Unlock()

	listing, err := p.lister.List(ctx, p.conn, q)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		p.mu.Lock()
		p.failures++
		p.mu.Unlock()
		p.fail(problem.From(err))
		return
	}

	all := indexed(listing)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setAnswered()
	p.problem = nil
	p.failures = 0
	p.skew = listing.Skew
	p.last = time.Now()
	for waker, s := range p.subscribers {
		if s.since.After(began) {
			if s.view == nil {
				waker.Now()
			}
			continue
		}
		if v := all.viewFor(s.request); s.view == nil || !sameView(*s.view, v) {
			s.view = new(v)
			waker.Now()
		}
	}
}

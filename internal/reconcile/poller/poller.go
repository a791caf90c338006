package poller

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const (
	// Interval is how often a database with tokens is polled.
	Interval = 3 * time.Second
	// A database without tokens is polled only for the status of its configs.
	// The interval is long enough for the idle session to close in between.
	identityInterval = 35 * time.Second
)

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
	// retries counts the polls that have failed in a row, and retryDelay follows the last of them.
	retries    backoff.Backoff
	retryDelay time.Duration
	// allKeys is the view that most configs share, so that it is kept and compared only once.
	allKeys *coder.View
	skew    time.Duration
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
// the problem is new. Several subscribers' own queries can fail at once, and count as one attempt.
func (p *poller) fail(failure *problem.Problem, isOwnPoll bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setAnswered()
	p.last = time.Now()
	if isOwnPoll || p.problem == nil {
		p.retryDelay = p.retries.Next(p.retryPolicy())
	}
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
	if p.problem != nil {
		// The policy may have been shortened since the last attempt.
		return p.last.Add(min(p.retryDelay, p.retryPolicy().Max))
	}
	for _, s := range p.subscribers {
		hasTokens := s.request.Owner != "" || len(s.request.IDs) > 0 && !s.request.AllKeys
		awaitsGrant := s.view != nil && s.view.MissingPrivileges != ""
		if hasTokens || awaitsGrant {
			return p.last.Add(Interval)
		}
	}
	return p.last.Add(identityInterval)
}

// retryPolicy returns the shortest delays that any subscriber asks for.
func (p *poller) retryPolicy() backoff.Policy {
	shortest := backoff.Policy{First: math.MaxInt64, Max: math.MaxInt64}
	for _, s := range p.subscribers {
		asked := s.request.Backoff.Or(backoff.Database)
		shortest = backoff.Policy{First: min(shortest.First, asked.First), Max: min(shortest.Max, asked.Max)}
	}
	return shortest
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
		p.fail(problem.From(err), true)
		return
	}

	all := indexed(listing)
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.OtherKeys {
		if v := all.viewOfAllKeys(nil); p.allKeys == nil || !sameView(*p.allKeys, v) {
			p.allKeys = &v
		}
	}
	p.setAnswered()
	p.problem = nil
	p.retries = backoff.Backoff{}
	p.skew = listing.Skew
	p.last = time.Now()
	for waker, s := range p.subscribers {
		if s.since.After(began) {
			if s.view == nil {
				waker.Now()
			}
			continue
		}
		if s.request.AllKeys && len(s.request.IDs) == 0 && q.OtherKeys {
			if s.view != p.allKeys && (s.view == nil || !sameView(*s.view, *p.allKeys)) {
				waker.Now()
			}
			s.view = p.allKeys
			continue
		}
		if v := all.viewFor(s.request); s.view == nil || !sameView(*s.view, v) {
			s.view = new(v)
			waker.Now()
		}
	}
}

// Package poller reads each database every few seconds, with one query for all
// the resources that use it, and wakes only the resources whose rows changed.
//
// So a reconcile with nothing to do sends no SQL, and a reconcile never waits for
// a database that is known to be down.
package poller

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// The first poll of a database may hang. Reconciles wait for it only until it is
// this old. Later ones report Connecting, and are woken when the poll ends.
const firstAnswerWait = 500 * time.Millisecond

// A Lister lists rows. *coderdb.Client is one.
type Lister interface {
	List(ctx context.Context, conn coder.Connection, q coder.Query) (coder.Listing, error)
}

// A Request says what one resource wants to know of one database.
type Request struct {
	Connection coder.Connection
	// Owner, IDs and User are as in coder.Query. With none, only the database's
	// identity is asked for.
	Owner string
	IDs   []string
	User  string
	// OtherUsers asks for the accounts that the provider created under these names.
	OtherUsers []string
	// AllKeys asks for the keys and accounts of all the provider's users. It is for a
	// config's status, which is no reason to poll often.
	AllKeys bool

	// Backoff spaces the attempts while the database fails. If it is zero, backoff.Database does.
	Backoff backoff.Policy
	// Fresh asks the database now, unless it is known to be failing.
	Fresh bool
}

// A Manager runs a poller for each connection that some resource has subscribed to.
type Manager struct {
	lister Lister
	// spawn runs a poller's loop until the Manager's context ends, or the
	// returned function is called.
	spawn func(loop func(context.Context)) context.CancelFunc

	mu            sync.Mutex
	pollers       map[coder.ConnectionKey]*poller
	subscriptions map[wake.Waker][]*poller
}

// NewManager returns a Manager that stops with ctx.
func NewManager(ctx context.Context, l Lister) *Manager {
	spawn := func(loop func(context.Context)) context.CancelFunc {
		ctx, cancel := context.WithCancel(ctx)
		go loop(ctx)
		return cancel
	}
	return &Manager{lister: l, spawn: spawn, pollers: map[coder.ConnectionKey]*poller{}, subscriptions: map[wake.Waker][]*poller{}}
}

// Get answers a request. It also subscribes the resource, which is then woken
// whenever the answer changes.
func (m *Manager) Get(ctx context.Context, waker wake.Waker, req Request) coder.View {
	p := m.subscribe(waker, req)
	select {
	case <-p.answered:
	default:
		select {
		case <-p.answered:
		case <-time.After(time.Until(p.started.Add(firstAnswerWait))):
			return coder.View{Problem: problem.New(problem.Connecting, "connecting to the database at %s", req.Connection)}
		}
	}
	if v, ok := p.cachedView(waker, req.Fresh); ok {
		return v
	}

	listing, err := m.lister.List(ctx, req.Connection, coder.Query{
		Owner: req.Owner, AllOwners: req.AllKeys, OtherKeys: req.AllKeys, IDs: req.IDs, Users: []string{req.User},
	})
	if err != nil {
		// If only the caller ran out of time, the database may be fine. Do not
		// report a failure to the other subscribers then.
		if ctx.Err() == nil {
			p.fail(problem.From(err), false)
		}
		return coder.View{Problem: problem.From(err)}
	}
	v := indexed(listing).viewFor(req)
	p.update(waker, v)
	return v
}

// Update replaces a resource's view after it has written to the database. Its next
// reconcile then sees the write without waiting for a poll.
func (m *Manager) Update(waker wake.Waker, conn coder.Connection, v coder.View) {
	key := conn.Key()
	m.mu.Lock()
	p := m.pollers[key]
	m.mu.Unlock()
	if p != nil {
		p.update(waker, v)
	}
}

// Unsubscribe ends all of a resource's subscriptions.
func (m *Manager) Unsubscribe(waker wake.Waker) { m.UnsubscribeExcept(waker) }

// UnsubscribeExcept ends a resource's subscriptions to all other connections. A
// poller stops when its last subscriber has left.
func (m *Manager) UnsubscribeExcept(waker wake.Waker, conns ...coder.Connection) {
	keys := make([]coder.ConnectionKey, len(conns))
	for i, c := range conns {
		keys[i] = c.Key()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscriptions[waker] = slices.DeleteFunc(m.subscriptions[waker], func(p *poller) bool {
		if slices.Contains(keys, p.key) {
			return false
		}
		if p.unsubscribe(waker) == 0 {
			p.stop()
			delete(m.pollers, p.key)
		}
		return true
	})
	if len(m.subscriptions[waker]) == 0 {
		delete(m.subscriptions, waker)
	}
}

func (m *Manager) subscribe(waker wake.Waker, req Request) *poller {
	key := req.Connection.Key()
	m.mu.Lock()
	defer m.mu.Unlock()
	p, running := m.pollers[key]
	if !running {
		p = newPoller(m.lister, req.Connection, key)
		m.pollers[key] = p
	}
	if !slices.Contains(m.subscriptions[waker], p) {
		m.subscriptions[waker] = append(m.subscriptions[waker], p)
	}
	p.subscribe(waker, req)
	if !running {
		p.stop = m.spawn(p.run)
	}
	return p
}

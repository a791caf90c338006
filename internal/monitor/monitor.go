// Package monitor looks at each database every few seconds, for all the
// resources that use it at once, and wakes only those whose rows changed. So an
// idle reconcile costs the database nothing, and a database that is down costs
// no reconcile a timeout.
package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// firstAnswerWait is how long after the first attempt on a database a reconcile
// still waits for it. After that it is woken when the attempt ends.
const firstAnswerWait = 500 * time.Millisecond

// A Lister lists rows. *coder.Client is one.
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

	Backoff Backoff
	// Fresh asks the database now, unless it is known to be failing.
	Fresh bool
}

// A View answers a Request. Callers must not change what it points to.
type View struct {
	coder.Identity

	// Problem is set if the database could not be listed. Then only Skew is known.
	Problem *problem.Problem
	// Skew is how far the database's clock was last seen to be ahead of ours.
	Skew time.Duration
	// Rows are in order of ID.
	Rows []coder.Row
	User *coder.Account
}

// A Monitor keeps a feed for each connection that some resource looks at.
type Monitor struct {
	lister Lister
	// spawn runs a feed's loop until the Monitor's context or the returned
	// function ends it.
	spawn func(loop func(context.Context)) context.CancelFunc

	mu      sync.Mutex
	feeds   map[coder.ConnectionKey]*feed
	follows map[wake.Waker][]*feed
}

// New returns a Monitor that stops with ctx.
func New(ctx context.Context, l Lister) *Monitor {
	spawn := func(loop func(context.Context)) context.CancelFunc {
		ctx, cancel := context.WithCancel(ctx)
		go loop(ctx)
		return cancel
	}
	return &Monitor{lister: l, spawn: spawn, feeds: map[coder.ConnectionKey]*feed{}, follows: map[wake.Waker][]*feed{}}
}

// Look answers a request, and from then on wakes who when the answer changes.
func (m *Monitor) Look(ctx context.Context, who wake.Waker, req Request) View {
	f := m.follow(who, req)
	select {
	case <-f.answered:
	default:
		select {
		case <-f.answered:
		case <-time.After(time.Until(f.started.Add(firstAnswerWait))):
			return View{Problem: problem.New(v1alpha1.ReasonConnecting, "connecting to the database at %s", req.Connection)}
		}
	}
	if v, ok := f.known(who, req.Fresh); ok {
		return v
	}

	listing, err := m.lister.List(ctx, req.Connection, coder.Query{Owner: req.Owner, IDs: req.IDs, Users: []string{req.User}})
	if err != nil {
		// A caller that ran out of time says nothing about the database.
		if ctx.Err() == nil {
			f.fail(problem.From(err))
		}
		return View{Problem: problem.From(err)}
	}
	v := indexed(listing).viewFor(req)
	f.note(who, v)
	return v
}

// Note tells the Monitor what who has itself made of its rows.
func (m *Monitor) Note(who wake.Waker, conn coder.Connection, v View) {
	key := conn.Key()
	m.mu.Lock()
	f := m.feeds[key]
	m.mu.Unlock()
	if f != nil {
		f.note(who, v)
	}
}

// Keep ends who's interest in every connection but these.
func (m *Monitor) Keep(who wake.Waker, conns ...coder.Connection) {
	keys := make([]coder.ConnectionKey, len(conns))
	for i, c := range conns {
		keys[i] = c.Key()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.follows[who] = slices.DeleteFunc(m.follows[who], func(f *feed) bool {
		if slices.Contains(keys, f.key) {
			return false
		}
		if f.unsubscribe(who) == 0 {
			f.stop()
			delete(m.feeds, f.key)
		}
		return true
	})
	if len(m.follows[who]) == 0 {
		delete(m.follows, who)
	}
}

func (m *Monitor) follow(who wake.Waker, req Request) *feed {
	key := req.Connection.Key()
	m.mu.Lock()
	defer m.mu.Unlock()
	f, running := m.feeds[key]
	if !running {
		f = newFeed(m.lister, req.Connection, key)
		m.feeds[key] = f
	}
	if !slices.Contains(m.follows[who], f) {
		m.follows[who] = append(m.follows[who], f)
	}
	f.subscribe(who, req)
	if !running {
		f.stop = m.spawn(f.run)
	}
	return f
}

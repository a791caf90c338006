// Package turns keeps one slow database or namespace from occupying every worker of
// a controller.
//
// A resource takes a turn before it does something that may be slow. If there is none
// to be had, its reconcile ends at once and frees the worker. The resource then waits in
// line, and is woken when a turn has been set aside for it.
//
// A resource may then be slow to use its turn, because admission in its namespace is slow.
// So a turn that goes unused for a while no longer keeps other namespaces waiting.
package turns

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// ErrWaiting ends the reconcile of a resource that is in line for a turn.
var ErrWaiting = errors.New("waiting for a turn")

const (
	// firstTurns is how many turns a database starts with. The provider opens as many
	// sessions there, so nobody who has a turn waits long for a session.
	firstTurns = 3
	// A write that takes longer than this, with its wait for a session, is slow.
	quickWrite = 500 * time.Millisecond
	// A turn that has not been used for this long has lapsed.
	lapseAfter = 500 * time.Millisecond
	// A lane gets at most this many turns for each worker that is still free. So the
	// first slow lane leaves a quarter of the workers, the next a quarter of the rest, and so on.
	turnsPerFreeWorker = 3
)

// Lanes has a lane for each database or namespace that is in use.
type Lanes struct {
	workers int
	// first is the limit of a new lane.
	first int

	mu    sync.Mutex
	lanes map[string]*lane
	// held has the lanes in which each resource has a turn.
	held map[wake.Waker][]*lane
}

type lane struct {
	name   string
	limit  int
	active map[wake.Waker]*turn
	line   []wake.Waker
	// recheck looks for lapsed turns. It is nil unless it is running.
	recheck *time.Timer
}

type turn struct {
	// unusedSince is zero while the turn is in use.
	unusedSince time.Time
}

func (t *turn) hasLapsed() bool {
	return !t.unusedSince.IsZero() && time.Since(t.unusedSince) >= lapseAfter
}

// ForNamespaces returns Lanes that only share the workers out.
func ForNamespaces(workers int) *Lanes { return newLanes(workers, workers) }

// ForDatabases returns Lanes that start with few turns. A database gets more by
// answering quickly: see NoteWrite.
func ForDatabases(workers int) *Lanes { return newLanes(workers, firstTurns) }

func newLanes(workers, first int) *Lanes {
	return &Lanes{workers: workers, first: first, lanes: map[string]*lane{}, held: map[wake.Waker][]*lane{}}
}

// Take gives who a turn in a lane, or else puts it in line and returns ErrWaiting.
// The turn lasts until Release.
func (l *Lanes) Take(waker wake.Waker, name string) error { return l.take(waker, name, false) }

// TakeUrgently is Take for work that goes to the front of the line.
func (l *Lanes) TakeUrgently(waker wake.Waker, name string) error { return l.take(waker, name, true) }

func (l *Lanes) take(waker wake.Waker, name string, urgent bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	in := l.lanes[name]
	if in == nil {
		in = &lane{name: name, limit: l.first, active: map[wake.Waker]*turn{}}
		l.lanes[name] = in
	}
	switch {
	case in.active[waker] != nil:
		return nil
	case l.hasRoom(in, waker) && !slices.ContainsFunc(in.line, l.withRoomIn(in)):
		l.admit(waker, in)
		return nil
	case urgent:
		others := slices.DeleteFunc(in.line, func(w wake.Waker) bool { return w == waker })
		in.line = slices.Insert(others, 0, waker)
	case !slices.Contains(in.line, waker):
		in.line = append(in.line, waker)
	}
	l.watchForLapses(in)
	return ErrWaiting
}

// Use keeps who's turn in a lane from lapsing, until done is called.
func (l *Lanes) Use(waker wake.Waker, name string) (done func()) {
	setUnusedSince := func(since time.Time) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if in := l.lanes[name]; in != nil && in.active[waker] != nil {
			in.active[waker].unusedSince = since
		}
	}
	setUnusedSince(time.Time{})
	return func() { setUnusedSince(time.Now()) }
}

// Release ends all of who's turns. Every reconcile must end with it, since a turn may
// have been set aside for a resource that no longer needs it.
func (l *Lanes) Release(waker wake.Waker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.held[waker]
	delete(l.held, waker)
	for _, in := range held {
		delete(in.active, waker)
		l.callNext(in)
		if len(in.active) == 0 {
			delete(l.lanes, in.name)
		}
	}
}

// NoteWrite adapts a lane's limit to how long a write took there. Reads do not
// count, since they stay quick while a lock holds up every write.
func (l *Lanes) NoteWrite(name string, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch in := l.lanes[name]; {
	case in == nil:
	case took < quickWrite:
		in.limit = min(in.limit+l.first, max(l.first, l.workers))
	default:
		in.limit = max(in.limit/2, l.first)
	}
}

// hasRoom is always true for an empty lane, so a line always has someone ahead of it, whose
// Release moves it on.
func (l *Lanes) hasRoom(in *lane, waker wake.Waker) bool {
	var inTheWay int
	for other, t := range in.active {
		if other.Name().Namespace == waker.Name().Namespace || !t.hasLapsed() {
			inTheWay++
		}
	}
	freeWorkers := l.workers - len(l.held)
	return inTheWay < max(1, min(in.limit, turnsPerFreeWorker*freeWorkers))
}

// withRoomIn returns hasRoom for going through a line, where it is the same for all of a namespace.
func (l *Lanes) withRoomIn(in *lane) func(wake.Waker) bool {
	byNamespace := map[string]bool{}
	return func(waker wake.Waker) bool {
		namespace := waker.Name().Namespace
		if _, known := byNamespace[namespace]; !known {
			byNamespace[namespace] = l.hasRoom(in, waker)
		}
		return byNamespace[namespace]
	}
}

func (l *Lanes) admit(waker wake.Waker, in *lane) {
	in.line = slices.DeleteFunc(in.line, func(w wake.Waker) bool { return w == waker })
	in.active[waker] = &turn{unusedSince: time.Now()}
	l.held[waker] = append(l.held[waker], in)
}

// callNext sets the free turns aside for those in line. A namespace that has no turn
// goes first, so that it does not wait for all the resources of another.
func (l *Lanes) callNext(in *lane) {
	for {
		served, hasRoom := in.servedNamespaces(), l.withRoomIn(in)
		i := slices.IndexFunc(in.line, func(waker wake.Waker) bool { return !served[waker.Name().Namespace] && hasRoom(waker) })
		if i < 0 {
			i = slices.IndexFunc(in.line, hasRoom)
		}
		if i < 0 {
			l.watchForLapses(in)
			return
		}
		next := in.line[i]
		l.admit(next, in)
		next.Now()
	}
}

// watchForLapses looks at a line again and again, for as long as someone in it waits for another namespace.
func (l *Lanes) watchForLapses(in *lane) {
	if in.recheck != nil {
		return
	}
	served := in.servedNamespaces()
	waitsForAnother := func(waker wake.Waker) bool { return len(served) > 1 || !served[waker.Name().Namespace] }
	if !slices.ContainsFunc(in.line, waitsForAnother) {
		return
	}
	in.recheck = time.AfterFunc(lapseAfter/2, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		in.recheck = nil
		l.callNext(in)
	})
}

func (in *lane) servedNamespaces() map[string]bool {
	served := map[string]bool{}
	for waker := range in.active {
		served[waker.Name().Namespace] = true
	}
	return served
}

// Package turns keeps a slow database or namespace from occupying every worker of a controller.
//
// A reconcile runs only while its resource has a turn. There is a turn to be had if:
//
//   - its database has fewer than PerDatabase reconciles running,
//   - its namespace has fewer than PerNamespaceAtDatabase of those, and
//   - its namespace has fewer reconciles running than there are free workers. So one
//     namespace gets at most half of the workers, the next one half of the rest, and so on.
//
// A resource that gets no turn frees its worker at once. It waits in line, and is woken
// when a turn has been set aside for it.
package turns

import (
	"slices"
	"sync"

	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const (
	// PerDatabase keeps the queue for a database's 3 sessions short. Even if each transaction
	// waits 3 seconds for a lock, the poller gets a session before its time is up.
	PerDatabase = 8
	// PerNamespaceAtDatabase lets one namespace use all 3 sessions. If admission in that
	// namespace is slow, most of the database's turns are left for the others.
	PerNamespaceAtDatabase = 3
)

// Turns are those of one controller.
type Turns struct {
	workers int

	mu sync.Mutex
	// holders have a turn, and waiters are in line for one.
	holders, waiters map[wake.Waker]group
	// These count the holders.
	inGroup                 map[group]int
	inNamespace, atDatabase map[string]int

	lines map[group]*line
	// lastTicket is the highest ticket that any line has drawn.
	lastTicket int
}

// A group is the resources of one namespace at one database. They wait in one line.
type group struct {
	namespace string
	// database is empty for resources that use none.
	database string
}

// A line is served from its two ends alternately. Serving the front starves nobody. Serving
// the back keeps a single change, such as a revokeAt, from waiting behind a whole burst.
type line struct {
	wakers       []wake.Waker
	nextFromBack bool
	// ticket orders the lines. A line draws one when it forms, and another each time that it is served.
	ticket int
}

// New returns the Turns of a controller with so many workers.
func New(workers int) *Turns {
	return &Turns{
		workers: workers, holders: map[wake.Waker]group{}, waiters: map[wake.Waker]group{},
		inGroup: map[group]int{}, inNamespace: map[string]int{}, atDatabase: map[string]int{}, lines: map[group]*line{},
	}
}

// Take reports whether a resource has a turn, which then lasts until Release. If it has
// none, it is put in line. database is empty if the resource uses none.
func (t *Turns) Take(waker wake.Waker, database string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, wasSetAside := t.holders[waker]; wasSetAside {
		return true
	}

	g := group{namespace: waker.Name().Namespace, database: database}
	if waitsIn, isWaiting := t.waiters[waker]; isWaiting && waitsIn == g {
		return false
	} else if isWaiting {
		// Its config has been pointed elsewhere, perhaps because this database is slow.
		t.leaveLine(waitsIn, slices.Index(t.lines[waitsIn].wakers, waker))
	}

	// Release hands out every turn that it can. So if there is room, nobody is in line for it.
	if t.hasRoom(g) {
		t.admit(waker, g)
		return true
	}
	t.waiters[waker] = g
	if t.lines[g] == nil {
		t.lines[g] = &line{ticket: t.drawTicket()}
	}
	t.lines[g].wakers = append(t.lines[g].wakers, waker)
	return false
}

// Release ends a resource's turn, and wakes those who can have one now.
func (t *Turns) Release(waker wake.Waker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count(t.holders[waker], -1)
	delete(t.holders, waker)

	for g, ok := t.nextGroup(); ok; g, ok = t.nextGroup() {
		t.callFrom(g)
	}
}

func (t *Turns) hasRoom(g group) bool {
	freeWorkers := t.workers - len(t.holders)
	hasRoomAtDatabase := g.database == "" || t.atDatabase[g.database] < PerDatabase && t.inGroup[g] < PerNamespaceAtDatabase
	return hasRoomAtDatabase && t.inNamespace[g.namespace] < freeWorkers
}

// nextGroup returns the group to call a resource from: of those that have room, the one
// with the lowest ticket. It returns false if no group in line has room.
func (t *Turns) nextGroup() (next group, found bool) {
	for g, l := range t.lines {
		if t.hasRoom(g) && (!found || l.ticket < t.lines[next].ticket) {
			next, found = g, true
		}
	}
	return next, found
}

// callFrom sets a turn aside for the next resource in a group's line, and wakes it.
func (t *Turns) callFrom(g group) {
	l, position := t.lines[g], 0
	if l.nextFromBack {
		position = len(l.wakers) - 1
	}
	l.nextFromBack = !l.nextFromBack
	l.ticket = t.drawTicket()

	waker := l.wakers[position]
	t.leaveLine(g, position)
	t.admit(waker, g)
	waker.Now()
}

func (t *Turns) drawTicket() int {
	t.lastTicket++
	return t.lastTicket
}

func (t *Turns) leaveLine(g group, position int) {
	l := t.lines[g]
	delete(t.waiters, l.wakers[position])
	l.wakers = slices.Delete(l.wakers, position, position+1)
	if len(l.wakers) == 0 {
		delete(t.lines, g)
	}
}

func (t *Turns) admit(waker wake.Waker, g group) {
	t.holders[waker] = g
	t.count(g, +1)
}

func (t *Turns) count(g group, change int) {
	add(t.inGroup, g, change)
	add(t.inNamespace, g.namespace, change)
	add(t.atDatabase, g.database, change)
}

// add changes a count, and keeps no entry for zero.
func add[K comparable](counts map[K]int, key K, change int) {
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

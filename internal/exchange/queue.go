package exchange

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// mintsAtOnce leaves one of a database's sessions to other TokenExchanges. The mints of one
	// take turns at a lock in any case.
	mintsAtOnce = 2
	// MaxWaiting is the most requests that a replica keeps waiting for one TokenExchange.
	MaxWaiting = 1000
)

// queues has a line for each TokenExchange that has requests, so that a burst or a slow
// database delays only its own jobs. The zero value is ready for use.
type queues struct {
	mu    sync.Mutex
	lines map[types.NamespacedName]*line
}

type line struct {
	turns *semaphore.Weighted
	// length counts those who wait, and those whose turn it is.
	length int
}

// enter waits for a turn to mint. Unless it refuses, the caller must call leave.
func (q *queues) enter(ctx context.Context, exchange types.NamespacedName) (leave func(), refusal *Refusal) {
	l, length := q.change(exchange, +1)
	if length > MaxWaiting {
		q.change(exchange, -1)
		return nil, tooMany("too many jobs are waiting for this TokenExchange")
	}
	if err := l.turns.Acquire(ctx, 1); err != nil {
		q.change(exchange, -1)
		return nil, cannotNow(err, "the database is too slow for all the jobs that are waiting")
	}
	return func() {
		l.turns.Release(1)
		q.change(exchange, -1)
	}, nil
}

func (q *queues) change(exchange types.NamespacedName, by int) (l *line, length int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines == nil {
		q.lines = map[types.NamespacedName]*line{}
	}
	if q.lines[exchange] == nil {
		q.lines[exchange] = &line{turns: semaphore.NewWeighted(mintsAtOnce)}
	}
	l = q.lines[exchange]
	if l.length += by; l.length == 0 {
		delete(q.lines, exchange)
	}
	return l, l.length
}

package coderdb

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// A server that is silent must not use up the time of those after it. So each candidate gets a
// head start only, and all have begun before the first would time out.
const (
	maxHeadStart   = time.Second
	allBegunWithin = 3 * time.Second
)

// firstSession tries some candidates in order, and returns the first session that any of them opens.
// Otherwise it returns all their errors, in the same order.
func firstSession[T any](ctx context.Context, candidates []T, open func(context.Context, T) (*pgx.Conn, error)) (*pgx.Conn, error) {
	if len(candidates) == 1 {
		return open(ctx, candidates[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	sessions, errs := make([]*pgx.Conn, len(candidates)), make([]error, len(candidates))
	ended := make(chan int)
	var first *pgx.Conn
	for begun, running := 0, 0; running > 0 || first == nil && begun < len(candidates); {
		var headStartEnds <-chan time.Time
		if i := begun; first == nil && i < len(candidates) {
			go func() {
				sessions[i], errs[i] = open(ctx, candidates[i])
				ended <- i
			}()
			begun, running = begun+1, running+1
			headStartEnds = time.After(min(maxHeadStart, allBegunWithin/time.Duration(len(candidates))))
		}

		select {
		case <-headStartEnds:
		case i := <-ended:
			running--
			switch {
			case sessions[i] == nil:
			case first == nil:
				first = sessions[i]
				cancel()
			default:
				closeSession(sessions[i])
			}
		}
	}
	if first != nil {
		return first, nil
	}
	return nil, errors.Join(errs...)
}

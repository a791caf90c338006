package token

import (
	"context"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/turns"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// A pacedDatabase is the Database of one reconcile. Each call needs a turn at its
// address, and returns turns.ErrWaiting if there is none to be had.
type pacedDatabase struct {
	database DatabaseWriter
	turns    *turns.Lanes
	waker    wake.Waker
}

func (p pacedDatabase) takeTurn(conn coder.Connection) error {
	return p.turns.Take(p.waker, conn.PoolName())
}

func (p pacedDatabase) use(conn coder.Connection) (done func()) {
	return p.turns.Use(p.waker, conn.PoolName())
}

// endTurns is called before writes in the resource's namespace, where admission may be slow.
func (p pacedDatabase) endTurns() { p.turns.Release(p.waker) }

func (p pacedDatabase) Check(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access) error {
	if err := p.takeTurn(conn); err != nil {
		return err
	}
	defer p.use(conn)()
	return p.database.Check(ctx, conn, deploymentID, a)
}

func (p pacedDatabase) Mint(ctx context.Context, conn coder.Connection, deploymentID string, row coder.NewRow) (coder.Minted, error) {
	if err := p.takeTurn(conn); err != nil {
		return coder.Minted{}, err
	}
	defer p.noteWrite(conn, time.Now())
	defer p.use(conn)()
	return p.database.Mint(ctx, conn, deploymentID, row)
}

func (p pacedDatabase) Revoke(ctx context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Row) bool) ([]coder.Row, error) {
	if err := p.turns.TakeUrgently(p.waker, conn.PoolName()); err != nil {
		return nil, err
	}
	defer p.noteWrite(conn, time.Now())
	defer p.use(conn)()
	return p.database.Revoke(ctx, conn, deploymentID, q, pick)
}

func (p pacedDatabase) ChangeUser(ctx context.Context, conn coder.Connection, deploymentID string, change coder.UserChange, approve func([]coder.Row) *problem.Problem) (*coder.Account, error) {
	if err := p.takeTurn(conn); err != nil {
		return nil, err
	}
	defer p.use(conn)()
	return p.database.ChangeUser(ctx, conn, deploymentID, change, approve)
}

func (p pacedDatabase) RevokeOtherKeys(ctx context.Context, conn coder.Connection, deploymentID string, keys coder.OtherKeys) ([]string, *coder.Account, error) {
	if err := p.turns.TakeUrgently(p.waker, conn.PoolName()); err != nil {
		return nil, nil, err
	}
	defer p.use(conn)()
	return p.database.RevokeOtherKeys(ctx, conn, deploymentID, keys)
}

func (p pacedDatabase) noteWrite(conn coder.Connection, began time.Time) {
	p.turns.NoteWrite(conn.PoolName(), time.Since(began))
}

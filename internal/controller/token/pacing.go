package token

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/turns"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A pacedDatabase is the Database of one reconcile. Each call needs a turn at its
// address, and returns turns.ErrWaiting if there is none to be had.
type pacedDatabase struct {
	database Database
	turns    *turns.Lanes
	who      wake.Waker
}

func (p pacedDatabase) takeTurn(conn coder.Connection) error {
	return p.turns.Take(p.who, conn.PoolName())
}

func (p pacedDatabase) use(conn coder.Connection) (done func()) {
	return p.turns.Use(p.who, conn.PoolName())
}

// endTurns is called before writes in the resource's namespace, where admission may be slow.
func (p pacedDatabase) endTurns() { p.turns.Release(p.who) }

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
	if err := p.turns.TakeUrgently(p.who, conn.PoolName()); err != nil {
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
	if err := p.turns.TakeUrgently(p.who, conn.PoolName()); err != nil {
		return nil, nil, err
	}
	defer p.use(conn)()
	return p.database.RevokeOtherKeys(ctx, conn, deploymentID, keys)
}

func (p pacedDatabase) noteWrite(conn coder.Connection, began time.Time) {
	p.turns.NoteWrite(conn.PoolName(), time.Since(began))
}

// A token whose Secret cannot be written has been minted for nothing. If that keeps
// happening although a dry run passes, the back-off grows this far.
const maxBackoffAfterLostSecret = 5 * time.Minute

// failedMints remembers the resources whose last mint failed. A restart loses that,
// which costs one more try. The zero value is ready for use.
type failedMints struct {
	// byName has a failedMint for each types.NamespacedName.
	byName sync.Map
}

type failedMint struct {
	// RetryAt in it is by the provider's clock.
	plan.FailedMint

	uid        types.UID
	generation int64
	failures   int
}

// get returns the last failure of a resource. It has no Problem if there is none.
func (f *failedMints) get(t *v1alpha1.OperatorToken) failedMint {
	value, _ := f.byName.Load(client.ObjectKeyFromObject(t))
	last, _ := value.(failedMint)
	switch {
	case last.uid != t.UID:
		return failedMint{uid: t.UID, generation: t.Generation}
	case last.generation != t.Generation:
		// The new spec may be the remedy, so it does not wait.
		last.generation = t.Generation
		last.failures = 0
		last.RetryAt = time.Time{}
	}
	return last
}

// add notes a failure, and doubles the back-off.
func (f *failedMints) add(s snapshot, cause error, lostItsSecret bool) failedMint {
	backoff := s.config.Backoff()
	backoff.Max = cmp.Or(backoff.Max, controller.MaxBackoff)
	if lostItsSecret {
		backoff.Max = max(backoff.Max, maxBackoffAfterLostSecret)
	}

	next := f.get(s.resource)
	next.failures++
	next.FailedMint = plan.FailedMint{Problem: conditions.Explain(cause), RetryAt: time.Now().Add(backoff.Delay(next.failures)), LostItsSecret: lostItsSecret}
	f.byName.Store(client.ObjectKeyFromObject(s.resource), next)
	return next
}

// noteSecretIsAccepted saves a second dry run if the mint has to wait for a turn.
func (f *failedMints) noteSecretIsAccepted(t *v1alpha1.OperatorToken) {
	last := f.get(t)
	last.LostItsSecret = false
	f.byName.Store(client.ObjectKeyFromObject(t), last)
}

func (f *failedMints) forget(name types.NamespacedName) { f.byName.Delete(name) }

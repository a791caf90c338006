package poller

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

var errDown = problem.New(problem.Unreachable, "down")

// A rig is a Manager on a clock of its own, with what it lists and whom it wakes.
type rig struct {
	*Manager

	t     *testing.T
	queue wake.Queue
	start time.Time

	lock    sync.Mutex
	listing coder.Listing
	down    bool
	// delays are by the name of the database.
	delays map[string]time.Duration
	// calls are in seconds from the start.
	calls []int
	woken []string
	// onWake, if set, is called at the moment of each wake.
	onWake func()
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, start: time.Now()}
		r.Manager = NewManager(t.Context(), r)
		if err := r.queue.Start(t.Context(), recordingQueue{rig: r}); err != nil {
			t.Fatal(err)
		}
		test(r)
	})
}

func (r *rig) List(ctx context.Context, conn coder.Connection, _ coder.Query) (coder.Listing, error) {
	r.lock.Lock()
	r.calls = append(r.calls, int(time.Since(r.start).Seconds()))
	listing, down, delay := r.listing, r.down, r.delays[conn.Database]
	r.lock.Unlock()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		down = true
	}
	if down {
		return coder.Listing{}, errDown
	}
	return listing, nil
}

// A recordingQueue tells the rig who is woken.
type recordingQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]

	rig *rig
}

func (q recordingQueue) AddAfter(req reconcile.Request, _ time.Duration) {
	q.rig.change(func() {
		q.rig.woken = append(q.rig.woken, req.Name)
		if q.rig.onWake != nil {
			q.rig.onWake()
		}
	})
}

func (r *rig) change(edit func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	edit()
}

func (r *rig) waker(name string) wake.Waker { return r.queue.For(types.NamespacedName{Name: name}) }

func (r *rig) get(name string, req Request) coder.View {
	return r.Get(r.t.Context(), r.waker(name), req)
}

// pass moves the clock, and returns the listings and wakes since the last call.
func (r *rig) pass(d time.Duration) (calls []int, woken []string) {
	<-time.After(d)
	synctest.Wait()
	r.change(func() { calls, woken, r.calls, r.woken = r.calls, r.woken, nil, nil })
	slices.Sort(woken)
	return calls, slices.Compact(woken)
}

func rowOf(owner, id string) coder.Row { return coder.Row{ID: id, Name: coder.RowName(owner, id)} }

func idsIn(v coder.View) []string {
	var ids []string
	for _, row := range v.Rows {
		ids = append(ids, row.ID)
	}
	return ids
}

package turns

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// A queue notes who is woken.
type queue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]

	woken []string
}

func (q *queue) AddAfter(req reconcile.Request, _ time.Duration) {
	q.woken = append(q.woken, req.String())
}

type rig struct {
	*Lanes
	queue

	wakes wake.Queue
}

func newRig(t *testing.T, lanes *Lanes) *rig {
	t.Helper()
	r := &rig{Lanes: lanes}
	if err := r.wakes.Start(t.Context(), &r.queue); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) waker(namespace string, i int) wake.Waker {
	return r.wakes.For(types.NamespacedName{Namespace: namespace, Name: strconv.Itoa(i)})
}

// crowd has n resources of a namespace ask for a turn, and returns how many have one.
func (r *rig) crowd(lane, namespace string, n int) (admitted int) {
	for i := range n {
		if r.Take(r.waker(namespace, i), lane) == nil {
			admitted++
		}
	}
	return admitted
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s: -want, +got:\n%s", what, diff)
	}
}

func TestADatabaseEarnsItsTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ForDatabases(100))
		expect(t, "turns at first", r.crowd("db", "a", 40), 3)
		expect(t, "turns at another database", r.crowd("other", "b", 1), 1)

		r.NoteWrite("db", time.Millisecond)
		r.Release(r.waker("a", 0))
		expect(t, "woken after a quick write", r.woken, []string{"a/3", "a/4", "a/5", "a/6"})

		r.woken = nil
		r.NoteWrite("db", time.Second)
		for i := 1; i <= 4; i++ {
			r.Release(r.waker("a", i))
		}
		expect(t, "woken after a slow write", r.woken, []string{"a/7"})
	})
}

func TestWhoIsCalledNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ForDatabases(100))
		r.crowd("db", "a", 10)
		r.crowd("db", "b", 1)
		expect(t, "an urgent one has to wait too", errors.Is(r.TakeUrgently(r.waker("a", 9), "db"), ErrWaiting), true)
		for i := range 3 {
			r.Release(r.waker("a", i))
		}
		expect(t, "woken", r.woken, []string{"b/0", "a/9", "a/3"})
		expect(t, "the turn was set aside", r.Take(r.waker("b", 0), "db") == nil, true)
	})
}

func TestSlowNamespacesLeaveWorkersFree(t *testing.T) {
	r := newRig(t, ForNamespaces(100))
	expect(t, "turns", []int{r.crowd("a", "a", 200), r.crowd("b", "b", 200), r.crowd("c", "c", 1)}, []int{75, 19, 1})
}

func TestEveryoneInLineGetsATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for _, workers := range []int{1, 4, 100} {
			r := newRig(t, ForDatabases(workers))
			var running []wake.Waker
			byName := map[string]wake.Waker{}
			for i := range 300 {
				waker := r.waker(strconv.Itoa(random.IntN(3)), i)
				byName[waker.Name().String()] = waker
				if r.Take(waker, strconv.Itoa(random.IntN(4))) == nil {
					running = append(running, waker)
				}
			}
			served := 0
			for ; len(running) > 0; served++ {
				i := random.IntN(len(running))
				r.NoteWrite(strconv.Itoa(random.IntN(4)), time.Duration(random.IntN(1000))*time.Millisecond)
				r.Release(running[i])
				running = slices.Delete(running, i, i+1)
				for _, name := range r.woken {
					running = append(running, byName[name])
				}
				r.woken = nil
			}
			expect(t, "served, and what is left in memory", []int{served, len(r.lanes), len(r.held)}, []int{300, 0, 0})
		}
	})
}

func TestOnlyAnUnusedTurnLetsOtherNamespacesBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ForDatabases(100))
		r.crowd("db", "slow", 10)
		done := r.Use(r.waker("slow", 0), "db")
		r.crowd("db", "b", 5)
		wokenAfterALapse := func() []string {
			time.Sleep(lapseAfter)
			synctest.Wait()
			r.mu.Lock()
			defer r.mu.Unlock()
			return slices.Clone(r.woken)
		}
		expect(t, "woken beside one turn in use", wokenAfterALapse(), []string{"b/0", "b/1"})
		done()
		expect(t, "woken beside none", wokenAfterALapse(), []string{"b/0", "b/1", "b/2"})
		expect(t, "turns of a newcomer, who need not queue", r.crowd("db", "c", 1), 1)
	})
}

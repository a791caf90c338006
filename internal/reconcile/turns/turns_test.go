package turns

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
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
	*Turns
	queue

	wakes wake.Queue
}

func newRig(t *testing.T, workers int) *rig {
	t.Helper()
	r := &rig{Turns: New(workers)}
	if err := r.wakes.Start(t.Context(), &r.queue); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) waker(namespace string, i int) wake.Waker {
	return r.wakes.For(types.NamespacedName{Namespace: namespace, Name: strconv.Itoa(i)})
}

// crowd has n resources of a namespace ask for a turn, and returns how many have one.
func (r *rig) crowd(database, namespace string, n int) (admitted int) {
	for i := range n {
		if r.Take(r.waker(namespace, i), database) {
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

func TestSlowNeighboursLeaveTurnsForOthers(t *testing.T) {
	type crowd struct{ database, namespace string }
	cases := map[string]struct {
		crowds []crowd
		want   []int
	}{
		"NamespacesAtOneDatabase":  {[]crowd{{"db", "a"}, {"db", "b"}, {"db", "c"}, {"db", "d"}, {"other", "e"}}, []int{3, 3, 2, 0, 3}},
		"NamespacesWithNoDatabase": {[]crowd{{"", "a"}, {"", "b"}, {"", "c"}}, []int{50, 25, 13}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 100)
			var got []int
			for _, c := range tc.crowds {
				got = append(got, r.crowd(c.database, c.namespace, 200))
			}
			expect(t, "turns of each crowd", got, tc.want)
		})
	}
}

func TestOneNamespaceWithManyDatabasesLeavesHalfOfTheWorkers(t *testing.T) {
	r := newRig(t, 100)
	for i := range 200 {
		r.Take(r.waker("a", i), strconv.Itoa(i))
	}
	expect(t, "turns", len(r.holders), 50)
}

func TestALineIsServedFromBothEnds(t *testing.T) {
	r := newRig(t, 100)
	r.crowd("db", "a", 10)
	for i := range 3 {
		r.Release(r.waker("a", i))
	}
	expect(t, "woken", r.woken, []string{"a/3", "a/9", "a/4"})
	expect(t, "the turn was set aside", r.Take(r.waker("a", 9), "db"), true)
}

func TestLinesAreServedInRotation(t *testing.T) {
	r := newRig(t, 100)
	r.crowd("db", "a", 10)
	r.crowd("db", "b", PerNamespaceAtDatabase)
	r.crowd("db", "c", PerDatabase-2*PerNamespaceAtDatabase)
	expect(t, "turns at a full database", r.crowd("db", "new", 1), 0)
	r.Release(r.waker("a", 0))
	r.Release(r.waker("a", 1))
	expect(t, "woken", r.woken, []string{"a/3", "new/0"})
}

func TestAResourceThatIsPointedElsewhereLeavesItsLine(t *testing.T) {
	r := newRig(t, 100)
	r.crowd("slow", "a", 4)
	expect(t, "it has a turn at the other database", r.Take(r.waker("a", 3), "quick"), true)
	r.Release(r.waker("a", 3))
	r.Release(r.waker("a", 0))
	expect(t, "woken", r.woken, nil)
}

func TestEveryoneInLineGetsATurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, workers := range []int{1, 4, 100} {
		r := newRig(t, workers)
		var running []wake.Waker
		byName := map[string]wake.Waker{}
		for i := range 300 {
			waker := r.waker(strconv.Itoa(random.IntN(5)), i)
			byName[waker.Name().String()] = waker
			if r.Take(waker, []string{"", "x", "y"}[random.IntN(3)]) {
				running = append(running, waker)
			}
		}
		served := 0
		for ; len(running) > 0; served++ {
			expect(t, "more turns than workers", len(running) > workers, false)
			i := random.IntN(len(running))
			r.Release(running[i])
			running = slices.Delete(running, i, i+1)
			for _, name := range r.woken {
				running = append(running, byName[name])
			}
			r.woken = nil
		}
		remembered := len(r.holders) + len(r.waiters) + len(r.lines) + len(r.inGroup) + len(r.inNamespace) + len(r.atDatabase)
		expect(t, "served, and what is left in memory", []int{served, remembered}, []int{300, 0})
	}
}

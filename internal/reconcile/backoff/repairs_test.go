package backoff

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

func TestARepeatedRepairIsSlowedAndReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(RepairHistory).For(new(wake.Queue).For(types.NamespacedName{}))
		writesIn := func(span time.Duration, content string) (writes int) {
			for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
				err := l.Do("it", content, func() error { writes++; return nil })
				if err != nil && !problem.From(err).Has(problem.Contested) {
					t.Fatal(err)
				}
			}
			return writes
		}

		if writes := writesIn(time.Second, "a"); writes != 1+Repairs.Burst || l.Check() == nil {
			t.Errorf("in the first second: %d writes, and the problem %v", writes, l.Check())
		}
		writesIn(time.Minute, "a")
		if writes := writesIn(10*time.Minute, "a"); writes != 20 || l.Check() == nil {
			t.Errorf("in ten minutes: %d writes, and the problem %v", writes, l.Check())
		}
		if writes := writesIn(10*time.Millisecond, "b"); writes != 1 {
			t.Error("new content had to wait")
		}

		writesIn(time.Minute, "b")
		time.Sleep(time.Minute)
		if p := l.Check(); p != nil || len(l.history.streaks) > 0 {
			t.Errorf("after a calm minute: the problem %v, and the history %v", p, l.history.streaks)
		}
	})
}

func TestRareRepairsAddUpWithinAPacesMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := RepairHistory{Pace: RepairPace{Burst: 2, Policy: Policy{First: time.Second, Max: time.Hour}, Memory: time.Hour}}
		l := h.For(new(wake.Queue).For(types.NamespacedName{}))
		for range 3 {
			time.Sleep(5 * time.Minute)
			if err := l.Do("it", "a", func() error { return nil }); err != nil {
				t.Fatal(err)
			}
		}
		if l.Check() == nil {
			t.Error("a repair every five minutes is not reported")
		}
	})
}

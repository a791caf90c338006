package wake

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestAWakeInTheYear9999ComesAfterADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := priorityqueue.New[reconcile.Request]("")
		defer work.ShutDown()
		var q Queue
		if err := q.Start(t.Context(), work); err != nil {
			t.Fatal(err)
		}

		start := time.Now()
		q.For(types.NamespacedName{Name: "token"}).After(time.Until(time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)))
		if work.Get(); time.Since(start) != 24*time.Hour {
			t.Errorf("it came after %s, want 24h", time.Since(start))
		}
	})
}

// Package wake lets timers and watchers ask for a resource to be reconciled.
package wake

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A Queue is a controller's source that has no events of its own. Until the
// controller starts, wakes are dropped: it then reconciles everything anyway.
type Queue struct {
	queue atomic.Pointer[workqueue.TypedRateLimitingInterface[reconcile.Request]]
}

// Start is called by the controller.
func (q *Queue) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	q.queue.Store(&queue)
	return nil
}

func (q *Queue) String() string { return "wake queue" }

// For returns the Waker of one resource.
func (q *Queue) For(name types.NamespacedName) Waker { return Waker{queue: q, name: name} }

// A Waker wakes one resource. It can be a map key.
type Waker struct {
	queue *Queue
	name  types.NamespacedName
}

// Now asks for a reconcile.
func (w Waker) Now() { w.After(0) }

// After asks for a reconcile in d at the latest. An earlier one takes its
// place, so each reconcile must ask again.
func (w Waker) After(d time.Duration) {
	if queue := w.queue.queue.Load(); queue != nil {
		(*queue).AddAfter(reconcile.Request{NamespacedName: w.name}, d)
	}
}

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

// A Queue gives access to a controller's work queue. It is added to the
// controller as a source. Wakes before the controller starts are dropped, since
// a controller reconciles every resource when it starts.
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

// Name returns the resource's name.
func (w Waker) Name() types.NamespacedName { return w.name }

// Now asks for a reconcile.
func (w Waker) Now() { w.After(0) }

// longestWait keeps a time such as the year 9999 from overflowing the work queue's arithmetic.
const longestWait = 24 * time.Hour

// After asks for a reconcile in d at the latest. The work queue forgets this
// request if the resource is reconciled sooner, so each reconcile must ask again.
func (w Waker) After(d time.Duration) {
	if queue := w.queue.queue.Load(); queue != nil {
		(*queue).AddAfter(reconcile.Request{NamespacedName: w.name}, min(d, longestWait))
	}
}

package reconcile

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/turns"
)

// A Supervisor wraps every controller. It decides whether a reconcile may run now, reports
// what went wrong, and decides when to retry. A controller does none of that itself.
//
//  1. The resource waits for a turn, so that a slow neighbour cannot take every worker.
//  2. It waits until the cache shows the status that was last stored for it. A resource is
//     often woken while it is being reconciled, by its own writes or by a poller. The next
//     reconcile would do the same work again, and end in a conflict.
//  3. The controller reconciles it, and puts a problem in its status, returns an error, or both.
//  4. Either way the problem gets a warning and a metric: see report.go.
//  5. After an error the resource is retried with a back-off.
type Supervisor struct {
	Cache client.Reader
	// API is the client that the controllers write through.
	API     *Client
	Events  EventRecorder
	Metrics *metrics.Metrics
	Log     logging.Logger
	// Workers is how many reconciles each controller runs at a time.
	Workers int
}

// Supervise returns the reconciler to run for a controller.
func (s Supervisor) Supervise(d Definition) Reconciler {
	kind := s.API.kindOf(d.Kind)
	return &supervised{
		Supervisor: s, definition: d, kind: kind, turns: turns.New(s.Workers),
		reporter: reporter{kind: kind, storedProblem: d.StoredProblem, events: s.Events, metrics: s.Metrics, warned: map[Request]warnings{}},
	}
}

type supervised struct {
	Supervisor

	definition Definition
	kind       schema.GroupVersionKind
	turns      *turns.Turns
	reporter   reporter
	// retries is the Supervisor's own, since controller-runtime would take a reconcile that
	// only waits for a success, and start the back-off again.
	retries backoff.ByKey[Request]
}

func (s *supervised) Reconcile(ctx context.Context, req Request) (Result, error) {
	// A resource that is gone is left empty.
	seen := CopyOf(s.definition.Kind)
	_ = s.Cache.Get(ctx, req.NamespacedName, seen, client.UnsafeDisableDeepCopy)
	var scheduling Scheduling
	if s.definition.Scheduling != nil && seen.GetUID() != "" {
		scheduling = s.definition.Scheduling(ctx, seen)
	}

	waker := s.definition.Wakes.For(req.NamespacedName)
	if !s.turns.Take(waker, scheduling.Database) {
		return Result{}, nil
	}
	defer s.turns.Release(waker)
	key := resourceKey{kind: s.kind, name: req.NamespacedName}
	if wait := s.API.remainingWait(key, seen.GetResourceVersion()); wait > 0 {
		// The cache wakes the resource sooner if it catches up.
		return Result{RequeueAfter: wait}, nil
	}

	result, err := s.definition.Reconciler.Reconcile(ctx, req)
	if isShuttingDown := ctx.Err() != nil; isShuttingDown {
		return Result{}, nil
	}
	if !conditions.IsRace(err) {
		wasRewritten := s.API.remainingWait(key, seen.GetResourceVersion()) > 0
		s.reporter.report(req, seen, conditions.Explain(err), wasRewritten)
	}
	// This shows whether the provider has seen a change, also when it had nothing to do
	// about it. The end-to-end tests wait for this line.
	s.Log.Debug("Reconciled", "controller", s.definition.Name, "resource", req.String(), "uid", seen.GetUID(), "version", seen.GetResourceVersion())

	// The error is not returned, since controller-runtime would log it at every retry.
	if err != nil || result.Requeue { //nolint:staticcheck // Crossplane's managed reconciler asks for a retry with this field.
		return Result{RequeueAfter: s.retries.Next(req, scheduling.Backoff.Or(backoff.Reconcile))}, nil
	}
	s.retries.Forget(req)
	return result, nil
}

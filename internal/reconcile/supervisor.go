package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/turns"
)

// A Supervisor does for every controller what they have in common.
//
// It is the one path for failures. A reconciler puts a problem in its resource's status,
// or returns an error, or both. Either way the problem gets one warning event with its
// log line, and a metric for as long as it lasts. An error is retried with a back-off.
//
// It also keeps one namespace, whose admission may be slow, from taking every worker.
//
// And it reconciles no resource before the cache shows the status that was last stored for
// it. A resource is often woken while it is being reconciled, by its own writes or by a
// poller. The next reconcile would do the same work again, and end in a conflict.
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
	return &supervised{Supervisor: s, definition: d, kind: s.API.kindOf(d.Kind), namespaces: turns.ForNamespaces(s.Workers), warned: map[Request]warnings{}}
}

type supervised struct {
	Supervisor

	definition Definition
	kind       schema.GroupVersionKind
	namespaces *turns.Lanes

	mu     sync.Mutex
	warned map[Request]warnings
}

// warnings are the reasons that a resource has been warned of since it was last healthy.
type warnings struct {
	uid     types.UID
	reasons []problem.Reason
}

func (s *supervised) Reconcile(ctx context.Context, req Request) (Result, error) {
	waker := s.definition.Wakes.For(req.NamespacedName)
	defer s.namespaces.Release(waker)
	// A resource that is gone is left empty.
	seen := CopyOf(s.definition.Kind)
	_ = s.Cache.Get(ctx, req.NamespacedName, seen, client.UnsafeDisableDeepCopy)
	if wait := s.API.remainingWait(resourceKey{kind: s.kind, name: req.NamespacedName}, seen.GetResourceVersion()); wait > 0 {
		// The cache wakes the resource sooner if it catches up.
		return Result{RequeueAfter: wait}, nil
	}

	var result Result
	err := s.namespaces.Take(waker, req.Namespace)
	if err == nil {
		result, err = s.definition.Reconciler.Reconcile(ctx, req)
	}
	if errors.Is(err, turns.ErrWaiting) || ctx.Err() != nil {
		return Result{}, nil
	}

	if !conditions.IsRace(err) {
		s.report(req, seen, conditions.Explain(err))
	}
	// This shows whether the provider has seen a change, also when it had nothing to do
	// about it. The end-to-end tests wait for this line.
	s.Log.Debug("Reconciled", "controller", s.definition.Name, "resource", req.String(), "uid", seen.GetUID(), "version", seen.GetResourceVersion())
	if err != nil {
		// controller-runtime would log a returned error at every retry. This backs off in silence.
		return Result{Requeue: true}, nil
	}
	return result, nil
}

// report announces the problem in the stored status, and the reconcile's failure. A new
// status wakes its resource, so the next reconcile announces what this one has stored.
func (s *supervised) report(req Request, seen client.Object, failure *problem.Problem) {
	var stored *problem.Problem
	if s.definition.StoredProblem != nil {
		stored = s.definition.StoredProblem(seen)
	}
	problems := slices.DeleteFunc([]*problem.Problem{stored, failure}, func(p *problem.Problem) bool { return p == nil || seen.GetUID() == "" })

	var why problem.Reason
	if len(problems) > 0 {
		why = problems[0].Reason
	}
	s.Metrics.SetUnhealthy(metrics.Resource{Kind: s.kind.Kind, NamespacedName: req.NamespacedName}, string(why))

	about := &corev1.ObjectReference{APIVersion: s.kind.GroupVersion().String(), Kind: s.kind.Kind, Namespace: req.Namespace, Name: req.Name, UID: seen.GetUID()}
	for _, p := range s.takeNew(req, seen.GetUID(), problems) {
		s.Events.Event(about, corev1.EventTypeWarning, string(p.Reason), p.Message)
	}
}

// takeNew returns the problems that the resource has not been warned of, and notes them.
func (s *supervised) takeNew(req Request, uid types.UID, problems []*problem.Problem) []*problem.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	warned := s.warned[req]
	delete(s.warned, req)
	if warned.uid != uid {
		warned = warnings{uid: uid}
	}

	var isNew []*problem.Problem
	for _, p := range problems {
		if !p.Has(warned.reasons...) {
			warned.reasons = append(warned.reasons, p.Reason)
			isNew = append(isNew, p)
		}
		s.warned[req] = warned
	}
	return isNew
}

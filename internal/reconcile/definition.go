// Package reconcile decides when a controller runs, and how it reports. The controllers in
// internal/controller decide only what to do.
//
// A controller hands in a Definition, and the Supervisor runs it: start at supervisor.go.
//
//   - turns: which resources may be reconciled at the same time
//   - backoff: how long to wait before trying something again
//   - wake: how a timer or a watch asks for a reconcile
//   - poller, objectwatch: the watches of databases, and of objects outside the cache
//   - conditions, events: how a problem is shown
package reconcile

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	crreconcile "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// These are controller-runtime's types, so that a controller needs only one package named reconcile.
type (
	// A Request names the resource to reconcile.
	Request = crreconcile.Request
	// A Result says whether the reconciler wants to run again.
	Result = crreconcile.Result
	// A Reconciler brings one resource up to date.
	Reconciler = crreconcile.Reconciler
)

// A Definition is a reconciler and everything that wakes it. It is plain data,
// so that the simulation in internal/simulation can run the same wiring as the
// manager does.
type Definition struct {
	// Name appears in logs and in controller-runtime's metrics.
	Name string
	// Kind is an empty object of the kind that is reconciled.
	Kind       client.Object
	Reconciler Reconciler
	// StoredProblem returns the problem in a resource's status that calls for a warning and an
	// alert, or nil. It is nil for a kind that has no status.
	StoredProblem func(client.Object) *problem.Problem
	// Scheduling describes a resource, which it must not change. It is nil for a kind that
	// uses no database, and has the default back-off.
	Scheduling func(context.Context, client.Object) Scheduling

	// Watches and Wakes are the two ways in which a reconcile is asked for: by a
	// change in the manager's cache, and by timers, pollers and object watches.
	Watches []Watch
	Wakes   *wake.Queue
	// Indexes are those that the reconciler and its watches need in the cache.
	Indexes []Index
}

// Scheduling is what the Supervisor needs to know of one resource, to say when it may run.
type Scheduling struct {
	// Database is the pool name of the connection that the resource works on, or "".
	Database string
	// Backoff spaces the retries of a failed reconcile. If it is zero, backoff.Reconcile does.
	Backoff backoff.Policy
}

// A Watch says which resources to reconcile when an object of some kind changes.
type Watch struct {
	Kind     client.Object
	Requests handler.MapFunc
	// Predicates filter the changes. With none, every change counts.
	Predicates []predicate.Predicate
}

// An Index lets the cache find objects of a kind by a value.
type Index struct {
	Kind   client.Object
	Name   string
	Values client.IndexerFunc
}

// A Tracker wakes a resource when objects outside the cache change. See package objectwatch.
type Tracker interface {
	Track(waker wake.Waker, names ...types.NamespacedName)
	Untrack(waker wake.Waker)
}

// A SecretTracker also reads the Secrets that it tracks.
type SecretTracker interface {
	Tracker
	providerconfig.SecretGetter
}

// An EventRecorder records Kubernetes events, and logs them. See package events.
type EventRecorder interface {
	Event(about *corev1.ObjectReference, eventType, reason, message string)
}

// WatchItself returns the Watch that reconciles each object of a kind when it changes.
func WatchItself(kind client.Object) Watch {
	return Watch{Kind: kind, Requests: func(_ context.Context, o client.Object) []Request {
		return []Request{RequestFor(o.GetNamespace(), o.GetName())}
	}}
}

// CopyOf returns a deep copy of an object whose kind is not known.
func CopyOf(o client.Object) client.Object {
	return o.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has the type of its original.
}

// RequestFor returns the request to reconcile a resource.
func RequestFor(namespace, name string) Request {
	return Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
}

// Add adds a controller to a manager.
func Add(ctx context.Context, mgr manager.Manager, d Definition, s Supervisor) error {
	for _, index := range d.Indexes {
		if err := mgr.GetFieldIndexer().IndexField(ctx, index.Kind, index.Name, index.Values); err != nil {
			return fmt.Errorf("cannot add the index %s of the %s controller: %w", index.Name, d.Name, err)
		}
	}
	b := builder.ControllerManagedBy(mgr).Named(d.Name).
		WithOptions(crcontroller.Options{MaxConcurrentReconciles: s.Workers}).
		WatchesRawSource(d.Wakes)
	for _, w := range d.Watches {
		b = b.Watches(w.Kind, handler.EnqueueRequestsFromMapFunc(w.Requests), builder.WithPredicates(w.Predicates...))
	}
	if err := b.Complete(s.Supervise(d)); err != nil {
		return fmt.Errorf("cannot set up the %s controller: %w", d.Name, err)
	}
	return nil
}

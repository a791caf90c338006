package token

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// An external is the managed reconciler's client for one reconcile of one
// resource. The managed reconciler calls Observe, and then at most one of Create,
// Update and Delete.
type external struct {
	collector *collector.Collector
	gatherer  gatherer
	executor  executor
	reporter  reporter
	waker     wake.Waker

	// observed is what Observe found. For a deletion, its plan has only the verdict.
	observed decision
}

// newExternal does no I/O. An error from Connect would keep Delete from running.
func (r *reconciler) newExternal(resource *v1alpha1.OperatorToken) *external {
	c, waker := r.collector, r.wakes.For(client.ObjectKeyFromObject(resource))
	g := gatherer{collector: c, failedMints: &r.failedMints, waker: waker}
	return &external{
		collector: c,
		gatherer:  g,
		executor:  executor{gatherer: g, collector: c, secrets: publish.Writer{API: c.API, Repairs: r.repairs.For(waker)}, failedMints: &r.failedMints},
		reporter:  reporter{resource: resource, metrics: c.Metrics, announce: c.Announce, repairs: r.repairs.For(waker), storedHealthy: resource.GetCondition(v1alpha1.TypeHealthy)},
		waker:     waker,
	}
}

// fail reports an error from before there was a plan, and returns it for the managed reconciler.
func (e *external) fail(err error) error {
	failure := conditions.Explain(err)
	e.reporter.reportGatherFailure(failure)
	return failure
}

var nothingToDo = managed.ExternalObservation{ResourceExists: true, ResourceUpToDate: true}

// Observe gathers the facts, makes a plan, and reports.
func (e *external) Observe(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	switch {
	case meta.WasDeleted(resource):
		return e.observeDeleted(ctx, resource)
	case !resource.Spec.ManagementPolicies.Allow(xpv2.ManagementActionCreate):
		return e.observeOnly(ctx, resource)
	}

	d, err := e.gatherAndDecide(ctx, resource)
	if err != nil {
		return managed.ExternalObservation{}, e.fail(err)
	}
	e.observed = d
	if isAwaitingFirstPoll(d) && !d.needsAction() {
		return nothingToDo, nil
	}
	unhealthy := e.reporter.report(d, nil)

	if d.plan.Mint != nil && d.plan.Mint.Cause == record.CauseInitial && requestCreate(resource) {
		return managed.ExternalObservation{ResourceExists: false}, nil
	}
	// An unhealthy resource goes on to Update, which returns the problem as an error.
	return managed.ExternalObservation{ResourceExists: true, ResourceUpToDate: !d.needsAction() && unhealthy == nil}, nil
}

// gatherAndDecide first decides from caches, which costs no request and usually
// finds nothing to do. Before anything is written, it reads and decides afresh.
func (e *external) gatherAndDecide(ctx context.Context, resource *v1alpha1.OperatorToken) (decision, error) {
	// A resource without the finalizer is new, and is sure to have work to do.
	if meta.FinalizerExists(resource, managed.FinalizerName) {
		s, err := e.gatherer.gather(ctx, resource, cached)
		if err != nil {
			return decision{}, err
		}
		if d := decide(s); !d.needsAction() {
			return d, nil
		}
	}

	s, err := e.gatherer.gather(ctx, resource, fresh)
	if err != nil {
		return decision{}, err
	}
	d := decide(s)
	if !d.plan.CheckAccess {
		return d, nil
	}
	// Only the answer tells whether there will be a mint, and so whether to Create.
	return decide(e.gatherer.checkAccess(ctx, s, d.plan)), nil
}

// isAwaitingFirstPoll reports whether the provider has just started, and the database
// has not answered yet. The stored status is about the same connection, so it is
// better than "connecting". The poller wakes the resource when there is an answer.
func isAwaitingFirstPoll(d decision) bool {
	return d.plan.Report.Connecting && d.snapshot.resource.Status.AtProvider.ObservedConnection == d.snapshot.Fingerprint
}

// Create mints the first token.
func (e *external) Create(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalCreation, error) {
	err := e.execute(ctx, func(_ context.Context, name string) error {
		// The managed reconciler stores the external name after Create.
		meta.SetExternalName(resource, name)
		return nil
	})
	keepReady(ctx, resource)
	return managed.ExternalCreation{}, err
}

// Update rotates, repairs and revokes.
func (e *external) Update(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalUpdate, error) {
	err := e.execute(ctx, func(ctx context.Context, name string) error {
		return patchAnnotations(ctx, e.collector.API, resource, map[string]string{meta.AnnotationKeyExternalName: name})
	})
	return managed.ExternalUpdate{}, err
}

// execute carries out the plan from Observe. A problem that remains is returned as
// an error, so that the resource is not Synced, and is retried with a back-off.
func (e *external) execute(ctx context.Context, storeExternalName func(context.Context, string) error) error {
	executor := e.executor
	executor.storeExternalName = storeExternalName
	d, err := executor.execute(ctx, e.observed)
	if err == nil && isAwaitingFirstPoll(d) {
		return nil
	}
	if p := e.reporter.report(d, conditions.Explain(err)); p != nil {
		return p
	}
	return nil
}

// Disconnect does nothing: database sessions are pooled.
func (e *external) Disconnect(context.Context) error { return nil }

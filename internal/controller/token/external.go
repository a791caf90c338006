package token

import (
	"cmp"
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// An external is the managed reconciler's client for one reconcile of one
// resource. The managed reconciler calls Observe, and then at most one of Create,
// Update and Delete.
type external struct {
	api       client.Writer
	records   recordstore.Store
	gatherer  gatherer
	executor  executor
	revoker   revoker
	reporter  reporter
	announcer announcer
	waker     wake.Waker

	// observed is what Observe found. For a deletion it has no plan.
	observed decision
}

// newExternal does no I/O. An error from Connect would keep Delete from running.
func (r *reconciler) newExternal(resource *v1alpha1.OperatorToken) *external {
	deps, waker := r.deps, r.wakes.For(client.ObjectKeyFromObject(resource))
	revoker := revoker{database: deps.Database, announcer: r.announcer}
	g := gatherer{
		cache: deps.Cache, api: deps.API, records: deps.records(), tracker: deps.Secrets,
		poller: deps.Poller, database: deps.Database, failedMints: &r.failedMints, waker: waker,
	}
	return &external{
		api:      deps.API,
		records:  deps.records(),
		gatherer: g,
		executor: executor{
			gatherer: g, records: deps.records(), secrets: publish.Writer{API: deps.API, Repairs: r.repairs.For(waker)},
			database: deps.Database, failedMints: &r.failedMints, revoker: revoker, announcer: r.announcer, poller: deps.Poller, waker: waker,
		},
		revoker:   revoker,
		reporter:  reporter{resource: resource, metrics: deps.Metrics, repairs: r.repairs.For(waker), waker: waker},
		announcer: r.announcer,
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
	e.reporter.report(d, nil)

	if d.plan.Mint != nil && d.plan.Mint.Cause == plan.CauseInitial && requestCreate(resource) {
		return managed.ExternalObservation{ResourceExists: false}, nil
	}
	// An unhealthy resource goes on to Update, which returns the problem as an error.
	return managed.ExternalObservation{ResourceExists: true, ResourceUpToDate: !d.needsAction() && d.plan.Report.Unhealthy == nil}, nil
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
	return d.plan.Report.Connecting && d.snapshot.resource.Status.AtProvider.ObservedConnection == d.snapshot.fingerprint
}

// observeOnly reports on the token in the external name, whoever minted it.
func (e *external) observeOnly(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	s, err := e.gatherer.gatherObserveOnly(ctx, resource)
	if err != nil {
		return managed.ExternalObservation{}, e.fail(err)
	}
	anyUser := s.config != nil && s.config.Grants().AllowAnyUser(resource.Namespace)
	d := decision{snapshot: s, plan: plan.ObserveOnly(s.facts(), anyUser)}
	if isAwaitingFirstPoll(d) {
		return nothingToDo, nil
	}
	e.reporter.report(d, nil)

	if unhealthy := d.plan.Report.Unhealthy; unhealthy != nil && !unhealthy.Has(problem.TokenNotFound) {
		return managed.ExternalObservation{}, unhealthy
	}
	return managed.ExternalObservation{ResourceExists: d.plan.Report.Current != nil, ResourceUpToDate: true}, nil
}

// observeDeleted says that the resource exists for as long as its record does.
// Delete removes the record last, when the database has confirmed.
func (e *external) observeDeleted(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	hideOtherFinalizers(resource)
	s, err := e.gatherer.gather(ctx, resource, fresh)
	if err != nil {
		return managed.ExternalObservation{}, e.fail(err)
	}
	e.observed = decision{snapshot: s}

	deletion := plan.DecideDeletion(s.facts(), reportedTokens(resource))
	if s.hasLiveRecord() || deletion.HasKeysToRevoke() {
		return managed.ExternalObservation{ResourceExists: true}, nil
	}
	if s.record == nil {
		e.announceAbandoned(resource, deletion)
	}
	return managed.ExternalObservation{ResourceExists: false}, nil
}

func (e *external) announceAbandoned(resource *v1alpha1.OperatorToken, deletion plan.Deletion) {
	for _, abandoned := range deletion.Abandoned {
		e.announcer.abandoned(identityOf(resource), abandoned)
	}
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
		return patchAnnotations(ctx, e.api, resource, map[string]string{meta.AnnotationKeyExternalName: name})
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
	failure := conditions.Explain(err)
	e.reporter.report(d, failure)
	if p := cmp.Or(failure, d.plan.Report.Unhealthy); p != nil {
		return p
	}
	return nil
}

// Delete revokes every token. The Secrets are left to the garbage collector.
func (e *external) Delete(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalDelete, error) {
	s := e.observed.snapshot
	deletion := plan.DecideDeletion(s.facts(), reportedTokens(resource))
	for _, revocation := range deletion.Revocations {
		if _, err := e.revoker.revoke(ctx, revocation); err != nil {
			deletion = deletion.AfterFailure(revocation, err)
		}
	}
	e.reporter.reportDeletion(s, deletion)
	if deletion.Pending != nil {
		return managed.ExternalDelete{}, deletion.Pending
	}

	e.announceAbandoned(resource, deletion)
	if err := e.records.Delete(ctx, string(resource.UID)); err != nil {
		return managed.ExternalDelete{}, e.fail(err)
	}
	if s.hasLiveRecord() {
		// The finalizer goes in the next reconcile, which would come only after a back-off. A pass
		// that had no record to delete may have changed nothing, so it must not skip that back-off.
		e.waker.Now()
	}
	return managed.ExternalDelete{}, nil
}

// Disconnect does nothing: database sessions are pooled.
func (e *external) Disconnect(context.Context) error { return nil }

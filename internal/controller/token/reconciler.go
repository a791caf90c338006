package token

import (
	"context"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// timeout ends a reconcile before another one may take its unfinished mint for
// an orphaned row.
const timeout = plan.Grace - 5*time.Second

// A reconciler runs Crossplane's managed reconciler. It also cleans up after
// resources that are gone or paused, which that reconciler never passes on.
type reconciler struct {
	deps    Dependencies
	wakes   *wake.Queue
	client  *managedClient
	managed reconcile.Reconciler

	announcer   announcer
	failedMints failedMints
	repairs     backoff.RepairHistory
}

func newReconciler(deps Dependencies, wakes *wake.Queue, options []managed.ReconcilerOption) *reconciler {
	r := &reconciler{
		deps:   deps,
		wakes:  wakes,
		client: &managedClient{Client: deps.API, cache: deps.Cache},

		announcer: newAnnouncer(deps),
	}
	finalizer := recordFinalizer{Finalizer: resource.NewAPIFinalizer(r.client, managed.FinalizerName), records: deps.records(), cache: deps.Cache}
	options = append([]managed.ReconcilerOption{
		managed.WithTypedExternalConnector[*v1alpha1.OperatorToken](r),
		managed.WithLogger(deps.Log),
		managed.WithTimeout(timeout),
		// The external name is a token's ID, never the resource's name.
		managed.WithInitializers(),
		// Rows are found by their names, so an interrupted Create can always be resumed.
		managed.WithDeterministicExternalName(true),
		managed.WithCreationGracePeriod(0),
		managed.WithCriticalAnnotationUpdater(createAnnotationUpdater(deps.API)),
		managed.WithFinalizer(finalizer),
		managed.WithReconcilerSupportedManagementPolicies(supportedPolicies()),
	}, options...)

	mgr := clientOnlyManager{client: r.client}
	kind := v1alpha1.GroupVersion.WithKind(v1alpha1.OperatorTokenKind)
	r.managed = managed.NewReconciler(mgr, resource.ManagedKind(kind), options...)
	return r
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	t := &v1alpha1.OperatorToken{}
	err := r.deps.Cache.Get(ctx, req.NamespacedName, t, client.UnsafeDisableDeepCopy)
	switch {
	case kerrors.IsNotFound(err):
		r.forget(req)
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("cannot get OperatorToken: %w", err)
	case meta.WasDeleted(t) && !meta.FinalizerExists(t, managed.FinalizerName):
		// The provider is done with it, and only someone else's finalizer keeps it.
		r.forget(req)
		t = t.DeepCopy()
		t.SetConditions(xpv2.Deleting().WithObservedGeneration(t.Generation), xpv2.ReconcileSuccess().WithObservedGeneration(t.Generation))
		conditions.Set(&t.Status.ConditionedStatus, v1alpha1.TypeHealthy, nil, t.Generation)
		return reconcile.Result{}, r.client.Status().Update(ctx, t)
	case isPaused(t):
		r.unsubscribe(req)
		measureByStatus(r.deps.Metrics, t)
	}

	return r.managed.Reconcile(withKeptReady(ctx), req)
}

// forget drops all that is kept in memory about a resource.
func (r *reconciler) forget(req reconcile.Request) {
	r.unsubscribe(req)
	r.deps.Metrics.ForgetToken(req.NamespacedName)
	r.failedMints.forget(req.NamespacedName)
	r.repairs.For(r.wakes.For(req.NamespacedName)).Forget()
}

// unsubscribe stops polling databases and watching Secrets for a resource.
func (r *reconciler) unsubscribe(req reconcile.Request) {
	waker := r.wakes.For(req.NamespacedName)
	r.deps.Poller.Unsubscribe(waker)
	r.deps.Secrets.Untrack(waker)
}

// Connect is called by the managed reconciler.
func (r *reconciler) Connect(_ context.Context, t *v1alpha1.OperatorToken) (managed.TypedExternalClient[*v1alpha1.OperatorToken], error) {
	return r.newExternal(t), nil
}

// supportedPolicies has no set that could mint a token without renewing it. There
// is nothing to late-initialize, so that action makes no difference.
func supportedPolicies() []sets.Set[xpv2.ManagementAction] {
	keepValid := sets.New(xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate)
	return []sets.Set[xpv2.ManagementAction]{
		sets.New[xpv2.ManagementAction](),
		sets.New(xpv2.ManagementActionAll),
		sets.New(xpv2.ManagementActionObserve),
		keepValid,
		keepValid.Clone().Insert(xpv2.ManagementActionLateInitialize),
		keepValid.Clone().Insert(xpv2.ManagementActionDelete),
		keepValid.Clone().Insert(xpv2.ManagementActionDelete, xpv2.ManagementActionLateInitialize),
	}
}

// A recordFinalizer deletes the revocation record along with its resource. Delete
// normally does that, but under some management policies Delete is never called.
type recordFinalizer struct {
	resource.Finalizer

	records recordstore.Store
	cache   client.Reader
}

func (f recordFinalizer) RemoveFinalizer(ctx context.Context, o resource.Object) error {
	uid := string(o.GetUID())
	saved, err := f.records.Get(ctx, recordstore.SecretName(uid))
	switch {
	case problem.From(err).Has(problem.RecordUnreadable):
		// Nothing says that its tokens need no grant. It stays, and the janitor reports it.
		err = nil
	case saved != nil && !plan.OutlivesResource(saved.Record):
		err = f.records.Delete(ctx, uid)
	}
	if err != nil {
		return err
	}
	if err := showOtherFinalizers(ctx, f.cache, o); err != nil {
		return client.IgnoreNotFound(err)
	}
	return f.Finalizer.RemoveFinalizer(ctx, o)
}

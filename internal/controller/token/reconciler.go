package token

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// timeout ends a reconcile before another one may take its unfinished mint for
// an orphaned row.
const timeout = keys.Grace - 5*time.Second

// A reconciler runs Crossplane's managed reconciler. It also looks after the
// resources that are gone or paused, which that reconciler never passes on.
type reconciler struct {
	collector *collector.Collector
	wakes     *wake.Queue
	client    *managedClient
	managed   reconcile.Reconciler

	failedMints failedMints
	repairs     backoff.RepairHistory
}

func newReconciler(c *collector.Collector, wakes *wake.Queue, options []managed.ReconcilerOption) *reconciler {
	r := &reconciler{collector: c, wakes: wakes, client: &managedClient{Client: c.API, cache: c.Cache}}
	options = append([]managed.ReconcilerOption{
		managed.WithTypedExternalConnector[*v1alpha1.OperatorToken](r),
		managed.WithLogger(c.Log),
		managed.WithTimeout(timeout),
		// The external name is a token's ID, never the resource's name.
		managed.WithInitializers(),
		// Rows are found by their names, so an interrupted Create can always be resumed.
		managed.WithDeterministicExternalName(true),
		managed.WithCreationGracePeriod(0),
		managed.WithCriticalAnnotationUpdater(createAnnotationUpdater(c.API)),
		managed.WithFinalizer(finalizer{Finalizer: resource.NewAPIFinalizer(r.client, managed.FinalizerName), reconciler: r}),
		managed.WithReconcilerSupportedManagementPolicies(supportedPolicies()),
	}, options...)

	mgr := clientOnlyManager{client: r.client}
	kind := v1alpha1.GroupVersion.WithKind(v1alpha1.OperatorTokenKind)
	r.managed = managed.NewReconciler(mgr, resource.ManagedKind(kind), options...)
	return r
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	t := &v1alpha1.OperatorToken{}
	err := r.collector.Cache.Get(ctx, req.NamespacedName, t, client.UnsafeDisableDeepCopy)
	switch {
	case kerrors.IsNotFound(err):
		r.forget(req)
		return reconcile.Result{}, nil
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("cannot get OperatorToken: %w", err)
	case collector.IsFinalized(t):
		r.forget(req)
		t = t.DeepCopy()
		t.SetConditions(xpv2.Deleting().WithObservedGeneration(t.Generation), xpv2.ReconcileSuccess().WithObservedGeneration(t.Generation))
		conditions.Set(&t.Status.ConditionedStatus, v1alpha1.TypeHealthy, nil, t.Generation)
		return reconcile.Result{}, r.client.Status().Update(ctx, t)
	case collector.IsPaused(t):
		return r.reconcilePaused(ctx, req, t.DeepCopy())
	}
	return r.managed.Reconcile(withStatusEdits(ctx), req)
}

// reconcilePaused reports in a copy of the resource, and has the managed reconciler store that report with its own.
func (r *reconciler) reconcilePaused(ctx context.Context, req reconcile.Request, t *v1alpha1.OperatorToken) (reconcile.Result, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	failure := r.newExternal(t).attendPaused(limited, t)

	ctx = withStatusEdits(ctx)
	editStatus(ctx, func(stored *v1alpha1.OperatorToken) {
		stored.Status.AtProvider = t.Status.AtProvider
		stored.SetConditions(slices.DeleteFunc(t.Status.Conditions, func(c xpv2.Condition) bool { return c.Type == xpv2.TypeSynced })...)
	})
	result, err := r.managed.Reconcile(ctx, req)
	return result, errors.Join(failure, err)
}

// forget drops all that is kept in memory about a resource.
func (r *reconciler) forget(req reconcile.Request) {
	waker := r.wakes.For(req.NamespacedName)
	r.collector.Unsubscribe(waker)
	r.collector.Metrics.ForgetToken(req.NamespacedName)
	r.failedMints.forget(req.NamespacedName)
	r.repairs.For(waker).Forget()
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

package token

import (
	"context"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	upjet "github.com/crossplane/upjet/v2/apis/configuration/v1alpha1"
	"github.com/crossplane/upjet/v2/pkg/reconciler/reconciliationpolicy"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
)

// timeout ends a pass before another may take its unfinished mint for a stray.
const timeout = plan.Grace - 5*time.Second

// A reconciler is crossplane-runtime's managed reconciler, and what must happen
// when that has nothing to do.
type reconciler struct {
	*connector

	client  *quietClient
	limiter *reconciliationpolicy.ExponentialFailureRateLimiter
	managed reconcile.Reconciler
}

// withClient gives the managed reconciler another client than the manager's.
type withClient struct {
	manager.Manager

	client client.Client
}

func (m withClient) GetClient() client.Client { return m.client }

func newReconciler(mgr manager.Manager, c *connector, more ...managed.ReconcilerOption) *reconciler {
	r := &reconciler{
		connector: c,
		client:    &quietClient{Client: c.API, connector: c},
		limiter:   reconciliationpolicy.NewExponentialFailureRateLimiter(time.Second, controller.MaxBackoff),
	}
	mgr = withClient{Manager: mgr, client: r.client}
	kind := v1alpha1.GroupVersion.WithKind(v1alpha1.OperatorTokenKind)
	inner := managed.NewReconciler(mgr, resource.ManagedKind(kind), append([]managed.ReconcilerOption{
		managed.WithTypedExternalConnector[*v1alpha1.OperatorToken](c),
		managed.WithLogger(c.Log),
		managed.WithPollInterval(c.PollInterval),
		managed.WithTimeout(timeout),
		// The external name is a token's ID, never the resource's name.
		managed.WithInitializers(),
		// Rows are found by their names, so an interrupted Create can always go on.
		managed.WithDeterministicExternalName(true),
		managed.WithCreationGracePeriod(0),
		managed.WithCriticalAnnotationUpdater(managed.CriticalAnnotationUpdateFn(c.saveCreateAnnotations)),
		managed.WithFinalizer(reconciliationpolicy.NewFinalizer(
			finalizer{Finalizer: resource.NewAPIFinalizer(r.client, managed.FinalizerName), connector: c},
			reconciliationpolicy.WithFinalizerRateLimiter(r.limiter))),
		managed.WithReconcilerSupportedManagementPolicies(supportedPolicies()),
	}, more...)...)
	r.managed = reconciliationpolicy.NewReconciler(inner, mgr, kind,
		reconciliationpolicy.WithRateLimiter(r.limiter), reconciliationpolicy.WithSource(c.reconciliationPolicy))
	return r
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	cr := &v1alpha1.OperatorToken{}
	err := r.Cache.Get(ctx, req.NamespacedName, cr, client.UnsafeDisableDeepCopy)
	gone := kerrors.IsNotFound(err)
	switch {
	case gone:
		r.Metrics.ForgetToken(req.NamespacedName)
		r.client.written.Delete(req.NamespacedName)
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("cannot get OperatorToken: %w", err)
	case r.client.behind(cr):
		return reconcile.Result{RequeueAfter: maxCacheLag}, nil
	}
	if gone || paused(cr) {
		who := r.queue.For(req.NamespacedName)
		r.Monitor.Keep(who)
		r.Secrets.Track(who)
	}
	return r.managed.Reconcile(withRoomForReady(ctx), req)
}

func paused(cr *v1alpha1.OperatorToken) bool {
	return meta.IsPaused(cr) || len(cr.Spec.ManagementPolicies) == 0
}

// reconciliationPolicy never fails, since upjet would then skip the reconcile.
func (c *connector) reconciliationPolicy(ctx context.Context, _ client.Client, mg resource.Managed) (*upjet.ReconciliationPolicy, error) {
	var policy *upjet.ReconciliationPolicy
	if cr, ok := mg.(*v1alpha1.OperatorToken); ok {
		if cfg, err := c.getConfig(ctx, cr); err == nil {
			policy = cfg.ReconciliationPolicy
		}
	}
	return policy, nil
}

// supportedPolicies has no set that could mint without renewing. There is
// nothing to late-initialize, so that action makes no difference.
func supportedPolicies() []sets.Set[xpv2.ManagementAction] {
	keep := sets.New(xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate)
	return []sets.Set[xpv2.ManagementAction]{
		sets.New[xpv2.ManagementAction](),
		sets.New(xpv2.ManagementActionAll),
		sets.New(xpv2.ManagementActionObserve),
		keep,
		keep.Clone().Insert(xpv2.ManagementActionLateInitialize),
		keep.Clone().Insert(xpv2.ManagementActionDelete),
		keep.Clone().Insert(xpv2.ManagementActionDelete, xpv2.ManagementActionLateInitialize),
	}
}

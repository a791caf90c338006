// Package exchange reconciles TokenExchanges. It issues no token: it tells the exchange service what
// that may issue, in a permit, and hands the tokens to the collector.
//
//   - gather.go: reading a TokenExchange's record, its database and the state of the service
//   - decide.go: whether it gets a permit, and what that says
//   - execute.go: writing the permit, and calling the collector
//   - reconciler.go, status.go: the finalizer, and the report
package exchange

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// Controller returns the TokenExchange controller. deployments tells it of changes to the service's Deployment.
func Controller(c *collector.Collector, deployments reconcile.Tracker) reconcile.Definition {
	r := &reconciler{Collector: c, deployments: deployments, wakes: &wake.Queue{}}
	return reconcile.Definition{
		Name:          strings.ToLower(v1alpha1.TokenExchangeKind),
		Kind:          &v1alpha1.TokenExchange{},
		Reconciler:    r,
		StoredProblem: storedProblem,
		Scheduling:    r.scheduling,
		Wakes:         r.wakes,
		Watches: []reconcile.Watch{
			reconcile.WatchItself(&v1alpha1.TokenExchange{}),
			{Kind: &corev1.Secret{}, Requests: r.forSecret},
			c.WatchOffboardings(v1alpha1.TokenExchangeKind),
			{Kind: &v1alpha1.ProviderConfig{}, Requests: r.forConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: r.forConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
		},
	}
}

func storedProblem(o client.Object) *problem.Problem {
	e := o.(*v1alpha1.TokenExchange) //nolint:forcetypeassert // The controller has one kind.
	return conditions.IfFalse(e.Status.GetCondition(v1alpha1.TypeHealthy)).Unless(problem.Connecting)
}

func (r *reconciler) scheduling(ctx context.Context, o client.Object) reconcile.Scheduling {
	e := o.(*v1alpha1.TokenExchange) //nolint:forcetypeassert // The controller has one kind.
	// The reconcile reports what cannot be read here.
	saved, _ := r.recordInUse(ctx, e)
	config := r.configOf(ctx, e, saved)

	scheduling := reconcile.Scheduling{Backoff: config.Backoff().Or(backoff.OperatorToken)}
	switch {
	case saved != nil:
		scheduling.Database = saved.LastPoolName()
	case config != nil:
		scheduling.Database = config.PoolName(ctx, r.Secrets)
	}
	return scheduling
}

// forSecret returns the TokenExchange of a record or a permit.
func (r *reconciler) forSecret(_ context.Context, s client.Object) []reconcile.Request {
	name, isOfOne := recordstore.ResourceOf(s, v1alpha1.TokenExchangeKind)
	if !isOfOne || !r.Records.Contains(s) && s.GetNamespace() != r.ExchangeNamespace {
		return nil
	}
	return []reconcile.Request{{NamespacedName: name}}
}

// forConfig also returns those that name another config by now, but still have tokens under this one.
func (r *reconciler) forConfig(ctx context.Context, config client.Object) []reconcile.Request {
	kind := v1alpha1.ProviderConfigKind
	if config.GetNamespace() == "" {
		kind = v1alpha1.ClusterProviderConfigKind
	}
	exchanges, err := providerconfig.ExchangesUsing(ctx, r.Cache, kind, config)
	if err != nil {
		r.Log.Info("Cannot find the TokenExchanges of a config", "error", err)
	}
	var requests []reconcile.Request
	for _, e := range exchanges {
		requests = append(requests, reconcile.RequestFor(e.Namespace, e.Name))
	}
	for _, saved := range r.RecordsConcernedBy(ctx, config) {
		if saved.IsExchange() {
			requests = append(requests, reconcile.RequestFor(saved.Namespace, saved.Name))
		}
	}
	return requests
}

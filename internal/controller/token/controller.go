// Package token reconciles OperatorTokens.
//
// A reconcile has four parts, and only packages plan and keys make decisions:
//
//  1. gather.go reads Secrets, rows and the revocation record into a snapshot.
//  2. Package plan turns the snapshot's facts into a plan.
//  3. execute.go carries the plan out. It leaves revoking to package collector.
//  4. status.go reports the result, and sets the timer for the next reconcile.
//
// external.go presents these to Crossplane as Observe, Create and Update. deletion.go has Delete,
// and paused.go what is done for a resource that is paused or only observes. reconciler.go sets up
// Crossplane's managed reconciler, with the workarounds in workarounds.go. When any of this
// runs, and when it is retried, is up to package reconcile.
//
// "Unreachable" and "another Coder deployment" are facts and not errors, because an error from
// Observe would keep Delete from running. The managed reconciler writes no Secret here, since
// the order of the writes matters, and so do holds, renaming and templates.
package token

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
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

// Controller returns the OperatorToken controller. The options are passed on to
// Crossplane's managed reconciler.
func Controller(c *collector.Collector, options ...managed.ReconcilerOption) reconcile.Definition {
	wakes := &wake.Queue{}
	r, w := newReconciler(c, wakes, options), watches{Collector: c}
	return reconcile.Definition{
		Name:          managed.ControllerName(v1alpha1.OperatorTokenKind + "." + v1alpha1.GroupVersion.Group),
		Kind:          &v1alpha1.OperatorToken{},
		Reconciler:    r,
		StoredProblem: StoredProblem,
		Scheduling:    r.scheduling,
		Wakes:         wakes,
		// No change of the resource is filtered out. A reconcile with nothing to do sends no request,
		// and a status that was lost must be written again.
		Watches: []reconcile.Watch{
			reconcile.WatchItself(&v1alpha1.OperatorToken{}),
			{Kind: &corev1.Secret{}, Requests: w.forSecret},
			{Kind: &corev1.ConfigMap{}, Requests: w.forLedger, Predicates: collector.UnlessOnlyOffboardingsChanged},
			w.WatchOffboardings(v1alpha1.OperatorTokenKind),
			{Kind: &v1alpha1.ProviderConfig{}, Requests: w.forProviderConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: w.forClusterProviderConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
		},
		Indexes: []reconcile.Index{
			{Kind: &v1alpha1.OperatorToken{}, Name: providerconfig.TokenIndex, Values: providerconfig.TokenIndexValues},
		},
	}
}

// scheduling names the database that a resource's record has last. After a move that is the
// one that it still has work in, and a resource that has lost its config has no other.
func (r *reconciler) scheduling(ctx context.Context, o client.Object) reconcile.Scheduling {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // The controller has one kind.
	// The reconcile reports what cannot be read here.
	config, _ := providerconfig.Get(ctx, r.collector.Cache, t.Namespace, t.Spec.ProviderConfigRef)
	saved, _ := r.collector.Records.GetCached(ctx, recordstore.SecretName(string(t.UID)))

	scheduling := reconcile.Scheduling{Backoff: config.Backoff().Or(backoff.OperatorToken)}
	switch {
	case saved != nil:
		scheduling.Database = saved.LastPoolName()
	case config != nil && config.Admits(t.Namespace, providerconfig.AskedBy(t)):
		scheduling.Database = config.PoolName(ctx, r.collector.Secrets)
	}
	return scheduling
}

// StoredProblem returns the problem of an OperatorToken that is not healthy, or nil.
func StoredProblem(o client.Object) *problem.Problem {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // The controller has one kind.
	p := conditions.IfFalse(t.GetCondition(v1alpha1.TypeHealthy)).Unless(problem.Connecting)
	// Every move of a ControlPlane begins with this reason. The ControlPlane tells if it lasts.
	if _, composed := t.Labels[v1alpha1.LabelControlPlane]; composed {
		p = p.Unless(problem.DeploymentMismatch)
	}
	if id := t.Status.AtProvider.ID; p != nil && id != "" {
		return problem.New(p.Reason, "%s (the current token is %s)", p.Message, id)
	}
	return p
}

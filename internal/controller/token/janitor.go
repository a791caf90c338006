package token

import (
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
)

// A janitor looks after the records that no reconcile does. It enforces their
// grants, and removes one whose resource is gone once its tokens have expired.
// It revokes nothing else: a resource that went without its finalizer is what a
// restore looks like, and the restored one has adopted the tokens.
type janitor struct {
	*connector
}

func setupJanitor(mgr ctrl.Manager, c *connector, records cache.Cache) error {
	forToken := func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{request(c.namespace, record.Name(o.GetUID()))}
	}
	forGrantor := func(ctx context.Context, o client.Object) (requests []reconcile.Request) {
		for _, s := range c.grantedBy(ctx, o) {
			requests = append(requests, request(s.Namespace, s.Name))
		}
		return requests
	}
	// An annotation can pause a resource. A change of status is of no interest.
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	err := ctrl.NewControllerManagedBy(mgr).Named("record-janitor").
		WatchesRawSource(crsource.Kind(records, &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})).
		Watches(&v1alpha1.OperatorToken{}, handler.EnqueueRequestsFromMapFunc(forToken), builder.WithPredicates(edited)).
		Watches(&v1alpha1.ClusterProviderConfig{}, handler.EnqueueRequestsFromMapFunc(forGrantor)).
		WithOptions(c.ForController()).Complete(janitor{c})
	if err != nil {
		return fmt.Errorf("cannot set up the record janitor: %w", err)
	}
	return nil
}

func (j janitor) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	s, err := kube.GetSecret(ctx, j.records, req.NamespacedName)
	if s == nil {
		return reconcile.Result{}, err
	}
	r, unreadable := record.Read(s)
	if unreadable != nil {
		return reconcile.Result{}, reconcile.TerminalError(unreadable)
	}
	cr, exists, err := ownerOf(ctx, j.Cache, r)
	if err != nil || exists && !paused(cr) && !meta.WasDeleted(cr) && cr.Spec.ManagementPolicies.Allow(xpv2.ManagementActionUpdate) {
		return reconcile.Result{}, err
	}
	if left := r.ExpiresAt().Sub(j.now()); left > 0 {
		if err := j.enforceGrants(ctx, r); err != nil {
			return reconcile.Result{}, fmt.Errorf("cannot revoke the tokens of a withdrawn grant: %w", err)
		}
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if _, exists, err := ownerOf(ctx, j.API, r); exists || err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, kube.DeleteExactly(ctx, j.API, s)
}

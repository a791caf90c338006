package token

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
)

// A janitor removes a record whose resource went without its finalizer, once
// the tokens have expired. It revokes nothing: that is what a restore looks
// like, and the restored resource has adopted them.
type janitor struct {
	*connector
}

func setupJanitor(mgr ctrl.Manager, c *connector, records cache.Cache) error {
	whenGone := handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
		q.Add(request(c.namespace, record.Name(e.Object.GetUID())))
	}}
	options := c.ForController()
	options.MaxConcurrentReconciles = 1
	err := ctrl.NewControllerManagedBy(mgr).Named("record-janitor").
		WatchesRawSource(crsource.Kind(records, &corev1.Secret{}, &handler.TypedEnqueueRequestForObject[*corev1.Secret]{})).
		Watches(&v1alpha1.OperatorToken{}, whenGone).
		WithOptions(options).Complete(janitor{c})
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
		j.Log.Info(unreadable.Message)
		return reconcile.Result{}, nil
	}
	if exists, err := ownerExists(ctx, j.Cache, r); exists || err != nil {
		return reconcile.Result{}, err
	}
	if left := r.ExpiresAt().Sub(j.now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if exists, err := ownerExists(ctx, j.API, r); exists || err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, kube.DeleteExactly(ctx, j.API, s)
}

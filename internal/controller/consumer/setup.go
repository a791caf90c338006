// Package consumer reconciles TokenConsumers.
package consumer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// Setup adds the TokenConsumer controller. Workloads and pods are never cached:
// there are many, and the provider may have no right to list them.
func Setup(ctx context.Context, mgr ctrl.Manager, o controller.Options, watcher metadata.Interface) error {
	r := &reconciler{
		Options: o, queue: &wake.Queue{}, workloads: map[string]*kube.Watch{},
		patience: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](250*time.Millisecond, 5*time.Second),
	}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		r.workloads[kind] = kube.NewWatch(ctx, watcher.Resource(appsv1.SchemeGroupVersion.WithResource(strings.ToLower(kind)+"s")), o.Log)
	}
	err := ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.TokenConsumer{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.forSecret)).
		WatchesRawSource(r.queue).
		WithOptions(o.ForController()).Complete(errors.WithSilentRequeueOnConflict(r))
	if err != nil {
		return fmt.Errorf("cannot set up the TokenConsumer controller: %w", err)
	}
	return nil
}

// forSecret wakes the consumers that hold a Secret, or read one with its token.
func (r *reconciler) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	var consumers v1alpha1.TokenConsumerList
	err := r.Cache.List(ctx, &consumers, client.InNamespace(s.GetNamespace()), client.UnsafeDisableDeepCopy)
	if err == nil && len(consumers.Items) == 0 {
		return nil
	}
	same, listErr := kube.ListSecrets(ctx, r.Cache, s.GetNamespace(), kube.ByTokenID, s.GetLabels()[v1alpha1.LabelTokenID])
	if err = errors.Join(err, listErr); err != nil {
		r.Log.Info("Cannot find the TokenConsumers of a Secret", "error", err)
	}
	var requests []reconcile.Request
	for i := range consumers.Items {
		c := &consumers.Items[i]
		read := string(c.Spec.SecretRef.Name)
		if read == s.GetName() || slices.ContainsFunc(same, func(s corev1.Secret) bool { return s.Name == read }) || slices.Contains(secrets.Holders(s), holderName(c)) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(c)})
		}
	}
	return requests
}

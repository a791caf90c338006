package token

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/ratelimiter"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// Options are those of the OperatorToken controller.
type Options struct {
	controller.Options

	// Namespace is the provider's own, where the revocation records are.
	Namespace string
	// MaxRate limits reconciles per second. Zero is no limit.
	MaxRate int
	// Managed is passed on to the managed reconciler.
	Managed []managed.ReconcilerOption
}

const byConfig = "config"

func configKey(kind, name string) string { return kind + "/" + name }

// Setup adds the OperatorToken controller, and the one that removes leftover records.
func Setup(ctx context.Context, mgr ctrl.Manager, o Options) error {
	records, err := recordCache(ctx, mgr, o.Namespace)
	if err != nil {
		return fmt.Errorf("cannot set up the cache of revocation records: %w", err)
	}
	err = mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.OperatorToken{}, byConfig, func(o client.Object) []string {
		ref := o.(*v1alpha1.OperatorToken).Spec.ProviderConfigRef //nolint:forcetypeassert // An index sees one kind.
		return []string{configKey(ref.Kind, string(ref.Name))}
	})
	if err != nil {
		return fmt.Errorf("cannot index OperatorTokens: %w", err)
	}

	c := &connector{Options: o.Options, records: records, namespace: o.Namespace, queue: &wake.Queue{}, now: time.Now}
	r := newReconciler(mgr, c, o.Managed...)
	name := managed.ControllerName(v1alpha1.OperatorTokenKind + "." + v1alpha1.GroupVersion.Group)
	var limited reconcile.Reconciler = r
	if o.MaxRate > 0 {
		limited = ratelimiter.NewReconciler(name, r, ratelimiter.NewGlobal(o.MaxRate))
	}
	// No event is filtered out. A pass with nothing to do makes no request, and
	// a status that was lost is a change like any other.
	err = ctrl.NewControllerManagedBy(mgr).Named(name).
		For(&v1alpha1.OperatorToken{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(c.forSecret)).
		Watches(&v1alpha1.ProviderConfig{}, handler.EnqueueRequestsFromMapFunc(c.forConfig(v1alpha1.ProviderConfigKind))).
		Watches(&v1alpha1.ClusterProviderConfig{}, handler.EnqueueRequestsFromMapFunc(c.forConfig(v1alpha1.ClusterProviderConfigKind))).
		WatchesRawSource(crsource.Kind(records, &corev1.Secret{}, handler.TypedEnqueueRequestsFromMapFunc(forRecord))).
		WatchesRawSource(c.queue).
		WithOptions(crcontroller.Options{MaxConcurrentReconciles: o.Workers, RateLimiter: r.limiter}).
		Complete(limited)
	if err != nil {
		return fmt.Errorf("cannot set up the OperatorToken controller: %w", err)
	}
	return setupJanitor(mgr, c, records)
}

// Records have a cache of their own, since no one selector matches them and the
// Secrets with tokens.
func recordCache(ctx context.Context, mgr ctrl.Manager, namespace string) (cache.Cache, error) {
	c, err := cluster.New(mgr.GetConfig(), func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = mgr.GetScheme(), mgr.GetHTTPClient()
		o.Cache = cache.Options{
			Mapper:               mgr.GetRESTMapper(),
			DefaultNamespaces:    map[string]cache.Config{namespace: {}},
			DefaultLabelSelector: labels.SelectorFromSet(labels.Set{v1alpha1.LabelRole: v1alpha1.RoleRecord}),
			DefaultTransform:     cache.TransformStripManagedFields(),
		}
	})
	if err != nil {
		return nil, err
	}
	if err := c.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, byMention, mentions); err != nil {
		return nil, err
	}
	return c.GetCache(), mgr.Add(c)
}

// forSecret wakes the Secret's own resource, and the one whose token it has.
func (c *connector) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	names := []string{secrets.OperatorTokenOf(s)}
	same, err := kube.ListSecrets(ctx, c.Cache, s.GetNamespace(), kube.ByTokenID, s.GetLabels()[v1alpha1.LabelTokenID])
	if err != nil {
		c.Log.Info("Cannot find the OperatorToken of a Secret", "error", err)
	}
	for i := range same {
		names = append(names, secrets.OperatorTokenOf(&same[i]))
	}
	var requests []reconcile.Request
	for _, name := range names {
		if name != "" {
			requests = append(requests, request(s.GetNamespace(), name))
		}
	}
	return requests
}

// forConfig wakes the resources that name a config, and those with tokens that it granted.
func (c *connector) forConfig(kind string) handler.MapFunc {
	return func(ctx context.Context, o client.Object) []reconcile.Request {
		var list v1alpha1.OperatorTokenList
		err := c.Cache.List(ctx, &list, client.InNamespace(o.GetNamespace()), client.MatchingFields{byConfig: configKey(kind, o.GetName())}, client.UnsafeDisableDeepCopy)
		var requests []reconcile.Request
		for i := range list.Items {
			requests = append(requests, request(list.Items[i].Namespace, list.Items[i].Name))
		}
		if err != nil {
			c.Log.Info("Cannot find the OperatorTokens of a config", "error", err)
		}
		if kind == v1alpha1.ClusterProviderConfigKind {
			for _, s := range c.grantedBy(ctx, o) {
				requests = append(requests, forRecord(ctx, &s)...)
			}
		}
		return requests
	}
}

func forRecord(_ context.Context, s *corev1.Secret) []reconcile.Request {
	parts := strings.Split(s.Annotations[v1alpha1.AnnotationOwner], "/")
	if len(parts) != 3 {
		return nil
	}
	return []reconcile.Request{request(parts[1], parts[2])}
}

func request(namespace, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
}

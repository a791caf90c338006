package exchange

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
)

// StoredPermits are the Permits in the Secrets of the service's namespace.
type StoredPermits struct {
	cache.SharedInformer

	api       *rest.RESTClient
	namespace string
}

// NewStoredPermits returns permits whose cache is filled once it runs.
func NewStoredPermits(config *rest.Config, namespace string) (*StoredPermits, error) {
	// A typed client would bring every kind that Kubernetes has into the service's memory.
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	// A request follows each mint, so the database sets the pace.
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for the API server: %w", err)
	}

	onlyPermits := func(o *metav1.ListOptions) { o.LabelSelector = v1alpha1.LabelRole + "=" + v1alpha1.RolePermit }
	informer := cache.NewSharedInformer(cache.NewFilteredListWatchFromClient(api, "secrets", namespace, onlyPermits), &corev1.Secret{}, 0)
	return &StoredPermits{SharedInformer: informer, api: api, namespace: namespace}, nil
}

// Cached implements Permits.
func (s *StoredPermits) Cached(exchange types.NamespacedName) (permit.Permit, error) {
	stored, _, _ := s.GetStore().GetByKey(s.namespace + "/" + permit.SecretName(exchange)) // A store in memory never fails.
	secret, _ := stored.(*corev1.Secret)
	return permit.FromSecret(secret)
}

// Read implements Permits.
func (s *StoredPermits) Read(ctx context.Context, exchange types.NamespacedName) (permit.Permit, error) {
	secret := &corev1.Secret{}
	switch err := s.api.Get().Namespace(s.namespace).Resource("secrets").Name(permit.SecretName(exchange)).Do(ctx).Into(secret); {
	case kerrors.IsNotFound(err):
		return permit.Permit{}, permit.ErrNone
	case err != nil:
		return permit.Permit{}, fmt.Errorf("cannot get the permit: %w", err)
	}
	return permit.FromSecret(secret)
}

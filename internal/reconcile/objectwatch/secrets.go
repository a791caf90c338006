package objectwatch

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Secrets reads users' Secrets, which are not in the manager's cache. It gets
// each version of a tracked Secret from the API server only once.
type Secrets struct {
	*Watch

	API client.Reader
}

// Get returns a Secret that the caller must not change, or nil if there is none.
func (s Secrets) Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error) {
	return memoize(s.Watch, name, func() (*corev1.Secret, error) { return secrets.Get(ctx, s.API, name) })
}

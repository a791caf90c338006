package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A SecretReader reads users' Secrets, which are not in the manager's cache.
type SecretReader interface {
	// Track replaces the Secrets whose changes wake who.
	Track(who wake.Waker, names ...types.NamespacedName)
	// Get returns a Secret that the caller must not change, or nil if there is none.
	Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error)
}

// TrackedSecrets reads each version of a tracked Secret once.
type TrackedSecrets struct {
	*Watch

	API client.Reader
}

// Get implements SecretReader.
func (t TrackedSecrets) Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error) {
	return Memo(t.Watch, name, func() (*corev1.Secret, error) { return GetSecret(ctx, t.API, name) })
}

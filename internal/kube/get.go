package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// GetSecret returns a Secret, or nil if there is none.
func GetSecret(ctx context.Context, from client.Reader, name types.NamespacedName) (*corev1.Secret, error) {
	s := &corev1.Secret{}
	err := from.Get(ctx, name, s)
	if kerrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // A missing Secret is a fact to act on, not a failure.
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get Secret %s: %w", name, err)
	}
	return s, nil
}

// DeleteExactly deletes the object that was read, and neither a later version
// nor another of the same name. It succeeds if the object is gone.
func DeleteExactly(ctx context.Context, c client.Writer, o client.Object) error {
	return client.IgnoreNotFound(c.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())}))
}

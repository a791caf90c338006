package secrets

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Get returns a Secret, or nil if there is none.
func Get(ctx context.Context, from client.Reader, name types.NamespacedName) (*corev1.Secret, error) {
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

// DeleteUnchanged deletes a Secret unless it has been changed or replaced since
// it was read. It succeeds if the Secret is already gone.
func DeleteUnchanged(ctx context.Context, api client.Writer, s *corev1.Secret) error {
	unchanged := client.Preconditions{UID: new(s.UID), ResourceVersion: new(s.ResourceVersion)}
	if err := api.Delete(ctx, s, unchanged); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot delete Secret %q: %w", s.Name, err)
	}
	return nil
}

package publish

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A Writer creates, updates and deletes Secrets.
//
// Each method takes the Secret as it was last read, or nil if there was none, and
// fails if it has changed since. So a Writer never overwrites or deletes a Secret
// that someone else has put in the place of ours.
//
// Each method returns what is known to be stored afterwards, also on an error.
type Writer struct {
	// API must not have a cache.
	API client.Client
}

// Write makes the stored Secret match the rendered one.
func (w Writer) Write(ctx context.Context, stored, rendered *corev1.Secret) (*corev1.Secret, error) {
	s := merge(stored, rendered)
	var err error
	if stored == nil {
		err = w.API.Create(ctx, s)
	} else {
		err = w.API.Update(ctx, s)
	}
	if err != nil {
		return stored, fmt.Errorf("cannot write Secret %q: %w", s.Name, err)
	}
	return s, nil
}

// WriteOrRecreate is Write for a Secret that someone may have made immutable, or
// created again with another type. Kubernetes refuses to update such a Secret, so
// it is deleted first.
func (w Writer) WriteOrRecreate(ctx context.Context, stored, rendered *corev1.Secret) (*corev1.Secret, error) {
	if stored == nil || !ptr.Deref(stored.Immutable, false) && stored.Type == rendered.Type {
		return w.Write(ctx, stored, rendered)
	}
	remaining, err := w.Delete(ctx, stored)
	if err != nil {
		return remaining, err
	}
	return w.Write(ctx, remaining, rendered)
}

// Delete deletes a Secret. If a finalizer keeps it, it is returned as terminating.
func (w Writer) Delete(ctx context.Context, stored *corev1.Secret) (*corev1.Secret, error) {
	if err := secrets.DeleteUnchanged(ctx, w.API, stored); err != nil {
		return stored, err
	}
	if len(stored.Finalizers) == 0 {
		return nil, nil //nolint:nilnil // Nothing is stored any more.
	}
	remaining, err := secrets.Get(ctx, w.API, client.ObjectKeyFromObject(stored))
	if err != nil {
		return stored, err
	}
	if remaining != nil && remaining.UID != stored.UID {
		// The finalizer went at once, and someone else has taken the name.
		return nil, nil //nolint:nilnil // Nothing of ours is stored any more.
	}
	return remaining, nil
}

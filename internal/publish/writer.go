package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/publish/naming"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A Writer creates, updates and deletes Secrets.
//
// A write fails if the Secret has changed since it was read. So a Writer never
// overwrites or deletes a Secret that someone else has put in the place of ours.
//
// Each method returns the Secrets as they are afterwards, also on an error.
type Writer struct {
	// API must not have a cache.
	API client.Client
}

// Write makes the stored Secret match a rendered one.
func (w Writer) Write(ctx context.Context, owned Owned, rendered *corev1.Secret) (Owned, error) {
	stored := owned.Get(rendered.Name)
	s := merge(stored, rendered)
	var err error
	if stored == nil {
		err = w.API.Create(ctx, s)
	} else {
		err = w.API.Update(ctx, s)
	}
	if err != nil {
		return owned, fmt.Errorf("cannot write Secret %q: %w", s.Name, err)
	}
	return owned.With(s.Name, s), nil
}

// Publish makes each of the writes, whether or not an earlier one failed.
func (w Writer) Publish(ctx context.Context, owned Owned, content Content, writes []naming.Write) (Owned, error) {
	errs := make([]error, len(writes))
	for i, write := range writes {
		owned, errs[i] = w.writeOrRecreate(ctx, owned, owned.renderPublished(content, write))
	}
	return owned, errors.Join(errs...)
}

// writeOrRecreate is Write for a Secret that someone may have made immutable, or
// created again with another type. Kubernetes refuses to change the content of such
// a Secret, so it is deleted first.
func (w Writer) writeOrRecreate(ctx context.Context, owned Owned, rendered *corev1.Secret) (Owned, error) {
	if stored := owned.Get(rendered.Name); stored != nil {
		frozen := ptr.Deref(stored.Immutable, false) && !maps.EqualFunc(stored.Data, rendered.Data, bytes.Equal)
		if frozen || stored.Type != rendered.Type {
			var err error
			if owned, err = w.delete(ctx, owned, stored); err != nil {
				return owned, err
			}
		}
	}
	return w.Write(ctx, owned, rendered)
}

// Delete deletes each of the Secrets, whether or not an earlier one failed.
func (w Writer) Delete(ctx context.Context, owned Owned, names []string) (Owned, error) {
	errs := make([]error, len(names))
	for i, name := range names {
		owned, errs[i] = w.delete(ctx, owned, owned.Get(name))
	}
	return owned, errors.Join(errs...)
}

func (w Writer) delete(ctx context.Context, owned Owned, stored *corev1.Secret) (Owned, error) {
	if err := secrets.DeleteUnchanged(ctx, w.API, stored); err != nil {
		return owned, err
	}
	if len(stored.Finalizers) > 0 {
		// The Secret is probably still there, as terminating.
		return owned.Read(ctx, w.API, []string{stored.Name})
	}
	return owned.With(stored.Name, nil), nil
}

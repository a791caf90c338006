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

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// A Writer creates, updates and deletes Secrets.
//
// A write fails if the Secret has changed since it was read. So a Writer never
// overwrites or deletes a Secret that someone else has put in the place of ours.
//
// Each method returns the Secrets as they are afterwards, also on an error.
type Writer struct {
	// API must not have a cache.
	API     client.Client
	Repairs backoff.RepairLimiter
}

// Write makes the stored Secret match a rendered one.
func (w Writer) Write(ctx context.Context, owned Owned, rendered *corev1.Secret) (Owned, error) {
	err := w.limit(owned.Owner, rendered, func() (err error) {
		owned, err = w.write(ctx, owned, rendered)
		return err
	})
	return owned, err
}

// Publish makes each of the writes, whether or not an earlier one failed.
func (w Writer) Publish(ctx context.Context, owned Owned, content Content, writes []naming.Write) (Owned, error) {
	errs := make([]error, len(writes))
	for i, write := range writes {
		rendered := owned.renderPublished(content, write)
		errs[i] = w.limit(owned.Owner, rendered, func() (err error) {
			owned, err = w.writeOrRecreate(ctx, owned, rendered)
			return err
		})
	}
	return owned, errors.Join(errs...)
}

// CheckCreate returns the error that admission would give for creating a Secret.
func (w Writer) CheckCreate(ctx context.Context, rendered *corev1.Secret) error {
	// The API server looks for a Secret of the same name only after admission has passed.
	if err := w.API.Create(ctx, rendered.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("cannot write Secret %q: %w", rendered.Name, err)
	}
	return nil
}

// limit slows a write if it is one more repair, and not for a new token or a new spec.
func (w Writer) limit(owner Owner, rendered *corev1.Secret, write func() error) error {
	content := fmt.Sprint(owner.UID, " ", owner.Generation, " ", rendered.Labels[v1alpha1.LabelTokenID])
	return w.Repairs.Do(describe(rendered.Name), content, write)
}

func describe(name string) string { return fmt.Sprintf("Secret %q", name) }

func (w Writer) write(ctx context.Context, owned Owned, rendered *corev1.Secret) (Owned, error) {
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

// writeOrRecreate is write for a Secret that someone may have made immutable, or
// created again with another type. Kubernetes refuses to change the content of such
// a Secret, so it is deleted first.
func (w Writer) writeOrRecreate(ctx context.Context, owned Owned, rendered *corev1.Secret) (Owned, error) {
	stored := owned.Get(rendered.Name)
	if stored == nil || canUpdate(stored, rendered) {
		return w.write(ctx, owned, rendered)
	}
	if len(stored.Finalizers) > 0 {
		return owned, problem.New(problem.SecretConflict, "Secret %q cannot be changed, and its finalizers %v keep it from being replaced; remove them",
			stored.Name, stored.Finalizers)
	}
	// Readers are better off with the earlier token than with no Secret.
	if err := w.CheckCreate(ctx, rendered); err != nil {
		return owned, err
	}
	owned, err := w.delete(ctx, owned, stored)
	if err != nil {
		return owned, err
	}
	return w.write(ctx, owned, rendered)
}

func canUpdate(stored, rendered *corev1.Secret) bool {
	frozen := ptr.Deref(stored.Immutable, false) && !maps.EqualFunc(stored.Data, rendered.Data, bytes.Equal)
	return !frozen && stored.Type == rendered.Type
}

// Delete deletes each of the Secrets, whether or not an earlier one failed.
func (w Writer) Delete(ctx context.Context, owned Owned, names []string) (Owned, error) {
	errs := make([]error, len(names))
	for i, name := range names {
		errs[i] = w.Repairs.Do(describe(name), "deleted", func() (err error) {
			owned, err = w.delete(ctx, owned, owned.Get(name))
			return err
		})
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

package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		owned, err = w.store(ctx, owned, merge(owned.Get(rendered.Name), rendered))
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
			owned, err = w.storeOrRecreate(ctx, owned, merge(owned.Get(rendered.Name), rendered))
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

// limit slows a write if it is one more repair, and not for new content or a new spec.
func (w Writer) limit(owner Owner, rendered *corev1.Secret, write func() error) error {
	content := fmt.Sprint(owner.UID, " ", owner.Generation, " ", rendered.Labels[v1alpha1.LabelTokenID],
		" ", rendered.Annotations[v1alpha1.AnnotationContent], " ", rendered.Annotations[v1alpha1.AnnotationURL])
	return w.Repairs.Do(describe(rendered.Name), content, write)
}

func describe(name string) string { return fmt.Sprintf("Secret %q", name) }

func (w Writer) store(ctx context.Context, owned Owned, s *corev1.Secret) (Owned, error) {
	var err error
	if owned.Get(s.Name) == nil {
		err = w.API.Create(ctx, s)
	} else {
		err = w.API.Update(ctx, s)
	}
	if err != nil {
		return owned, fmt.Errorf("cannot write Secret %q: %w", s.Name, err)
	}
	return owned.With(s.Name, s), nil
}

// storeOrRecreate is store for a Secret that someone may have made immutable, or
// created again with another type. Kubernetes refuses to change the content of such
// a Secret, so it is deleted first.
func (w Writer) storeOrRecreate(ctx context.Context, owned Owned, s *corev1.Secret) (Owned, error) {
	stored := owned.Get(s.Name)
	if stored == nil || canUpdate(stored, s) {
		return w.store(ctx, owned, s)
	}
	if len(stored.Finalizers) > 0 {
		return owned, problem.New(problem.SecretConflict, "Secret %q cannot be changed, and its finalizers %v keep it from being replaced; remove them",
			stored.Name, stored.Finalizers)
	}
	if len(othersData(stored)) > 0 {
		// A failure between the deletion and the creation would lose them.
		return owned, problem.New(problem.SecretConflict, "Secret %q is immutable, and has keys of someone else's; create it again without immutable, or publish under another name", stored.Name)
	}
	s = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Labels: s.Labels, Annotations: s.Annotations, OwnerReferences: s.OwnerReferences},
		Type:       s.Type, Data: s.Data,
	}
	// Readers are better off with the earlier token than with no Secret.
	if err := w.CheckCreate(ctx, s); err != nil {
		return owned, err
	}
	owned, err := w.delete(ctx, owned, stored)
	if err != nil {
		return owned, err
	}
	return w.store(ctx, owned, s)
}

func canUpdate(stored, next *corev1.Secret) bool {
	frozen := ptr.Deref(stored.Immutable, false) && !maps.EqualFunc(stored.Data, next.Data, bytes.Equal)
	return !frozen && stored.Type == next.Type
}

// Delete deletes each of the Secrets, whether or not an earlier one failed. From one that
// has keys of someone else's, it only withdraws the provider's.
func (w Writer) Delete(ctx context.Context, owned Owned, names []string) (Owned, error) {
	errs := make([]error, len(names))
	for i, name := range names {
		errs[i] = w.Repairs.Do(describe(name), "deleted", func() (err error) {
			if stored := owned.Get(name); !isTokenSecret(stored) && len(othersData(stored)) > 0 {
				owned, err = w.storeOrRecreate(ctx, owned, withdrawn(stored))
			} else {
				owned, err = w.delete(ctx, owned, stored)
			}
			return err
		})
	}
	return owned, errors.Join(errs...)
}

// LeaveShared withdraws the provider's keys from the Secrets that the garbage collector will not
// delete with their owner. It leaves a Secret that is immutable as it is.
func (w Writer) LeaveShared(ctx context.Context, owned Owned) error {
	var errs []error
	for _, stored := range owned.Shared() {
		if next := withdrawn(stored); canUpdate(stored, next) {
			_, err := w.store(ctx, owned, next)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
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

package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/names"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// holderName has no UID in it, so that a restored consumer finds its holds.
func holderName(c *v1alpha1.TokenConsumer) string {
	return names.Fit("tokenconsumer."+c.Name, names.MaxLabel)
}

func (r *reconciler) held(ctx context.Context, c *v1alpha1.TokenConsumer) ([]corev1.Secret, error) {
	return kube.ListSecrets(ctx, r.Cache, c.Namespace, kube.ByHolder, holderName(c))
}

// holdPublished holds the token in the consumer's Secret, and returns its own Secret.
func (r *reconciler) holdPublished(ctx context.Context, c *v1alpha1.TokenConsumer) (*corev1.Secret, error) {
	current, err := r.publishedToken(ctx, c)
	if err != nil {
		return nil, err
	}
	if current == nil || meta.WasDeleted(current) {
		// The holds stay, since pods still have those tokens, unless they are dead.
		if err := r.releaseAbandoned(ctx, c); err != nil {
			return nil, err
		}
		return nil, problem.New(v1alpha1.ReasonTokenNotPublished, "Secret %q has no current token of an OperatorToken in this namespace; wait for one, or correct secretRef", c.Spec.SecretRef.Name)
	}

	held, err := r.held(ctx, c)
	if err != nil {
		return nil, err
	}
	targets := []corev1.Secret{*current}
	if len(held) == 0 {
		// Pods that ran before this consumer may have any token that is still live.
		if targets, err = kube.ListSecrets(ctx, r.Cache, c.Namespace, kube.ByOperatorToken, secrets.OperatorTokenOf(current)); err != nil {
			return nil, err
		}
		// The current one goes last: a hold on it ends this catching up.
		targets = append(slices.DeleteFunc(targets, func(s corev1.Secret) bool { return s.Name == current.Name }), *current)
	}
	for i := range targets {
		if t, ok := secrets.ReadToken(&targets[i]); ok && !t.Terminating {
			if err := r.changeHold(ctx, c, &targets[i], controllerutil.AddFinalizer); err != nil {
				return nil, fmt.Errorf("cannot hold token %s: %w", t.Key.ID(), err)
			}
		}
	}
	return current, nil
}

// publishedToken returns the Secret of the token that the consumer's Secret has,
// or nil. It compares the token itself, so an edit cannot roll a workload.
func (r *reconciler) publishedToken(ctx context.Context, c *v1alpha1.TokenConsumer) (found *corev1.Secret, err error) {
	published, err := kube.GetSecret(ctx, r.Cache, types.NamespacedName{Namespace: c.Namespace, Name: string(c.Spec.SecretRef.Name)})
	if published == nil {
		return nil, err
	}
	key, _ := secrets.Key(published)
	same, err := kube.ListSecrets(ctx, r.Cache, c.Namespace, kube.ByTokenID, key.ID())
	for i := range same {
		if t, ok := secrets.ReadToken(&same[i]); ok && t.Key == key {
			found = &same[i]
		}
	}
	return found, err
}

// changeHold patches the very version that was read. So a hold is never taken to
// be in place on a Secret that is going, and no other holder's is touched.
func (r *reconciler) changeHold(ctx context.Context, c *v1alpha1.TokenConsumer, s *corev1.Secret, change func(client.Object, string) bool) error {
	before := s.DeepCopy()
	if !change(s, v1alpha1.HoldPrefix+holderName(c)) {
		return nil
	}
	return r.API.Patch(ctx, s, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func everything(*corev1.Secret) bool { return true }

func allBut(keep *corev1.Secret) func(*corev1.Secret) bool {
	return func(s *corev1.Secret) bool { return s.Name != keep.Name }
}

func (r *reconciler) release(ctx context.Context, c *v1alpha1.TokenConsumer, list []corev1.Secret, pick func(*corev1.Secret) bool) error {
	for i := range list {
		if s := &list[i]; pick(s) {
			if err := r.changeHold(ctx, c, s, controllerutil.RemoveFinalizer); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("cannot release Secret %q: %w", s.Name, err)
			}
		}
	}
	return nil
}

func (r *reconciler) releaseCached(ctx context.Context, c *v1alpha1.TokenConsumer, pick func(*corev1.Secret) bool) error {
	held, err := r.held(ctx, c)
	if err != nil {
		return err
	}
	return r.release(ctx, c, held, pick)
}

func (r *reconciler) releaseListed(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	var list corev1.SecretList
	if err := r.API.List(ctx, &list, client.InNamespace(c.Namespace), client.HasLabels{v1alpha1.LabelTokenID}); err != nil {
		return fmt.Errorf("cannot list held Secrets: %w", err)
	}
	return r.release(ctx, c, list.Items, everything)
}

// releaseAbandoned lets go of Secrets whose OperatorToken has been deleted. That
// revokes whatever holds, so such a hold would only keep the Secret from going.
func (r *reconciler) releaseAbandoned(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	var failure error
	err := r.releaseCached(ctx, c, func(s *corev1.Secret) bool {
		if !meta.WasDeleted(s) {
			return false
		}
		owner := &v1alpha1.OperatorToken{}
		if err := r.API.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: secrets.OperatorTokenOf(s)}, owner); client.IgnoreNotFound(err) != nil {
			failure = fmt.Errorf("cannot get the OperatorToken of Secret %q: %w", s.Name, err)
			return false
		}
		return owner.UID == "" || meta.WasDeleted(owner)
	})
	return errors.Join(err, failure)
}

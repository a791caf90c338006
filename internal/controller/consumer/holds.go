package consumer

import (
	"cmp"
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
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// holds puts one consumer's finalizer on token Secrets, and removes it.
type holds struct {
	cache    client.Reader
	api      client.Client
	consumer *v1alpha1.TokenConsumer
}

// list returns the Secrets that the consumer holds, according to the cache.
func (h holds) list(ctx context.Context) ([]corev1.Secret, error) {
	return secretcache.HeldBy(ctx, h.cache, h.consumer.Namespace, holderName(h.consumer))
}

// currentToken returns the consumer's Secret, and the token Secret of the token in it. If there
// is none, the error is a problem.
func (h holds) currentToken(ctx context.Context) (published, current *corev1.Secret, err error) {
	name := string(h.consumer.Spec.SecretRef.Name)
	published, err = secrets.Get(ctx, h.cache, types.NamespacedName{Namespace: h.consumer.Namespace, Name: name})
	if err != nil {
		return nil, nil, err
	}
	if published != nil {
		key, _ := secrets.Key(published)
		candidates, err := secretcache.WithTokenID(ctx, h.cache, h.consumer.Namespace, key.ID())
		if current := tokenSecretOf(published, candidates); current != nil || err != nil {
			return published, current, err
		}
	}
	// Pods still have the held tokens, so only holds on dead tokens are released.
	notPublished := problem.New(problem.TokenNotPublished, "Secret %q has no current token of an OperatorToken in this namespace, so no token is held for the pods; wait for one, or correct secretRef", name)
	return nil, nil, cmp.Or[error](h.releaseDeleted(ctx), notPublished)
}

// hold holds the current token, and any other that the workload may have.
func (h holds) hold(ctx context.Context, current *corev1.Secret) error {
	held, err := h.list(ctx)
	if err != nil {
		return err
	}
	related, err := h.relatedTo(ctx, current)
	if err != nil {
		return err
	}
	return h.add(ctx, secretsToHold(current, related, held)...)
}

// add puts the hold on each of some Secrets, in order, and stops at a failure.
func (h holds) add(ctx context.Context, list ...corev1.Secret) error {
	for _, secret := range list {
		if err := h.patch(ctx, &secret, controllerutil.AddFinalizer); err != nil {
			return fmt.Errorf("cannot hold token %s: %w", secretcache.TokenID(&secret), err)
		}
	}
	return nil
}

// otherTokens returns the tokens beside the current one that the consumer holds or could hold. For
// a new consumer, it also returns those that it has come too late for.
func (h holds) otherTokens(ctx context.Context, current *corev1.Secret) ([]otherToken, error) {
	held, heldErr := h.list(ctx)
	related, relatedErr := h.relatedTo(ctx, current)
	if err := errors.Join(heldErr, relatedErr); err != nil {
		return nil, err
	}

	var others []otherToken
	seen, isNew := map[string]bool{current.Name: true}, h.consumer.Status.AppliedTokenID == ""
	for _, secret := range slices.Concat(held, related) {
		if _, isToken := secrets.ReadTokenSecret(&secret); seen[secret.Name] || !isToken || h.isTooLateFor(secret) && !isNew {
			continue
		}
		seen[secret.Name] = true
		owner, err := ownerOf(ctx, h.cache, &secret)
		if err != nil {
			return nil, err
		}
		isRelated := slices.ContainsFunc(related, func(s corev1.Secret) bool { return s.Name == secret.Name })
		others = append(others, otherToken{secret: secret, owner: owner, isRelated: isRelated})
	}
	return others, nil
}

// isTooLateFor reports whether a Secret lacks the consumer's hold and is being deleted, so that it takes no more finalizers.
func (h holds) isTooLateFor(secret corev1.Secret) bool {
	return meta.WasDeleted(&secret) && !controllerutil.ContainsFinalizer(&secret, h.finalizer())
}

// checkHoldable returns a problem if the consumer cannot hold one of the tokens that its pods may have.
// A ControlPlane then keeps the consumer that this one replaces, which may be holding that token.
func (h holds) checkHoldable(mayHave []corev1.Secret) *problem.Problem {
	if i := slices.IndexFunc(mayHave, h.isTooLateFor); i >= 0 {
		return problem.New(problem.NotHeld, "pods may have token %s, which cannot be held because its Secret is being deleted; keep any other hold on it until they have ended",
			secretcache.TokenID(&mayHave[i]))
	}
	return nil
}

func (h holds) finalizer() string { return v1alpha1.HoldPrefix + holderName(h.consumer) }

// ownerOf returns the OperatorToken of a token Secret, or nil if it is gone.
func ownerOf(ctx context.Context, from client.Reader, secret *corev1.Secret) (*v1alpha1.OperatorToken, error) {
	owner := &v1alpha1.OperatorToken{}
	if err := from.Get(ctx, types.NamespacedName{Namespace: secret.Namespace, Name: secrets.OperatorTokenOf(secret)}, owner); err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("cannot get the OperatorToken of Secret %q: %w", secret.Name, err))
	}
	return owner, nil
}

// relatedTo returns the Secrets of a token's ControlPlane, or else of its OperatorToken.
func (h holds) relatedTo(ctx context.Context, token *corev1.Secret) ([]corev1.Secret, error) {
	if controlPlane := token.Labels[v1alpha1.LabelControlPlane]; controlPlane != "" {
		return secretcache.OfControlPlane(ctx, h.cache, token.Namespace, controlPlane)
	}
	return secretcache.OfOwner(ctx, h.cache, token.Namespace, secrets.Owner{Kind: v1alpha1.OperatorTokenKind, Name: secrets.OperatorTokenOf(token)})
}

// releaseAllBut releases every hold in the cache but those on some Secrets.
func (h holds) releaseAllBut(ctx context.Context, keep ...corev1.Secret) error {
	held, err := h.list(ctx)
	if err != nil {
		return err
	}
	return h.release(ctx, slices.DeleteFunc(held, func(s corev1.Secret) bool {
		return slices.ContainsFunc(keep, func(kept corev1.Secret) bool { return kept.Name == s.Name })
	})...)
}

// releaseAllUncached releases every hold, also one that is not in the cache yet.
func (h holds) releaseAllUncached(ctx context.Context) error {
	var list corev1.SecretList
	if err := h.api.List(ctx, &list, client.InNamespace(h.consumer.Namespace), client.HasLabels{v1alpha1.LabelTokenID}); err != nil {
		return fmt.Errorf("cannot list held Secrets: %w", err)
	}
	return h.release(ctx, list.Items...)
}

// releaseDeleted releases the Secrets whose OperatorToken has been deleted.
func (h holds) releaseDeleted(ctx context.Context) error {
	held, err := h.list(ctx)
	if err != nil {
		return err
	}
	for _, secret := range held {
		if !meta.WasDeleted(&secret) {
			continue
		}
		owner, err := ownerOf(ctx, h.api, &secret)
		if err != nil {
			return err
		}
		if !isOfDeletedResource(&secret, owner) {
			continue
		}
		if err := h.release(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}

func (h holds) release(ctx context.Context, list ...corev1.Secret) error {
	for _, secret := range list {
		if err := h.patch(ctx, &secret, controllerutil.RemoveFinalizer); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("cannot release Secret %q: %w", secret.Name, err)
		}
	}
	return nil
}

// patch adds or removes the consumer's finalizer. It fails if the Secret has changed
// since it was read. So it never undoes another holder's change, and never takes a
// hold to be in place on a Secret that is being deleted.
func (h holds) patch(ctx context.Context, secret *corev1.Secret, change func(client.Object, string) bool) error {
	changed := secret.DeepCopy()
	if !change(changed, h.finalizer()) {
		return nil
	}
	return h.api.Patch(ctx, changed, client.MergeFromWithOptions(secret, client.MergeFromWithOptimisticLock{}))
}

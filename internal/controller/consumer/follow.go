package consumer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// progress is how far a consumer has come.
type progress struct {
	// appliedTokenID is the last token that no pod was older than.
	appliedTokenID string
	// awaitsPods is set if an older token is held until some pods have ended.
	awaitsPods bool
}

// follow holds and releases tokens for a consumer. While it is not ready, the error is a problem.
func (r *reconciler) follow(ctx context.Context, c *v1alpha1.TokenConsumer) (progress, error) {
	h := holds{cache: r.Cache, api: r.API, consumer: c}
	if c.Spec.PodSelector != nil {
		return r.followPods(ctx, h)
	}

	restarts := r.restarts.For(r.wakes.For(client.ObjectKeyFromObject(c)))
	done, err := r.followWorkload(ctx, h, restarts)
	if contested := restarts.Check(); contested != nil && (err == nil || problem.From(err).Has(problem.RollingOut)) {
		return done, contested
	}
	return done, err
}

// followWorkload holds the published token, rolls the workload to it, and then releases
// all other tokens.
func (r *reconciler) followWorkload(ctx context.Context, h holds, restarts backoff.RepairLimiter) (progress, error) {
	ref, unchanged := h.consumer.Spec.WorkloadRef, progress{appliedTokenID: h.consumer.Status.AppliedTokenID}
	w, err := getRollable(ctx, r.API, h.consumer.Namespace, ref)
	if kerrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		notFound := problem.New(problem.WorkloadNotFound, "there is no %s %q, so nothing is held; create it, or correct workloadRef", ref.Kind, ref.Name)
		return progress{}, cmp.Or[error](h.releaseAllBut(ctx), notFound)
	}
	if err != nil {
		return unchanged, explainForbidden(err)
	}

	published, current, err := h.currentToken(ctx)
	if err != nil {
		return unchanged, err
	}
	if err := h.hold(ctx, current); err != nil {
		return unchanged, err
	}

	tokenID := secretcache.TokenID(current)
	waitingFor, err := r.rollOut(ctx, h, w, markFor(h.consumer, published, current), restarts)
	if err != nil {
		return unchanged, explainForbidden(err)
	}
	if waitingFor != "" {
		others, err := h.otherTokens(ctx, current)
		if err != nil {
			return unchanged, err
		}
		rollingOut := problem.New(problem.RollingOut, "waiting for %s %q to roll out token %s: %s", ref.Kind, ref.Name, tokenID, waitingFor)
		return progress{appliedTokenID: unchanged.appliedTokenID, awaitsPods: true}, cmp.Or(h.checkHoldable(secretsOfValid(others)), rollingOut)
	}
	return progress{appliedTokenID: tokenID}, h.releaseAllBut(ctx, *current)
}

const justTold = "its restart is about to begin"

// rollOut starts the rollout for a mark if need be. It says what the rollout is
// waiting for, or returns "" if it is complete.
func (r *reconciler) rollOut(ctx context.Context, h holds, w rollable, m mark, restarts backoff.RepairLimiter) (string, error) {
	name := client.ObjectKeyFromObject(h.consumer)
	kubeletsHaveAt := r.sightings.kubeletsHaveAt(name, m)
	if !w.hasMark(m) {
		if wait := time.Until(kubeletsHaveAt); wait > 0 {
			r.wakes.For(name).After(wait)
			return justTold, nil
		}
		ref := h.consumer.Spec.WorkloadRef
		return justTold, restarts.Do(fmt.Sprintf("%s %q", ref.Kind, ref.Name), m.value(), func() error { return w.restart(ctx, r.API, m) })
	}

	held, err := h.list(ctx)
	if err != nil || hasFinishedRollout(h.consumer, m.tokenID, len(held)) {
		return "", err
	}
	left, err := w.unfinished(ctx, r.API, m)
	if err == nil && olderPodsCannotLogIn(h.consumer, held, m) {
		// They may be unready only for that reason, and will then never get ready.
		err = deletePods(ctx, r.API, podsThatMayLack(left.stalled, kubeletsHaveAt))
	}
	return left.waitingFor, err
}

// followPods holds the published token, and each other one that a selected pod may have.
func (r *reconciler) followPods(ctx context.Context, h holds) (progress, error) {
	unchanged := progress{appliedTokenID: h.consumer.Status.AppliedTokenID}
	selector, err := metav1.LabelSelectorAsSelector(h.consumer.Spec.PodSelector)
	if err != nil {
		return unchanged, problem.New(problem.InvalidSpec, "cannot use podSelector: %v", err)
	}
	_, current, err := h.currentToken(ctx)
	if err != nil {
		return unchanged, err
	}
	if err := h.add(ctx, *current); err != nil {
		return unchanged, err
	}

	// The tokens are read before the pods, so a pod that is not listed started too late for them.
	others, err := h.otherTokens(ctx, current)
	if err != nil {
		return unchanged, err
	}
	now := time.Now()
	var oldestPod time.Time
	if len(others) > 0 {
		if oldestPod, err = oldestLivePod(ctx, r.API, h.consumer.Namespace, selector); err != nil {
			return unchanged, explainForbidden(err)
		}
	}

	keep := secretsThatPodsMayHave(others, oldestPod, now)
	if err := h.add(ctx, slices.DeleteFunc(slices.Clone(keep), h.isTooLateFor)...); err != nil {
		return unchanged, err
	}
	done := progress{appliedTokenID: secretcache.TokenID(current)}
	if len(keep) > 0 {
		done = progress{appliedTokenID: unchanged.appliedTokenID, awaitsPods: true}
	}
	if err := h.releaseAllBut(ctx, append(keep, *current)...); err != nil {
		return done, err
	}
	if p := h.checkHoldable(keep); p != nil {
		return done, p
	}
	return done, nil
}

package consumer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/secretcache"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

const finalizer = "coder.crossplane.io/release-holds"

type reconciler struct {
	Dependencies

	wakes *wake.Queue
	// rolloutPolls spaces the checks of a rollout that is under way. A workload does
	// not change when its last terminating pod ends, so a watch is not enough.
	rolloutPolls workqueue.TypedRateLimiter[reconcile.Request]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c := &v1alpha1.TokenConsumer{}
	err := r.Cache.Get(ctx, req.NamespacedName, c)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("cannot get TokenConsumer: %w", err)
	}
	r.trackWorkload(req, c.Spec.WorkloadRef)
	switch {
	case kerrors.IsNotFound(err):
		r.rolloutPolls.Forget(req)
		return reconcile.Result{}, nil
	case meta.IsPaused(c):
		return reconcile.Result{}, nil
	case meta.WasDeleted(c):
		return reconcile.Result{}, r.finalize(ctx, c)
	}

	appliedTokenID, err := c.Status.AppliedTokenID, r.addFinalizer(ctx, c)
	if err == nil {
		appliedTokenID, err = r.followToken(ctx, c)
	}
	if conditions.IsRace(err) {
		return reconcile.Result{}, err
	}
	notReady := conditions.Steady(c.Status.GetCondition(xpv2.TypeReady), conditions.Explain(err))
	if err := r.updateStatus(ctx, c, appliedTokenID, notReady); err != nil {
		return reconcile.Result{}, err
	}

	if notReady.Has(reason.KubernetesRefused, reason.KubernetesError) {
		return reconcile.Result{}, notReady
	}
	if notReady.Has(reason.RollingOut, reason.Forbidden) {
		return reconcile.Result{RequeueAfter: r.rolloutPolls.When(req)}, nil
	}
	r.rolloutPolls.Forget(req)
	return reconcile.Result{RequeueAfter: r.PollInterval}, nil
}

func (r *reconciler) addFinalizer(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	if !controllerutil.AddFinalizer(c, finalizer) {
		return nil
	}
	if err := r.API.Update(ctx, c); err != nil {
		return fmt.Errorf("cannot add the finalizer: %w", err)
	}
	return nil
}

// trackWorkload watches the consumer's workload and no other. The reference is
// empty if the consumer is gone.
func (r *reconciler) trackWorkload(req reconcile.Request, ref v1alpha1.WorkloadReference) {
	who := r.wakes.For(req.NamespacedName)
	for kind, tracker := range r.Workloads {
		if kind == ref.Kind {
			tracker.Track(who, types.NamespacedName{Namespace: req.Namespace, Name: string(ref.Name)})
		} else {
			tracker.Untrack(who)
		}
	}
}

// followToken holds the published token, rolls the workload to it, and then releases
// all other tokens. Until all that is done it returns a problem. It also returns the
// ID of the last token that the workload rolled out completely.
func (r *reconciler) followToken(ctx context.Context, c *v1alpha1.TokenConsumer) (string, error) {
	h := holds{cache: r.Cache, api: r.API, consumer: c}
	ref, applied := c.Spec.WorkloadRef, c.Status.AppliedTokenID

	w, err := getWorkload(ctx, r.API, c.Namespace, ref)
	if kerrors.IsNotFound(err) {
		notFound := problem.New(reason.WorkloadNotFound, "there is no %s %q, so nothing is held; create it, or correct workloadRef", ref.Kind, ref.Name)
		return "", cmp.Or[error](h.releaseAllBut(ctx, ""), notFound)
	}
	if err != nil {
		return applied, explainForbidden(err)
	}

	current, err := h.publishedToken(ctx)
	if err != nil {
		return applied, err
	}
	if current == nil {
		// Pods still have the held tokens, so only holds on dead tokens are released.
		notPublished := problem.New(reason.TokenNotPublished,
			"Secret %q has no current token of an OperatorToken in this namespace; wait for one, or correct secretRef", c.Spec.SecretRef.Name)
		return applied, cmp.Or[error](h.releaseDeleted(ctx), notPublished)
	}
	if err := h.hold(ctx, current); err != nil {
		return applied, err
	}

	tokenID := secretcache.TokenID(current)
	waitingFor, err := r.rollOut(ctx, h, w, tokenID)
	if err != nil {
		return applied, explainForbidden(err)
	}
	if waitingFor != "" {
		return applied, problem.New(reason.RollingOut, "waiting for %s %q to roll out token %s: %s", ref.Kind, ref.Name, tokenID, waitingFor)
	}
	return tokenID, h.releaseAllBut(ctx, current.Name)
}

// rollOut starts the rollout of a token if need be. It says what the rollout is
// waiting for, or returns "" if it is complete.
func (r *reconciler) rollOut(ctx context.Context, h holds, w *workload, tokenID string) (string, error) {
	annotation := v1alpha1.RolloutPrefix + holderName(h.consumer)
	if w.template.Annotations[annotation] != tokenID {
		return "its template has just changed", w.annotateTemplate(ctx, r.API, annotation, tokenID)
	}

	held, err := h.list(ctx)
	if err != nil || hasFinishedRollout(h.consumer, tokenID, len(held)) {
		return "", err
	}
	if behind := whyStatusIsBehind(w); behind != "" {
		return behind, nil
	}
	hasOlderPod, err := w.hasPodWithOlderToken(ctx, r.API, annotation, tokenID)
	if hasOlderPod {
		return "an older pod is still there", nil
	}
	return "", err
}

func (r *reconciler) updateStatus(ctx context.Context, c *v1alpha1.TokenConsumer, appliedTokenID string, notReady *problem.Problem) error {
	before := c.Status.DeepCopy()
	c.Status.AppliedTokenID = appliedTokenID
	conditions.Set(&c.Status.ConditionedStatus, xpv2.TypeReady, notReady, c.Generation)
	if equality.Semantic.DeepEqual(before, &c.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, c); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

// finalize releases all holds of a consumer that is being deleted, and lets it go.
func (r *reconciler) finalize(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	if !controllerutil.ContainsFinalizer(c, finalizer) {
		return nil
	}
	if err := (holds{cache: r.Cache, api: r.API, consumer: c}).releaseAllUncached(ctx); err != nil {
		return err
	}
	controllerutil.RemoveFinalizer(c, finalizer)
	if err := r.API.Update(ctx, c); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot remove the finalizer: %w", err)
	}
	return nil
}

// explainForbidden tells a missing role from a policy, whose refusals have the same code.
func explainForbidden(err error) error {
	if kerrors.IsForbidden(err) && strings.Contains(err.Error(), " in API group ") {
		return problem.New(reason.Forbidden,
			"the provider may not read and patch the workload or list its pods; bind the ClusterRole provider-coder-consumers to its service account: %v", err)
	}
	return err
}

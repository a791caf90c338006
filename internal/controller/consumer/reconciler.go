package consumer

import (
	"context"
	"fmt"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const finalizer = "coder.crossplane.io/release-holds"

type reconciler struct {
	Dependencies

	wakes    *wake.Queue
	restarts backoff.RepairHistory
	// podChecks spaces the checks while an old token waits for pods to end.
	podChecks backoff.ByKey[reconcile.Request]
	sightings sightings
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
		r.podChecks.Forget(req)
		r.sightings.forget(req.NamespacedName)
		r.restarts.For(r.wakes.For(req.NamespacedName)).Forget()
		return reconcile.Result{}, nil
	case meta.IsPaused(c):
		return reconcile.Result{}, nil
	case meta.WasDeleted(c):
		return reconcile.Result{}, r.finalize(ctx, c)
	}

	done, err := progress{appliedTokenID: c.Status.AppliedTokenID}, r.addFinalizer(ctx, c)
	if err == nil {
		done, err = r.follow(ctx, c)
	}
	if conditions.IsRace(err) {
		return reconcile.Result{}, err
	}
	notReady := conditions.Steady(c.Status.GetCondition(xpv2.TypeReady), conditions.Explain(err))
	if err := r.updateStatus(ctx, c, done.appliedTokenID, notReady); err != nil {
		return reconcile.Result{}, err
	}

	if wait := patienceLeft(c); notReady.Has(problem.TokenNotPublished) && wait > 0 {
		r.wakes.For(req.NamespacedName).After(wait)
	}
	if notReady.Has(problem.KubernetesRefused, problem.KubernetesError) {
		return reconcile.Result{}, notReady
	}
	if done.awaitsPods || notReady.Has(problem.Forbidden) {
		return reconcile.Result{RequeueAfter: r.podChecks.Next(req, backoff.Pods)}, nil
	}
	r.podChecks.Forget(req)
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
	waker := r.wakes.For(req.NamespacedName)
	for kind, tracker := range r.Workloads {
		if kind == ref.Kind {
			tracker.Track(waker, types.NamespacedName{Namespace: req.Namespace, Name: string(ref.Name)})
		} else {
			tracker.Untrack(waker)
		}
	}
}

func (r *reconciler) updateStatus(ctx context.Context, c *v1alpha1.TokenConsumer, appliedTokenID string, notReady *problem.Problem) error {
	before := c.Status.DeepCopy()
	c.Status.ObservedGeneration = c.Generation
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
		// Someone else's finalizer keeps it, and it must not look as if it still protected its workload.
		released := problem.New(conditions.Deleting, "the TokenConsumer is being deleted, and no longer follows its workload")
		return client.IgnoreNotFound(r.updateStatus(ctx, c, c.Status.AppliedTokenID, released))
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
		return problem.New(problem.Forbidden,
			"the provider may not read and patch the workload, or list and delete its pods; bind the ClusterRole provider-coder-consumers to its service account: %v", err)
	}
	return err
}

package consumer

import (
	"context"
	"fmt"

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
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

const finalizer = "coder.crossplane.io/release-holds"

type reconciler struct {
	controller.Options

	queue *wake.Queue
	// workloads has a watch for each kind of workload.
	workloads map[string]*kube.Watch
	// patience spaces the looks at a rollout. The end of a terminating pod does
	// not show on its workload, so a watch cannot take their place.
	patience workqueue.TypedRateLimiter[reconcile.Request]
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	c := &v1alpha1.TokenConsumer{}
	if err := r.Cache.Get(ctx, req.NamespacedName, c); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("cannot get TokenConsumer: %w", err)
	}
	r.track(req, c)
	switch {
	case c.UID == "":
		r.patience.Forget(req)
		return reconcile.Result{}, nil
	case meta.IsPaused(c):
		return reconcile.Result{}, nil
	case meta.WasDeleted(c):
		return reconcile.Result{}, r.finish(ctx, c)
	case controllerutil.AddFinalizer(c, finalizer):
		if err := r.API.Update(ctx, c); err != nil {
			return reconcile.Result{}, fmt.Errorf("cannot add the finalizer: %w", err)
		}
	}

	before := c.Status.DeepCopy()
	err := r.follow(ctx, c)
	why := problem.From(err)
	if err != nil && why == nil {
		return reconcile.Result{}, err
	}
	c.Status.SetConditions(why.Condition(xpv2.TypeReady).WithObservedGeneration(c.Generation))
	if !equality.Semantic.DeepEqual(before, &c.Status) {
		if err := r.API.Status().Update(ctx, c); err != nil {
			return reconcile.Result{}, fmt.Errorf("cannot update status: %w", err)
		}
	}
	if why.Has(v1alpha1.ReasonRollingOut) || why.Has(v1alpha1.ReasonForbidden) {
		return reconcile.Result{RequeueAfter: r.patience.When(req)}, nil
	}
	r.patience.Forget(req)
	return reconcile.Result{RequeueAfter: r.PollInterval}, nil
}

// track watches the consumer's workload. A consumer that is gone names no kind.
func (r *reconciler) track(req reconcile.Request, c *v1alpha1.TokenConsumer) {
	for kind, watch := range r.workloads {
		var names []types.NamespacedName
		if kind == c.Spec.WorkloadRef.Kind {
			names = append(names, types.NamespacedName{Namespace: c.Namespace, Name: string(c.Spec.WorkloadRef.Name)})
		}
		watch.Track(r.queue.For(req.NamespacedName), names...)
	}
}

// follow holds the published token, rolls the workload to it, and then lets go
// of every other. It returns a problem until all that is done.
func (r *reconciler) follow(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	w, err := getWorkload(ctx, r.API, c.Namespace, c.Spec.WorkloadRef)
	if kerrors.IsNotFound(err) {
		c.Status.AppliedTokenID = ""
		if err := r.releaseCached(ctx, c, everything); err != nil {
			return err
		}
		return problem.New(v1alpha1.ReasonWorkloadNotFound, "there is no %s %q, so nothing is held; create it, or correct workloadRef", c.Spec.WorkloadRef.Kind, c.Spec.WorkloadRef.Name)
	}
	if err != nil {
		return explain(err)
	}

	current, err := r.holdPublished(ctx, c)
	if err != nil {
		return err
	}
	id, annotation := current.Labels[v1alpha1.LabelTokenID], v1alpha1.RolloutPrefix+holderName(c)
	waiting := "its template has just changed"
	if w.template.Annotations[annotation] != id {
		err = w.annotate(ctx, r.API, annotation, id)
	} else {
		waiting, err = r.rollout(ctx, c, w, annotation, id)
	}
	if err != nil {
		return explain(err)
	}
	if waiting != "" {
		return problem.New(v1alpha1.ReasonRollingOut, "waiting for %s %q to roll out token %s: %s", c.Spec.WorkloadRef.Kind, c.Spec.WorkloadRef.Name, id, waiting)
	}
	c.Status.AppliedTokenID = id
	return r.releaseCached(ctx, c, allBut(current))
}

// rollout says what the rollout is waiting for, or "" if it is complete.
func (r *reconciler) rollout(ctx context.Context, c *v1alpha1.TokenConsumer, w *workload, annotation, id string) (string, error) {
	held, err := r.held(ctx, c)
	if err != nil {
		return "", err
	}
	// With nothing left to release, a later rollout or scaling is none of ours.
	if c.Status.AppliedTokenID == id && len(held) <= 1 {
		return "", nil
	}
	if waiting := w.waiting(); waiting != "" {
		return waiting, nil
	}
	left, err := w.hasOlderPod(ctx, r.API, annotation, id)
	if left {
		return "an older pod is still there", nil
	}
	return "", err
}

// finish lists the holds past the cache, which may not show the newest yet.
func (r *reconciler) finish(ctx context.Context, c *v1alpha1.TokenConsumer) error {
	if !controllerutil.ContainsFinalizer(c, finalizer) {
		return nil
	}
	if err := r.releaseListed(ctx, c); err != nil {
		return err
	}
	controllerutil.RemoveFinalizer(c, finalizer)
	if err := r.API.Update(ctx, c); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot remove the finalizer: %w", err)
	}
	return nil
}

func explain(err error) error {
	if kerrors.IsForbidden(err) {
		return problem.New(v1alpha1.ReasonForbidden, "the provider may not read and patch the workload or list its pods; bind the ClusterRole provider-coder-consumers to its service account: %v", err)
	}
	return err
}

package exchange

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

type reconciler struct {
	*collector.Collector

	deployments reconcile.Tracker
	wakes       *wake.Queue
}

// getFresh returns nil for a TokenExchange that is gone or finalized.
func (r *reconciler) getFresh(ctx context.Context, name types.NamespacedName) (*v1alpha1.TokenExchange, error) {
	e := &v1alpha1.TokenExchange{}
	if err := r.API.Get(ctx, name, e); err != nil || collector.IsExchangeFinalized(e) {
		return nil, client.IgnoreNotFound(err)
	}
	return e, nil
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	e := &v1alpha1.TokenExchange{}
	err := r.Cache.Get(ctx, req.NamespacedName, e)
	switch {
	case kerrors.IsNotFound(err):
		return reconcile.Result{}, r.forget(ctx, req.NamespacedName)
	case err != nil:
		return reconcile.Result{}, fmt.Errorf("cannot get TokenExchange: %w", err)
	case collector.IsExchangeFinalized(e):
		return reconcile.Result{}, errors.Join(r.forget(ctx, req.NamespacedName), r.reportFinalized(ctx, e))
	}

	// Most reconciles find nothing to do, and go by the caches alone.
	s, failure := r.gather(ctx, e, false)
	if failure == nil && (s.hasWork() || meta.WasDeleted(e) || !meta.FinalizerExists(e, collector.ExchangeFinalizer)) {
		if e, err = r.getFresh(ctx, req.NamespacedName); e == nil {
			return reconcile.Result{}, err
		}
		if s, failure = r.gather(ctx, e, true); failure == nil {
			return reconcile.Result{}, r.act(ctx, s)
		}
	}
	if failure != nil {
		return reconcile.Result{}, r.reportFailure(ctx, e, failure)
	}
	return reconcile.Result{}, r.report(ctx, s, nil)
}

// act brings a fresh snapshot in order, and reports on it.
func (r *reconciler) act(ctx context.Context, s snapshot) error {
	e := s.exchange
	// If the finalizer is refused, what is owed is still revoked. A TokenExchange that goes without it counts as vanished.
	var finalizerErr error
	if !meta.WasDeleted(e) {
		finalizerErr = r.changeFinalizer(ctx, e, controllerutil.AddFinalizer)
	}
	if conditions.IsRace(finalizerErr) {
		return finalizerErr
	}

	s, err := r.execute(ctx, s)
	if meta.WasDeleted(e) && s.mayGo() {
		if finalizerErr = r.finalize(ctx, s); finalizerErr == nil {
			return nil
		}
	}
	if err = errors.Join(err, finalizerErr); conditions.IsRace(err) {
		return err
	}
	return r.report(ctx, s, err)
}

// mayGo reports whether a deletion has withdrawn the permit, is on record, and has been confirmed by the current database.
func (s snapshot) mayGo() bool {
	isOnRecord := s.Saved == nil || s.IsClosed || s.Saved.End == record.Deleted
	return s.Facts.Permitted == "" && isOnRecord && !s.Verdict().Pending.IsAtCurrentAddress
}

func (r *reconciler) finalize(ctx context.Context, s snapshot) error {
	if identity := s.Facts.Record; s.Saved == nil && !s.IsClosed && identity.DeploymentID != "" {
		// The record may be lost. Any config that comes to see the tokens then revokes them.
		memory := record.MemoryOfResource(identity.Resource, time.Now().Add(coder.MaxExchangeDuration+keys.Grace), nil)
		if err := r.Records.Remember(ctx, identity.Namespace, memory); err != nil {
			return err
		}
	}
	return r.changeFinalizer(ctx, s.exchange, controllerutil.RemoveFinalizer)
}

func (r *reconciler) changeFinalizer(ctx context.Context, e *v1alpha1.TokenExchange, change func(client.Object, string) bool) error {
	changed := e.DeepCopy()
	change(changed, collector.ExchangeFinalizer)
	return r.patchMetadata(ctx, e, changed, "the finalizer")
}

func (r *reconciler) markAsServed(ctx context.Context, e *v1alpha1.TokenExchange) error {
	changed := e.DeepCopy()
	meta.AddAnnotations(changed, map[string]string{v1alpha1.AnnotationServed: "true"})
	return r.patchMetadata(ctx, e, changed, "the annotation "+v1alpha1.AnnotationServed)
}

// patchMetadata does not update, since that would write a numeric ID back as a string, which a GitOps tool sees as drift.
func (r *reconciler) patchMetadata(ctx context.Context, e, changed *v1alpha1.TokenExchange, what string) error {
	if equality.Semantic.DeepEqual(e.ObjectMeta, changed.ObjectMeta) {
		return nil
	}
	if err := r.API.Patch(ctx, changed, client.MergeFromWithOptions(e, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("cannot change %s: %w", what, err)
	}
	*e = *changed
	return nil
}

// forget deletes the permit of a TokenExchange that is gone. A backup can bring one back, with no record.
func (r *reconciler) forget(ctx context.Context, name types.NamespacedName) error {
	waker := r.wakes.For(name)
	r.Unsubscribe(waker)
	r.deployments.Untrack(waker)
	r.measure(name, 0)
	return r.deletePermit(ctx, name)
}

func (r *reconciler) deletePermit(ctx context.Context, exchange types.NamespacedName) error {
	secret, err := secrets.Get(ctx, r.Cache, r.PermitName(exchange))
	if secret == nil || meta.WasDeleted(secret) {
		return err
	}
	return secrets.DeleteUnchanged(ctx, r.API, secret)
}

// reportFailure is for a TokenExchange of which too little could be read to decide anything. It must not go on
// issuing tokens that an unreadable record does not cover.
func (r *reconciler) reportFailure(ctx context.Context, e *v1alpha1.TokenExchange, failure error) error {
	p := conditions.Explain(failure)
	next := e.Status.DeepCopy()
	conditions.Set(&next.ConditionedStatus, v1alpha1.TypeHealthy, conditions.Steady(e.Status.GetCondition(v1alpha1.TypeHealthy), p), e.Generation)
	if !p.Has(problem.RecordUnreadable) {
		return errors.Join(failure, r.updateStatus(ctx, e, next))
	}
	conditions.Set(&next.ConditionedStatus, xpv2.TypeReady, p, e.Generation)
	return errors.Join(failure, r.deletePermit(ctx, client.ObjectKeyFromObject(e)), r.updateStatus(ctx, e, next))
}

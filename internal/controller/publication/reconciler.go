package publication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// A rename takes two rounds: the new name, and then the start of the old one's overlap.
const maxRounds = 3

type reconciler struct {
	Dependencies

	wakes   *wake.Queue
	repairs backoff.RepairHistory
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	waker := r.wakes.For(req.NamespacedName)
	writer := publish.Writer{API: r.API, Repairs: r.repairs.For(waker)}
	f, err := gatherer{cache: r.Cache}.gather(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !isActive(f.publication) {
		r.Secrets.Untrack(waker)
		writer.Repairs.Forget()
		return reconcile.Result{}, r.finalize(ctx, writer, f.publication)
	}

	f, d, failure := r.publish(ctx, writer, f)
	if conditions.IsRace(failure) || !isActive(f.publication) {
		return reconcile.Result{}, failure
	}
	r.Secrets.Track(waker, f.secrets.Conflicting()...)
	if !d.wake.IsZero() {
		waker.After(time.Until(d.wake))
	}
	if failure == nil && !d.changes.Empty() {
		// Admission changes what is written. Such a write may change nothing, and so wake
		// nobody. The limit on repairs keeps this from becoming a loop.
		waker.Now()
	}
	d.unhealthy = problem.Join(writer.Repairs.Check(), d.unhealthy)
	d = d.withFailure(f.publication.Status, conditions.Explain(failure))
	if err := errors.Join(failure, r.updateStatus(ctx, f.publication, d)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.PollInterval}, nil
}

// isActive reports whether a publication is to be reconciled. p is nil if it is gone.
func isActive(p *v1alpha1.TokenPublication) bool {
	return p != nil && !meta.IsPaused(p) && !isEnding(p)
}

// publish brings the Secrets up to date, starting from cached facts. It returns the last
// facts and the decision on them, also with an error.
func (r *reconciler) publish(ctx context.Context, writer publish.Writer, cached facts) (facts, decision, error) {
	d := decide(cached)
	if d.changes.Empty() && !mayBeStale(cached.publication) {
		// A publication that was created again finds its shared Secret up to date.
		return cached, d, r.addFinalizer(ctx, cached)
	}

	// A stale OperatorToken could name an earlier token, whose overlap has begun.
	f, err := gatherer{cache: r.Cache, fresh: r.API}.gather(ctx, client.ObjectKeyFromObject(cached.publication))
	if err != nil {
		return cached, d, err
	}
	if !isActive(f.publication) {
		return f, d, nil
	}
	if err := r.addFinalizer(ctx, f); err != nil {
		return f, d, err
	}
	return write(ctx, writer, f, decide(f))
}

// mayBeStale reports whether the cache is not even to be trusted for a report.
func mayBeStale(p *v1alpha1.TokenPublication) bool {
	ready := p.Status.GetCondition(xpv2.TypeReady)
	// The cache shows neither a Secret that is in the way, nor that it has gone.
	hadConflict := ready.Reason == problem.SecretConflict
	// A ControlPlane relies on the report on a new spec, and the cache may lack the last write.
	specChanged := ready.ObservedGeneration != 0 && ready.ObservedGeneration != p.Generation
	return hadConflict || specChanged
}

// write changes the Secrets until nothing is left to change.
func write(ctx context.Context, writer publish.Writer, f facts, d decision) (facts, decision, error) {
	for round := 0; round < maxRounds && !d.changes.Empty(); round++ {
		var writeErr, deleteErr error
		f.secrets, writeErr = writer.Publish(ctx, f.secrets, d.content, d.changes.Write)
		f.secrets, deleteErr = writer.Delete(ctx, f.secrets, d.changes.Delete)
		// The overlap of an earlier name must not start before the new name was written.
		f.now = time.Now().UTC()
		d = decide(f)
		if err := errors.Join(writeErr, deleteErr); err != nil {
			return f, d, err
		}
	}
	return f, d, nil
}

// withFailure returns the decision with the problem that kept it from being carried
// out. failure is nil if there was none.
func (d decision) withFailure(stored v1alpha1.TokenPublicationStatus, failure *problem.Problem) decision {
	if failure == nil {
		return d
	}
	d.quiet = false
	d.unhealthy = conditions.SteadyFor(stored.GetCondition(v1alpha1.TypeHealthy), problem.Join(failure, d.unhealthy), failure)
	if d.notReady.Has(problem.Creating) {
		d.notReady = conditions.Steady(stored.GetCondition(xpv2.TypeReady), failure)
	}
	return d
}

// updateStatus stores the status if it has changed.
func (r *reconciler) updateStatus(ctx context.Context, p *v1alpha1.TokenPublication, d decision) error {
	before := p.Status.DeepCopy()
	d.status.ConditionedStatus = p.Status.ConditionedStatus
	p.Status = d.status
	p.Status.ObservedGeneration = p.Generation
	p.Status.RepeatsTokenProblem = d.unhealthy.HasCause(problem.AnotherResource)
	conditions.Set(&p.Status.ConditionedStatus, xpv2.TypeReady, d.notReady, p.Generation)
	conditions.Set(&p.Status.ConditionedStatus, v1alpha1.TypeHealthy, d.unhealthy, p.Generation)
	if d.quiet || equality.Semantic.DeepEqual(before, &p.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, p); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

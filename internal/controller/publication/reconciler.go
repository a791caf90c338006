package publication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/publish"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A rename takes two rounds: the new name, and then the start of the old one's overlap.
const maxRounds = 3

type reconciler struct {
	Dependencies

	wakes *wake.Queue
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	who := r.wakes.For(req.NamespacedName)
	f, err := gatherer{cache: r.Cache}.gather(ctx, req.NamespacedName)
	if err == nil && isActive(f.publication) {
		f = r.createFirstSecret(ctx, f)
		if needsFreshFacts(f) {
			f, err = gatherer{cache: r.Cache, fresh: r.API}.gather(ctx, req.NamespacedName)
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if !isActive(f.publication) {
		r.Secrets.Untrack(who)
		return reconcile.Result{}, nil
	}
	r.Secrets.Track(who, f.secrets.Conflicting()...)

	d, writeErr := r.write(ctx, f)
	if kerrors.IsConflict(writeErr) || kerrors.IsAlreadyExists(writeErr) {
		// Someone else wrote first. The retry sees what they wrote.
		return reconcile.Result{}, writeErr
	}
	if !d.wake.IsZero() {
		who.After(time.Until(d.wake))
	}
	if err := errors.Join(writeErr, r.report(ctx, f.publication, d, writeErr)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.PollInterval}, nil
}

// isActive reports whether a publication is to be reconciled. One that is being
// deleted leaves its Secrets to the garbage collector. p is nil if it is gone.
func isActive(p *v1alpha1.TokenPublication) bool {
	return p != nil && !meta.IsPaused(p) && !meta.WasDeleted(p)
}

// needsFreshFacts reports whether facts from the cache are not to be acted on. Usually
// they show that there is nothing to do. If there is, a stale OperatorToken could put
// an earlier token back.
func needsFreshFacts(f facts) bool {
	ready := f.publication.Status.GetCondition(xpv2.TypeReady)
	// The cache shows neither a Secret that is in the way, nor that it has gone.
	hadConflict := ready.Reason == reason.SecretConflict
	// A ControlPlane relies on the report on a new spec, and the cache may lack the last write.
	specChanged := ready.ObservedGeneration != 0 && ready.ObservedGeneration != f.publication.Generation
	return hadConflict || specChanged || !decide(f).changes.Empty()
}

// createFirstSecret writes a new publication's Secret from cached facts, and returns the
// facts after that. A creation can overwrite nothing, so it needs no fresh reads, which
// are slow while Crossplane keeps the API server busy. If it fails, the facts stay as
// they are, and the usual way finds and reports the cause.
func (r *reconciler) createFirstSecret(ctx context.Context, f facts) facts {
	if len(f.publication.Status.Conditions) > 0 || len(f.secrets.All()) > 0 {
		return f
	}
	d := decide(f)
	if created, err := (publish.Writer{API: r.API}).Publish(ctx, f.secrets, d.content, d.changes.Write); err == nil {
		f.secrets = created
	}
	return f
}

// write changes the Secrets until nothing is left to change. It returns the last decision.
func (r *reconciler) write(ctx context.Context, f facts) (decision, error) {
	writer := publish.Writer{API: r.API}
	d := decide(f)
	for round := 0; round < maxRounds && !d.changes.Empty(); round++ {
		var writeErr, deleteErr error
		f.secrets, writeErr = writer.Publish(ctx, f.secrets, d.content, d.changes.Write)
		f.secrets, deleteErr = writer.Delete(ctx, f.secrets, d.changes.Delete)
		// The overlap of an earlier name must not start before the new name was written.
		f.now = time.Now().UTC()
		d = decide(f)
		if err := errors.Join(writeErr, deleteErr); err != nil {
			return d, err
		}
	}
	return d, nil
}

// report stores the status if it has changed, and records a warning for a new problem.
func (r *reconciler) report(ctx context.Context, p *v1alpha1.TokenPublication, d decision, writeErr error) error {
	if writeErr != nil {
		d.unhealthy = problem.New(reason.PublishFailed, "%v", writeErr)
		if d.notReady.Has(reason.Creating) {
			d.notReady = d.unhealthy
		}
	} else if d.quiet {
		return nil
	}

	before := p.Status.DeepCopy()
	d.status.ConditionedStatus = p.Status.ConditionedStatus
	p.Status = d.status
	p.Status.SetConditions(
		conditions.FromProblem(xpv2.TypeReady, d.notReady).WithObservedGeneration(p.Generation),
		conditions.FromProblem(v1alpha1.TypeHealthy, d.unhealthy).WithObservedGeneration(p.Generation),
	)
	if equality.Semantic.DeepEqual(before, &p.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, p); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}

	// The OperatorToken warns of its own problems.
	isOwn := d.unhealthy.Has(reason.SecretConflict) || d.unhealthy.Has(reason.InvalidTemplate) || d.unhealthy.Has(reason.PublishFailed)
	if isOwn && before.GetCondition(v1alpha1.TypeHealthy).Reason != xpv2.ConditionReason(d.unhealthy.Reason) {
		about := &corev1.ObjectReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.TokenPublicationKind, Namespace: p.Namespace, Name: p.Name, UID: p.UID,
		}
		r.Events.Event(about, corev1.EventTypeWarning, string(d.unhealthy.Reason), d.unhealthy.Message)
	}
	return nil
}

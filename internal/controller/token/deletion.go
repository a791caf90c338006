package token

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// A deletion hands the resource's keys to the collector, and waits for two things: that the
// record says how the resource ended, and that the address which Coder is using has confirmed.
// What is owed anywhere else stays in the record, which outlives the resource.

// observeDeleted says that the resource exists for as long as the deletion has to wait.
func (e *external) observeDeleted(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	hideOtherFinalizers(resource)
	s, err := e.gatherer.gather(ctx, resource, fresh)
	if err != nil {
		return managed.ExternalObservation{}, e.fail(err)
	}
	v, tokens := keys.Judge(s.Now())
	switch {
	case !tokens.KnowsAllTokens():
		if v, err = e.judgeWithoutRecord(ctx, s); err != nil {
			return managed.ExternalObservation{}, e.fail(err)
		}
	case s.Saved == nil && len(tokens.Tokens) == 0 && len(reportedTokens(resource).IDs) == 0:
		// Delete has finished, or there never was a token. Only the status can say so, without a record.
		return managed.ExternalObservation{}, nil
	}
	e.observed = decision{snapshot: s, plan: plan.Plan{Verdict: v}}
	return managed.ExternalObservation{ResourceExists: v.Pending.IsAtCurrentAddress || !hasEndedOnRecord(s)}, nil
}

// judgeWithoutRecord is for a resource that has no record, and no way to its database. Usually
// the deletion has just closed the record, and the config has gone at the same time.
func (e *external) judgeWithoutRecord(ctx context.Context, s snapshot) (keys.Verdict, error) {
	v := keys.JudgeWithoutRecord(s.Now(), reportedTokens(s.resource))
	if !v.Close && !v.Pending.IsAtCurrentAddress {
		return v, nil
	}
	wasClosed, err := e.gatherer.wasClosed(ctx, s.resource)
	if wasClosed || err != nil {
		return keys.Verdict{}, err
	}
	if v.Close {
		_, err = e.collector.Close(ctx, s.Dossier, v)
	}
	return v, err
}

// hasEndedOnRecord reports whether the record, if there is one, says how its resource ended.
// Otherwise the resource would seem to have vanished.
func hasEndedOnRecord(s snapshot) bool {
	if s.Saved == nil || s.IsClosed {
		return true
	}
	return s.Saved.End == record.Deleted || s.Saved.End == record.Left && s.Facts.Standing == keys.Left
}

// Delete has the collector revoke every token. The Secrets are left to the garbage collector.
func (e *external) Delete(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalDelete, error) {
	s, v := e.observed.snapshot, e.observed.plan.Verdict
	var failure *problem.Problem
	if _, tokens := keys.Judge(s.Now()); tokens.KnowsAllTokens() {
		dossier, err := e.collector.Collect(ctx, s.Dossier)
		s, failure = s.withDossier(dossier), conditions.Explain(err)
		v = s.Verdict()
	}

	if v.Pending.IsAtCurrentAddress || !hasEndedOnRecord(s) {
		if waiting := e.reporter.reportWaitingDeletion(s, v, failure); waiting != nil {
			return managed.ExternalDelete{}, waiting
		}
		return managed.ExternalDelete{}, nil
	}
	// The finalizer goes in the next reconcile. That comes after a back-off, unless the status changes.
	if failure == nil && len(reportedTokens(resource).IDs) == 0 {
		e.waker.Now()
	}
	e.reporter.reportFinishedDeletion()
	return managed.ExternalDelete{}, nil
}

// A finalizer is the managed reconciler's. Under management policies without Delete, that calls
// neither Observe nor Delete, so this is where the collector learns that the tokens are left.
type finalizer struct {
	resource.Finalizer

	reconciler *reconciler
}

func (f finalizer) RemoveFinalizer(ctx context.Context, o resource.Object) error {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // The controller has one kind.
	e := f.reconciler.newExternal(t)
	finish := e.leaveSharedSecrets
	if !t.Spec.ManagementPolicies.Allow(xpv2.ManagementActionDelete) {
		finish = e.leaveTokens
	}
	err := finish(ctx, t)
	if err == nil {
		if err := showOtherFinalizers(ctx, f.reconciler.collector.Cache, o); err != nil {
			return client.IgnoreNotFound(err)
		}
		err = f.Finalizer.RemoveFinalizer(ctx, o)
	}
	if err == nil || conditions.IsRace(err) {
		return err
	}
	refusal := conditions.Explain(err)
	e.attendUntilGone(ctx, t, refusal)
	return refusal
}

// leaveSharedSecrets takes the revoked token out of the Secrets that outlast the resource.
func (e *external) leaveSharedSecrets(ctx context.Context, resource *v1alpha1.OperatorToken) error {
	owned, err := publish.ReadCached(ctx, e.collector.Cache, publish.OwnerOf(v1alpha1.OperatorTokenKind, resource, ""))
	if err != nil {
		return err
	}
	return publish.Writer{API: e.collector.API}.LeaveShared(ctx, owned)
}

// leaveTokens waits for no database. What is owed already stays in the record.
func (e *external) leaveTokens(ctx context.Context, resource *v1alpha1.OperatorToken) error {
	s, err := e.gatherer.gatherRecord(ctx, resource, fresh)
	if problem.From(err).Has(problem.RecordUnreadable) {
		// Nothing says that its tokens need no grant. It stays, and the collector reports it.
		return nil
	}
	// If the finalizer cannot be removed at once, a revokeAt may still arrive.
	if err != nil || hasEndedOnRecord(s) && s.Facts.Spec.RevokeAt.IsZero() {
		return err
	}
	if s, err = e.gatherer.gatherRest(ctx, s, fresh); err != nil {
		return err
	}
	dossier, err := e.collector.Collect(ctx, s.Dossier)
	if hasEndedOnRecord(s.withDossier(dossier)) {
		return nil
	}
	return err
}

// attendUntilGone revokes and shows what is still owed while anything keeps the finalizer from being removed. The
// collector takes the record over only when the resource is gone.
func (e *external) attendUntilGone(ctx context.Context, resource *v1alpha1.OperatorToken, refusal *problem.Problem) {
	s, err := e.gatherer.gather(ctx, resource, fresh)
	switch {
	case err != nil:
		e.reporter.reportGatherFailure(refusal)
		return
	case s.Saved == nil:
		e.reporter.setHealthy(refusal, refusal)
		return
	}
	dossier, err := e.collector.Collect(ctx, s.Dossier)
	s = s.withDossier(dossier)
	// The managed reconciler retries because of the refusal.
	waiting := e.reporter.reportWaitingDeletion(s, s.Verdict(), conditions.Explain(err))
	e.reporter.setHealthy(problem.Join(waiting, refusal), refusal)
}

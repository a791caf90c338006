package token

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A resource that is paused or only observes mints and publishes nothing. But if it has had
// tokens, what is owed is still revoked, and its status says how that stands.

// collectUnattended hands a snapshot with its record to the collector, and returns the plan
// afterwards. failure is why not all could be done, and err why nothing is known.
func (e *external) collectUnattended(ctx context.Context, s snapshot) (d decision, failure *problem.Problem, err error) {
	if s, err = e.gatherer.gatherRest(ctx, s, cached); err != nil || !collector.HasWork(s.Verdict()) {
		return decide(s), nil, err
	}
	if s, err = e.gatherer.gather(ctx, s.resource, fresh); err != nil || s.Saved == nil {
		return decide(s), nil, err
	}
	if len(s.tokenIDs()) > 0 {
		if s, err = e.gatherer.confirmCopies(ctx, s); err != nil {
			return decision{}, nil, err
		}
	}
	dossier, err := e.collector.Collect(ctx, s.Dossier)
	if conditions.IsRace(err) {
		return decision{}, nil, err
	}
	return decide(s.withDossier(dossier)), conditions.Explain(err), nil
}

// attendPaused does that for a paused resource, which the managed reconciler never passes on.
// It reports in the resource, and returns the problem to retry after.
func (e *external) attendPaused(ctx context.Context, resource *v1alpha1.OperatorToken) error {
	s, err := e.gatherer.gatherRecord(ctx, resource, cached)
	if err == nil && s.Saved == nil {
		e.collector.Unsubscribe(e.waker)
		if p := checkRevokeAtWithoutRecord(s); p != nil || e.reporter.storedHealthy.Reason == problem.Paused {
			e.reporter.setHealthy(p, nil)
		}
		measureByStatus(e.collector.Metrics, resource)
		return nil
	}
	var d decision
	var failure *problem.Problem
	if err == nil {
		d, failure, err = e.collectUnattended(ctx, s)
	}
	switch {
	case conditions.IsRace(err):
		return err
	case err != nil:
		return e.fail(err)
	case isAwaitingFirstPoll(d):
		measureByStatus(e.collector.Metrics, resource)
		return nil
	}
	if p := e.reporter.report(d, failure); p != nil && failure != nil {
		return p
	}
	return nil
}

// checkRevokeAtWithoutRecord returns a problem if revokeAt was set on a resource that names a token
// and has never had it. A resource that was restored paused has not adopted its token yet.
func checkRevokeAtWithoutRecord(s snapshot) *problem.Problem {
	spec := s.Facts.Spec
	if spec.ExternalName == "" || spec.RevokeAt.Before(spec.CreatedAt) {
		return nil
	}
	return problem.New(problem.Paused,
		"revokeAt does nothing, since the resource has not minted or adopted the token that it names; let it run with all management policies, or list the token in the config's revokeKeys")
}

// observeOnly reports on the token in the external name, whoever minted it.
func (e *external) observeOnly(ctx context.Context, resource *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	s, err := e.gatherer.gatherRecord(ctx, resource, cached)
	var own decision
	var failure *problem.Problem
	switch {
	case err != nil:
	case s.Saved == nil:
		own.snapshot, err = e.gatherer.gatherObserved(ctx, s)
		failure = checkRevokeAtWithoutRecord(s)
	default:
		own, failure, err = e.collectUnattended(ctx, s)
	}
	if err != nil {
		return managed.ExternalObservation{}, e.fail(err)
	}

	s = own.snapshot
	anyUser := s.Config != nil && s.Config.Grants().AllowAnyUser(resource.Namespace)
	d := decision{snapshot: s, plan: plan.ObserveOnly(s.facts(), anyUser, own.plan)}
	if isAwaitingFirstPoll(d) && failure == nil {
		return nothingToDo, nil
	}
	if unhealthy := e.reporter.report(d, failure); unhealthy != nil && !unhealthy.Has(problem.TokenNotFound) {
		return managed.ExternalObservation{}, unhealthy
	}
	return managed.ExternalObservation{ResourceExists: d.plan.Report.Current != nil, ResourceUpToDate: true}, nil
}

package exchange

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// report stores the status, and sets the timer. err is why not all could be done, or nil. It returns the error to retry after.
func (r *reconciler) report(ctx context.Context, s snapshot, err error) error {
	e, d := s.exchange, s.decide()
	s.WakeAt(d.Wake)
	r.measure(client.ObjectKeyFromObject(e), d.Pending.Count)
	if d.blocked.Has(problem.Connecting) && err == nil && e.Status.ObservedGeneration == e.Generation {
		// The provider has just started or the config has just changed, and nothing newer than the status is known.
		return nil
	}

	failure := conditions.Explain(err)
	notReady := cmp.Or(d.blocked, s.service.notRunning)
	if notReady == nil && d.writePermit {
		notReady = cmp.Or(failure, problem.New(problem.Creating, "the permit is not written yet"))
	}
	if notReady == nil && d.tokens.LiveExchanged >= coder.MaxLiveExchanged {
		notReady = coder.TooManyExchanged()
	}
	isDeleting := notReady.Has(conditions.Deleting)
	unhealthy := d.Pending.Problem(failure)
	if !isDeleting {
		unhealthy = problem.Join(unhealthy, s.refusedUserChange, notReady, s.whyMoveWaits(d.tokens).Unless(problem.Connecting))
	}

	next := s.observe(d)
	conditions.Set(&next.ConditionedStatus, xpv2.TypeReady, conditions.SteadyFor(e.Status.GetCondition(xpv2.TypeReady), notReady, failure), e.Generation)
	conditions.Set(&next.ConditionedStatus, v1alpha1.TypeHealthy, conditions.SteadyFor(e.Status.GetCondition(v1alpha1.TypeHealthy), unhealthy, failure), e.Generation)
	if s.refusedUserChange != nil {
		// Nothing wakes the resource when another one's token is out of the way.
		err = errors.Join(err, s.refusedUserChange)
	}
	return errors.Join(err, s.service.unreadable, r.updateStatus(ctx, e, next))
}

// reportFinalized is for a TokenExchange that only someone else's finalizer keeps. Its config shows any tokens that are left.
func (r *reconciler) reportFinalized(ctx context.Context, e *v1alpha1.TokenExchange) error {
	next := e.Status.DeepCopy()
	next.LiveTokens = nil
	conditions.Set(&next.ConditionedStatus, xpv2.TypeReady, beingDeleted(), e.Generation)
	conditions.Set(&next.ConditionedStatus, v1alpha1.TypeHealthy, nil, e.Generation)
	return client.IgnoreNotFound(r.updateStatus(ctx, e, next))
}

// observe returns the status but for its conditions. While the database is down, it keeps what was last seen.
func (s snapshot) observe(d decision) *v1alpha1.TokenExchangeStatus {
	next := s.exchange.Status.DeepCopy()
	next.DeploymentID = d.Record.DeploymentID
	if s.service.notInstalled != nil {
		next.Audience = ""
	} else if s.service.URL != "" {
		next.Audience = s.service.Audience(d.permit.Exchange)
	}
	if s.Saved != nil {
		next.RevokedThrough = conditions.StatusTime(s.Saved.RevokedThrough)
	}

	if d.tokens.KnowsAllTokens() && d.tokens.ActiveProblem() == nil {
		next.LiveTokens = new(d.tokens.LiveExchanged)
	}
	if last := conditions.StatusTime(d.tokens.LastExchange); last != nil && (next.LastExchangeAt == nil || next.LastExchangeAt.Before(last)) {
		next.LastExchangeAt = last
	}
	switch home := d.tokens.Home; {
	case s.Config == nil:
		next.User = nil
	case home.User.IsProviderUser(home.MintFor.Name):
		next.User = new(providerconfig.Observed(home.User.User))
	case home.Unusable == nil:
		// The user is created with the first permit.
		next.User = new(providerconfig.Observed(home.MintFor))
	}
	return next
}

func (r *reconciler) updateStatus(ctx context.Context, e *v1alpha1.TokenExchange, next *v1alpha1.TokenExchangeStatus) error {
	next.ObservedGeneration = e.Generation
	if equality.Semantic.DeepEqual(&e.Status, next) {
		return nil
	}
	e.Status = *next
	if err := r.API.Status().Update(ctx, e); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

// measure sets the metric of the revocations that are pending.
func (r *reconciler) measure(name types.NamespacedName, pending int) {
	series := types.NamespacedName{Namespace: name.Namespace, Name: v1alpha1.TokenExchangeKind + "/" + name.Name}
	r.Metrics.SetUnattended(series, metrics.Unattended{Token: name, Pending: pending})
}

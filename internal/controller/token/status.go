package token

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A reporter sums up a reconcile in the resource's status and metrics, and sets the
// timer for the next reconcile. It only changes the status in memory: the managed
// reconciler stores it.
type reporter struct {
	resource *v1alpha1.OperatorToken
	metrics  *metrics.Metrics
	announce collector.Announcer
	repairs  backoff.RepairLimiter
	// storedHealthy is the condition from before this reconcile.
	storedHealthy xpv2.Condition
}

// report reports a decision. failure is the problem that kept its plan from being carried out,
// if there was one. It returns the problem to retry after, or nil.
func (r reporter) report(d decision, failure *problem.Problem) *problem.Problem {
	report := d.plan.Report
	notReady := report.NotReady
	if failure != nil && notReady.Has(problem.Creating) {
		notReady = failure
	}
	unhealthy := problem.Join(d.plan.Pending.Problem(failure), report.Unhealthy)
	r.setCondition(xpv2.TypeReady, notReady)
	r.setHealthy(problem.Join(unhealthy, r.repairs.Check()), failure)
	r.resource.Status.AtProvider = observation(d, r.resource.Status.AtProvider)
	measure(r.metrics, r.resource, report)
	for _, t := range report.Retiring {
		if !t.FailsAt.IsZero() {
			r.announce.StillInUse(r.resource, t.ID, t.LastUsedAt, t.FailsAt)
		}
	}
	d.snapshot.WakeAt(d.plan.Wake)
	return unhealthy
}

// setHealthy sets a problem that may quote a failure.
func (r reporter) setHealthy(p, failure *problem.Problem) {
	r.setCondition(v1alpha1.TypeHealthy, conditions.SteadyFor(r.storedHealthy, p, failure))
}

// reportGatherFailure reports that not even the facts could be read. A request to
// Kubernetes that fails says nothing about a token that was ready.
func (r reporter) reportGatherFailure(failure *problem.Problem) {
	wasReady := r.resource.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
	if !wasReady || !failure.Has(problem.KubernetesRefused, problem.KubernetesError) {
		r.setCondition(xpv2.TypeReady, failure)
	}
	// A key that was owed has not been revoked by this failure.
	if r.storedHealthy.Reason != v1alpha1.ReasonRevocationPending {
		r.setCondition(v1alpha1.TypeHealthy, failure)
	}
	measureByStatus(r.metrics, r.resource)
}

// reportWaitingDeletion reports, and returns, what a deletion waits for.
func (r reporter) reportWaitingDeletion(s snapshot, v keys.Verdict, failure *problem.Problem) *problem.Problem {
	waiting := v.Pending.Problem(failure)
	r.setHealthy(waiting, failure)
	markOwed(&r.resource.Status.AtProvider, v.Record)
	r.metrics.UpdateToken(client.ObjectKeyFromObject(r.resource), func(m *metrics.TokenState) { *m = metrics.TokenState{Pending: v.Pending.Count} })
	s.WakeAt(v.Wake)
	return waiting
}

// reportFinishedDeletion takes the tokens out of the status. Someone's finalizer may keep the resource on show for long.
func (r reporter) reportFinishedDeletion() {
	r.setCondition(v1alpha1.TypeHealthy, nil)
	last := r.resource.Status.AtProvider
	r.resource.Status.AtProvider = v1alpha1.OperatorTokenObservation{DeploymentID: last.DeploymentID, RevokedThrough: last.RevokedThrough}
	r.metrics.UpdateToken(client.ObjectKeyFromObject(r.resource), func(m *metrics.TokenState) { *m = metrics.TokenState{} })
}

func (r reporter) setCondition(conditionType xpv2.ConditionType, p *problem.Problem) {
	conditions.Set(&r.resource.Status.ConditionedStatus, conditionType, p, r.resource.Generation)
}

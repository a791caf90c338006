package token

import (
	"cmp"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// A reporter sums up a reconcile in the resource's status and metrics, and sets the
// timer for the next reconcile. It only changes the status in memory: the managed
// reconciler stores it.
type reporter struct {
	resource *v1alpha1.OperatorToken
	metrics  *metrics.Metrics
	repairs  backoff.RepairLimiter
	waker    wake.Waker
}

// report reports a decision. failure is the problem that kept its plan from being
// carried out, if there was one.
func (r reporter) report(d decision, failure *problem.Problem) {
	report := d.plan.Report
	notReady := report.NotReady
	if failure != nil && notReady.Has(problem.Creating) {
		notReady = failure
	}
	r.setCondition(xpv2.TypeReady, notReady)
	r.setCondition(v1alpha1.TypeHealthy, cmp.Or(failure, report.Unhealthy, r.repairs.Check()))
	r.resource.Status.AtProvider = observation(d, r.resource.Status.AtProvider)
	measure(r.metrics, r.resource, report)
	r.wakeAt(d.snapshot, d.plan.Wake)
}

// reportGatherFailure reports that not even the facts could be read. A request to
// Kubernetes that fails says nothing about a token that was ready.
func (r reporter) reportGatherFailure(failure *problem.Problem) {
	wasReady := r.resource.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
	if !wasReady || !failure.Has(problem.KubernetesRefused, problem.KubernetesError) {
		r.setCondition(xpv2.TypeReady, failure)
	}
	r.setCondition(v1alpha1.TypeHealthy, failure)
	measureByStatus(r.metrics, r.resource)
}

// reportDeletion reports a deletion whose revocations have been tried.
func (r reporter) reportDeletion(s snapshot, d plan.Deletion) {
	r.setCondition(v1alpha1.TypeHealthy, d.Pending)
	var state metrics.TokenState
	if d.Pending != nil {
		state.Pending = d.LiveTokens
	} else {
		// The tokens are gone. Someone's finalizer may keep the resource on show for long.
		last := r.resource.Status.AtProvider
		r.resource.Status.AtProvider = v1alpha1.OperatorTokenObservation{DeploymentID: last.DeploymentID, RevokedThrough: last.RevokedThrough}
	}
	r.metrics.UpdateToken(client.ObjectKeyFromObject(r.resource), func(m *metrics.TokenState) { *m = state })
	r.wakeAt(s, d.Wake)
}

func (r reporter) setCondition(conditionType xpv2.ConditionType, p *problem.Problem) {
	conditions.Set(&r.resource.Status.ConditionedStatus, conditionType, p, r.resource.Generation)
}

// wakeAt sets a timer for a time by the database's clock. Unlike a reconcile's
// result, the timer also holds if the reconcile fails and backs off.
func (r reporter) wakeAt(s snapshot, at time.Time) {
	if !at.IsZero() {
		r.waker.After(time.Until(at) - s.skew())
	}
}

// reportedTokens returns the tokens that a resource's status lists.
func reportedTokens(t *v1alpha1.OperatorToken) plan.Reported {
	at := t.Status.AtProvider
	var reported plan.Reported
	for _, retiring := range at.Retiring {
		reported.IDs = append(reported.IDs, retiring.ID)
	}
	if at.ID != "" && at.ExpiresAt != nil {
		reported.IDs = coder.SortedSet(append(reported.IDs, at.ID))
		reported.ExpiresAt = at.ExpiresAt.Time
	}
	return reported
}

// observation returns status.atProvider. last is the stored one.
func observation(d decision, last v1alpha1.OperatorTokenObservation) v1alpha1.OperatorTokenObservation {
	report := d.plan.Report
	o := v1alpha1.OperatorTokenObservation{
		DeploymentID:       report.DeploymentID,
		RevokedThrough:     statusTime(report.RevokedThrough),
		ObservedConnection: d.snapshot.fingerprint,
		Duration:           string(v1alpha1.NewDuration(report.Timings.Duration)),
		RenewBefore:        string(v1alpha1.NewDuration(report.Timings.RenewBefore)),
		Overlap:            string(v1alpha1.NewDuration(report.Timings.Overlap)),
	}
	if published := d.snapshot.secrets.Get(d.snapshot.secrets.Owner.WantedName); published != nil {
		o.SecretUID = published.UID
	}
	for _, t := range report.Retiring {
		o.Retiring = append(o.Retiring, v1alpha1.RetiringToken{ID: t.ID, RevokeAfter: statusTime(t.RevokeAfter), HeldBy: t.HeldBy})
	}

	current := report.Current
	if current == nil {
		return o
	}
	o.ID = current.ID
	o.HeldBy = current.HeldBy
	o.CreatedAt = statusTime(current.CreatedAt)
	o.ExpiresAt = statusTime(current.ExpiresAt)
	o.RenewalTime = statusTime(current.RenewsAt)

	if row := current.Row; row != nil && row.User != nil {
		o.UserID = row.User.ID
		o.User = &v1alpha1.ObservedUser{Name: row.User.Name, Roles: row.User.Roles}
		o.Scopes = row.Scopes
		if row.User.CreatedByProvider {
			o.OtherKeys = new(row.User.OtherKeys)
		}
		o.AllowList = row.AllowList
	} else if last.ID == current.ID {
		// The database cannot be read just now. Keep what it last said of this token.
		o.UserID = last.UserID
		o.User = last.User
		o.OtherKeys = last.OtherKeys
		o.Scopes = last.Scopes
		o.AllowList = last.AllowList
	}
	return o
}

// statusTime cuts a time to the precision that is stored. Otherwise an unchanged
// status would never compare equal to the stored one.
func statusTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}

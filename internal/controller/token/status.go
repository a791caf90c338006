package token

import (
	"cmp"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A reporter sums up a reconcile in the resource's status and metrics, and sets the
// timer for the next reconcile. It only changes the status in memory: the managed
// reconciler stores it.
type reporter struct {
	resource *v1alpha1.OperatorToken
	metrics  *metrics.Metrics
	who      wake.Waker
}

// report reports a decision. failure is the problem that kept its plan from being
// carried out, if there was one.
func (r reporter) report(d decision, failure *problem.Problem) {
	report := d.plan.Report
	notReady := report.NotReady
	if failure != nil && notReady.Has(reason.Creating) {
		notReady = failure
	}
	r.setCondition(xpv2.TypeReady, notReady)
	r.setCondition(v1alpha1.TypeHealthy, cmp.Or(failure, report.Unhealthy))
	r.resource.Status.AtProvider = observation(d, r.resource.Status.AtProvider)
	r.updateMetrics(report, d.snapshot.base.Spec.Retire)
	r.wakeAt(d.snapshot, d.plan.Wake)
}

// reportGatherError reports that not even the facts could be read.
func (r reporter) reportGatherError(err error) {
	if failure := problem.From(err); failure != nil {
		r.setCondition(xpv2.TypeReady, failure)
		r.setCondition(v1alpha1.TypeHealthy, failure)
	}
}

// reportDeletion reports a deletion whose revocations have been tried.
func (r reporter) reportDeletion(s snapshot, d plan.Deletion) {
	r.setCondition(v1alpha1.TypeHealthy, d.Pending)
	var state metrics.Token
	if d.Pending != nil {
		state.Pending = d.LiveTokens
	}
	r.metrics.UpdateToken(client.ObjectKeyFromObject(r.resource), func(m *metrics.Token) { *m = state })
	r.wakeAt(s, d.Wake)
}

func (r reporter) setCondition(conditionType xpv2.ConditionType, p *problem.Problem) {
	r.resource.SetConditions(conditions.FromProblem(conditionType, p).WithObservedGeneration(r.resource.Generation))
}

// wakeAt sets a timer for a time by the database's clock. Unlike a reconcile's
// result, the timer also holds if the reconcile fails and backs off.
func (r reporter) wakeAt(s snapshot, at time.Time) {
	if !at.IsZero() {
		r.who.After(at.Sub(s.now()))
	}
}

func (r reporter) updateMetrics(report plan.Report, retiring bool) {
	var heldSince time.Time
	for _, t := range report.Retiring {
		if len(t.HeldBy) > 0 && heldSince.IsZero() {
			heldSince = t.RevokeAfter
		}
	}
	r.metrics.UpdateToken(client.ObjectKeyFromObject(r.resource), func(m *metrics.Token) {
		m.Pending = report.PendingRevocations
		m.HeldSince = heldSince
		switch current := report.Current; {
		case current != nil && !current.RenewsAt.IsZero():
			m.ExpiresAt = current.ExpiresAt
			m.RenewsAt = current.RenewsAt
		case current != nil, retiring:
			// This resource is not meant to renew, so its expiry must raise no alert.
			m.ExpiresAt = time.Time{}
			m.RenewsAt = time.Time{}
		default:
			// There should be a current token. Keep the last expiry, and with it the alert.
		}
	})
}

// observation returns status.atProvider. last is the stored one.
func observation(d decision, last v1alpha1.OperatorTokenObservation) v1alpha1.OperatorTokenObservation {
	spec, report := d.snapshot.base.Spec, d.plan.Report
	o := v1alpha1.OperatorTokenObservation{
		DeploymentID:       report.DeploymentID,
		RevokedThrough:     statusTime(report.RevokedThrough),
		ObservedConnection: d.snapshot.fingerprint,
		Duration:           string(v1alpha1.NewDuration(spec.Duration)),
		RenewBefore:        string(v1alpha1.NewDuration(spec.RenewBefore)),
		Overlap:            string(v1alpha1.NewDuration(spec.Overlap)),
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
		o.AllowList = row.AllowList
	} else if last.ID == current.ID {
		// The database cannot be read just now. Keep what it last said of this token.
		o.UserID = last.UserID
		o.User = last.User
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

package token

import (
	"cmp"
	"fmt"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// report sums the plan up in status, metrics and the timer. failure is what
// kept the plan from being carried out, if that was a problem.
func (p *pass) report(failure *problem.Problem) {
	r := p.plan.Report
	if failure != nil && r.NotReady.Has(xpv2.ReasonCreating) {
		r.NotReady = failure
	}
	p.mark(xpv2.TypeReady, r.NotReady)
	p.mark(v1alpha1.TypeHealthy, cmp.Or(failure, r.Unhealthy))
	p.cr.Status.AtProvider = p.observation(r)
	p.wakeAt(p.plan.Wake)

	p.Metrics.UpdateToken(client.ObjectKeyFromObject(p.cr), func(m *metrics.Token) {
		m.Pending, m.HeldSince = r.Pending, time.Time{}
		// Without a current token the last expiry stays, and so does its alert.
		if c := r.Current; c != nil && !c.RenewsAt.IsZero() {
			m.ExpiresAt, m.RenewsAt = c.ExpiresAt, c.RenewsAt
		} else if c != nil || p.facts.Spec.Retire {
			m.ExpiresAt, m.RenewsAt = time.Time{}, time.Time{}
		}
		for _, t := range r.Retiring {
			if len(t.HeldBy) > 0 && m.HeldSince.IsZero() {
				m.HeldSince = t.RevokeAfter
			}
		}
	})
}

func (p *pass) observation(r plan.Report) v1alpha1.OperatorTokenObservation {
	spec, last := p.facts.Spec, p.cr.Status.AtProvider
	o := v1alpha1.OperatorTokenObservation{
		DeploymentID: r.DeploymentID, RevokedThrough: statusTime(r.RevokedThrough), ObservedConnection: p.fingerprint,
		Duration:    string(v1alpha1.NewDuration(spec.Duration)),
		RenewBefore: string(v1alpha1.NewDuration(spec.RenewBefore)),
		Overlap:     string(v1alpha1.NewDuration(spec.Overlap)),
	}
	if s := p.own[spec.SecretName]; s != nil {
		o.SecretUID = s.UID
	}
	for _, t := range r.Retiring {
		o.Retiring = append(o.Retiring, v1alpha1.RetiringToken{ID: t.ID, RevokeAfter: statusTime(t.RevokeAfter), HeldBy: t.HeldBy})
	}
	c := r.Current
	if c == nil {
		return o
	}
	o.ID, o.HeldBy = c.ID, c.HeldBy
	o.CreatedAt, o.ExpiresAt, o.RenewalTime = statusTime(c.CreatedAt), statusTime(c.ExpiresAt), statusTime(c.RenewsAt)
	switch {
	case c.Row != nil && c.Row.User != nil:
		o.UserID, o.Scopes, o.AllowList = c.Row.User.ID, c.Row.Scopes, c.Row.AllowList
		o.User = &v1alpha1.ObservedUser{Name: c.Row.User.Name, Roles: c.Row.User.Roles}
	case last.ID == c.ID:
		o.UserID, o.Scopes, o.AllowList, o.User = last.UserID, last.Scopes, last.AllowList, last.User
	}
	return o
}

// reportFailure reports that not even the facts could be gathered.
func (p *pass) reportFailure(err error) {
	if failure := problem.From(err); failure != nil {
		p.mark(xpv2.TypeReady, failure)
		p.mark(v1alpha1.TypeHealthy, failure)
	}
}

func (p *pass) reportDeleting(pending *problem.Problem, tokens int) {
	p.mark(v1alpha1.TypeHealthy, pending)
	if pending == nil {
		tokens = 0
	}
	p.Metrics.UpdateToken(client.ObjectKeyFromObject(p.cr), func(m *metrics.Token) { *m = metrics.Token{Pending: tokens} })
}

func (p *pass) mark(t xpv2.ConditionType, why *problem.Problem) {
	p.cr.SetConditions(why.Condition(t).WithObservedGeneration(p.cr.Generation))
}

func (p *pass) minted(t record.Token, cause plan.Cause) {
	p.Metrics.Minted(client.ObjectKeyFromObject(p.cr), string(cause))
	p.event("Minted", "minted token %s for user %s, valid until %s (%s)", t.ID, t.User.Name, t.ExpiresAt.Format(time.RFC3339), cause)
}

func (c *connector) revoked(r record.Record, id string, at coder.Connection, cause plan.Cause) {
	c.Metrics.Revoked(string(cause))
	cr := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Name, UID: r.UID}}
	c.Events.Record(reference(cr), kube.Event{Reason: "Revoked", Message: fmt.Sprintf("revoked token %s at %s (%s)", id, at, cause), Occasion: c.now().String()})
}

func (p *pass) event(reason, format string, args ...any) {
	p.Events.Record(reference(p.cr), kube.Event{Reason: reason, Message: fmt.Sprintf(format, args...), Occasion: p.facts.Now.String()})
}

func reference(cr *v1alpha1.OperatorToken) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.OperatorTokenKind, Namespace: cr.Namespace, Name: cr.Name, UID: cr.UID,
	}
}

// statusTime has the precision that is stored, so that equal times compare equal.
func statusTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}

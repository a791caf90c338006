package token

import (
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// measure sets the metrics of a resource from a plan's report.
func measure(all *metrics.Metrics, t *v1alpha1.OperatorToken, report plan.Report) {
	measured := report.Measures
	// A resource that retires or only observes is not meant to renew. Any other that
	// has no token keeps its last expiry, and with it the alert.
	isMeantToRenew := !report.NotReady.Has(problem.Retiring) && t.Spec.ManagementPolicies.Allow(xpv2.ManagementActionCreate)

	all.UpdateToken(client.ObjectKeyFromObject(t), func(m *metrics.TokenState) {
		m.Pending = measured.PendingRevocations
		m.HeldSince = measured.HeldSince
		m.IsReplacedInUse = slices.ContainsFunc(report.Retiring, func(t plan.Retiring) bool { return !t.FailsAt.IsZero() })
		now := time.Now()
		switch {
		case measured.PublishesDeadToken && !m.ExpiresAt.IsZero() && m.ExpiresAt.Before(now):
			// The series already says when the token stopped working.
		case measured.PublishesDeadToken:
			m.ExpiresAt = now
			m.RenewsAt = now
		case !measured.ExpiresAt.IsZero(), !isMeantToRenew:
			m.ExpiresAt = measured.ExpiresAt
			m.RenewsAt = measured.RenewsAt
		}
	})
}

// measureByStatus sets the metrics of a resource for which no plan can be made, because it
// is paused or its record cannot be read. Its alerts must fire after a restart too.
func measureByStatus(all *metrics.Metrics, t *v1alpha1.OperatorToken) {
	at := t.Status.AtProvider
	all.UpdateToken(client.ObjectKeyFromObject(t), func(m *metrics.TokenState) {
		m.Pending = countDueByStatus(t)
		if m.ExpiresAt.IsZero() && at.ExpiresAt != nil && at.RenewalTime != nil {
			m.ExpiresAt = at.ExpiresAt.Time
			m.RenewsAt = at.RenewalTime.Time
		}
	})
}

// countDueByStatus counts the tokens in a resource's status that should be gone by now.
func countDueByStatus(t *v1alpha1.OperatorToken) int {
	at, now := t.Status.AtProvider, time.Now()
	// Admission refuses a time that cannot be read.
	revokeAt, _ := t.Spec.ForProvider.RevokeAt.Parse()
	isCutOff := revokeAt.Before(now) && at.CreatedAt != nil && !at.CreatedAt.After(revokeAt)
	if isCutOff || meta.WasDeleted(t) {
		return len(reportedTokens(t).IDs)
	}
	due := 0
	for _, retiring := range at.Retiring {
		if len(retiring.HeldBy) == 0 && retiring.RevokeAfter != nil && retiring.RevokeAfter.Time.Before(now) {
			due++
		}
	}
	return due
}

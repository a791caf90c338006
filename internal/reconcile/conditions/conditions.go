// Package conditions converts between errors, problems and status conditions.
package conditions

import (
	"cmp"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Deleting is Crossplane's reason for a resource that is not ready because it has been deleted.
const Deleting = problem.Reason(xpv2.ReasonDeleting)

// FromProblem returns a condition that is false because of p, or true if p is nil.
func FromProblem(conditionType xpv2.ConditionType, p *problem.Problem) xpv2.Condition {
	if p == nil {
		available := xpv2.Available()
		available.Type = conditionType
		return available
	}
	return xpv2.Condition{
		Type:               conditionType,
		Status:             corev1.ConditionFalse,
		Reason:             xpv2.ConditionReason(p.Reason),
		Message:            p.Message,
		LastTransitionTime: metav1.Now(),
	}
}

// ToProblem returns nil if c is true, and otherwise why it is not. A condition
// that is missing belongs to a resource that is still being created.
func ToProblem(c xpv2.Condition) *problem.Problem {
	if c.Status == corev1.ConditionTrue {
		return nil
	}
	return &problem.Problem{Reason: cmp.Or(problem.Reason(c.Reason), problem.Creating), Message: c.Message}
}

// IfFalse returns the problem of a condition that is false, and otherwise nil.
func IfFalse(c xpv2.Condition) *problem.Problem {
	if c.Status != corev1.ConditionFalse {
		return nil
	}
	return ToProblem(c)
}

// StatusTime cuts a time to the precision that is stored. Otherwise an unchanged
// status would never compare equal to the stored one. It returns nil for the zero time.
func StatusTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}

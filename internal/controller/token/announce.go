package token

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// An announcer records the events of OperatorTokens, and counts them in metrics.
// docs/monitoring.md lists them.
type announcer struct {
	events  EventRecorder
	metrics *metrics.Metrics
}

func (a announcer) minted(r record.Resource, row coder.NewRow, cause plan.Cause) {
	a.metrics.Minted(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, string(cause))
	a.event(r, corev1.EventTypeNormal, "Minted", "minted token %s for user %s, valid until %s (%s)", row.ID, row.User.Name, row.ExpiresAt.Format(time.RFC3339), cause)
}

func (a announcer) adopted(r record.Resource, id string) {
	a.event(r, corev1.EventTypeNormal, "Adopted", "adopted token %s", id)
}

func (a announcer) revoked(r record.Resource, id string, at coder.Connection, cause plan.Cause) {
	a.metrics.Revoked(string(cause))
	a.event(r, corev1.EventTypeNormal, "Revoked", "revoked token %s at %s (%s)", id, at, cause)
}

func (a announcer) abandoned(r record.Resource, abandoned plan.Abandoned) {
	a.event(r, corev1.EventTypeWarning, "Abandoned",
		"the earlier address %s did not answer; if it is a copy of the database, token %s stays valid there until it expires", abandoned.Address, strings.Join(abandoned.IDs, ", "))
}

// statusChanged records a warning when a resource becomes unhealthy, or becomes so
// for another reason. It is called once the status is stored, so a problem that
// lasts gives one warning, however often the resource is reconciled.
func (a announcer) statusChanged(before, after *v1alpha1.OperatorToken) {
	healthy := after.GetCondition(v1alpha1.TypeHealthy)
	isNew := healthy.Reason != before.GetCondition(v1alpha1.TypeHealthy).Reason
	if healthy.Status != corev1.ConditionFalse || !isNew || healthy.Reason == reason.Connecting {
		return
	}
	// Every move of a ControlPlane begins with this reason, so it is no cause for alarm.
	if _, composed := after.Labels[v1alpha1.LabelControlPlane]; composed && healthy.Reason == reason.DeploymentMismatch {
		return
	}
	message := healthy.Message
	if id := after.Status.AtProvider.ID; id != "" {
		message += " (the current token is " + id + ")"
	}
	a.event(identityOf(after), corev1.EventTypeWarning, string(healthy.Reason), "%s", message)
}

func (a announcer) event(r record.Resource, eventType, eventReason, format string, args ...any) {
	about := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.OperatorTokenKind, Namespace: r.Namespace, Name: r.Name, UID: types.UID(r.UID),
	}
	a.events.Event(about, eventType, eventReason, fmt.Sprintf(format, args...))
}

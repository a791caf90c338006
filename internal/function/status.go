package function

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// report speaks only of what has been observed, never of what is about to be applied.
func (m *move) report(out *output) {
	out.notReady = m.whyNotReady()
	out.settled = out.notReady == nil || out.notReady.Has(reason.Disabled) && len(m.databases) == 0
	status := &out.status
	status.OperatorAccessReady, status.RevokedThrough = out.notReady == nil, m.revokedThrough()

	if db := m.namedSource(); db != nil {
		key, _ := secrets.Key(m.named)
		status.OperatorTokenID, status.DeploymentID = key.ID(), db.id
		status.OperatorTokenSecretRef = &controlplane.TokenSecretReference{Name: m.named.Name, Key: v1alpha1.KeyToken, UID: m.named.UID}
		if at := db.resource.Status.AtProvider; at.ID == key.ID() {
			status.ExpiresAt, status.RenewalTime = at.ExpiresAt, at.RenewalTime
		}
	}
	for _, db := range m.databases {
		status.Databases = append(status.Databases, controlplane.DatabaseStatus{DeploymentID: db.id, State: db.state, Message: db.message()})
	}
}

func (m *move) namedSource() *database {
	if m.named == nil {
		return nil
	}
	return m.sourceOf(m.named)
}

func (m *move) whyNotReady() *problem.Problem {
	switch {
	case m.xr.Spec.OperatorAccess.Disabled:
		return problem.New(reason.Disabled, "operatorAccess.disabled is true")
	case m.unverified != nil:
		return m.unverified
	case m.secretConflict():
		return problem.SecretConflict(m.secretName)
	}
	if p := m.whyNotUsable(m.target); p != nil {
		return p
	}
	if m.namedSource() != m.target {
		return m.underWay()
	}
	return nil
}

func (m *move) secretConflict() bool {
	return m.atSecretName != nil && !slices.Contains(m.published, m.atSecretName)
}

// revokedThrough is the earliest that any database confirms. What was confirmed
// once stays true, whichever databases come later.
func (m *move) revokedThrough() *metav1.Time {
	confirmed := m.xr.Status.RevokedThrough
	var earliest *metav1.Time
	for _, db := range m.databases {
		if db.resource == nil {
			continue
		}
		through := db.resource.Status.AtProvider.RevokedThrough
		if through == nil {
			return confirmed
		}
		if earliest == nil || through.Before(earliest) {
			earliest = through
		}
	}
	if confirmed == nil || confirmed.Before(earliest) {
		return earliest
	}
	return confirmed
}

func (db *database) message() string {
	if db.resource == nil {
		return ""
	}
	if c := db.resource.GetCondition(v1alpha1.TypeHealthy); c.Status == corev1.ConditionFalse {
		return c.Message
	}
	var waits []string
	for _, t := range db.resource.Status.AtProvider.Retiring {
		switch {
		case db.state == controlplane.DatabaseRevoking:
		case len(t.HeldBy) > 0:
			waits = append(waits, fmt.Sprintf("token %s is held by %s", t.ID, strings.Join(t.HeldBy, ", ")))
		case t.RevokeAfter != nil:
			waits = append(waits, fmt.Sprintf("token %s is revoked after %s", t.ID, t.RevokeAfter.UTC().Format(time.RFC3339)))
		}
	}
	return strings.Join(waits, "; ")
}

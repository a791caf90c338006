package function

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A report says how things stand.
type report struct {
	status controlplane.ControlPlaneStatus
	// notReady is the reason for operatorAccessReady being false.
	notReady *problem.Problem
	// settled is set if the composite is as its spec asks, which may be disabled.
	settled bool
	// hasNextStep is set if a next step is about to come, with nobody's help.
	hasNextStep bool
}

// report speaks only of what has been observed, never of what is about to be applied.
func (m *move) report() report {
	r := report{notReady: m.whyNotReady()}
	r.settled = r.notReady == nil || r.notReady.Has(problem.Disabled) && len(m.databases) == 0
	r.hasNextStep = r.notReady.Has(problem.Creating, problem.Moving, problem.Connecting)

	r.status.OperatorAccessReady = r.notReady == nil
	r.status.RevokedThrough = m.revokedThrough()
	for _, db := range m.databases {
		r.status.Databases = append(r.status.Databases, controlplane.DatabaseStatus{DeploymentID: db.id, State: db.state, Message: db.message()})
	}
	if !m.isServing() {
		return r
	}

	r.status.OperatorTokenID = m.published.TokenID
	r.status.DeploymentID = m.serving.id
	r.status.User, r.status.Scopes = m.serving.token.Status.AtProvider.User, m.serving.token.Status.AtProvider.Scopes
	r.status.OperatorTokenSecretRef = &controlplane.TokenSecretReference{Name: m.published.SecretName, Key: v1alpha1.KeyToken, UID: m.published.SecretUID}
	r.status.ExpiresAt = m.published.ExpiresAt
	if at := m.serving.token.Status.AtProvider; at.ID == m.published.TokenID {
		r.status.ExpiresAt = at.ExpiresAt
		r.status.RenewalTime = at.RenewalTime
		r.status.LastUsedAt = at.LastUsedAt
	}
	// Whether the token can renew meanwhile is for its OperatorToken to say, in Healthy.
	if m.serving != m.target && !m.serving.isReady() && !r.hasNextStep && r.status.ExpiresAt != nil {
		r.notReady = problem.New(r.notReady.Reason, "%s; the published token expires at %s", r.notReady.Message, r.status.ExpiresAt.UTC().Format(time.RFC3339))
	}
	return r
}

// isServing reports whether the Secret has a live token.
func (m *move) isServing() bool { return m.serving != nil && m.published.TokenID != "" }

func (m *move) whyNotReady() *problem.Problem {
	if m.xr.Spec.OperatorAccess.Disabled {
		return problem.New(problem.Disabled, "operatorAccess.disabled is true")
	}
	if m.unverified != nil {
		return m.unverified
	}
	target := m.target
	if !target.isActive() || target.token == nil {
		return m.underWay()
	}
	if healthy := conditions.IfFalse(target.token.GetCondition(v1alpha1.TypeHealthy)); healthy.Has(problem.AmbiguousUser) {
		return healthy
	}
	if target.token.Status.AtProvider.ObservedConnection != m.config.Status.ObservedConnection {
		return m.underWay()
	}

	if m.publication != nil && meta.IsPaused(m.publication) {
		return problem.New(problem.Paused, "TokenPublication %q is paused, so the Secret does not follow the token; remove its annotation %s",
			m.publication.Name, meta.AnnotationKeyReconciliationPaused)
	}
	// A publication also repeats its OperatorToken's problems, and may lag behind in
	// that. So only its own problems are taken from it.
	publishing := conditions.ToProblem(m.published.GetCondition(xpv2.TypeReady))
	if publishing.Has(problem.SecretConflict, problem.TokenNotPublished, problem.KubernetesRefused, problem.KubernetesError, problem.Contested) {
		return publishing
	}
	minting := conditions.ToProblem(target.token.GetCondition(xpv2.TypeReady))
	if minting.Unless(problem.Creating, problem.Retiring) != nil {
		return minting
	}
	if minting != nil || !m.isServing() || m.serving != target || m.tokenRef != target.token.Name {
		return m.underWay()
	}
	// tokenRef changes only while access is not ready. Another change of the
	// publication, such as a new name, is no reason to stop being ready.
	if !m.xr.Status.OperatorAccessReady && !m.publicationIsCurrent() {
		return m.underWay()
	}
	return nil
}

// underWay has the same words for every step that needs no help. Each change of
// status costs a pass, and counts towards the composite's circuit breaker.
func (m *move) underWay() *problem.Problem {
	var why problem.Reason = problem.Creating
	if m.isServing() {
		why = problem.Moving
	}
	if m.xr.Spec.ProviderConfigRef != nil {
		return problem.New(why, "publishing a token for the database of %s %q", m.configRef().Kind, m.configRef().Name)
	}
	return problem.New(why, "publishing a token for the database in Secret %q", m.xr.Spec.Database.SecretRef.Name)
}

// revokedThrough is the earliest that any database confirms. What was confirmed
// once stays true, whichever databases come later.
func (in *input) revokedThrough() *metav1.Time {
	confirmed := in.xr.Status.RevokedThrough
	if in.mayOweWithoutToken() {
		return confirmed
	}
	var earliest *metav1.Time
	for _, token := range in.tokens {
		through := token.Status.AtProvider.RevokedThrough
		if through == nil || through.Before(confirmed) {
			return confirmed
		}
		if earliest == nil || through.Before(earliest) {
			earliest = through
		}
	}
	return cmp.Or(earliest, confirmed)
}

// mayOweWithoutToken reports whether an OperatorToken that is gone may have left a key that is
// not revoked yet. Its config shows that. A config that others use too may be showing theirs, and
// is heeded only if no OperatorToken is left that was there at the time of revokeAt.
func (in *input) mayOweWithoutToken() bool {
	if in.config == nil || in.config.Status.GetCondition(v1alpha1.TypeHealthy).Reason != problem.RevocationPending {
		return false
	}
	revokeAt, _ := in.xr.Spec.OperatorAccess.Token.RevokeAt.Parse() // observeComposite has checked it.
	wasThere := func(t *v1alpha1.OperatorToken) bool { return t.CreationTimestamp.Time.Before(revokeAt) }
	return in.xr.Spec.ProviderConfigRef == nil || !slices.ContainsFunc(in.tokens, wasThere)
}

func (db *coderDeployment) message() string {
	if db.token == nil {
		return ""
	}
	// Every move begins with a mismatch, and needs none of the advice that comes with it.
	if p := conditions.IfFalse(db.token.GetCondition(v1alpha1.TypeHealthy)).Unless(problem.DeploymentMismatch); p != nil {
		return p.Message
	}
	var waits []string
	for _, t := range db.token.Status.AtProvider.Retiring {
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

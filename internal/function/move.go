package function

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A move is how far the published Secret has followed the config. Each step is taken
// only when the one before has been observed:
//
//  1. The config verifies another Coder deployment, and status says not ready.
//  2. An OperatorToken is composed for that deployment, and the publication names it.
//  3. The provider mints, and switches the Secret.
//  4. Status says ready, and the old OperatorToken is told to retire.
//  5. When that has given up its last token, it is deleted.
type move struct {
	*input

	// unverified says why it is not known where the config leads.
	unverified *problem.Problem
	// published says which token is in the Secret. It is empty if none is.
	published v1alpha1.TokenPublicationStatus

	// databases are oldest first.
	databases []*coderDeployment
	// target is the database that the config leads to, and serving is the one that
	// the Secret follows. Either may be nil.
	target, serving *coderDeployment
	// tokenRef is the OperatorToken that the publication is to name, or "" if there is none yet.
	tokenRef string
}

// A coderDeployment is one in which the ControlPlane has, or will have, a token.
type coderDeployment struct {
	// id is the Coder deployment's ID.
	id    string
	state controlplane.DatabaseState
	// token is nil until the OperatorToken has been observed.
	token *v1alpha1.OperatorToken
}

func (db *coderDeployment) key() string { return tokenKeyPrefix + db.id }

// isActive and isReady are false for nil.
func (db *coderDeployment) isActive() bool {
	return db != nil && db.state == controlplane.DatabaseActive
}

func (db *coderDeployment) isReady() bool {
	return db.isActive() && db.token != nil && db.token.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
}

func planMove(in *input) *move {
	m := &move{input: in}
	disabled := in.xr.Spec.OperatorAccess.Disabled
	for _, token := range in.tokens {
		db := &coderDeployment{id: token.Spec.ForProvider.DeploymentID, token: token, state: controlplane.DatabaseActive}
		switch {
		case disabled, !in.isUsable(token):
			db.state = controlplane.DatabaseRevoking
		case token.Annotations[v1alpha1.AnnotationRetire] == "true":
			db.state = controlplane.DatabaseRetiring
		}
		m.databases = append(m.databases, db)
	}
	if disabled {
		return m
	}

	m.published = m.findPublished()
	m.serving = m.find(func(db *coderDeployment) bool {
		return db.token.Name == m.published.TokenName && db.state != controlplane.DatabaseRevoking
	})
	if m.unverified = m.verify(); m.unverified == nil {
		m.aimAt(m.config.Status.DeploymentID)
	}
	m.tokenRef = m.chooseTokenRef()
	m.retireOthers()
	return m
}

func (m *move) findPublished() v1alpha1.TokenPublicationStatus {
	if m.publicationHasReported() {
		return m.publication.Status
	}
	return m.publishedBeforeTakeover()
}

// verify returns nil if the config's status says where the composite's spec leads.
func (m *move) verify() *problem.Problem {
	if p := m.checkConfig(); p != nil {
		return p
	}
	ready := m.config.Status.GetCondition(xpv2.TypeReady)
	if ready.ObservedGeneration != m.config.Object.GetGeneration() {
		return m.underWay()
	}
	return conditions.ToProblem(ready)
}

// checkConfig returns nil if the config is the one that the spec asks for.
func (m *move) checkConfig() *problem.Problem {
	if m.xr.Spec.ProviderConfigRef != nil {
		if m.config == nil {
			return providerconfig.NotFound(m.configRef())
		}
		// Crossplane may read any config, and the namespace may not. So nothing of
		// the config's status may reach the composite's without a grant.
		_, p := m.config.Grant(m.xr.Namespace, providerconfig.Asked(m.config.Kind(), m.xr.Spec.OperatorAccess.Token.User), coder.User{})
		// Only an OperatorToken knows whether it has a user to keep.
		return p.Unless(problem.AmbiguousUser)
	}

	if m.config != nil && !m.owner.Owns(m.config.Object) {
		return problem.New(problem.ProviderConfigConflict,
			"ProviderConfig %q exists and belongs to someone else; delete it, name it in providerConfigRef, or give the ControlPlane another name", m.config.Object.GetName())
	}
	if !m.hasMade(configKey) || !m.config.PointsLike(m.xr.Spec) {
		return m.underWay()
	}
	return nil
}

// aimAt makes a Coder deployment the target. Nothing may be minted there until the
// API server shows that access is not ready.
func (m *move) aimAt(deploymentID string) {
	m.target = m.find(func(db *coderDeployment) bool { return db.id == deploymentID })
	switch {
	case !m.seenNotReady:
	case m.target == nil:
		m.target = &coderDeployment{id: deploymentID, state: controlplane.DatabaseActive}
		m.databases = append(m.databases, m.target)
	case m.target.state == controlplane.DatabaseRetiring:
		m.target.state = controlplane.DatabaseActive
	}
}

// chooseTokenRef names the target at once if the publication follows another token
// meanwhile. The provider then switches the Secret when the target is ready.
func (m *move) chooseTokenRef() string {
	followsAnother := m.hasMade(publicationKey) && m.serving != nil
	if m.target.isActive() && m.seenNotReady && (followsAnother || m.target.isReady()) {
		return m.nameOf(m.target.key())
	}
	if m.hasMade(publicationKey) {
		return string(m.publication.Spec.TokenRef.Name)
	}
	// A new publication, say after one was deleted, starts with the token that readers had.
	servedLast := m.find(func(db *coderDeployment) bool { return db.isActive() && db.id == m.xr.Status.DeploymentID })
	if db := cmp.Or(servedLast, m.find((*coderDeployment).isActive)); db != nil {
		return m.nameOf(db.key())
	}
	return ""
}

func (m *move) retireOthers() {
	// Right after a restore, nothing is published and no OperatorToken is ready. Any of
	// them could then be the one that readers use, so none is retired.
	knowsWhichToKeep := m.publicationIsCurrent() && (m.published.TokenID != "" || m.target.isReady())
	for _, db := range m.databases {
		switch {
		case db == m.target, db == m.serving:
		case db.state == controlplane.DatabaseActive && knowsWhichToKeep && db.token.Name != m.tokenRef:
			db.state = controlplane.DatabaseRetiring
		case db.state == controlplane.DatabaseRetiring && hasRetired(db.token):
			db.state = controlplane.DatabaseRevoking
		}
	}
}

// publicationIsCurrent reports whether the provider has acted on tokenRef. Until
// then, the Secret could still switch to an OperatorToken that was named earlier.
func (m *move) publicationIsCurrent() bool {
	p := m.publication
	return m.hasMade(publicationKey) && string(p.Spec.TokenRef.Name) == m.tokenRef && m.observedMark() == m.markOfMove() &&
		p.Status.GetCondition(xpv2.TypeReady).ObservedGeneration == p.Generation
}

// annotationMove says for which move the publication's tokenRef was written. Crossplane's cache may have the
// publication from before a move and its return, and that looks just like one whose Secret is back.
const annotationMove = "coder.crossplane.io/move"

// markOfMove returns the value that annotationMove is to have. It changes only while access is not
// ready, and only if the Secret could have had another Coder deployment's token.
func (m *move) markOfMove() string {
	if m.seenNotReady && m.unverified == nil && len(m.databases) > 1 {
		// The generation is for a move to another config and back.
		return fmt.Sprintf("%d/%s", m.xr.Generation, m.config.Status.MoveID)
	}
	return m.observedMark()
}

func (m *move) observedMark() string {
	if !m.hasMade(publicationKey) {
		return ""
	}
	return m.publication.Annotations[annotationMove]
}

// hasRetired reports whether deleting an OperatorToken can fail no request, and hide no key.
func hasRetired(token *v1alpha1.OperatorToken) bool {
	retiring := token.GetCondition(xpv2.TypeReady).Reason == problem.Retiring
	// Once it is gone, the others would confirm a revokeAt without it.
	revokeAt, _ := token.Spec.ForProvider.RevokeAt.Parse()
	isUnconfirmed := ptr.Deref(token.Status.AtProvider.RevokedThrough, metav1.Time{}).Time.Before(revokeAt)
	owesForRevokeAt := isUnconfirmed && token.GetCondition(v1alpha1.TypeHealthy).Reason == problem.RevocationPending
	return retiring && !owesForRevokeAt && meta.GetExternalName(token) == "" && token.Status.AtProvider.ID == ""
}

func (m *move) find(match func(*coderDeployment) bool) *coderDeployment {
	if i := slices.IndexFunc(m.databases, match); i >= 0 {
		return m.databases[i]
	}
	return nil
}

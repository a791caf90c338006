package function

import (
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/dbsecret"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A move is how far the published Secret has followed the database's Secret.
// Each step is taken only when the one before has been observed:
//
//  1. The ProviderConfig verifies the new content, and status says not ready.
//  2. An OperatorToken is composed for the new deployment.
//  3. When that is ready on this connection, the Secret switches.
//  4. Status says ready, and the old OperatorToken is told to retire.
//  5. When that has given up its last token, it is deleted.
type move struct {
	*input

	fingerprint string
	// unverified says why it is not known where the database's Secret leads.
	unverified *problem.Problem

	// databases are oldest first. target is the one that the Secret leads to,
	// serving has the token that is published, and next the one that should be.
	databases             []*database
	target, serving, next *database

	// published are the composite's own Secrets, and named is the one for status.
	published []*corev1.Secret
	named     *corev1.Secret
}

type database struct {
	id    string
	state controlplane.DatabaseState
	// resource is nil until it has been observed.
	resource *v1alpha1.OperatorToken
	tokens   []secrets.Token
}

func surveyMove(in *input) *move {
	m := &move{input: in}
	slices.SortStableFunc(in.tokens, func(a, b *v1alpha1.OperatorToken) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, resource := range in.tokens {
		db := &database{id: resource.Spec.ForProvider.DeploymentID, resource: resource, state: controlplane.DatabaseActive}
		switch {
		case resource.Name != in.tokenName(db.id):
			continue
		case meta.WasDeleted(resource), !in.composable(resource), in.xr.Spec.OperatorAccess.Disabled:
			db.state = controlplane.DatabaseRevoking
		case resource.Annotations[v1alpha1.AnnotationRetire] == "true":
			db.state = controlplane.DatabaseRetiring
		}
		m.databases = append(m.databases, db)
	}
	for _, s := range in.secrets {
		if t, ok := secrets.ReadToken(s); ok {
			if db := m.find(func(db *database) bool { return db.resource.Name == t.Owner && db.id == t.DeploymentID }); db != nil {
				db.tokens = append(db.tokens, t)
			}
		} else if in.composable(s) {
			m.published = append(m.published, s)
		}
	}
	for _, s := range m.published {
		better := m.named == nil || s == in.atSecretName || m.named != in.atSecretName && in.inStatus(s)
		if better && s.DeletionTimestamp == nil && m.sourceOf(s) != nil {
			m.named = s
		}
	}
	m.unverified = m.verify()
	return m
}

// verify believes the ProviderConfig only about the content that is there now.
func (m *move) verify() *problem.Problem {
	db := m.xr.Spec.Database
	switch {
	case m.config != nil && !m.owner.Owns(m.config):
		return problem.New(reason.ProviderConfigConflict, "ProviderConfig %q exists and belongs to someone else; delete it, or give the ControlPlane another name", m.config.Name)
	case m.databaseSecret == nil:
		return dbsecret.NotFound(types.NamespacedName{Namespace: m.xr.Namespace, Name: string(db.SecretRef.Name)})
	}
	m.fingerprint = dbsecret.Fingerprint(m.databaseSecret, db.SecretRef.Key, db.DatabaseOverrides, m.xr.Spec.VerifyURL)
	if m.config == nil || !m.composable(m.config) || m.config.Status.ObservedConnection != m.fingerprint {
		return m.underWay()
	}
	return conditions.ToProblem(m.config.Status.GetCondition(xpv2.TypeReady))
}

func (m *move) decide() {
	if m.unverified == nil {
		m.aim(m.config.Status.DeploymentID)
	}
	m.serving = m.findServing()
	m.next = m.serving
	if m.target != nil && m.whyNotUsable(m.target) == nil && (m.seenNotReady || m.serving == nil) {
		m.next = m.target
	}

	// Right after a restore, the config is not verified and the Secrets may not be
	// back. Any OperatorToken could then be the wanted one, so none is retired.
	knowsWhichToKeep := m.target != nil || m.serving != nil
	for _, db := range m.databases {
		switch {
		case db == m.target, db == m.serving:
		case db.state == controlplane.DatabaseActive && knowsWhichToKeep:
			db.state = controlplane.DatabaseRetiring
		case db.state == controlplane.DatabaseRetiring && db.retired():
			db.state = controlplane.DatabaseRevoking
		}
	}
}

// aim makes a deployment the target. Nothing may be minted there until the API
// server shows that access is not ready.
func (m *move) aim(deploymentID string) {
	m.target = m.find(func(db *database) bool { return db.id == deploymentID })
	switch {
	case !m.seenNotReady:
	case m.target == nil:
		m.target = &database{id: deploymentID, state: controlplane.DatabaseActive}
		m.databases = append(m.databases, m.target)
	case m.target.state == controlplane.DatabaseRetiring:
		m.target.state = controlplane.DatabaseActive
	}
}

// findServing goes by the published Secret. If that is lost or edited, it is the
// oldest database with a token that has not been told to retire.
func (m *move) findServing() *database {
	active := func(db *database) bool { return db.state == controlplane.DatabaseActive && db.resource != nil }
	for _, s := range append([]*corev1.Secret{m.named}, m.published...) {
		if s == nil {
			continue
		}
		if db := m.find(func(db *database) bool { return active(db) && db.id == string(s.Data[v1alpha1.KeyDeploymentID]) }); db != nil {
			return db
		}
	}
	return m.find(func(db *database) bool { return active(db) && db.current() != nil })
}

// underWay has the same words for every step that needs no help. Each change of
// status counts towards the composite's circuit breaker.
func (m *move) underWay() *problem.Problem {
	var why problem.Reason = reason.Creating
	if m.named != nil {
		why = reason.Moving
	}
	return problem.New(why, "publishing a token for the database in Secret %q", m.xr.Spec.Database.SecretRef.Name)
}

// whyNotUsable says why a database's token cannot be published as ready.
func (m *move) whyNotUsable(db *database) *problem.Problem {
	if db == nil || db.state != controlplane.DatabaseActive || db.resource == nil || db.resource.Status.AtProvider.ObservedConnection != m.fingerprint {
		return m.underWay()
	}
	p := conditions.ToProblem(db.resource.GetCondition(xpv2.TypeReady))
	if p.Has(reason.Creating) || p.Has(reason.Retiring) || p == nil && db.current() == nil {
		return m.underWay()
	}
	return p
}

// tokenToPublish keeps what is published unless there is something newer. A
// token that has died stays too, so that pods can still start.
func (m *move) tokenToPublish() (secrets.Token, bool) {
	var have secrets.Token
	var ok bool
	for _, s := range m.published {
		if key, isKey := secrets.Key(s); isKey && (!ok || s == m.named) {
			have, ok = secrets.Token{Key: key, DeploymentID: string(s.Data[v1alpha1.KeyDeploymentID])}, true
		}
	}
	if m.next == nil || m.next.current() == nil {
		return have, ok
	}
	current := *m.next.current()
	if t := m.next.token(have.Key.ID()); t != nil && !t.Terminating && t.IssuedAt.After(current.IssuedAt) {
		return *t, true
	}
	return current, true
}

// sourceOf returns the database in which a published Secret's token is valid, or nil.
func (m *move) sourceOf(s *corev1.Secret) *database {
	key, _ := secrets.Key(s)
	return m.find(func(db *database) bool {
		t := db.token(key.ID())
		return db.state != controlplane.DatabaseRevoking && t != nil && t.Key == key && (!t.Terminating || db.keeps(key.ID()))
	})
}

func (m *move) find(match func(*database) bool) *database {
	if i := slices.IndexFunc(m.databases, match); i >= 0 {
		return m.databases[i]
	}
	return nil
}

// current goes by the external name, so a status that cannot be written does not
// hold a rotation up.
func (db *database) current() *secrets.Token {
	if db.resource == nil {
		return nil
	}
	return db.token(meta.GetExternalName(db.resource))
}

func (db *database) token(id string) *secrets.Token {
	if i := slices.IndexFunc(db.tokens, func(t secrets.Token) bool { return t.Key.ID() == id }); i >= 0 {
		return &db.tokens[i]
	}
	return nil
}

// keeps reports whether the OperatorToken says that it keeps a token valid.
func (db *database) keeps(id string) bool {
	at := db.resource.Status.AtProvider
	return at.ID == id || slices.ContainsFunc(at.Retiring, func(t v1alpha1.RetiringToken) bool { return t.ID == id && len(t.HeldBy) > 0 })
}

// retired reports whether deleting the OperatorToken can fail no request. The
// provider judges overlap and holds, and then clears the external name. Policies
// without Delete revoke nothing, so they have nothing to wait for.
func (db *database) retired() bool {
	if policies := db.resource.Spec.ManagementPolicies; len(policies) > 0 && !policies.Allow(xpv2.ManagementActionDelete) {
		return true
	}
	return meta.GetExternalName(db.resource) == "" && !slices.ContainsFunc(db.tokens, func(t secrets.Token) bool { return !t.Terminating })
}

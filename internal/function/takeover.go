package function

import (
	"maps"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The first release had Crossplane compose the published Secret. After an upgrade, the
// TokenPublication takes that Secret over in place, by becoming its controller. From
// then on Crossplane no longer observes the Secret, and nothing in this file applies.

func isComposedSecret(key string) bool { return strings.HasPrefix(key, secrets.ComposedKeyPrefix) }

// awaitsTakeover reports whether a key is that of a composed Secret. Crossplane would
// delete the Secret if the function stopped desiring it.
func (in *input) awaitsTakeover(key string) bool {
	return isComposedSecret(key) && !in.xr.Spec.OperatorAccess.Disabled
}

// isOfFirstRelease reports whether a database's OperatorToken is, or lately was, the first
// release's. Either sign is enough. The composed Secret disappears at the takeover, and
// Crossplane's cache of OperatorTokens can be seconds old after a provider has been replaced.
func (m *move) isOfFirstRelease(db *coderDeployment) bool {
	hasComposedSecret := slices.ContainsFunc(slices.Collect(maps.Keys(m.referenced)), isComposedSecret)
	return hasComposedSecret || db.token != nil && db.token.Spec.WriteConnectionSecretToRef != nil
}

// secretRefBeforeTakeover returns the Secret that an OperatorToken of the first release
// has of its own, or nil. That release's provider requires one, so it stays until a
// report on the publication shows that the provider has been upgraded.
func (m *move) secretRefBeforeTakeover(db *coderDeployment) *v1alpha1.SecretReference {
	if !m.isOfFirstRelease(db) || m.publicationIsCurrent() {
		return nil
	}
	return &v1alpha1.SecretReference{Name: v1alpha1.ObjectName(m.nameOf(db.key()))}
}

// publishedBeforeTakeover stands in for the publication's first report, so that the
// composite stays ready during the upgrade. It is empty for any other composite.
func (m *move) publishedBeforeTakeover() v1alpha1.TokenPublicationStatus {
	stored := m.xr.Status
	db := m.find(func(db *coderDeployment) bool { return db.id == stored.DeploymentID })
	if db == nil || !m.isOfFirstRelease(db) || stored.OperatorTokenSecretRef == nil {
		return v1alpha1.TokenPublicationStatus{}
	}
	return v1alpha1.TokenPublicationStatus{
		TokenName: db.token.Name, TokenID: stored.OperatorTokenID, DeploymentID: db.id, ExpiresAt: stored.ExpiresAt,
		SecretName: stored.OperatorTokenSecretRef.Name, SecretUID: stored.OperatorTokenSecretRef.UID,
	}
}

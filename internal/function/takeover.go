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
// then on Crossplane no longer observes the Secret, and once the publication has reported,
// nothing in this file applies.

// annotationTakingOver is on the publication from the upgrade until its first report. The composed
// Secret disappears at the takeover, which can be seconds before Crossplane's cache has that report.
const annotationTakingOver = "coder.crossplane.io/taking-over"

func isComposedSecret(key string) bool { return strings.HasPrefix(key, secrets.ComposedKeyPrefix) }

// awaitsTakeover reports whether a key is that of a composed Secret. Crossplane would
// delete the Secret if the function stopped desiring it.
func (in *input) awaitsTakeover(key string) bool {
	return isComposedSecret(key) && !in.xr.Spec.OperatorAccess.Disabled
}

// isTakingOver reports whether Crossplane composed the Secret, and the publication has yet to report on it.
func (in *input) isTakingOver() bool {
	hasComposedSecret := slices.ContainsFunc(slices.Collect(maps.Keys(in.referenced)), isComposedSecret)
	isMarked := in.hasMade(publicationKey) && in.publication.Annotations[annotationTakingOver] == "true"
	return !in.publicationHasReported() && (hasComposedSecret || isMarked)
}

// publishedBeforeTakeover stands in for the publication's first report, so that the
// composite stays ready during the upgrade. It is empty for any other composite.
func (m *move) publishedBeforeTakeover() v1alpha1.TokenPublicationStatus {
	stored := m.xr.Status
	db := m.find(func(db *coderDeployment) bool { return db.id == stored.DeploymentID })
	if db == nil || !m.isTakingOver() || stored.OperatorTokenSecretRef == nil {
		return v1alpha1.TokenPublicationStatus{}
	}
	return v1alpha1.TokenPublicationStatus{
		TokenName: db.token.Name, TokenID: stored.OperatorTokenID, DeploymentID: db.id, ExpiresAt: stored.ExpiresAt,
		SecretName: stored.OperatorTokenSecretRef.Name, SecretUID: stored.OperatorTokenSecretRef.UID,
	}
}

package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// readLag is how long after a Secret has changed a new pod may still get the old
// content. It covers the kubelet's cache, and that these times have whole seconds only.
const readLag = 3 * time.Second

// An otherToken is a token that is not the published one.
type otherToken struct {
	secret corev1.Secret
	// owner is nil if the token's OperatorToken is gone.
	owner *v1alpha1.OperatorToken
	// isRelated is set if it has the same OperatorToken or ControlPlane as the published one.
	isRelated bool
}

// secretsThatPodsMayHave returns the Secrets of the tokens that have been published at any
// time since the oldest selected pod was created, oldest first. oldestPod is zero if there is no pod.
//
// A pod may read a Secret at any time after its creation: when it is scheduled at last, when a
// container restarts, and through a volume.
func secretsThatPodsMayHave(others []otherToken, oldestPod, now time.Time) []corev1.Secret {
	var keep []corev1.Secret
	for _, t := range others {
		// A pod that is created right now may still get a token that has just been replaced.
		mayHave := cmp.Or(oldestPod, now).Before(t.replacedAt().Add(readLag))
		if t.replacedAt().IsZero() {
			// A related token will get its time in a moment. Any other may never.
			mayHave = t.isRelated || !oldestPod.IsZero()
		}
		if mayHave && !t.isGone() {
			keep = append(keep, t.secret)
		}
	}
	sortByIssue(keep)
	return keep
}

// secretsOfValid returns the Secrets of the tokens that are not gone, oldest first.
func secretsOfValid(others []otherToken) []corev1.Secret {
	var valid []corev1.Secret
	for _, t := range others {
		if !t.isGone() {
			valid = append(valid, t.secret)
		}
	}
	sortByIssue(valid)
	return valid
}

// replacedAt returns when the token's OperatorToken saw its successor published, or zero.
func (t otherToken) replacedAt() time.Time {
	retiring := t.retiring()
	if retiring == nil || retiring.RevokeAfter == nil {
		return time.Time{}
	}
	// If status has no overlap, or a grant's limit has shortened it since the token was minted, the
	// time is too late and the token is held for longer.
	overlap, _ := v1alpha1.Duration(t.owner.Status.AtProvider.Overlap).Parse()
	// Status goes by the database's clock, and pods by the API server's. The token's Secret has
	// its creation by both. A database that is ahead only makes the hold last longer.
	databaseIsBehindBy := max(0, t.secret.CreationTimestamp.Sub(secrets.Time(&t.secret, v1alpha1.AnnotationIssuedAt)))
	return retiring.RevokeAfter.Add(-overlap).Add(databaseIsBehindBy)
}

// isGone reports whether the token has been revoked or has expired in spite of its holds.
func (t otherToken) isGone() bool {
	switch {
	case !meta.WasDeleted(&t.secret):
		return false
	case isOfDeletedResource(&t.secret, t.owner):
		return true
	}
	at := t.owner.Status.AtProvider
	hasReport := at.DeploymentID != ""
	return hasReport && at.ID != secretcache.TokenID(&t.secret) && t.retiring() == nil
}

func (t otherToken) retiring() *v1alpha1.RetiringToken {
	if t.owner == nil {
		return nil
	}
	retiring := t.owner.Status.AtProvider.Retiring
	if i := slices.IndexFunc(retiring, func(r v1alpha1.RetiringToken) bool { return r.ID == secretcache.TokenID(&t.secret) }); i >= 0 {
		return &retiring[i]
	}
	return nil
}

package consumer

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secretcache"
)

// readLag is how long after a Secret has changed a pod that starts may still get the old
// content. It covers the kubelet's cache, and that these times have whole seconds only.
const readLag = 3 * time.Second

// An otherToken is a token that is not the published one.
type otherToken struct {
	secret corev1.Secret
	// owner is nil if the token's OperatorToken is gone.
	owner *v1alpha1.OperatorToken
}

// earliestRead returns the earlier of a time and the first at which a pod may have read a Secret.
//
// A pod reads nothing before its kubelet has taken it up. It may read at any time from then
// on: when its image has been pulled, when a container restarts, and through a volume. A
// pod without a start time may have been taken up already, unknown to the API server.
func earliestRead(soFar time.Time, pod *corev1.Pod) time.Time {
	if start := cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time; start.Before(soFar) {
		return start
	}
	return soFar
}

// secretsThatPodsMayHave returns the Secrets of the tokens that were still published at
// firstRead or have been since, oldest first. Tokens that are known to be gone are left out.
func secretsThatPodsMayHave(others []otherToken, firstRead time.Time) []corev1.Secret {
	var keep []corev1.Secret
	for _, t := range others {
		if replacedAt := t.replacedAt(); !t.isGone() && (replacedAt.IsZero() || firstRead.Before(replacedAt.Add(readLag))) {
			keep = append(keep, t.secret)
		}
	}
	sortByIssue(keep)
	return keep
}

// replacedAt returns when the token's OperatorToken saw its successor published, or zero.
func (t otherToken) replacedAt() time.Time {
	retiring := t.retiring()
	if retiring == nil || retiring.RevokeAfter == nil {
		return time.Time{}
	}
	// Without an overlap in status, the time is too late and the token is held for longer.
	overlap, _ := v1alpha1.Duration(t.owner.Status.AtProvider.Overlap).Parse()
	return retiring.RevokeAfter.Add(-overlap)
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

package consumer

import (
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// holderName is the name under which a consumer holds tokens. It has no UID in
// it, so that a restored consumer finds its holds.
func holderName(c *v1alpha1.TokenConsumer) string {
	return secrets.FitName("tokenconsumer."+c.Name, secrets.MaxLabelLength)
}

// tokenSecretOf returns the token Secret, among some candidates, that has the same
// token as a published Secret. It returns nil if there is none, or if that Secret
// is being deleted and so cannot be held.
//
// It compares the token itself and not its ID, so that editing the published Secret
// cannot roll a workload.
func tokenSecretOf(published *corev1.Secret, candidates []corev1.Secret) *corev1.Secret {
	key, _ := secrets.Key(published)
	for i := range candidates {
		if t, ok := secrets.ReadTokenSecret(&candidates[i]); ok && t.Key == key && !t.Terminating {
			return &candidates[i]
		}
	}
	return nil
}

// secretsToHold returns the token Secrets to put a hold on, in order. held are those
// that the consumer holds. related are the Secrets of every OperatorToken that may
// have been published to its workload. After a ControlPlane's move there are several.
//
// A hold also covers the later tokens of the same OperatorToken, so a rotation needs
// only one more hold. But if the consumer is new, or the database has moved, its pods
// may have any live token of an OperatorToken that it does not hold yet.
//
// The oldest token comes first and the current one last. So if a write fails, the holds
// that are in place lead to the rest on the next try.
func secretsToHold(current *corev1.Secret, related, held []corev1.Secret) []corev1.Secret {
	if slices.ContainsFunc(held, func(s corev1.Secret) bool { return s.Name == current.Name }) {
		return nil
	}
	heldOwners := map[string]bool{}
	var oldestHold time.Time
	for i := range held {
		t, _ := secrets.ReadTokenSecret(&held[i])
		heldOwners[t.Owner] = true
		if oldestHold.IsZero() || t.IssuedAt.Before(oldestHold) {
			oldestHold = t.IssuedAt
		}
	}
	newOrMoved := !heldOwners[secrets.OperatorTokenOf(current)]

	var toHold []corev1.Secret
	for i := range related {
		t, ok := secrets.ReadTokenSecret(&related[i])
		// Otherwise a token from before the oldest hold is one that the consumer has released.
		if ok && !t.Terminating && related[i].Name != current.Name && !heldOwners[t.Owner] && (newOrMoved || t.IssuedAt.After(oldestHold)) {
			toHold = append(toHold, related[i])
		}
	}
	sortByIssue(toHold)
	return append(toHold, *current)
}

func sortByIssue(list []corev1.Secret) {
	slices.SortFunc(list, func(a, b corev1.Secret) int {
		return secrets.Time(&a, v1alpha1.AnnotationIssuedAt).Compare(secrets.Time(&b, v1alpha1.AnnotationIssuedAt))
	})
}

// isOfDeletedResource reports whether a hold only keeps a dead token's Secret from going.
// Deleting an OperatorToken revokes its tokens, held or not. owner is nil if the
// Secret's OperatorToken is gone.
func isOfDeletedResource(secret *corev1.Secret, owner *v1alpha1.OperatorToken) bool {
	return meta.WasDeleted(secret) && (owner == nil || meta.WasDeleted(owner))
}

// hasFinishedRollout reports whether the consumer has already seen its workload
// finish its last restart, and has nothing left to release. Later rollouts and scaling are
// then none of its business, and must not make it unready.
func hasFinishedRollout(c *v1alpha1.TokenConsumer, tokenID string, holds int) bool {
	isRollingOut := c.Status.GetCondition(xpv2.TypeReady).Reason == problem.RollingOut
	return c.Status.AppliedTokenID == tokenID && holds <= 1 && !isRollingOut
}

// olderPodsCannotLogIn reports whether the consumer's pods have had an earlier token, or another value of any published key, and no
// earlier token is left that works with the current Coder. A held token's Secret is deleted only when the token ends in spite of its holds.
func olderPodsCannotLogIn(c *v1alpha1.TokenConsumer, held []corev1.Secret, m mark) bool {
	earlier := slices.DeleteFunc(slices.Clone(held), func(s corev1.Secret) bool { return s.Labels[v1alpha1.LabelTokenID] == m.tokenID })
	hadOtherContent := len(earlier) > 0 || c.Status.AppliedTokenID != "" && (c.Status.AppliedTokenID != m.tokenID || m.revision != "")
	mayWork := func(s corev1.Secret) bool {
		return !meta.WasDeleted(&s) && string(s.Data[v1alpha1.KeyDeploymentID]) == m.deploymentID
	}
	return hadOtherContent && !slices.ContainsFunc(earlier, mayWork)
}

// podsThatMayLack returns the pods that were created before every kubelet had the new Secret. A StatefulSet
// may create a pod again from its old template, and that one has read the Secret afresh.
func podsThatMayLack(pods []*corev1.Pod, kubeletsHaveAt time.Time) []*corev1.Pod {
	// A pod's time of creation has whole seconds only.
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !pod.CreationTimestamp.Time.Before(kubeletsHaveAt.Truncate(time.Second))
	})
}

// isUnready reports whether a pod says that it serves nobody, and is not on its way out yet.
func isUnready(pod *corev1.Pod) bool {
	saysSo := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	}
	return !meta.WasDeleted(pod) && slices.ContainsFunc(pod.Status.Conditions, saysSo)
}

// surelyBelongsTo is mayBelongTo with no doubt, for a pod that is to be deleted.
func surelyBelongsTo(w *workload, owner *metav1.OwnerReference, replicaSets []appsv1.ReplicaSet) bool {
	if i := slices.IndexFunc(replicaSets, func(s appsv1.ReplicaSet) bool { return owner != nil && s.UID == owner.UID }); i >= 0 {
		owner = metav1.GetControllerOfNoCopy(&replicaSets[i])
	}
	return owner != nil && owner.UID == w.object.GetUID()
}

// whyStatusIsBehind says what the workload's own status still lacks, or returns "".
// New pods need not be ready: a pod that crashes has no use for an old token either.
func whyStatusIsBehind(w *workload) string {
	switch {
	case w.observedGeneration < w.object.GetGeneration():
		return "its controller has not seen the latest change"
	case w.updatedPods < w.wantedPods:
		return "not all its pods are updated"
	}
	return ""
}

// mayBeRunning is also true for a terminating pod, which a workload's status does not count.
func mayBeRunning(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// mayBelongTo reports whether a pod that matches a workload's selector may be that
// workload's, going by the pod's controller. Selectors can overlap. When in doubt the pod
// counts, which keeps the hold.
func mayBelongTo(w *workload, owner *metav1.OwnerReference, replicaSets []appsv1.ReplicaSet) bool {
	if owner != nil && owner.Kind == "ReplicaSet" && w.hasReplicaSets() {
		i := slices.IndexFunc(replicaSets, func(s appsv1.ReplicaSet) bool { return s.UID == owner.UID })
		if i < 0 {
			return true
		}
		owner = metav1.GetControllerOfNoCopy(&replicaSets[i])
	}
	// A Rollout may run the template of a Deployment, which then has no pods of its own.
	runsItsTemplate := owner != nil && owner.Kind == rolloutKind && w.kind == "Deployment"
	return owner == nil || runsItsTemplate || owner.Kind == w.kind && owner.Name == w.object.GetName()
}

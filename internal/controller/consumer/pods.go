package consumer

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// podsPerPage bounds the memory that a list of pods takes. Pods are never cached.
const podsPerPage = 100

// eachLivePod calls see with each selected pod that may be running.
func eachLivePod(ctx context.Context, api client.Reader, namespace string, selector labels.Selector, see func(*corev1.Pod)) error {
	for next := ""; ; {
		var page corev1.PodList
		err := api.List(ctx, &page, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(podsPerPage), client.Continue(next))
		if err != nil {
			return fmt.Errorf("cannot list pods: %w", err)
		}
		for i := range page.Items {
			if mayBeRunning(&page.Items[i]) {
				see(&page.Items[i])
			}
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

// oldestLivePod returns when the oldest of those pods was created, or zero if there is none.
func oldestLivePod(ctx context.Context, api client.Reader, namespace string, selector labels.Selector) (time.Time, error) {
	var oldest time.Time
	err := eachLivePod(ctx, api, namespace, selector, func(pod *corev1.Pod) {
		if created := pod.CreationTimestamp.Time; oldest.IsZero() || created.Before(oldest) {
			oldest = created
		}
	})
	return oldest, err
}

// A remainder is what is left of a rollout.
type remainder struct {
	// waitingFor is empty if the rollout is complete.
	waitingFor string
	// stalled are older pods that are not ready, and that the workload's controller may never replace.
	stalled []*corev1.Pod
}

// olderPods looks for pods of the workload that may use an earlier token.
func (w *workload) olderPods(ctx context.Context, api client.Reader, isOlder func(*corev1.Pod) bool) (remainder, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return remainder{}, problem.New(problem.InvalidSpec, "cannot read the workload's selector: %v", err)
	}
	var older []*corev1.Pod
	err = eachLivePod(ctx, api, w.object.GetNamespace(), selector, func(pod *corev1.Pod) {
		if isOlder(pod) {
			older = append(older, summaryOf(pod))
		}
	})
	if err != nil {
		return remainder{}, err
	}

	var replicaSets appsv1.ReplicaSetList
	if len(older) > 0 && w.hasReplicaSets() {
		if err := api.List(ctx, &replicaSets, client.InNamespace(w.object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return remainder{}, fmt.Errorf("cannot list the workload's ReplicaSets: %w", err)
		}
	}
	var left remainder
	for _, pod := range older {
		if mayBelongTo(w, metav1.GetControllerOf(pod), replicaSets.Items) {
			left.waitingFor = "an older pod is still there"
		}
		if w.stallsOnUnreadyPods && isUnready(pod) && surelyBelongsTo(w, metav1.GetControllerOf(pod), replicaSets.Items) {
			left.stalled = append(left.stalled, pod)
		}
	}
	return left, nil
}

// summaryOf keeps only what the rules look at, since a workload may have thousands of pods.
func summaryOf(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, OwnerReferences: pod.OwnerReferences,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Status: corev1.PodStatus{Conditions: pod.Status.Conditions},
	}
}

// deletePods deletes each pod, unless another has taken its name.
func deletePods(ctx context.Context, api client.Writer, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if err := api.Delete(ctx, pod, client.Preconditions{UID: new(pod.UID)}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("cannot delete pod %q: %w", pod.Name, err)
		}
	}
	return nil
}

package consumer

import (
	"context"
	"fmt"
	"slices"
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

// whyOlderPodsRemain returns "" unless one of the workload's pods may use an earlier token.
func (w *workload) whyOlderPodsRemain(ctx context.Context, api client.Reader, isOlder func(*corev1.Pod) bool) (string, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return "", problem.New(problem.InvalidSpec, "cannot read the workload's selector: %v", err)
	}
	var owners []*metav1.OwnerReference
	err = eachLivePod(ctx, api, w.object.GetNamespace(), selector, func(pod *corev1.Pod) {
		if isOlder(pod) {
			owners = append(owners, metav1.GetControllerOf(pod))
		}
	})
	if err != nil {
		return "", err
	}

	var replicaSets appsv1.ReplicaSetList
	if len(owners) > 0 && w.hasReplicaSets() {
		if err := api.List(ctx, &replicaSets, client.InNamespace(w.object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return "", fmt.Errorf("cannot list the workload's ReplicaSets: %w", err)
		}
	}
	if slices.ContainsFunc(owners, func(owner *metav1.OwnerReference) bool { return mayBelongTo(w, owner, replicaSets.Items) }) {
		return "an older pod is still there", nil
	}
	return "", nil
}

package kubelet

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// state is what the kubelet knows about a pod's containers.
type state struct {
	ip       string
	pid      int
	ready    bool
	restarts int32
	// readTokenID is set only at the start of a pod that reads a token.
	readTokenID string
}

func (k *kubelet) report(ctx context.Context, pod *corev1.Pod, s state) error {
	updated := running(pod, s)
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	// Either means that a newer version of the pod is on its way, and will be queued.
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot update the pod's status: %w", err)
	}
	return nil
}

// running returns a copy of the pod with the status of one that runs.
func running(original *corev1.Pod, s state) *corev1.Pod {
	pod := original.DeepCopy()
	status := &pod.Status
	status.Phase = corev1.PodRunning
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}
	if s.ip != "" {
		status.PodIP, status.PodIPs = s.ip, []corev1.PodIP{{IP: s.ip}}
	}
	status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name:         c.Name,
			Image:        c.Image,
			Ready:        s.ready,
			Started:      new(true),
			RestartCount: s.restarts,
			State:        corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		})
	}
	if s.readTokenID != "" {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: readSecretCondition, Status: corev1.ConditionTrue, Message: s.readTokenID})
	}
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, s.ready)
	setCondition(status, corev1.PodReady, s.ready && gatesAreOpen(pod))
	return pod
}

func gatesAreOpen(pod *corev1.Pod) bool {
	for _, gate := range pod.Spec.ReadinessGates {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}) {
			return false
		}
	}
	return true
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	switch {
	case i < 0:
		status.Conditions = append(status.Conditions, want)
	case status.Conditions[i].Status != want.Status:
		status.Conditions[i] = want
	}
}

package consumer

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A workload is a Deployment, a StatefulSet or a DaemonSet.
type workload struct {
	object client.Object
	kind   string
	// template points into object.
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector

	observedGeneration int64
	// wanted is how many pods there should be, and updated how many have the template.
	wanted, updated int32
}

// getWorkload must be given a reader without a cache.
func getWorkload(ctx context.Context, api client.Reader, namespace string, ref v1alpha1.WorkloadReference) (*workload, error) {
	key := types.NamespacedName{Namespace: namespace, Name: string(ref.Name)}
	var w workload
	var err error
	switch ref.Kind {
	case "StatefulSet":
		o := &appsv1.StatefulSet{}
		err = api.Get(ctx, key, o)
		w = workload{o, ref.Kind, &o.Spec.Template, o.Spec.Selector, o.Status.ObservedGeneration, ptr.Deref(o.Spec.Replicas, 1), o.Status.UpdatedReplicas}
	case "DaemonSet":
		o := &appsv1.DaemonSet{}
		err = api.Get(ctx, key, o)
		w = workload{o, ref.Kind, &o.Spec.Template, o.Spec.Selector, o.Status.ObservedGeneration, o.Status.DesiredNumberScheduled, o.Status.UpdatedNumberScheduled}
	default:
		o := &appsv1.Deployment{}
		err = api.Get(ctx, key, o)
		w = workload{o, ref.Kind, &o.Spec.Template, o.Spec.Selector, o.Status.ObservedGeneration, ptr.Deref(o.Spec.Replicas, 1), o.Status.UpdatedReplicas}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get the workload: %w", err)
	}
	return &w, nil
}

// annotate changes the pod template, which starts a rollout.
func (w *workload) annotate(ctx context.Context, api client.Writer, key, value string) error {
	before := w.object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has the type of its original.
	metav1.SetMetaDataAnnotation(&w.template.ObjectMeta, key, value)
	if err := api.Patch(ctx, w.object, client.MergeFrom(before)); err != nil {
		return fmt.Errorf("cannot patch the workload: %w", err)
	}
	return nil
}

// waiting says what the workload's own status still lacks. New pods need not be
// ready: one that crashes has no use for an old token.
func (w *workload) waiting() string {
	switch {
	case w.observedGeneration < w.object.GetGeneration():
		return "its controller has not seen the latest change"
	case w.updated < w.wanted:
		return "not all its pods are updated"
	}
	return ""
}

// hasOlderPod reports whether a pod without the annotation may still be running.
// A workload's status does not count pods that are terminating.
func (w *workload) hasOlderPod(ctx context.Context, api client.Reader, key, value string) (bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return false, fmt.Errorf("cannot read the workload's selector: %w", err)
	}
	selected := []client.ListOption{client.InNamespace(w.object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector}}
	var pods corev1.PodList
	if err := api.List(ctx, &pods, selected...); err != nil {
		return false, fmt.Errorf("cannot list the workload's pods: %w", err)
	}
	older := slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
		return p.Annotations[key] == value || p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	})
	var sets appsv1.ReplicaSetList
	if len(older) > 0 && w.kind == "Deployment" {
		if err := api.List(ctx, &sets, selected...); err != nil {
			return false, fmt.Errorf("cannot list the workload's ReplicaSets: %w", err)
		}
	}
	return slices.ContainsFunc(older, func(p corev1.Pod) bool { return w.mayOwn(&p, sets.Items) }), nil
}

// mayOwn is false only for a pod that is known to be another workload's. Selectors overlap.
func (w *workload) mayOwn(pod *corev1.Pod, sets []appsv1.ReplicaSet) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && owner.Kind == "ReplicaSet" && w.kind == "Deployment" {
		i := slices.IndexFunc(sets, func(s appsv1.ReplicaSet) bool { return s.UID == owner.UID })
		if i < 0 {
			return true
		}
		owner = metav1.GetControllerOfNoCopy(&sets[i])
	}
	return owner == nil || owner.Kind == w.kind && owner.Name == w.object.GetName()
}

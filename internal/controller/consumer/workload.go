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
	kind   string
	object client.Object
	// template points into object.
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector

	observedGeneration int64
	// wantedPods is how many pods there should be, and updatedPods how many have
	// the latest template.
	wantedPods  int32
	updatedPods int32
}

// getWorkload must be given a reader without a cache. A stale workload could make
// a rollout look complete.
func getWorkload(ctx context.Context, api client.Reader, namespace string, ref v1alpha1.WorkloadReference) (*workload, error) {
	key := types.NamespacedName{Namespace: namespace, Name: string(ref.Name)}
	var w *workload
	var err error
	switch ref.Kind {
	case "StatefulSet":
		o := &appsv1.StatefulSet{}
		err = api.Get(ctx, key, o)
		w = &workload{
			kind: ref.Kind, object: o, template: &o.Spec.Template, selector: o.Spec.Selector,
			observedGeneration: o.Status.ObservedGeneration, wantedPods: ptr.Deref(o.Spec.Replicas, 1), updatedPods: o.Status.UpdatedReplicas,
		}
	case "DaemonSet":
		o := &appsv1.DaemonSet{}
		err = api.Get(ctx, key, o)
		w = &workload{
			kind: ref.Kind, object: o, template: &o.Spec.Template, selector: o.Spec.Selector,
			observedGeneration: o.Status.ObservedGeneration, wantedPods: o.Status.DesiredNumberScheduled, updatedPods: o.Status.UpdatedNumberScheduled,
		}
	default:
		o := &appsv1.Deployment{}
		err = api.Get(ctx, key, o)
		w = &workload{
			kind: ref.Kind, object: o, template: &o.Spec.Template, selector: o.Spec.Selector,
			observedGeneration: o.Status.ObservedGeneration, wantedPods: ptr.Deref(o.Spec.Replicas, 1), updatedPods: o.Status.UpdatedReplicas,
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get the workload: %w", err)
	}
	return w, nil
}

// annotateTemplate changes the pod template, which starts a rollout.
func (w *workload) annotateTemplate(ctx context.Context, api client.Writer, key, value string) error {
	before := w.object.DeepCopyObject().(client.Object) //nolint:forcetypeassert // A copy has the type of its original.
	metav1.SetMetaDataAnnotation(&w.template.ObjectMeta, key, value)
	if err := api.Patch(ctx, w.object, client.MergeFrom(before)); err != nil {
		return fmt.Errorf("cannot patch the workload: %w", err)
	}
	return nil
}

// hasPodWithOlderToken reports whether one of the workload's pods may still use an
// earlier token than this one.
func (w *workload) hasPodWithOlderToken(ctx context.Context, api client.Reader, annotation, tokenID string) (bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return false, fmt.Errorf("cannot read the workload's selector: %w", err)
	}
	selected := []client.ListOption{client.InNamespace(w.object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector}}

	var pods corev1.PodList
	if err := api.List(ctx, &pods, selected...); err != nil {
		return false, fmt.Errorf("cannot list the workload's pods: %w", err)
	}
	older := podsWithOlderToken(pods.Items, annotation, tokenID)

	var replicaSets appsv1.ReplicaSetList
	if len(older) > 0 && w.kind == "Deployment" {
		if err := api.List(ctx, &replicaSets, selected...); err != nil {
			return false, fmt.Errorf("cannot list the workload's ReplicaSets: %w", err)
		}
	}
	return slices.ContainsFunc(older, func(p corev1.Pod) bool { return mayBelongTo(w, &p, replicaSets.Items) }), nil
}

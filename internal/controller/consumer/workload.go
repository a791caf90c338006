package consumer

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
)

// A rollable is something whose pods a consumer can have replaced.
type rollable interface {
	// hasMark reports whether it has been told to restart for the mark.
	hasMark(m mark) bool
	// restart tells it to.
	restart(ctx context.Context, api client.Writer, m mark) error
	// unfinished says what the restart is waiting for. That is nothing if no older pod is left.
	unfinished(ctx context.Context, api client.Reader, m mark) (remainder, error)
}

// getRollable must be given a reader without a cache. A stale workload could make
// a rollout look complete.
func getRollable(ctx context.Context, api client.Reader, namespace string, ref v1alpha1.WorkloadReference) (rollable, error) {
	if ref.Kind == rolloutKind {
		return getArgoRollout(ctx, api, types.NamespacedName{Namespace: namespace, Name: string(ref.Name)})
	}
	return getWorkload(ctx, api, namespace, ref)
}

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
	// stallsOnUnreadyPods is set if its controller replaces no pod while too many are unready.
	stallsOnUnreadyPods bool
}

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
			stallsOnUnreadyPods: updatesEveryPod(o.Spec.UpdateStrategy),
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

// updatesEveryPod is false for a StatefulSet whose owner decides when some pods are replaced.
func updatesEveryPod(s appsv1.StatefulSetUpdateStrategy) bool {
	// Kubernetes leaves RollingUpdate nil if the manifest has only the type.
	hasPartition := s.RollingUpdate != nil && ptr.Deref(s.RollingUpdate.Partition, 0) > 0
	return s.Type != appsv1.OnDeleteStatefulSetStrategyType && !hasPartition
}

func (w *workload) hasReplicaSets() bool { return w.kind == "Deployment" || w.kind == rolloutKind }

func (w *workload) hasMark(m mark) bool { return m.isMetBy(w.template.Annotations[m.annotation]) }

// restart changes the pod template, which starts a rollout.
func (w *workload) restart(ctx context.Context, api client.Writer, m mark) error {
	before := reconcile.CopyOf(w.object)
	metav1.SetMetaDataAnnotation(&w.template.ObjectMeta, m.annotation, m.value())
	if err := api.Patch(ctx, w.object, client.MergeFrom(before)); err != nil {
		return fmt.Errorf("cannot patch the workload: %w", err)
	}
	return nil
}

func (w *workload) unfinished(ctx context.Context, api client.Reader, m mark) (remainder, error) {
	behind := whyStatusIsBehind(w)
	if behind != "" && (!w.stallsOnUnreadyPods || w.observedGeneration < w.object.GetGeneration()) {
		return remainder{waitingFor: behind}, nil
	}
	left, err := w.olderPods(ctx, api, func(pod *corev1.Pod) bool { return !m.isMetBy(pod.Annotations[m.annotation]) })
	left.waitingFor = cmp.Or(behind, left.waitingFor)
	return left, err
}

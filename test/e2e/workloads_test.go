package e2e

import (
	"errors"
	"reflect"
	"slices"
	"sync"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The sandbox runs nothing in a workload's pods. What a pod would read at its
// start, a test reads when it sees the pod.

// podGuard keeps a pod terminating, as a slow shutdown would.
const podGuard = "example.org/slow-shutdown"

func (s *subject) statefulSet(name string) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: s.Meta(name), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2))}}
	set.Spec.Selector, set.Spec.Template = harness.PodTemplate(name)
	s.Create(set)
	return set
}

func (s *subject) daemonSet(name string) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: s.Meta(name)}
	set.Spec.Selector, set.Spec.Template = harness.PodTemplate(name)
	s.Create(set)
	return set
}

func (s *subject) pods() []corev1.Pod {
	var list corev1.PodList
	s.List(&list)
	return list.Items
}

// consume ties a workload to the subject's Secret, in the way that suits the subject.
func (s *subject) consume(kind, name string) *v1alpha1.TokenConsumer {
	s.Helper()
	return s.consumeBy(name, v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: kind, Name: v1alpha1.ObjectName(name)})
}

// consumeBy takes either form of a ControlPlane's consumers.
func (s *subject) consumeBy(name string, ref v1alpha1.WorkloadReference) *v1alpha1.TokenConsumer {
	s.Helper()
	c := &v1alpha1.TokenConsumer{ObjectMeta: s.Meta(name)}
	c.Spec.SecretRef.Name = v1alpha1.ObjectName(s.secretName())
	if c.Spec.PodSelector = ref.PodSelector; ref.PodSelector == nil {
		c.Spec.WorkloadRef = ref
	}
	if s.lone != nil {
		s.Create(c)
		return c
	}
	access := &s.plane.Spec.OperatorAccess
	harness.Change(s.World, s.plane, func() { access.Consumers = append(access.Consumers, ref) })
	s.Eventually("the consumer is composed", func() error {
		var list v1alpha1.TokenConsumerList
		s.List(&list)
		i := slices.IndexFunc(list.Items, func(composed v1alpha1.TokenConsumer) bool { return reflect.DeepEqual(composed.Spec, c.Spec) })
		if i >= 0 {
			c = &list.Items[i]
		}
		var specs []v1alpha1.TokenConsumerSpec
		for _, composed := range list.Items {
			specs = append(specs, composed.Spec)
		}
		return harness.Expect(i >= 0, "the consumers have the specs %+v, want %+v among them", specs, c.Spec)
	})
	return c
}

func (s *subject) stopConsuming(c *v1alpha1.TokenConsumer) {
	s.Helper()
	if s.lone != nil {
		s.Delete(c)
	} else {
		access := &s.plane.Spec.OperatorAccess
		harness.Change(s.World, s.plane, func() {
			access.Consumers = slices.DeleteFunc(access.Consumers, func(ref v1alpha1.WorkloadReference) bool { return ref == c.Spec.WorkloadRef })
		})
	}
	s.Eventually("the consumer is gone", func() error { return s.Gone(c) })
}

func (s *subject) awaitConsumerReason(c *v1alpha1.TokenConsumer, want xpv2.ConditionReason) {
	s.Helper()
	s.Eventually(c.Name+" gives its reason", func() error {
		return errors.Join(harness.Refresh(s.World, c), harness.HasReason(c.Status.GetCondition(xpv2.TypeReady), want))
	})
}

func (s *subject) pause(d *appsv1.Deployment, paused bool) {
	s.Helper()
	harness.Change(s.World, d, func() { d.Spec.Paused = paused })
}

// guard keeps a pod from ending, until the returned function is called.
func (s *subject) guard(pod *corev1.Pod) (release func()) {
	harness.Change(s.World, pod, func() { pod.Finalizers = []string{podGuard} })
	release = sync.OnceFunc(func() { harness.Change(s.World, pod, func() { pod.Finalizers = nil }) })
	s.Cleanup(release)
	return release
}

func holderOf(c *v1alpha1.TokenConsumer) string { return "tokenconsumer." + c.Name }

func (s *subject) holders(token string) []string {
	return secrets.Holders(s.TokenSecret(s.resource().Name, token))
}

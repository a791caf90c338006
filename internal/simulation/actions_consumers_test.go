package simulation

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// The team has one Deployment with one pod, which reads the ControlPlane's Secret when it starts.
// Its rollouts go on only when the user says so.

const (
	workloadName = "web"
	kubeletLag   = 2 * time.Second
)

var podLabels = map[string]string{"app": workloadName}

var consumerActions = []userAction{
	{"set or remove the ControlPlane's consumers", 2, editPlane(func(s *simulation, spec *controlplane.ControlPlaneSpec) {
		spec.OperatorAccess.Consumers = pickOne(s, [][]v1alpha1.WorkloadReference{
			nil,
			{{APIVersion: "apps/v1", Kind: "Deployment", Name: workloadName}},
			{{APIVersion: "apps/v1", PodSelector: &metav1.LabelSelector{MatchLabels: podLabels}}},
		})
		s.note("  %+v", spec.OperatorAccess.Consumers)
		if len(spec.OperatorAccess.Consumers) == 0 {
			s.endProtectionOfPod()
		}
	})},
	{"replace the pod", 3, func(s *simulation) bool {
		s.replacePod()
		return true
	}},
}

func (s *simulation) replacePod() {
	ctx, name := s.t.Context(), metav1.ObjectMeta{Namespace: namespace, Name: workloadName}
	if named[*appsv1.Deployment](s.api, namespace, workloadName) == nil {
		s.must(s.api.Create(ctx, &appsv1.Deployment{ObjectMeta: name, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: podLabels}}}))
	}
	s.removePod()

	deployment := copyOf(named[*appsv1.Deployment](s.api, namespace, workloadName))
	pod := &corev1.Pod{ObjectMeta: name}
	pod.Labels, pod.Annotations = podLabels, deployment.Spec.Template.Annotations
	s.must(s.api.Create(ctx, pod))
	deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, UpdatedReplicas: 1}
	s.must(s.api.Status().Update(ctx, deployment))

	// A consumer that holds the token at this moment must go on holding it for the pod.
	ids, consumers := s.planeTokenIDs(), all[*v1alpha1.TokenConsumer](s.api)
	if len(ids) == 1 && len(consumers) == 1 && s.isAskedFor(consumers[0]) && s.isHeldByConsumer(ids[0]) {
		s.note("  it reads token %s", ids[0])
		s.keys[ids[0]].isInPod = true
		s.pod = named[*corev1.Secret](s.api, namespace, string(consumers[0].Spec.SecretRef.Name))
		// Its kubelet may still have an earlier one.
		for _, k := range s.keysWhere(s.keys[ids[0]].sharesOwnerWith) {
			k.isInPod = k.isInPod || time.Since(k.lastPublished) < kubeletLag && s.isHeldByConsumer(k.id)
		}
	}
}

// isAskedFor reports whether a consumer is what the ControlPlane asks for now.
func (s *simulation) isAskedFor(c *v1alpha1.TokenConsumer) bool {
	cp := s.plane()
	if cp == nil || !isLive(cp) || !isLive(c) || !metav1.IsControlledBy(c, cp) || cp.Spec.OperatorAccess.Disabled {
		return false
	}
	return slices.ContainsFunc(cp.Spec.OperatorAccess.Consumers, func(w v1alpha1.WorkloadReference) bool {
		return (w.PodSelector == nil) == (c.Spec.PodSelector == nil)
	})
}

func (s *simulation) isHeldByConsumer(id string) bool {
	isConsumersHold := func(finalizer string) bool { return strings.HasPrefix(finalizer, v1alpha1.HoldPrefix+"tokenconsumer.") }
	return slices.ContainsFunc(all[*corev1.Secret](s.api), func(secret *corev1.Secret) bool {
		return secret.Labels[v1alpha1.LabelTokenID] == id && isLive(secret) && slices.ContainsFunc(secret.Finalizers, isConsumersHold)
	})
}

func (s *simulation) removePod() {
	s.endProtectionOfPod()
	s.must(client.IgnoreNotFound(s.api.Delete(s.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workloadName}})))
}

// endProtectionOfPod notes that the user has done something after which no consumer need hold the pod's token.
func (s *simulation) endProtectionOfPod() {
	s.pod = nil
	for _, k := range s.keys {
		k.isInPod = false
	}
}

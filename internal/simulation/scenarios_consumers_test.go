package simulation

import (
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// A Secret that is being deleted takes no more finalizers, so only the outgoing consumer can hold its token.
func TestAHoldOnADeletedSecretOutlastsAChangeOfTheConsumersForm(t *testing.T) {
	byName := v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: workloadName}
	bySelector := v1alpha1.WorkloadReference{APIVersion: "apps/v1", PodSelector: &metav1.LabelSelector{MatchLabels: podLabels}}
	for name, forms := range map[string][2]v1alpha1.WorkloadReference{"ToASelector": {byName, bySelector}, "ToAName": {bySelector, byName}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(s *simulation) {
				use := func(form v1alpha1.WorkloadReference) {
					update(s, s.plane(), func(cp *controlplane.ControlPlane) {
						cp.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{form}
					})
					s.runCalmly(time.Minute)
				}
				s.asUser(s.createPlane)
				s.replacePod()
				use(forms[0])
				s.replacePod()
				inPod := s.planeTokenIDs()[0]
				for _, secret := range all[*corev1.Secret](s.api) {
					if secret.Labels[v1alpha1.LabelRole] == v1alpha1.RoleToken {
						s.must(s.api.Delete(s.t.Context(), secret))
					}
				}

				use(forms[1])
				s.runCalmly(2 * overlap)
				if !s.planeServer().hasValid(inPod) || !s.warnedOf[string(v1alpha1.ReasonNotHeld)] {
					s.fail("token %s is valid: %t, and the warnings are %v; want it valid, and NotHeld", inPod, s.planeServer().hasValid(inPod), s.warnedOf)
				}

				s.replacePod()
				s.runCalmly(time.Minute)
				consumers := all[*v1alpha1.TokenConsumer](s.api)
				if len(consumers) != 1 || consumers[0].Status.GetCondition(xpv2.TypeReady).Status != corev1.ConditionTrue || s.planeServer().hasValid(inPod) {
					s.fail("after the pod has ended, the consumers are %+v; want one that is ready, and token %s revoked", consumers, inPod)
				}
			})
		})
	}
}

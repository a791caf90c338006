package simulation

import (
	"strings"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// Crossplane cannot compose a resource again while someone's finalizer keeps the deleted one.
func TestAControlPlaneNamesTheDeletedResourceThatItWaitsFor(t *testing.T) {
	for _, kind := range []string{v1alpha1.ProviderConfigKind, v1alpha1.OperatorTokenKind, v1alpha1.TokenPublicationKind} {
		t.Run(kind, func(t *testing.T) {
			simulate(t, 1, func(s *simulation) {
				s.asUser(s.createPlane)
				s.comeToRest()
				for _, o := range all[client.Object](s.api) {
					if o = copyOf(o); kindOf(o) == kind {
						s.noteDeletion(o)
						meta.AddFinalizer(o, foreignFinalizer)
						s.must(s.api.Update(t.Context(), o))
						s.must(s.api.Delete(t.Context(), o))
					}
				}

				s.runCalmly(settling)
				says := s.plane().Status.GetCondition(v1alpha1.TypeHealthy).Message
				if !strings.Contains(says, kind) || !strings.Contains(says, foreignFinalizer) {
					s.fail("Healthy says %q", says)
				}
				s.comeToRest()
				s.judgeRest()
			})
		})
	}
}

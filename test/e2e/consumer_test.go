package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAStalledConsumerKeepsTheOldTokenAlive(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old := s.await("")
		s.Deployment("quick")
		slow := s.Deployment("slow")
		quickConsumer, slowConsumer := s.consume("Deployment", "quick"), s.consume("Deployment", "slow")
		s.AwaitApplied(quickConsumer, old)
		s.AwaitApplied(slowConsumer, old)

		s.pause(slow, true)
		token := s.rotate(old)
		s.AwaitApplied(quickConsumer, token)
		s.awaitConsumerReason(slowConsumer, v1alpha1.ReasonRollingOut)
		s.outlivesOverlap(s.db, old)
		retiring := s.resource().Status.AtProvider.Retiring
		s.Must(harness.Equal("retiring", len(retiring), 1))
		s.Must(harness.Equal("heldBy", retiring[0].HeldBy, []string{holderOf(slowConsumer)}))

		s.stopConsuming(quickConsumer)
		s.outlivesOverlap(s.db, old)
		s.Must(harness.Equal("holders of the new token", s.holders(token), []string{holderOf(slowConsumer)}))

		s.pause(slow, false)
		s.AwaitApplied(slowConsumer, token)
		s.settlesOn(token)
	})
}

// midRotation returns a consumer that holds both tokens, since its Deployment is paused.
func midRotation(s *subject) (app *appsv1.Deployment, c *v1alpha1.TokenConsumer, token string) {
	old := s.await("")
	app = s.Deployment("app")
	c = s.consume("Deployment", "app")
	s.AwaitApplied(c, old)
	s.pause(app, true)
	token = s.rotate(old)
	s.Eventually("both tokens are held", func() error {
		return harness.Equal("holders", append(s.holders(old), s.holders(token)...), []string{holderOf(c), holderOf(c)})
	})
	return app, c, token
}

func TestADeletedConsumerReleasesBothTokens(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		_, c, token := midRotation(s)
		s.stopConsuming(c)
		s.Must(harness.Equal("holders", s.holders(token), nil))
		s.settlesOn(token)
	})
}

func TestAConsumerWhoseWorkloadIsGoneReleasesBothTokens(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		app, c, token := midRotation(s)
		s.Delete(app)
		s.awaitConsumerReason(c, v1alpha1.ReasonWorkloadNotFound)
		s.Must(harness.Equal("holders", s.holders(token), nil))
		s.settlesOn(token)

		s.Deployment("app")
		s.AwaitApplied(c, token)
	})
}

func TestAWorkloadScaledToZeroHoldsNothingOld(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		app, c, token := midRotation(s)
		harness.Change(s.World, app, func() { app.Spec.Replicas = new(int32(0)) })
		s.AwaitApplied(c, token)
		s.settlesOn(token)
	})
}

func TestARolloutIsNotBelievedOnStaleEvidence(t *testing.T) {
	t.Parallel()
	strategy := func(s *subject, set *appsv1.StatefulSet, to appsv1.StatefulSetUpdateStrategy) {
		harness.Change(s.World, set, func() { set.Spec.UpdateStrategy = to })
	}
	deletePods := func(s *subject) {
		for _, pod := range s.pods() {
			s.Delete(&pod)
		}
	}
	cases := map[string]struct {
		kind string
		// stall is called once the first token is rolled out.
		stall func(s *subject) (resume func())
	}{
		"TerminatingPod":    {"Deployment", func(s *subject) func() { return s.guard(&s.pods()[0]) }},
		"TerminatingDaemon": {"DaemonSet", func(s *subject) func() { return s.guard(&s.pods()[0]) }},
		"Partition": {"StatefulSet", func(s *subject) func() {
			set := harness.Get[appsv1.StatefulSet](s.World, "app")
			strategy(s, set, appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}})
			return func() {
				strategy(s, set, appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType})
			}
		}},
		"OnDelete": {"StatefulSet", func(s *subject) func() {
			strategy(s, harness.Get[appsv1.StatefulSet](s.World, "app"), appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType})
			return func() {
				s.awaitMark(harness.Get[appsv1.StatefulSet](s.World, "app"), s.await(""))
				deletePods(s)
			}
		}},
		// The pods are all new, but there is no way to learn that past the cache.
		"CachedRead": {"Deployment", func(s *subject) func() {
			return harness.Tap(s, func(r harness.Request, _ func() int) *kerrors.StatusError {
				if r.FromProvider && r.Namespace == s.Namespace && r.Resource == "pods" {
					return serverError()
				}
				return nil
			})
		}},
		// With no pod to go by, only the generation tells that the status is old.
		"OldObservedGeneration": {"Deployment", func(s *subject) func() {
			app := harness.Get[appsv1.Deployment](s.World, "app")
			harness.Change(s.World, app, func() { app.Spec.Replicas = new(int32(0)) })
			s.Eventually("no pod is left", func() error { return harness.Equal("pods", len(s.pods()), 0) })
			return freezeStatus(s, app)
		}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			s := newLone(w, db, db.URL, withOverlap(shortOverlap))
			old := s.await("")
			map[string]func(){
				"Deployment": func() { s.Deployment("app") }, "StatefulSet": func() { s.statefulSet("app") }, "DaemonSet": func() { s.daemonSet("app") },
			}[tc.kind]()
			c := s.consume(tc.kind, "app")
			s.AwaitApplied(c, old)

			resume := tc.stall(s)
			token := s.rotate(old)
			w.AwaitReconcile(c)
			s.outlivesOverlap(db, old)
			w.Must(harness.Refresh(w, c))
			w.Must(harness.Equal("appliedTokenID", c.Status.AppliedTokenID, harness.ID(old)))

			resume()
			s.AwaitApplied(c, token)
			s.settlesOn(token)
		})
	}
}

// freezeStatus keeps a Deployment's controller from reporting on it.
func freezeStatus(s *subject, d *appsv1.Deployment) (thaw func()) {
	policy := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/status]}]
  validations: [{expression: "object.metadata.namespace != '%[1]s'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, s.Namespace)
	s.Must(s.Apply(policy))
	s.Eventually("the policy is in force", func() error {
		s.Must(harness.Refresh(s.World, d))
		err := harness.Kube().Status().Update(s.Context(), d, client.DryRunAll)
		return harness.Expect(kerrors.IsInvalid(err), "writing status gives the error %v, want Invalid", err)
	})
	return func() {
		_, err := s.Run(policy, "kubectl", "delete", "--filename", "-")
		s.Must(err)
	}
}

func TestAConsumerIsNotReadyBeforeItsHoldIsInPlace(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	app := s.Deployment("app")
	var refused atomic.Int32
	end := harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
		if r.Namespace == w.Namespace && r.Resource == "secrets" && r.Method == http.MethodPatch {
			refused.Add(1)
			return serverError()
		}
		return nil
	})
	c := s.consume("Deployment", "app")
	w.Eventually("the hold is tried again", func() error { return harness.AtLeast("attempts", refused.Load(), 3) })
	w.Must(errors.Join(harness.Refresh(w, c), harness.Refresh(w, app)))
	ready := c.Status.GetCondition(xpv2.TypeReady)
	w.Must(harness.Expect(ready.Status != corev1.ConditionTrue, "the consumer has the condition %+v, want it not to be ready", ready))
	w.Must(harness.Equal("the workload's generation", app.Generation, 1))

	end()
	s.AwaitApplied(c, token)
	w.Must(harness.Equal("holders", s.holders(token), []string{holderOf(c)}))
}

func TestAConsumerCreatedDuringAnOverlapHoldsTheOldToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap("1h"))
	old := s.await("")
	app := s.Deployment("app")
	w.Eventually("a pod runs", func() error { return harness.Equal("pods", len(s.pods()), 1) })
	s.pause(app, true)
	token := s.rotate(old)

	c := s.consume("Deployment", "app")
	s.awaitConsumerReason(c, v1alpha1.ReasonRollingOut)
	s.change(withOverlap(shortOverlap))
	s.outlivesOverlap(db, old)
	s.pause(app, false)
	s.settlesOn(token)
}

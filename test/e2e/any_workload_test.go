package e2e

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// barePod creates a pod with the label app, and waits until it runs.
func (s *subject) barePod(name, app string) *corev1.Pod {
	s.Helper()
	_, template := harness.PodTemplate(app)
	pod := &corev1.Pod{ObjectMeta: s.Meta(name), Spec: template.Spec}
	pod.Labels = template.Labels
	s.Eventually("the namespace has its service account", func() error { return harness.Kube().Create(s.Context(), pod) })
	s.Eventually("the pod runs", func() error {
		return errors.Join(harness.Refresh(s.World, pod), harness.Equal("phase", pod.Status.Phase, corev1.PodRunning))
	})
	return pod
}

// The overlap is longer than the three seconds in which a new pod counts as having the old token.
func TestAPodSelectorHoldsWhatEachPodMayHave(t *testing.T) {
	forBothKinds(t, withOverlap("5s"), func(s *subject) {
		first := s.await("")
		selector, _ := harness.PodTemplate("job")
		s.AwaitApplied(s.consumeBy("jobs", v1alpha1.WorkloadReference{PodSelector: selector}), first)
		early := s.barePod("early", "job")
		s.barePod("unrelated", "other")

		second := s.rotate(first)
		s.outlivesOverlap(s.db, first)
		late := s.barePod("late", "job")
		third := s.rotate(second)
		s.outlivesOverlap(s.db, second)
		s.Must(s.db.Accepts(first))

		s.Delete(early)
		s.Eventually("the first token goes with its pod", func() error { return s.db.HasOnly(second, third) })
		s.barePod("latest", "job")
		s.Delete(late)
		s.settlesOn(third)
	})
}

func TestAPodSelectorHoldsThroughAMove(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	inA := s.await("")
	selector, _ := harness.PodTemplate("job")
	s.AwaitApplied(s.consumeBy("jobs", v1alpha1.WorkloadReference{PodSelector: selector}), inA)
	pod := s.barePod("job", "job")

	s.moveTo(b)
	s.outlivesOverlap(a, inA)
	w.Delete(pod)
	w.Eventually("the old database is cleaned up", func() error { return a.HasOnly() })
}

func TestAnOperatorThatPutsItsTemplateBackIsNotFought(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	app := w.Deployment("app")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, old)
	// No pod is replaced from here on, as if the operator were always quicker.
	s.pause(app, true)
	template := app.Spec.Template.DeepCopy()

	began := time.Now()
	token := s.rotate(old)
	for range 4 {
		w.Eventually("the template has the new token", func() error {
			err := harness.Refresh(w, app)
			values := slices.Sorted(maps.Values(app.Spec.Template.Annotations))
			return errors.Join(err, harness.Expect(slices.Contains(values, harness.ID(token)), "the annotations' values are %q, want %s among them", values, harness.ID(token)))
		})
		harness.Change(w, app, func() { app.Spec.Template = *template })
	}
	w.Must(harness.Expect(time.Since(began) >= 5*time.Second, "the fourth change came after %s, want at least 5s", time.Since(began)))
	s.awaitHealthy(v1alpha1.ReasonContested, "use podSelector")
	w.Eventually("there is one warning", func() error { return harness.Equal("warnings", w.Warnings(c), map[string]int{"Contested": 1}) })
	s.outlivesOverlap(db, old)
}

// The sandbox has the real CRD of Argo Rollouts, and not its controller. The test does what
// that would: it gives a Rollout a ReplicaSet, and deletes the pods from before restartAt.
func TestArgoRollouts(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	rolloutRef := func(name v1alpha1.ObjectName) v1alpha1.WorkloadReference {
		return v1alpha1.WorkloadReference{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: name}
	}
	consumers := []*v1alpha1.TokenConsumer{s.consumeBy("plain", rolloutRef("plain")), s.consumeBy("referring", rolloutRef("referring"))}
	s.awaitConsumerReason(consumers[0], v1alpha1.ReasonWorkloadNotFound)

	crd, err := w.Run("", "argo-rollouts-crd")
	w.Must(errors.Join(err, w.Apply(crd)))
	const rollouts = `
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: plain}, spec: {strategy: {canary: {}},
  selector: {matchLabels: {app: plain}}, template: {metadata: {labels: {app: plain}}, spec: {containers: [{name: app, image: app}]}}}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: referring}, spec: {strategy: {canary: {}},
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: referring}}}`
	w.Eventually("the API server serves Rollouts", func() error { return w.Apply(rollouts) })
	for _, c := range consumers {
		s.awaitConsumerReason(c, xpv2.ReasonAvailable)
		s.replicaSetOfRollout(c.Name)
	}

	token := s.rotate(old)
	for _, c := range consumers {
		var restartAt time.Time
		w.Eventually("the Rollout is told to restart", func() (err error) {
			fields := w.Kubectl("get", "rollout", c.Name, "--output", "jsonpath={.spec.restartAt} {.metadata.annotations}")
			restartAt, err = time.Parse(time.RFC3339, strings.Fields(fields)[0])
			return errors.Join(err, harness.Contains("the fields", fields, harness.ID(token)))
		})
		w.AwaitTime(restartAt)
		w.AwaitReconcile(c)
		s.outlivesOverlap(db, old)
		w.Must(harness.Kube().DeleteAllOf(w.Context(), &corev1.Pod{}, client.InNamespace(w.Namespace), client.MatchingLabels{"app": c.Name}))
		w.AwaitApplied(c, token)
		w.Delete(c)
	}
	s.settlesOn(token)

	// Argo restarts nothing while too many pods are unready, as they may be when their token is dead.
	w.Eventually("the Rollout's first consumer is gone", func() error { return w.Gone(consumers[0]) })
	unready := s.consumeBy("plain", rolloutRef("plain"))
	w.AwaitApplied(unready, token)
	w.Kubectl("patch", "replicaset", "plain-stable", "--patch", `{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "example.org/logged-in"}]}}}}`)
	w.Kubectl("delete", "pods", "--selector", "app=plain")
	s.change(func(t *settings) { t.RevokeAt = harness.Now() })
	token = s.await(token)
	w.AwaitApplied(unready, token)
	w.Delete(unready)

	// A consumer of the Deployment, which has no pods of its own, waits for the Rollout's.
	deployment := &appsv1.Deployment{ObjectMeta: w.Meta("referring"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
	deployment.Spec.Selector, deployment.Spec.Template = harness.PodTemplate("referring")
	w.Create(deployment)
	w.Eventually("the Rollout's consumer is gone", func() error { return w.Gone(consumers[1]) })
	c := s.consume("Deployment", "referring")
	s.awaitConsumerReason(c, v1alpha1.ReasonRollingOut)
	next := s.rotate(token)
	s.outlivesOverlap(db, token)
	w.Kubectl("delete", "rollouts,replicasets", "--all")
	s.settlesOn(next)
}

// replicaSetOfRollout gives a Rollout one running pod.
func (s *subject) replicaSetOfRollout(rollout string) {
	s.Helper()
	set := &appsv1.ReplicaSet{ObjectMeta: s.Meta(rollout + "-stable")}
	set.Spec.Selector, set.Spec.Template = harness.PodTemplate(rollout)
	set.Spec.Template.Labels["rollouts-pod-template-hash"] = "stable"
	set.Labels = set.Spec.Template.Labels
	uid := s.Kubectl("get", "rollout", rollout, "--output", "jsonpath={.metadata.uid}")
	set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: rollout, UID: types.UID(uid), Controller: new(true)}}
	s.Create(set)
	s.Eventually("the Rollout has a pod", func() error {
		return errors.Join(harness.Refresh(s.World, set), harness.Equal("ready pods", set.Status.ReadyReplicas, 1))
	})
}

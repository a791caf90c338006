package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// readingDeployment takes its variables from the published Secret, through the lagging cache of the sandbox's kubelet.
func (s *subject) readingDeployment(name string) *appsv1.Deployment {
	s.Helper()
	app := &appsv1.Deployment{ObjectMeta: s.Meta(name)}
	app.Spec.Selector, app.Spec.Template = harness.PodTemplate(name)
	secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: s.secretName()}}
	app.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: secret}}
	s.Create(app)
	return app
}

// tokensInPods returns the IDs of the tokens that the running pods have read.
func (s *subject) tokensInPods() (ids []string) {
	for _, pod := range s.pods() {
		for _, c := range pod.Status.Conditions {
			if c.Type == "sandbox/ReadSecret" {
				ids = append(ids, c.Message)
			}
		}
	}
	return ids
}

func TestARestartedPodHasTheNewTokenAlthoughItsKubeletLags(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	s.readingDeployment("app")
	c := s.consume("Deployment", "app")
	for range 2 {
		s.AwaitApplied(c, token)
		w.Eventually("one pod runs", func() error { return harness.Equal("running pods", len(s.tokensInPods()), 1) })
		w.Must(harness.Equal("the pod's token", s.tokensInPods(), []string{harness.ID(token)}))
		token = s.rotate(token)
	}
}

func TestANewURLRestartsAConsumerAndARepairDoesNot(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	app, c := w.Deployment("app"), s.consume("Deployment", "app")
	s.AwaitApplied(c, token)
	w.Must(harness.Refresh(w, app))
	before := app.Generation

	s.setURL(db.CoderURL)
	w.Eventually("the workload is restarted", func() error {
		return errors.Join(harness.Refresh(w, app), harness.Equal("generation", app.Generation, before+1))
	})
	s.awaitConsumerReason(c, xpv2.ReasonAvailable)

	w.Delete(s.secret())
	w.Eventually("the Secret is back", func() error { return s.publishesTogether(token, db.CoderURL) })
	w.AwaitReconcile(c)
	s.awaitConsumerReason(c, xpv2.ReasonAvailable)
	w.Must(errors.Join(harness.Refresh(w, app), harness.Equal("generation", app.Generation, before+1), db.HasOnly(token)))
}

func TestAConsumerHandsItsHoldsToTheOneThatReplacesIt(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	_, first, token := midRotation(s)
	old := s.resource().Status.AtProvider.Retiring[0]
	w.AwaitTime(old.RevokeAfter.Time)

	selector, _ := harness.PodTemplate("app")
	harness.Change(w, s.plane, func() {
		s.plane.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{{Name: "app", PodSelector: selector}}
	})
	w.Eventually("the first consumer is gone", func() error { return w.Gone(first) })
	w.AwaitReconcile(s.resource())
	w.Must(harness.Equal("rows", slices.Sorted(slices.Values(db.Rows())), slices.Sorted(slices.Values([]string{old.ID, harness.ID(token)}))))
}

// awaitMark waits until the controller of a StatefulSet has seen a template that names a token.
func (s *subject) awaitMark(set *appsv1.StatefulSet, token string) {
	s.Helper()
	s.Eventually("the template has the token", func() error {
		return errors.Join(harness.Refresh(s.World, set), harness.Contains("the annotations", fmt.Sprint(set.Spec.Template.Annotations), harness.ID(token)),
			harness.Equal("observed generation", set.Status.ObservedGeneration, set.Generation))
	})
}

// Its controller waits for an unready pod for ever, as that of Argo Rollouts does.
func TestAStatefulSetWhoseTokenIsDeadIsRestarted(t *testing.T) {
	t.Parallel()
	for name, strategy := range map[string]appsv1.StatefulSetUpdateStrategy{
		"ByDefault":       {},
		"WithOnlyItsType": {Type: appsv1.RollingUpdateStatefulSetStrategyType},
	} {
		t.Run(name, func(t *testing.T) { restartUnreadyStatefulSet(parallelWorld(t), strategy) })
	}
}

func restartUnreadyStatefulSet(w *harness.World, strategy appsv1.StatefulSetUpdateStrategy) {
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap("1h"))
	old := s.await("")
	set := s.statefulSet("app")
	c := s.consume("StatefulSet", "app")
	s.AwaitApplied(c, old)

	// Nothing opens this gate, so the next pod is never ready.
	harness.Change(w, set, func() {
		set.Spec.Replicas, set.Spec.UpdateStrategy = new(int32(1)), strategy
		set.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.org/logged-in"}}
	})
	var stuck corev1.Pod
	w.Eventually("one pod runs, and is not ready", func() error {
		pods := s.pods()
		if len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning || len(pods[0].Spec.ReadinessGates) == 0 {
			return fmt.Errorf("there are %d pods, want one that runs and has the gate", len(pods))
		}
		stuck = pods[0]
		return nil
	})

	second := s.rotate(old)
	s.awaitMark(set, second)
	w.AwaitReconcile(c)
	w.Must(harness.Equal("the pod, while its token is valid", s.pods()[0].UID, stuck.UID))

	s.change(func(t *settings) { t.RevokeAt = harness.Now() })
	s.AwaitApplied(c, s.await(second))
}

func TestAConsumerOfTheWrongSecretWarns(t *testing.T) {
	w := parallelWorld(t)
	w.Deployment("app")
	c := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta("app"), Spec: v1alpha1.TokenConsumerSpec{
		SecretRef: v1alpha1.SecretReference{Name: "misspelt"}, WorkloadRef: v1alpha1.WorkloadReference{Kind: "Deployment", Name: "app"},
	}}
	w.Create(c)
	w.Eventually("there is one warning", func() error { return harness.Equal("warnings", w.Warnings(c), map[string]int{"TokenNotPublished": 1}) })
}

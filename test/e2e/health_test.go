package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"sync"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAMissingWorkloadShowsOnTheControlPlane(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	s.await("")
	s.consume("Deployment", "mistyped")
	s.awaitHealthy(v1alpha1.ReasonWorkloadNotFound, `no Deployment "mistyped"`)
	w.Eventually("there is one warning", func() error {
		return harness.Equal("warnings", w.Warnings(s.plane), map[string]int{"WorkloadNotFound": 1})
	})

	// An edit makes Crossplane apply the conditions, which it then owns too.
	s.change(func(t *settings) { t.Duration = "100h" })
	w.Eventually("Crossplane has passed", func() error { return harness.Equal("duration", s.resource().Spec.ForProvider.Duration, "100h") })
	w.Deployment("mistyped")
	w.Eventually("the problem is gone, and its message too", func() error {
		healthy := s.healthy()
		return errors.Join(harness.HasReason(healthy, xpv2.ReasonAvailable), harness.Equal("message", healthy.Message, ""))
	})
}

func TestAnOrdinaryMoveAndRolloutGiveNoAlarmAndNoAdvice(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	w.Deployment("app")
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))

	var alarms sync.Map
	w.Must(harness.Follow(t.Context(), &controlplane.ControlPlaneList{}, func(_ watch.EventType, o client.Object) {
		cp, _ := o.(*controlplane.ControlPlane)
		status, _ := json.Marshal(cp.Status)
		if cp.Status.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionFalse || bytes.Contains(status, []byte("create another")) {
			alarms.Store(string(status), nil)
		}
	}, client.InNamespace(w.Namespace)))

	first := s.await("")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, first)
	s.AwaitApplied(c, s.rotate(first))
	s.AwaitApplied(c, s.moveTo(b))
	w.Eventually("the old database is cleaned up", func() error { return errors.Join(a.HasOnly(), harness.Equal("databases", len(s.databases()), 1)) })

	for status := range alarms.Range {
		t.Errorf("the status was %s", status)
	}
	var warnings corev1.EventList
	w.List(&warnings, client.MatchingFields{"type": corev1.EventTypeWarning, "source": "provider-coder"})
	w.Must(harness.Equal("warnings", warnings.Items, nil))
}

func TestAPausedControlPlaneStillShowsTrouble(t *testing.T) {
	w := parallelWorld(t)
	a := w.A()
	toA := w.Proxy(a)
	s := newPlane(w, a, toA.URL, withOverlap(shortOverlap))
	s.await("")
	s.pausePlane()
	defer s.resumePlane()

	toA.Down()
	s.awaitHealthy(v1alpha1.ReasonUnreachable, "cannot reach")
	toA.PointTo(a)
	s.awaitHealthy(xpv2.ReasonAvailable, "")
	w.PointAt(w.B().URL)
	s.awaitHealthy(controlplane.ReasonPaused, "has not followed")
}

func TestAScheduledRotationIsTheRenewalTime(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		s.await("")
		at := v1alpha1.NewTime(time.Now().Add(time.Hour))
		s.change(func(t *settings) { t.RotateAt = at })
		s.Eventually("status has it", func() error {
			renews := s.resource().Status.AtProvider.RenewalTime
			if s.plane != nil {
				renews = harness.Get[controlplane.ControlPlane](s.World, s.plane.Name).Status.RenewalTime
			}
			return harness.Equal("renewalTime", v1alpha1.NewTime(renews.Time), at)
		})
	})
}

func TestNotGrantedShowsBothSides(t *testing.T) {
	w := parallelWorld(t)
	w.PointAt(w.A().URL)
	config := w.ClusterConfig(grantsFor(w, &v1alpha1.User{Name: w.User(), Roles: []string{"auditor"}}))
	message := w.AwaitReason(w.Token(tokenName, harness.Using(config)), xpv2.TypeReady, v1alpha1.ReasonNotGranted)
	w.Must(harness.Expect(regexp.MustCompile(`asks for .*roles \[owner\].* only .*roles \[auditor\]`).MatchString(message), "the message is %q", message))
}

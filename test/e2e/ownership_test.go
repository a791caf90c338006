package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAReplacedSecretHasAnotherUIDInStatus(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		s.await("")
		before := s.secret()
		s.Delete(before)
		s.Eventually("status has the new UID", func() error {
			s.await("")
			reported := s.resource().Status.AtProvider.SecretUID
			if s.plane != nil {
				reported = s.plane.Status.OperatorTokenSecretRef.UID
			}
			return errors.Join(harness.Equal("UID", reported, s.secret().UID), harness.Expect(reported != before.UID, "status still has the UID %s, want that of a new Secret", reported))
		})
	})
}

func (s *subject) awaitConflict() {
	s.Helper()
	if s.lone != nil {
		s.AwaitReason(s.lone, xpv2.TypeReady, v1alpha1.ReasonSecretConflict)
		s.Must(harness.Equal("secretUID", s.lone.Status.AtProvider.SecretUID, ""))
		return
	}
	s.AwaitPlaneReason(s.plane, v1alpha1.ReasonSecretConflict)
	s.Eventually("status names no Secret", func() error {
		return errors.Join(harness.Refresh(s.World, s.plane), harness.Equal("operatorTokenSecretRef", s.plane.Status.OperatorTokenSecretRef, nil))
	})
}

func TestSomeoneElsesSecretIsNeverTouched(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db := w.A()
		foreign := func(name string) *corev1.Secret {
			w.PutSecret(name, map[string]string{v1alpha1.KeyToken: string(coder.GenerateKey().Reveal())})
			return harness.Get[corev1.Secret](w, name)
		}
		untouched := func(secret *corev1.Secret) error {
			return harness.Equal("its version", harness.Get[corev1.Secret](w, secret.Name).ResourceVersion, secret.ResourceVersion)
		}
		first := map[string]*corev1.Secret{tokenName: foreign(tokenName), harness.PlaneSecret: foreign(harness.PlaneSecret)}
		s := create(db, db.URL, withOverlap(shortOverlap))
		s.awaitConflict()
		w.Must(untouched(first[s.secretName()]))

		w.Delete(first[s.secretName()])
		token := s.await("")

		// Now another controller's takes the place of ours, in one step.
		controller := &corev1.ConfigMap{ObjectMeta: w.Meta("controller")}
		w.Create(controller)
		ours := s.secret()
		harness.Change(w, ours, func() {
			ours.Labels, ours.Annotations = nil, nil
			ours.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(controller, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
			ours.Data = map[string][]byte{v1alpha1.KeyToken: coder.GenerateKey().Reveal()}
		})
		s.awaitConflict()
		w.Must(db.HasOnly(token))
		w.Delete(s.object())
		w.Eventually("nothing of ours is left", w.NothingLeft)
		w.Must(untouched(ours))
	})
}

func TestAnOwnerlessSecretInPlaceOfOursIsNeverTouched(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token, foreign := s.await(""), s.secret()
		harness.Change(s.World, foreign, func() {
			foreign.Labels, foreign.Annotations, foreign.OwnerReferences, foreign.Data = nil, nil, nil, nil
		})
		s.awaitConflict()
		s.Must(harness.Equal("its version", s.secret().ResourceVersion, foreign.ResourceVersion))

		s.Delete(foreign)
		s.Must(harness.SameToken(s.await(""), token))
	})
}

func TestACopyOfAPublishedSecretIsOnlyAHold(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old, original := s.await(""), s.secret()
		copied := &corev1.Secret{ObjectMeta: s.Meta("copy"), Data: original.Data}
		copied.Labels, copied.Annotations, copied.OwnerReferences = original.Labels, original.Annotations, original.OwnerReferences
		s.Create(copied)

		token := s.rotate(old)
		s.outlivesOverlap(s.db, old)
		for _, p := range s.Publications() {
			s.AwaitReconcile(&p)
		}
		s.Must(harness.Equal("the copy's version", harness.Get[corev1.Secret](s.World, copied.Name).ResourceVersion, copied.ResourceVersion))
		s.Delete(copied)
		s.settlesOn(token)
	})
}

func TestSomeoneElsesProviderConfigIsNeverTouched(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	foreign := w.Config(func(pc *v1alpha1.ProviderConfig) {
		pc.Name, pc.Spec.Database.SecretRef.Name = harness.PlaneName, "another"
	})
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	w.AwaitPlaneReason(s.plane, controlplane.ReasonConfigConflict)
	w.Must(errors.Join(harness.Refresh(w, foreign), harness.Equal("generation", foreign.Generation, 1), harness.Equal("owners", foreign.OwnerReferences, nil)))
	w.Delete(foreign)
	s.await("")
}

func TestControlPlanesMayShareADatabase(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	second := w.Plane(func(cp *controlplane.ControlPlane) { cp.Name = "second" })
	token, other := s.await(""), w.AwaitPlane(second, db, "")
	w.Must(errors.Join(harness.OtherToken(token, other), db.Accepts(other)))
	w.Delete(second)
	s.settlesOn(token)
}

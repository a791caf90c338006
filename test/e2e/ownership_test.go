package e2e

import (
	"errors"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// orphan deletes the ControlPlane and keeps what it composed. A pass of Crossplane
// that is under way would put the owner references back, so it pauses first.
func (s *subject) orphan() {
	s.Helper()
	s.pausePlane()
	s.Delete(s.plane, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	s.Eventually("the owner references are removed", func() error {
		return errors.Join(harness.Refresh(s.World, s.plane), harness.Expect(!meta.FinalizerExists(s.plane, metav1.FinalizerOrphanDependents), "they are not"))
	})
	// Crossplane does not remove its own finalizer from a paused resource.
	s.resumePlane()
	s.Eventually("the ControlPlane is gone", func() error { return s.Gone(s.plane) })
}

func TestAnOrphanedSecretIsTakenBackWithoutMinting(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token, uid := s.await(""), s.secret().UID
	w.Must(harness.Equal("the UID in status", s.plane.Status.OperatorTokenSecretRef.UID, uid))

	s.orphan()
	s.staysValid(db, token)

	s = newPlane(w, db, db.URL, withOverlap(shortOverlap))
	w.Must(harness.Expect(s.await("") == token, "another token was minted"))
	w.Must(errors.Join(harness.Equal("the UID in status", s.plane.Status.OperatorTokenSecretRef.UID, uid), db.HasOnly(token)))

	// It is the new ControlPlane's in full, so it goes with that.
	w.Eventually("it is owned again", func() error { return harness.Expect(metav1.IsControlledBy(s.resource(), s.plane), "it is not") })
	w.Delete(s.plane)
	w.Eventually("nothing is left", w.NothingLeft)
}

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
			return errors.Join(harness.Equal("UID", reported, s.secret().UID), harness.Expect(reported != before.UID, "it has the old one"))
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
	t.Parallel()
	for name, create := range subjectKinds {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			foreign := func(name string) *corev1.Secret {
				w.PutSecret(name, map[string]string{v1alpha1.KeyToken: string(coder.GenerateKey().Reveal())})
				return harness.Get[corev1.Secret](w, name)
			}
			untouched := func(secret *corev1.Secret) error {
				return harness.Equal("its version", harness.Get[corev1.Secret](w, secret.Name).ResourceVersion, secret.ResourceVersion)
			}
			first := map[string]*corev1.Secret{tokenName: foreign(tokenName), harness.PlaneSecret: foreign(harness.PlaneSecret)}
			s := create(w, db, db.URL, withOverlap(shortOverlap))
			s.awaitConflict()
			w.Must(untouched(first[s.secretName()]))

			w.Delete(first[s.secretName()])
			token := s.await("")

			// Now another controller's takes the place of ours, in one step.
			controller := &corev1.ConfigMap{ObjectMeta: w.Meta("controller")}
			w.Create(controller)
			ours := s.secret()
			s.betweenPasses(func() {
				harness.Change(w, ours, func() {
					ours.Labels, ours.Annotations = nil, nil
					ours.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(controller, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
					ours.Data = map[string][]byte{v1alpha1.KeyToken: coder.GenerateKey().Reveal()}
				})
			})
			s.awaitConflict()
			w.Must(db.HasOnly(token))
			w.Delete(s.object())
			w.Eventually("nothing of ours is left", w.NothingLeft)
			w.Must(untouched(ours))
		})
	}
}

// Crossplane stops before it calls the function here, so the reason is Crossplane's own.
func TestAnOwnerlessSecretInPlaceOfOursIsNeverTouched(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token, foreign := s.await(""), s.secret()
	s.betweenPasses(func() {
		harness.Change(w, foreign, func() {
			foreign.Labels, foreign.Annotations, foreign.OwnerReferences, foreign.Data = nil, nil, nil, nil
		})
	})
	w.Eventually("the ControlPlane says that it is stuck", func() error {
		return errors.Join(harness.Refresh(w, s.plane), harness.HasReason(s.plane.Status.GetCondition(xpv2.TypeSynced), xpv2.ReasonReconcileError),
			harness.Expect(s.plane.Status.GetCondition(controlplane.TypeOperatorAccess).Status != corev1.ConditionTrue, "its condition is true"))
	})
	w.Must(harness.Equal("its version", s.secret().ResourceVersion, foreign.ResourceVersion))

	w.Delete(foreign)
	w.Eventually("the token is back", func() error { return harness.Expect(w.Published(harness.PlaneSecret) == token, "it is not") })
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
	w.Must(errors.Join(harness.Expect(token != other, "they share a token"), db.Accepts(other)))
	w.Delete(second)
	s.settlesOn(token)
}

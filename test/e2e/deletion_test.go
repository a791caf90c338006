package e2e

import (
	"errors"
	"strconv"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestDeletionInAnyOrderLeavesNothing(t *testing.T) {
	t.Parallel()
	foreground := client.PropagationPolicy(metav1.DeletePropagationForeground)
	deleteFirst := func(s *subject, o client.Object, reason xpv2.ConditionReason) {
		s.Delete(o)
		// A ControlPlane brings its ProviderConfig back.
		if _, isConfig := o.(*v1alpha1.ProviderConfig); s.lone != nil || !isConfig {
			s.AwaitReason(s.resource(), xpv2.TypeReady, reason)
		}
		s.Delete(s.object())
	}
	orders := map[string]func(s *subject){
		"Background": func(s *subject) { s.Delete(s.object()) },
		"Foreground": func(s *subject) { s.Delete(s.object(), foreground) },
		"ConfigFirst": func(s *subject) {
			deleteFirst(s, &v1alpha1.ProviderConfig{ObjectMeta: s.Meta(string(s.resource().Spec.ProviderConfigRef.Name))}, v1alpha1.ReasonConfigNotFound)
		},
		"URLSecretFirst": func(s *subject) {
			deleteFirst(s, &corev1.Secret{ObjectMeta: s.Meta(harness.DatabaseSecret)}, v1alpha1.ReasonSecretNotFound)
		},
		"Namespace": func(s *subject) {
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}
			s.Delete(ns)
			s.Eventually("the namespace is gone", func() error { return s.Gone(ns) })
		},
	}
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			forBothKinds(t, withOverlap("1h"), func(s *subject) {
				midRotation(s)
				s.Must(harness.Equal("rows", len(s.db.Rows()), 2))
				order(s)
				// A consumer that the user made stays, and holds nothing.
				s.Eventually("no token is left", func() error { return errors.Join(s.NoTokenLeft(), s.Gone(s.object())) })
				if s.plane != nil {
					s.Eventually("nothing is left", s.NothingLeft)
				}
			})
		})
	}
}

func TestDisablingRevokesEveryToken(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	midRotation(s)
	old := s.moveTo(b)

	harness.Change(w, s.plane, func() { s.plane.Spec.OperatorAccess.Disabled = true })
	w.Eventually("no token is left", func() error { return errors.Join(w.NoTokenLeft(), harness.Equal("databases", len(s.databases()), 0)) })
	w.AwaitPlaneReason(s.plane, controlplane.ReasonDisabled)
	w.Must(harness.Equal("status", s.plane.Status, controlplane.ControlPlaneStatus{ConditionedStatus: s.plane.Status.ConditionedStatus}))

	harness.Change(w, s.plane, func() { s.plane.Spec.OperatorAccess.Disabled = false })
	s.settlesOn(s.await(old))
}

func TestAnOperatorTokenDeletedByHandIsComposedAgain(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap("1h"))
	old := s.await("")
	w.Delete(s.resource())
	s.settlesOn(s.await(old))
}

var allButDelete = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate}

func (s *subject) setPolicies(policies v1alpha1.ManagementPolicies) {
	s.Helper()
	if s.lone != nil {
		harness.Change(s.World, s.lone, func() { s.lone.Spec.ManagementPolicies = policies })
		return
	}
	harness.Change(s.World, s.plane, func() { s.plane.Spec.OperatorAccess.ManagementPolicies = policies })
	s.Eventually("the policies are passed on", func() error { return harness.Equal("policies", s.resource().Spec.ManagementPolicies, policies) })
}

// leftValid checks that a token has outlived its resource, and then removes it.
func (s *subject) leftValid(db *harness.Database, token string) {
	s.Helper()
	s.Must(db.Accepts(token))
	db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(token))
}

func TestPoliciesWithoutDeleteKeepTheToken(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token := s.await("")
		s.setPolicies(allButDelete)
		token = s.rotate(token)
		s.settlesOn(token)
		s.Delete(s.object())
		s.Eventually("the resource and its record are gone", func() error { return harness.Equal("left", len(s.Tokens())+len(s.Records()), 0) })
		s.leftValid(s.db, token)
	})
}

func TestPoliciesWithoutDeleteEndADeletionButForgiveNothing(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.Database(), w.B()
	toA := w.Proxy(a)
	s := newPlane(w, a, toA.URL, withOverlap(shortOverlap))
	old := s.await("")
	toA.Down()
	s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRevoking, "cannot revoke")

	dead := s.resourceIn(a)
	w.Eventually("it is terminating", func() error {
		return errors.Join(harness.Refresh(w, dead), harness.Expect(meta.WasDeleted(dead), "OperatorToken %q has no deletion time, want one; its conditions are %+v", dead.Name, dead.Status.Conditions))
	})
	harness.Change(w, dead, func() { dead.Spec.ManagementPolicies = allButDelete })
	w.Eventually("it is gone", func() error { return w.Gone(dead) })
	s.awaitHealthy(v1alpha1.ReasonRevocationPending, harness.ID(old))

	toA.PointTo(a)
	awaitRevoked(w, a, old)
	s.awaitHealthy(xpv2.ReasonAvailable, "")
}

func TestAPausedResourceOnlyRevokes(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(*v1alpha1.OperatorToken, bool){
		"ByAnnotation": func(t *v1alpha1.OperatorToken, on bool) {
			t.Annotations[meta.AnnotationKeyReconciliationPaused] = strconv.FormatBool(on)
		},
		"ByPolicies": func(t *v1alpha1.OperatorToken, on bool) {
			if t.Spec.ManagementPolicies = (v1alpha1.ManagementPolicies{}); !on {
				t.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			s := newLone(w, db, db.URL, withOverlap(shortOverlap))
			token := s.await("")
			harness.Change(w, s.lone, func() { pause(s.lone, true) })
			w.AwaitReason(s.lone, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)
			at := harness.Now()
			s.change(func(t *settings) { t.RevokeAt = at })
			w.Delete(s.secret())
			w.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
			w.Must(errors.Join(db.HasOnly(), harness.Equal("published", w.Published(tokenName), "")))

			harness.Change(w, s.lone, func() { pause(s.lone, false) })
			s.settlesOn(s.await(token))
		})
	}
}

func TestAnExistingTokenIsObservedByItsExternalName(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	observe := func(name string) *v1alpha1.OperatorToken {
		return w.Token(name, func(t *v1alpha1.OperatorToken) {
			meta.SetExternalName(t, harness.ID(token))
			t.Spec.ManagementPolicies, t.Spec.WriteConnectionSecretToRef = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve}, nil
		})
	}
	observer := observe("observer")
	w.AwaitReason(observer, xpv2.TypeReady, xpv2.ReasonAvailable)
	seen, owned := observer.Status.AtProvider, s.lone.Status.AtProvider
	w.Must(errors.Join(
		harness.Equal("what it sees", []any{seen.ID, seen.UserID, seen.ExpiresAt}, []any{owned.ID, owned.UserID, owned.ExpiresAt}),
		harness.Equal("records", len(w.Records()), 1)))
	w.Delete(observer)
	w.Eventually("the observer is gone", func() error { return w.Gone(observer) })
	w.Must(db.Accepts(token))

	observer = observe("second")
	w.AwaitReason(observer, xpv2.TypeReady, xpv2.ReasonAvailable)
	next := s.rotate(token)
	w.AwaitReason(observer, xpv2.TypeReady, v1alpha1.ReasonTokenNotFound)
	w.Must(db.HasOnly(next))
}

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestTwentyRotationsFailNoRequest(t *testing.T) {
	const overlap = 2 * time.Second
	forBothKinds(t, withOverlap(v1alpha1.NewDuration(overlap)), func(s *subject) {
		token, secretName := s.await(""), s.secretName()
		app := s.Deployment("app")
		consumer := s.consume("Deployment", "app")
		s.AwaitApplied(consumer, token)

		rereading := s.KeepCalling(func() error {
			began := time.Now()
			token, err := s.ReadToken(secretName)
			// A reader that holds nothing is promised the overlap, and no longer.
			if refusal := s.db.Accepts(token); refusal != nil && time.Since(began) < overlap {
				return refusal
			}
			return err
		})
		started := map[types.UID]string{}
		keeping := s.KeepCalling(func() error {
			var pods corev1.PodList
			err := harness.Kube().List(s.Context(), &pods, client.InNamespace(s.Namespace))
			for _, pod := range pods.Items {
				if err == nil && started[pod.UID] == "" {
					started[pod.UID], err = s.ReadToken(secretName)
				}
				// A pod that ended during the request did not send it.
				if refusal := s.db.Accepts(started[pod.UID]); refusal != nil && s.Gone(&pod) != nil {
					return fmt.Errorf("pod %s: %w", pod.Name, refusal)
				}
			}
			return err
		})

		for i := range 20 {
			// Every fifth pod outlives the overlap, so that only the hold saves it.
			if i%5 == 0 {
				release := s.guard(&s.pods()[0])
				old := token
				token = s.rotate(old)
				s.outlivesOverlap(s.db, old)
				release()
			} else {
				token = s.rotate(token)
			}
			s.AwaitApplied(consumer, token)
		}
		s.settlesOn(token)
		s.Logf("%d requests by the client that rereads, %d rounds over %d pods", rereading(), keeping(), len(started))

		s.Must(harness.Refresh(s.World, app))
		s.Must(harness.Equal("rollouts: its creation, the first token and one for each rotation", app.Generation, 22))
		s.Must(harness.Equal("external name", meta.GetExternalName(s.resource()), harness.ID(token)))
	})
}

// The sandbox polls once an hour, so only a timer can do this.
func TestATokenIsRenewedOnTime(t *testing.T) {
	forBothKinds(t, func(s *settings) { s.Duration, s.RenewBefore, s.Overlap = "30s", "22s", "4s" }, func(s *subject) {
		var old string
		var first v1alpha1.OperatorTokenObservation
		s.Eventually("status is about the published token", func() error {
			old, first = s.await(""), s.resource().Status.AtProvider
			return harness.Equal("ID", first.ID, harness.ID(old))
		})
		s.Must(harness.Equal("lifetime", first.ExpiresAt.Sub(first.CreatedAt.Time), 30*time.Second))

		s.await(old)
		second := s.resource().Status.AtProvider
		s.Must(harness.Expect(!second.CreatedAt.Before(first.RenewalTime), "renewed at %s, before %s", second.CreatedAt, first.RenewalTime))

		s.Eventually("the old token is revoked", func() error { return s.db.Refuses(old) })
		revokedAfter := time.Since(first.RenewalTime.Time)
		s.Must(harness.Expect(revokedAfter > 4*time.Second, "revoked %s after the renewal time, want more than 4s for the overlap", revokedAfter))
		s.Eventually("it was revoked, and did not expire", func() error {
			revoked := strings.Join(s.Events("Revoked"), "\n")
			return harness.Expect(regexp.MustCompile(harness.ID(old)+`.*\(Replaced\)`).MatchString(revoked), "the events are %q, want %s with the cause Replaced", revoked, harness.ID(old))
		})
	})
}

func TestAChangeOfAccessRotates(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token := s.await("")
		for _, edit := range []func(*settings){
			func(t *settings) { t.User.Name += "-second" },
			func(t *settings) {
				t.Scopes = []string{"user:read", "template:read", "user:read_personal", "organization_member:read"}
			},
			func(t *settings) { t.AllowList = []string{"user:*", "organization_member:*"} },
		} {
			s.change(edit)
			token = s.await(token)
			s.settlesOn(token)
		}
		at := s.resource().Status.AtProvider
		s.Must(errors.Join(
			harness.Equal("user", at.User.Name, s.User()+"-second"),
			harness.Equal("scopes", len(at.Scopes), 4),
			harness.Equal("allow list", at.AllowList, []string{"organization_member:*", "user:*"})))
	})
}

func TestShorterTimingsBringTheRenewalForward(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old := s.await("")
		s.change(func(t *settings) { t.Duration, t.RenewBefore = "1h", "59m57s" })
		s.await(old)
		at := s.resource().Status.AtProvider
		s.Must(harness.Equal("lifetime", at.ExpiresAt.Sub(at.CreatedAt.Time), time.Hour))
	})
}

func TestSecretTemplateIsFollowedWithoutMinting(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token := s.await("")
		apply := func(template v1alpha1.SecretTemplate) {
			if s.lone != nil {
				harness.Change(s.World, s.lone, func() { s.lone.Spec.SecretTemplate = template })
			} else {
				harness.Change(s.World, s.plane, func() { s.plane.Spec.OperatorAccess.SecretTemplate = template })
			}
		}
		shows := func(want ...string) {
			s.Eventually("the Secret has the template", func() error {
				secret := s.secret()
				return harness.Equal("team, note and foreign", []string{secret.Labels["team"], secret.Annotations["example.org/note"], secret.Labels["foreign"]}, want)
			})
		}
		secret := s.secret()
		harness.Change(s.World, secret, func() { secret.Labels["foreign"] = "kept" })

		apply(v1alpha1.SecretTemplate{Labels: map[string]v1alpha1.LabelValue{"team": "a"}, Annotations: map[string]v1alpha1.AnnotationValue{"example.org/note": "b"}})
		shows("a", "b", "kept")
		apply(v1alpha1.SecretTemplate{Labels: map[string]v1alpha1.LabelValue{"team": "c"}})
		shows("c", "", "kept")
		s.Must(s.db.HasOnly(token))
	})
}

func TestALabelledCopyHoldsItsTokenAndLaterOnes(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	first := s.await("")
	copied := &corev1.Secret{ObjectMeta: w.Meta("copy"), StringData: map[string]string{"value": first}}
	copied.Labels = map[string]string{v1alpha1.LabelTokenID: harness.ID(first)}
	w.Create(copied)

	second := s.rotate(first)
	third := s.rotate(second)
	s.outlivesOverlap(db, second)
	w.Must(db.HasOnly(first, second, third))
	w.Must(harness.Equal("heldBy", s.resource().Status.AtProvider.Retiring[1].HeldBy, []string{"Secret/copy"}))

	w.Delete(copied)
	s.settlesOn(third)
}

func TestAHoldThatComesAtTheLastMomentCounts(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	secret := w.TokenSecret(tokenName, old)

	// The provider has seen no hold, and is about to delete the token's Secret.
	held := make(chan error, 1)
	var once sync.Once
	harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
		if r.Method == http.MethodDelete && r.Namespace == w.Namespace && r.Name == secret.Name {
			once.Do(func() {
				secret.Finalizers = []string{v1alpha1.HoldPrefix + "late"}
				held <- harness.Kube().Update(w.Context(), secret)
			})
		}
		return nil
	})
	token := s.rotate(old)
	w.Eventually("the hold is placed", func() error { return harness.AtLeast("attempts to delete the Secret", len(held), 1) })
	w.Must(<-held)
	s.outlivesOverlap(db, old)

	harness.Change(w, secret, func() { secret.Finalizers = nil })
	s.settlesOn(token)
}

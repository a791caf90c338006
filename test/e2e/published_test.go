package e2e

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// Whatever is published works at the URL beside it, and costs nobody else a key.

func (s *subject) publishesTogether(token, url string) error {
	data := s.secret().Data
	return errors.Join(harness.SameToken(string(data[v1alpha1.KeyToken]), token), harness.Equal("url", string(data[v1alpha1.KeyURL]), url))
}

func (s *subject) setURL(url string) {
	s.Helper()
	harness.Change(s.World, s.plane, func() { s.plane.Spec.URL = v1alpha1.URL(url) })
}

// newPlaneWithURL returns a ControlPlane that publishes its token with the URL of the database's Coder.
func newPlaneWithURL(w *harness.World, db *harness.Database) (s *subject, token string) {
	w.Helper()
	s = newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token = s.await("")
	s.setURL(db.CoderURL)
	w.Eventually("the URL is published", func() error { return s.publishesTogether(token, db.CoderURL) })
	return s, token
}

func TestAMoveWaitsForTheCoderAtURLAndRenewsMeanwhile(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s, inA := newPlaneWithURL(w, a)

	w.PointAt(b.URL)
	w.Must(harness.Contains("the message", w.AwaitPlaneReason(s.plane, v1alpha1.ReasonCoderMismatch), "any move waits"))
	s.change(func(t *settings) { t.RotateAt = harness.Now() })
	w.Eventually("the token is replaced in the old database", func() error {
		next := w.Published(s.secretName())
		return errors.Join(harness.OtherToken(next, inA), a.Accepts(next), b.HasOnly())
	})

	s.setURL(b.CoderURL)
	inB := w.AwaitPlane(s.plane, b, "")
	w.Must(errors.Join(s.publishesTogether(inB, b.CoderURL), b.Accepts(inB)))
}

func TestANewURLWaitsForItsToken(t *testing.T) {
	w := parallelWorld(t)
	a := w.A()
	s, token := newPlaneWithURL(w, a)

	w.PutSecret("next", map[string]string{"url": w.EmptyDatabase().URL})
	harness.Change(w, s.plane, func() { s.plane.Spec.Database.SecretRef.Name, s.plane.Spec.URL = "next", v1alpha1.URL(w.B().CoderURL) })
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonNotMigrated)
	w.AwaitReason(s.resource(), v1alpha1.TypeHealthy, v1alpha1.ReasonNotMigrated)
	w.Must(s.publishesTogether(token, a.CoderURL))
	w.Delete(s.secret())
	w.Eventually("the Secret is back with the URL of its token", func() error { return s.publishesTogether(token, a.CoderURL) })
}

func TestAURLThatIsEditedFirstWaitsForItsDatabase(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s, inA := newPlaneWithURL(w, a)

	s.setURL(b.CoderURL)
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonCoderMismatch)
	w.AwaitReconcile(s.resource())
	w.Must(s.publishesTogether(inA, a.CoderURL))

	w.PointAt(b.URL)
	w.Must(s.publishesTogether(w.AwaitPlane(s.plane, b, ""), b.CoderURL))
}

func TestANewURLIsTakenBackWhenAnotherCoderStartsBehindIt(t *testing.T) {
	w := parallelWorld(t)
	a := w.A()
	s, token := newPlaneWithURL(w, a)
	coderB, err := url.Parse(w.B().CoderURL)
	w.Must(err)
	var hasStarted atomic.Bool
	ingress := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, req *http.Request) {
		if !hasStarted.Load() {
			answer.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		httputil.NewSingleHostReverseProxy(coderB).ServeHTTP(answer, req)
	}))
	t.Cleanup(ingress.Close)

	s.setURL(ingress.URL)
	w.Eventually("the new URL is published", func() error { return s.publishesTogether(token, ingress.URL) })
	hasStarted.Store(true)
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonCoderMismatch)
	w.Eventually("the earlier URL is back", func() error { return s.publishesTogether(token, a.CoderURL) })
}

func TestATokenRenewsAsItWasAfterAnEditThatCoderCannotMeet(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	before := s.resource().Spec.ForProvider.TokenSettings
	for reason, edit := range map[xpv2.ConditionReason]func(*settings){
		v1alpha1.ReasonUnknownScope: func(t *settings) { t.Scopes = []string{"template:raed"} },
		v1alpha1.ReasonUnknownRole:  func(t *settings) { t.User.Name, t.User.Roles = t.User.Name+"-2", []string{"auditer"} },
	} {
		s.change(func(t *settings) {
			*t = before
			edit(t)
		})
		w.AwaitReason(s.resource(), v1alpha1.TypeHealthy, reason)
		s.change(func(t *settings) { t.RotateAt = harness.Now() })
		old := token
		w.Eventually("the token is replaced", func() error {
			token = w.Published(s.secretName())
			return errors.Join(harness.OtherToken(token, old), db.Accepts(token))
		})
		w.AwaitReason(s.resource(), v1alpha1.TypeHealthy, reason)
	}
}

func TestAPlaneRenewsUnderItsOwnConfigUntilTheNextIsGranted(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	w.Kubectl("patch", "controlplane", s.plane.Name, "--type", "merge", "--patch",
		`{"spec": {"database": null, "providerConfigRef": {"kind": "ClusterProviderConfig", "name": "not-there-yet"}}}`)
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonConfigNotFound)

	w.Kubectl("patch", "controlplane", s.plane.Name, "--type", "merge", "--patch", `{"spec": {"operatorAccess": {"token": {"rotateAt": "`+string(harness.Now())+`"}}}}`)
	w.Eventually("the token is replaced", func() error {
		next := w.Published(s.secretName())
		return errors.Join(harness.OtherToken(next, old), db.Accepts(next))
	})
}

func TestAnOldExternalNamePublishesNoRevokedToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	defer s.hold(old)()
	s.change(func(t *settings) { t.RevokeAt = harness.Now() })
	token := s.await(old)
	version := s.secret().ResourceVersion

	resource := s.resource()
	for range 3 {
		harness.Change(w, resource, func() { meta.SetExternalName(resource, harness.ID(old)) })
		w.Eventually("the external name is repaired", func() error {
			return errors.Join(harness.Refresh(w, resource), harness.Equal("external name", meta.GetExternalName(resource), harness.ID(token)))
		})
	}
	w.AwaitReconcile(&w.Publications()[0])
	w.Must(harness.Equal("the Secret's version", s.secret().ResourceVersion, version))
}

func TestKeysOfOthersStayInAPublishedSecret(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old, secret := s.await(""), s.secret()
		// The config has no url, so that key is not the provider's either.
		harness.Change(s.World, secret, func() { secret.Data["webhook-key"], secret.Data["url"] = []byte("theirs"), []byte("theirs") })
		hasOnlyTheirs := func() error {
			left := harness.Get[corev1.Secret](s.World, secret.Name)
			return errors.Join(harness.Equal("keys", slices.Sorted(maps.Keys(left.Data)), []string{"url", "webhook-key"}), harness.Equal("owners", len(left.OwnerReferences), 0))
		}
		s.rotate(old)
		s.Must(harness.Equal("their key", string(s.secret().Data["webhook-key"]), "theirs"))

		s.rename("elsewhere")
		s.Eventually("the provider's keys leave the old Secret", hasOnlyTheirs)
		s.rename(v1alpha1.ObjectName(secret.Name))
		s.Eventually("they come back with its name", func() error { return s.db.Accepts(s.Published(secret.Name)) })

		s.Delete(s.object(), client.PropagationPolicy(metav1.DeletePropagationForeground))
		s.Eventually("they go with their resource", hasOnlyTheirs)
	})
}

func TestAHugeKeyInATemplateIsReported(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	resource := w.Token("lone", func(t *v1alpha1.OperatorToken) {
		t.Spec.SecretTemplate.Data = map[string]v1alpha1.DataTemplate{strings.Repeat("k", 900_000): "x"}
	})
	message := w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonInvalidTemplate)
	w.Must(errors.Join(harness.Contains("the message", message, "at most 253"), db.Accepts(w.Published(resource.Name))))
	harness.Change(w, resource, func() { resource.Spec.SecretTemplate.Data = nil })
}

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about clusters that refuse or change the provider's writes.

func mintEvents(w *harness.World) int { return len(w.Events("Minted")) }

func TestAFullQuotaIsNamedAndCostsOneToken(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db := w.A()
		w.PointAt(db.URL)
		free := w.FillQuota()
		var dryRuns atomic.Int32
		harness.Tap(w, func(r harness.Request, _ func() int) *kerrors.StatusError {
			if r.Namespace == w.Namespace && r.Method == http.MethodPost && r.Resource == "secrets" && bytes.Contains(r.Body, []byte("-0000000000")) {
				dryRuns.Add(1)
			}
			return nil
		})

		s := create(db, db.URL, withOverlap(shortOverlap))
		s.awaitHealthy(v1alpha1.ReasonKubernetesRefused, "exceeded quota")
		if s.plane != nil {
			w.Must(harness.Contains("the message about access", w.AwaitPlaneReason(s.plane, v1alpha1.ReasonKubernetesRefused), "exceeded quota"))
		}
		w.Eventually("the provider has tried again, and has warned once", func() error {
			return errors.Join(harness.AtLeast("dry runs", dryRuns.Load(), 2),
				harness.Equal("warnings", w.Warnings(s.object()), map[string]int{"KubernetesRefused": 1}))
		})
		w.Must(errors.Join(harness.Equal("mints", mintEvents(w), 1), db.HasOnly()))

		free()
		s.settlesOn(s.await(""))
		s.awaitHealthy(xpv2.ReasonAvailable, "")
	})
}

func TestARefusedRotationLeavesTheTokenWorking(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old := s.await("")
		end := s.AdmitSecrets(func(secret *corev1.Secret, _ bool) error {
			if secret.Labels[v1alpha1.LabelRole] != v1alpha1.RolePublished {
				return nil
			}
			// The search for secrets fails the run if this reaches a condition, an event or the log.
			return fmt.Errorf("request %s may not publish %s", uuid.NewString(), secret.Data[v1alpha1.KeyToken])
		})
		s.change(func(t *settings) { t.RotateAt = harness.Now() })
		s.awaitHealthy(v1alpha1.ReasonKubernetesRefused, "may not publish")
		s.staysValid(s.db, old)

		resource := s.resource()
		oldExpiry := harness.Value[time.Time](s.db, `SELECT expires_at FROM api_keys WHERE id = $1`, harness.ID(old))
		m, err := harness.Scrape("PROVIDER")
		expiry, _ := m.Sum("provider_coder_token_expiry_timestamp_seconds{", `"`+s.Namespace+`"`, `"`+resource.Name+`"`)
		s.Must(errors.Join(err, harness.Equal("the expiry in the metrics", int64(expiry), oldExpiry.Unix())))

		end()
		s.settlesOn(s.await(old))
	})
}

func TestTemplateLabelsSatisfyAPolicy(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.AdmitSecrets(func(secret *corev1.Secret, _ bool) error {
		return harness.Expect(secret.Labels["team"] == "a", "the label team is required")
	})
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	s.awaitHealthy(v1alpha1.ReasonKubernetesRefused, "the label team is required")
	harness.Change(w, s.plane, func() {
		s.plane.Spec.OperatorAccess.SecretTemplate.Labels = map[string]v1alpha1.LabelValue{"team": "a"}
	})
	s.settlesOn(s.rotate(s.await("")))
	s.awaitHealthy(xpv2.ReasonAvailable, "")
}

func TestAWebhookThatMakesSecretsImmutableCostsOneCreationForEachToken(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		w.AdmitSecrets(func(secret *corev1.Secret, _ bool) error {
			secret.Immutable = new(true)
			return nil
		})
		// A watch counts what is stored. The webhook also sees a creation that is tried again
		// before the provider's cache has the Secret, and that the API server then refuses.
		var writes atomic.Int32
		w.Must(harness.Follow(w.TB.Context(), &corev1.SecretList{}, func(change watch.EventType, _ client.Object) {
			if change != watch.Deleted {
				writes.Add(1)
			}
		}, client.InNamespace(w.Namespace), client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RolePublished}))
		db := w.A()
		s := create(db, db.URL, withOverlap(shortOverlap))
		s.settlesOn(s.rotate(s.await("")))
		s.AwaitReconcile(s.resource())
		w.Eventually("the watch has both tokens", func() error { return harness.AtLeast("writes", writes.Load(), 2) })
		w.Must(errors.Join(harness.Equal("writes of the published Secret", writes.Load(), 2), harness.HasReason(s.healthy(), xpv2.ReasonAvailable)))
	})
}

func TestAWebhookThatChangesTheContentIsReported(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		w.AdmitSecrets(func(secret *corev1.Secret, _ bool) error {
			if secret.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished {
				secret.Data[v1alpha1.KeyDeploymentID] = []byte("by a webhook")
			}
			return nil
		})
		db := w.A()
		s := create(db, db.URL, withOverlap(shortOverlap))
		s.awaitHealthy(v1alpha1.ReasonContested, "mutating webhook")
		s.settlesOn(s.rotate(s.await("")))
	})
}

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func (s *subject) revokedThrough() v1alpha1.Time {
	through := s.resource().Status.AtProvider.RevokedThrough
	if s.plane != nil {
		s.Must(harness.Refresh(s.World, s.plane))
		through = s.plane.Status.RevokedThrough
	}
	if through == nil {
		return ""
	}
	return v1alpha1.NewTime(through.Time)
}

func TestRevokeAtCutsOffAHeldToken(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		first := s.await("")
		s.hold(first)
		second := s.rotate(first)

		at := harness.Now()
		s.change(func(t *settings) { t.RevokeAt = at })
		s.Eventually("both are refused", func() error { return errors.Join(s.db.Refuses(first), s.db.Refuses(second)) })
		token := s.await(second)
		s.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })

		s.change(func(t *settings) { t.RevokeAt = "" })
		s.Eventually("the OperatorToken has lost the field", func() error { return harness.Equal("revokeAt", s.resource().Spec.ForProvider.RevokeAt, "") })
		s.AwaitReconcile(s.resource())
		s.Must(errors.Join(s.db.HasOnly(token), harness.Equal("revokedThrough", s.revokedThrough(), at)))
	})
}

func TestRevokedThroughWaitsForARetiringDatabase(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.Database(), w.B()
	toA := w.Proxy(a)
	s := newPlane(w, a, toA.URL, withOverlap("1h"))
	inA := s.await("")
	inB := s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRetiring, "")

	toA.Down()
	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt = at })
	s.settlesOn(s.await(inB))
	s.awaitState(a, controlplane.DatabaseRetiring, "cannot revoke token "+harness.ID(inA))
	w.Must(errors.Join(a.Accepts(inA), harness.Equal("revokedThrough", s.revokedThrough(), "")))

	// The field is gone before A is back.
	s.change(func(t *settings) { t.RevokeAt = "" })
	toA.PointTo(a)
	w.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
	w.Must(a.Refuses(inA))
}

func TestATokenRevokedInCoderIsReplaced(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		token := s.await("")
		for _, revoke := range []func(id string){
			func(id string) { s.db.Exec(`DELETE FROM api_keys WHERE id = $1`, id) },
			func(id string) {
				s.db.Exec(`UPDATE api_keys SET expires_at = now() - interval '2 hours' WHERE id = $1`, id)
			},
			func(id string) {
				status, body, err := s.db.Call(http.MethodDelete, "/api/v2/users/me/keys/"+id, token, "")
				s.Must(errors.Join(err, harness.Expect(status == http.StatusNoContent, "Coder answers %d: %s", status, body)))
			},
		} {
			old := token
			revoke(harness.ID(old))
			token = s.await(old)
			s.settlesOn(token)
			s.Must(s.db.Refuses(old))
		}
	})
}

func TestASuspendedUserIsReportedAndNotReactivated(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token := s.await("")
		s.db.Exec(`UPDATE users SET status = 'suspended' WHERE username = $1`, s.User())
		s.AwaitReason(s.resource(), xpv2.TypeReady, v1alpha1.ReasonUserSuspended)
		if s.plane != nil {
			s.AwaitPlaneReason(s.plane, v1alpha1.ReasonUserSuspended)
		}
		at := harness.Now()
		s.change(func(t *settings) { t.RotateAt = at })
		s.Eventually("the OperatorToken has the field", func() error { return harness.Equal("rotateAt", s.resource().Spec.ForProvider.RotateAt, at) })
		s.awaitReconcileAfter(at)
		s.Must(errors.Join(s.db.HasOnly(token), s.db.Refuses(token)))

		s.db.Exec(`UPDATE users SET status = 'active' WHERE username = $1`, s.User())
		s.settlesOn(s.await(token))
	})
}

func deleteSecretsWithRole(s *subject, role string) error {
	return harness.Kube().DeleteAllOf(s.Context(), &corev1.Secret{}, client.InNamespace(s.Namespace), client.MatchingLabels{v1alpha1.LabelRole: role})
}

func TestMintsAreRateLimited(t *testing.T) {
	t.Parallel()
	// Each case makes the provider want a new token all the time, until stop is called.
	for why, provoke := range map[xpv2.ConditionReason]func(s *subject) (stop func() int){
		v1alpha1.ReasonRenewsTooOften: func(s *subject) func() int {
			s.change(func(t *settings) { t.Duration, t.RenewBefore = "1h", "59m59s900ms" })
			s.Eventually("the burst is used up", func() error { return harness.AtLeast("rows", len(s.db.Rows()), plan.MintBurst) })
			return func() int { return 0 }
		},
		v1alpha1.ReasonMintLimited: func(s *subject) func() int {
			return s.KeepCalling(func() error { return deleteSecretsWithRole(s, v1alpha1.RoleToken) })
		},
	} {
		t.Run(string(why), func(t *testing.T) {
			w := parallelWorld(t)
			db, began := w.A(), time.Now()
			s := newLone(w, db, db.URL, withOverlap("1h"))
			first := s.await("")

			stop := provoke(s)
			s.awaitHealthy(why, "")
			limited := len(db.Rows())
			w.Eventually("it mints again, at the slower pace", func() error { return harness.AtLeast("rows", len(db.Rows()), limited+1) })
			stop()

			rows, allowed := len(db.Rows()), plan.MintBurst+int(time.Since(began)/plan.MintInterval)
			w.Must(errors.Join(harness.Expect(rows <= allowed, "%d rows, and the limit allows %d", rows, allowed), db.Accepts(first), db.Accepts(s.await(""))))
		})
	}
}

func TestAFightOverThePublishedSecretIsReportedAndMintsNothing(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(s *subject) error{
		"Deleted": func(s *subject) error { return deleteSecretsWithRole(s, v1alpha1.RolePublished) },
		"Overwritten": func(s *subject) error {
			patch := fmt.Appendf(nil, `{"stringData": {"token": %q}}`, coder.GenerateKey().Reveal())
			return harness.Kube().Patch(s.Context(), &corev1.Secret{ObjectMeta: s.Meta(tokenName)}, client.RawPatch(types.MergePatchType, patch))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			s := newLone(w, db, db.URL, withOverlap("1h"))
			token := s.await("")
			for range backoff.Repairs.Burst + 1 {
				w.Must(damage(s))
				w.Eventually("the same token is back", func() error { return harness.SameToken(w.Published(tokenName), token) })
			}
			s.awaitHealthy(v1alpha1.ReasonContested, fmt.Sprintf("Secret %q", tokenName))
			w.Must(errors.Join(db.HasOnly(token), db.Accepts(token)))
		})
	}
}

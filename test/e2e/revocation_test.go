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
	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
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
		s.Within(10*time.Second, "both are refused", func() error { return errors.Join(s.db.Refuses(first), s.db.Refuses(second)) })
		token := s.await(second)
		s.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })

		s.change(func(t *settings) { t.RevokeAt = "" })
		s.Throughout(pastOverlap, "taking the field away undoes nothing", func() error {
			return errors.Join(s.db.HasOnly(token), harness.Equal("revokedThrough", s.revokedThrough(), at))
		})
	})
}

func TestRevokedThroughWaitsForARetiringDatabase(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	toA := w.Proxy(a)
	s := newPlane(w, a, toA.URL, withOverlap("1h"))
	inA := s.await("")
	inB := s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRetiring, "")

	toA.Down()
	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt = at })
	s.settlesOn(s.await(inB))
	s.awaitState(a, controlplane.DatabaseRevoking, "cannot revoke token "+harness.ID(inA))
	w.Must(errors.Join(a.Accepts(inA), harness.Equal("revokedThrough", s.revokedThrough(), "")))

	// The field is gone before A is back.
	s.change(func(t *settings) { t.RevokeAt = "" })
	toA.LeadTo(a)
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
		s.change(func(t *settings) { t.RotateAt = harness.Now() })
		s.Throughout(pastOverlap, "nothing is minted or reactivated", func() error {
			return errors.Join(s.db.HasOnly(token), s.db.Refuses(token))
		})

		s.db.Exec(`UPDATE users SET status = 'active' WHERE username = $1`, s.User())
		s.settlesOn(s.await(token))
	})
}

func TestNothingMakesItMintWithoutBound(t *testing.T) {
	t.Parallel()
	const span = 10 * time.Second
	limit := int((plan.MintCredit+span)/plan.MintCost) + 1
	deleteAll := func(role string) func(s *subject) error {
		return func(s *subject) error {
			return harness.Kube().DeleteAllOf(s.Context(), &corev1.Secret{}, client.InNamespace(s.Namespace), client.MatchingLabels{v1alpha1.LabelRole: role})
		}
	}
	cases := map[string]struct {
		edit func(*settings)
		// fight is called again and again.
		fight              func(s *subject) error
		minMints, maxMints int
	}{
		"RenewBeforeAlmostDuration": {
			edit:  func(t *settings) { t.Duration, t.RenewBefore, t.Overlap = "1h", "59m59s900ms", "1h" },
			fight: func(*subject) error { return nil }, minMints: 2, maxMints: limit,
		},
		"TokenSecretsDeleted":    {edit: withOverlap("1h"), fight: deleteAll(v1alpha1.RoleToken), minMints: 2, maxMints: limit},
		"PublishedSecretDeleted": {edit: withOverlap("1h"), fight: deleteAll(v1alpha1.RolePublished), minMints: 1, maxMints: 1},
		"PublishedSecretOverwritten": {edit: withOverlap("1h"), minMints: 1, maxMints: 1, fight: func(s *subject) error {
			patch := fmt.Appendf(nil, `{"stringData": {"token": %q}}`, apikey.Generate().Reveal())
			return harness.Kube().Patch(s.Context(), &corev1.Secret{ObjectMeta: s.Meta(tokenName)}, client.RawPatch(types.MergePatchType, patch))
		}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			s := newLone(w, db, db.URL, withOverlap("1h"))
			first := s.await("")
			s.change(tc.edit)
			stop := keepCalling(w, func() error { return tc.fight(s) })
			w.Throughout(span, "the rows are bounded, and the first token lives", func() error {
				return errors.Join(harness.Expect(len(db.Rows()) <= tc.maxMints, "%d rows", len(db.Rows())), db.Accepts(first))
			})
			stop()
			w.Must(harness.Expect(len(db.Rows()) >= tc.minMints, "only %d rows, so nothing was put to the test", len(db.Rows())))
			w.Must(db.Accepts(s.await("")))
		})
	}
}

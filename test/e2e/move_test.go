package e2e

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestReadinessIsFalseWhileTheDatabaseMoves(t *testing.T) {
	w := parallelWorld(t)
	h := checkHistory(w)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	old, before := s.await(""), s.secret()
	retiring := s.resource()

	token := s.moveTo(b)
	w.Must(errors.Join(b.Accepts(token), a.Accepts(old), harness.Equal("the Secret's UID", s.secret().UID, before.UID)))
	s.awaitState(a, controlplane.DatabaseRetiring, "token "+harness.ID(old)+" is revoked after")
	w.Must(harness.Equal("readiness", h.readiness(), []string{"not ready", a.DeploymentID, "not ready", b.DeploymentID}))

	s.change(withOverlap(shortOverlap))
	w.Eventually("the old OperatorToken is collected", func() error { return errors.Join(w.Gone(retiring), harness.Equal("databases", len(s.databases()), 1)) })
	w.Must(errors.Join(a.Refuses(old), a.HasOnly(), b.HasOnly(token), harness.Equal("warnings", w.Events(string(v1alpha1.ReasonDeploymentMismatch)), nil)))
}

func TestNothingIsMintedUntilNotReadyIsStored(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	old := s.await("")

	var refused atomic.Int32
	end := harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
		if r.Namespace == w.Namespace && r.Resource == "controlplanes/status" {
			refused.Add(1)
			return serverError()
		}
		return nil
	})
	w.PointAt(b.URL)
	w.Eventually("the config has found the new database", func() error {
		return harness.Equal("deployment", harness.Get[v1alpha1.ProviderConfig](w, harness.PlaneName).Status.DeploymentID, b.DeploymentID)
	})
	// Each refusal ends a pass of Crossplane. The first may have begun earlier.
	for range 3 {
		before := refused.Load()
		w.Poke(s.plane)
		w.Eventually("status is tried again", func() error { return harness.AtLeast("refused writes", refused.Load(), before+1) })
	}
	s.staysValid(a, old)
	w.Must(errors.Join(b.HasOnly(), harness.Equal("OperatorTokens", len(w.Tokens()), 1)))

	end()
	s.settlesOn(s.moveTo(b))
	w.Eventually("the old token is revoked", func() error { return a.Refuses(old) })
}

func TestWithVerifyURLTheOldTokenStaysUntilCoderHasMoved(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b, address := w.Database(), w.Database(), harness.FreeAddress()
	stop := a.Serve(address)
	w.PointAt(a.URL)
	s := &subject{World: w, db: a, plane: w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.URL, cp.Spec.VerifyURL, cp.Spec.OperatorAccess.Token.Overlap = "https://coder.example.org", v1alpha1.URL(a.CoderURL), shortOverlap
	})}
	old := s.await("")
	w.Must(harness.Equal("CODER_URL", string(s.secret().Data[v1alpha1.KeyCoderURL]), "https://coder.example.org"))

	w.PointAt(b.URL)
	expiry := s.resource().Status.AtProvider.ExpiresAt.UTC().Format(time.RFC3339)
	connectionAwaitPlane(w, s.plane, v1alpha1.ReasonCoderMismatch, "the published token expires at "+expiry)
	s.staysValid(a, w.Published(harness.PlaneSecret))
	w.Must(errors.Join(b.HasOnly(), harness.Equal("OperatorTokens", len(w.Tokens()), 1), harness.Equal("retiring", s.resource().Status.AtProvider.Retiring, nil)))

	stop()
	b.Serve(address)
	s.settlesOn(s.moveTo(b))
	w.Eventually("the old token is revoked", func() error { return a.Refuses(old) })
}

func TestAHoldKeepsTheOldDatabasesTokenThroughAMove(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	old := s.await("")
	app := s.Deployment("app")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, old)
	s.pause(app, true)

	token := s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRetiring, "is held by "+holderOf(c))
	s.outlivesOverlap(a, old)

	s.pause(app, false)
	s.AwaitApplied(c, token)
	w.Eventually("the old token is revoked", func() error { return errors.Join(a.Refuses(old), harness.Equal("databases", len(s.databases()), 1)) })
}

func TestAConsumerAddedDuringAMoveHoldsTheOldDatabasesToken(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	old := s.await("")
	app := s.Deployment("app")
	w.Eventually("a pod runs with A's token", func() error { return harness.Equal("pods", len(s.pods()), 1) })
	s.pause(app, true)

	token := s.moveTo(b)
	c := s.consume("Deployment", "app")
	s.awaitState(a, controlplane.DatabaseRetiring, "is held by "+holderOf(c))
	s.change(withOverlap(shortOverlap))
	s.outlivesOverlap(a, old)

	s.pause(app, false)
	s.AwaitApplied(c, token)
	w.Eventually("the old token is revoked", func() error { return a.Refuses(old) })
}

func TestEveryEarlierDatabaseIsRemembered(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b, c := w.A(), w.B(), w.Database()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	inA, inB, inC := s.await(""), s.moveTo(b), s.moveTo(c)
	s.awaitState(a, controlplane.DatabaseRetiring, "")
	s.awaitState(b, controlplane.DatabaseRetiring, "")
	w.Must(errors.Join(a.Accepts(inA), b.Accepts(inB)))

	s.change(withOverlap(shortOverlap))
	w.Eventually("both are revoked", func() error {
		return errors.Join(a.HasOnly(), b.HasOnly(), c.HasOnly(inC), harness.Equal("databases", len(s.databases()), 1))
	})
}

func TestMovingBackTakesUpTheOldToken(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	inA := s.await("")
	s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRetiring, "revoked after")

	w.Must(harness.SameToken(s.moveTo(a), inA))
	s.change(withOverlap(shortOverlap))
	w.Eventually("B's token is revoked", func() error { return b.HasOnly() })
	s.staysValid(a, inA)
}

func TestMovingBackWhileTheOldTokenTerminates(t *testing.T) {
	w := parallelWorld(t)
	checkHistory(w)
	a, b := w.Database(), w.B()
	toA := w.Proxy(a)
	s := newPlane(w, a, toA.URL, withOverlap(shortOverlap))
	old := s.await("")
	toA.Down()
	s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRevoking, "cannot revoke token")

	// A is back under another address, and its OperatorToken is still there.
	s.settlesOn(s.moveTo(a))
	w.Eventually("the others are revoked", func() error { return errors.Join(a.Refuses(old), b.HasOnly()) })
}

func TestADatabaseThatIsDownDuringTheMoveIsRevokedWhenItReturns(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*harness.Proxy){"Down": (*harness.Proxy).Down, "Hanging": (*harness.Proxy).Hang} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			checkHistory(w)
			a, b := w.Database(), w.B()
			toA := w.Proxy(a)
			s := newPlane(w, a, toA.URL, withOverlap(shortOverlap))
			old := s.await("")

			fail(toA)
			token := s.moveTo(b)
			w.Must(b.Accepts(token))
			s.awaitState(a, controlplane.DatabaseRevoking, "cannot revoke token "+harness.ID(old))
			s.settlesOn(s.rotate(token))
			w.Must(a.Accepts(old))

			toA.PointTo(a)
			w.Eventually("the old token is revoked", func() error { return errors.Join(a.Refuses(old), harness.Equal("databases", len(s.databases()), 1)) })
		})
	}
}

func TestADeadDatabaseIsGivenUpWhenItsTokensHaveExpired(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	toDB := w.Proxy(db)
	s := newLone(w, db, toDB.URL, func(t *settings) { t.Duration = "30s" })
	token := s.await("")
	toDB.Down()
	w.Delete(s.lone)
	w.AwaitReason(s.lone, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)
	w.Eventually("the resource is gone", func() error { return w.Gone(s.lone) })
	w.Must(db.Refuses(token))
	// Coder would purge the expired row.
	db.Exec(`DELETE FROM api_keys`)
}

func TestRenamingTheSecretMintsNothing(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		checkHistory(s.World)
		token, oldName := s.await(""), s.secretName()
		s.rename("renamed")
		s.Eventually("the new name has the token", func() error { return harness.SameToken(s.Published("renamed"), token) })
		s.Must(s.db.HasOnly(token))

		// Readers of the old name are served until its overlap is over.
		token = s.rotate(token)
		s.Eventually("the old name follows", func() error { return harness.SameToken(s.Published(oldName), token) })
		s.change(withOverlap(shortOverlap))
		s.Eventually("the old name goes", func() error { return s.Gone(&corev1.Secret{ObjectMeta: s.Meta(oldName)}) })
		s.settlesOn(token)
		if s.plane != nil {
			s.Must(harness.Equal("the name in status", s.plane.Status.OperatorTokenSecretRef.Name, "renamed"))
		}
	})
}

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/google/uuid"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestANewPasswordOrHostNameMintsNothing(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db, role := w.A(), w.User()
		login := func(verb, host string) string {
			password := uuid.NewString()
			db.Exec(fmt.Sprintf("%s ROLE %s LOGIN SUPERUSER PASSWORD '%s'", verb, role, password))
			return fmt.Sprintf("postgres://%s:%s@%s:5432/%s?sslmode=disable", role, password, host, db.Name)
		}
		s := create(db, login("CREATE", "127.0.0.1"), withOverlap(shortOverlap))
		token := s.await("")
		for _, host := range []string{"127.0.0.1", "localhost"} {
			seen := s.resource().Status.AtProvider.ObservedConnection
			w.PointAt(login("ALTER", host))
			w.Eventually("the new connection is in use", func() error {
				return harness.Expect(s.resource().Status.AtProvider.ObservedConnection != seen, "observedConnection is still %q, want another", seen)
			})
			w.Must(harness.SameToken(s.await(""), token))
		}
		w.Must(db.HasOnly(token))

		// The first address has an old password now, and must not stand in the way.
		db.Exec(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = $1`, role)
		s.settlesOn(s.rotate(token))

		// Nothing shows that it is the same database, so the first token is owed there until the user says so.
		s.awaitHealthy(v1alpha1.ReasonRevocationPending, "retiredAddresses")
		retired := &v1alpha1.Addresses{"127.0.0.1:5432/" + db.Name}
		if s.plane != nil {
			harness.Change(w, s.plane, func() { s.plane.Spec.Database.RetiredAddresses = retired })
		} else {
			config := harness.Get[v1alpha1.ProviderConfig](w, harness.ConfigName)
			harness.Change(w, config, func() { config.Spec.Database.RetiredAddresses = retired })
		}
		w.Eventually("the record gives the address up", func() error { return harness.Equal("endpoints", len(w.Records()[0].Endpoints), 1) })
		s.awaitHealthy(xpv2.ReasonAvailable, "")
	})
}

// twin returns another deployment that has the very same rows.
func twin(w *harness.World, db *harness.Database) *harness.Database {
	other := w.EmptyDatabase()
	other.Load(db.Dump())
	other.DeploymentID = uuid.NewString()
	other.Exec(`UPDATE site_configs SET value = $1 WHERE key = 'deployment_id'`, other.DeploymentID)
	return other
}

func TestTheSameURLPointingElsewhereDeletesNothingThere(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	s := newLone(w, db, proxy.URL, withOverlap(shortOverlap))
	token := s.await("")
	other := twin(w, db)

	proxy.PointTo(other)
	w.AwaitReason(s.lone, xpv2.TypeReady, v1alpha1.ReasonDeploymentMismatch)
	// The config revokes what a resource owes, so it must not take the copy for that resource's token.
	w.Eventually("the config lists the copy as nobody's", func() error {
		keys := harness.Get[v1alpha1.ProviderConfig](w, harness.ConfigName).Status.Keys
		return harness.Expect(len(keys) == 1 && keys[0].State == v1alpha1.KeyUnmanaged, "it lists %+v, want one unmanaged token", keys)
	})
	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt = at })
	w.AwaitReason(s.lone, v1alpha1.TypeHealthy, v1alpha1.ReasonDeploymentMismatch)
	s.awaitReconcileAfter(at)
	w.Must(other.HasOnly(token))
	w.Delete(s.lone)
	w.AwaitReason(s.lone, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)

	proxy.PointTo(db)
	w.Eventually("the resource is gone", func() error { return w.Gone(s.lone) })
	w.Must(errors.Join(db.HasOnly(), other.HasOnly(token)))
}

func TestASwitchBetweenObserveAndDeleteDeletesNothing(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	s := newLone(w, db, proxy.URL, withOverlap(shortOverlap))
	token := s.await("")
	other := twin(w, db)

	// Observe only reads, so the first transaction that may write is Delete's. The
	// provider repeats it on a new session, which leads to the other deployment.
	var switched atomic.Bool
	proxy.Intercept(func(sql string) harness.Fault {
		if strings.Contains(sql, "READ WRITE") && !switched.Swap(true) {
			proxy.PointTo(other)
			return harness.Refuse
		}
		return harness.Pass
	})
	w.Delete(s.lone)
	w.Eventually("the deletion waits", func() error {
		err := errors.Join(harness.Refresh(w, s.lone), other.HasOnly(token))
		message := s.lone.GetCondition(v1alpha1.TypeHealthy).Message
		return errors.Join(err, harness.Contains("the message", message, other.DeploymentID))
	})
	w.Must(errors.Join(harness.Equal("whether the database was switched", switched.Load(), true), db.HasOnly(token)))
}

func TestAfterAMoveToARestoredDumpTheTokenDiesInBothCopies(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		original := w.Database()
		s := create(original, original.URL, withOverlap(shortOverlap))
		old := s.await("")
		restored := w.Restore(original.Dump())

		w.PointAt(restored.URL)
		w.Eventually("both addresses are remembered", func() error { return harness.Equal("endpoints", len(w.Records()[0].Endpoints), 2) })
		s.db = restored
		w.Must(errors.Join(harness.SameToken(s.await(""), old), restored.Accepts(old)))

		s.settlesOn(s.rotate(old))
		w.Eventually("the original is cleaned up and forgotten", func() error {
			return errors.Join(original.HasOnly(), harness.Equal("endpoints", len(w.Records()[0].Endpoints), 1))
		})
	})
}

func TestAMoveToAnOlderDumpKeepsTheTokenInTheOriginalForItsOverlap(t *testing.T) {
	w := parallelWorld(t)
	original := w.Database()
	restored := w.Restore(original.Dump())
	s := newLone(w, original, original.URL, withOverlap("1h"))
	old := s.await("")

	s.db = restored
	w.PointAt(restored.URL)
	s.settlesOn(s.await(old))
	s.staysValid(original, old)
	s.change(withOverlap(shortOverlap))
	w.Eventually("the old token is revoked", func() error { return original.HasOnly() })
}

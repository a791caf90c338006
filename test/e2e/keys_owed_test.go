package e2e

import (
	"crypto/rand"
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about what must not make the provider forget a key that it owes, or hide it.

func TestAnOwedTokenStaysOwedAndShown(t *testing.T) {
	t.Parallel()
	setPolicies := func(policies v1alpha1.ManagementPolicies) func(*team) {
		return func(t *team) { t.setPolicies(policies) }
	}
	for name, then := range map[string]func(*team){
		"Paused":       func(t *team) { setPaused(t.World, t.lone, true) },
		"OnlyObserves": setPolicies(v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve}),
		"GrantedAgain": func(t *team) { grantsSet(t.World, t.config, grantOfRoles(t.World, "auditor")) },
		"AnotherUser":  func(t *team) { t.change(func(s *settings) { s.User.Name += "-next" }) },
		"DeletedWithoutDelete": func(t *team) {
			t.setPolicies(allButDelete)
			t.Delete(t.lone)
		},
		"RemovedByForce": func(t *team) { removeByForce(t.World, t.lone) },
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.Database()
			proxy := w.Proxy(db)
			team := newTeam(w, db, proxy.URL)
			proxy.Down()
			team.withdraw()
			team.awaitHealthy(v1alpha1.ReasonRevocationPending, harness.ID(team.token))
			awaitEvent(w, string(v1alpha1.ReasonRevocationPending), harness.ID(team.token))

			then(team)
			if isGone := name == "DeletedWithoutDelete" || name == "RemovedByForce"; isGone {
				awaitConfigHealth(w, team.config, v1alpha1.ReasonRevocationPending, harness.ID(team.token))
			} else {
				w.AwaitReconcile(team.lone)
				team.awaitHealthy(v1alpha1.ReasonRevocationPending, harness.ID(team.token))
				w.Cleanup(func() {
					setPaused(w, team.lone, false)
					team.setPolicies(nil)
				})
			}
			// One for the token, and one for the other keys of its user.
			awaitPendingInMetric(w, 2)

			proxy.PointTo(db)
			awaitRevoked(w, db, team.token)
			awaitPendingInMetric(w, 0)
		})
	}
}

func TestARestoredDumpBringsNothingBack(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	team := newTeam(w, db, db.URL)
	deleted := w.Token("deleted", harness.Using(team.config), withRoles("auditor"))
	ofDeleted, session := w.AwaitToken(deleted, ""), db.AddOtherKey(w.User())
	dump := db.Dump("--data-only", "--disable-triggers", "--table=api_keys")

	w.Delete(deleted)
	team.change(func(t *settings) { t.RevokeAt = harness.Now() })
	token := team.await(team.token)
	awaitRevoked(w, db, ofDeleted, session, team.token)
	w.Eventually("the deleted resource's record is gone", func() error { return harness.Equal("records", len(w.Records()), 1) })

	db.Load("DELETE FROM api_keys WHERE id <> '" + harness.ID(token) + "';\nUPDATE users SET rbac_roles = '{owner}' WHERE username = '" + w.User() + "';\n" + dump)
	awaitRevoked(w, db, ofDeleted, session, team.token)
	awaitRoles(w, db, w.User(), "auditor")
	w.Must(db.Accepts(token))
}

func TestRolesBeyondAGrantThatCannotBeTakenEndTheToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	team := newTeam(w, db, db.NewLogin().GrantAsReleased().URL())
	db.Exec(`UPDATE users SET rbac_roles = '{owner}' WHERE username = $1`, w.User())
	awaitRevoked(w, db, team.token)
	team.awaitHealthy(v1alpha1.ReasonMissingPrivilege, "rbac_roles")
}

func TestAWithdrawalUsesTheConfigsNewLogin(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	first := db.NewLogin().Grant()
	team := newTeam(w, db, first.URL())

	first.SetPassword(rand.Text())
	db.Exec(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = $1`, first.Name)
	w.PutSecret("next", map[string]string{"url": db.NewLogin().Grant().URL()})
	harness.Change(w, team.config, func() { team.config.Spec.Database.SecretRef.Name, team.config.Spec.Grants = "next", nil })
	awaitRevoked(w, db, team.token)
}

func TestADeletionLeavesAnEarlierAddressOwed(t *testing.T) {
	w := parallelWorld(t)
	earlier := w.Database()
	toEarlier := w.Proxy(earlier)
	s := newLone(w, earlier, toEarlier.URL, withOverlap("1h"))
	token, config := s.await(""), harness.Get[v1alpha1.ProviderConfig](w, harness.ConfigName)
	later := w.Restore(earlier.Dump())
	w.PointAt(later.URL)
	w.Eventually("the record has both addresses", func() error { return harness.Equal("endpoints", len(w.Records()[0].Endpoints), 2) })

	toEarlier.Down()
	w.Delete(s.lone)
	w.Eventually("the resource is gone", func() error { return w.Gone(s.lone) })
	w.Must(errors.Join(later.Refuses(token), earlier.Accepts(token)))
	awaitConfigHealth(w, config, v1alpha1.ReasonRevocationPending, harness.ID(token))

	toEarlier.PointTo(earlier)
	w.Eventually("nothing is left", w.NoTokenLeft)
	awaitConfigHealth(w, config, xpv2.ReasonAvailable, "")
	w.Must(harness.Equal("warnings of abandoned tokens", w.Events("Abandoned"), nil))
}

func TestRowSecurityConfirmsNothing(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.NewLogin().Grant().URL(), withOverlap("1h"))
	token := s.await("")

	db.Exec(`ALTER TABLE api_keys ENABLE ROW LEVEL SECURITY`)
	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt = at })
	s.awaitHealthy(v1alpha1.ReasonRevocationPending, "BYPASSRLS")
	w.Must(errors.Join(db.Accepts(token), harness.Equal("revokedThrough", s.revokedThrough(), "")))

	db.Exec(`ALTER TABLE api_keys DISABLE ROW LEVEL SECURITY`)
	w.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
	w.Must(db.Refuses(token))
}

package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about the keys that are not a resource's own tokens.

func TestOffboardingEndsEveryKeyAndRoleEvenUnderKeep(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	team := newTeam(w, db, db.URL)
	team.change(func(t *settings) { t.OtherKeys = v1alpha1.OtherKeysKeep })
	session, workspace := db.AddOtherKey(w.User()), addWorkspaceKey(db, w.User())

	team.withdraw()
	awaitRevoked(w, db, team.token, session, workspace)
	awaitRoles(w, db, w.User())

	// It comes back with other roles than it had.
	harness.Change(w, team.lone, func() { withRoles("template-admin")(team.lone) })
	grantsSet(w, team.config, grantOfRoles(w, "template-admin"))
	w.Must(db.Accepts(team.await(team.token)))
	awaitRoles(w, db, w.User(), "template-admin")
}

func TestATeamWhoseResourceIsGoneIsStillOffboarded(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	team := newTeam(w, db, db.URL)
	session, workspace := db.AddOtherKey(w.User()), addWorkspaceKey(db, w.User())

	w.Delete(team.lone)
	w.Eventually("the resource and its record are gone", w.NoTokenLeft)
	w.Must(errors.Join(db.Refuses(session), db.Accepts(workspace)))

	team.withdraw()
	awaitRevoked(w, db, workspace)
	awaitRoles(w, db, w.User())
}

func TestARestoredDumpUndoesNoOffboarding(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	team := newTeam(w, db, proxy.URL)
	loggedOut := db.AddOtherKey(w.User())
	restored := w.Restore(db.Dump())
	db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(loggedOut))
	team.withdraw()
	awaitRoles(w, db, w.User())

	proxy.PointTo(restored)
	awaitRevoked(w, restored, team.token, loggedOut)
	awaitRoles(w, restored, w.User())
}

func TestOffboardingWaitsForAnotherClustersToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	team := newTeam(w, db, db.URL)
	session, unmanaged := db.AddOtherKey(w.User()), db.AddUnmanagedToken(w.User())

	team.withdraw()
	awaitEvent(w, "UnmanagedTokens", harness.ID(unmanaged))
	awaitListed(w, team.config, unmanaged, v1alpha1.KeyUnmanaged)
	w.Must(errors.Join(db.Refuses(team.token), db.Accepts(unmanaged), db.Accepts(session), harness.Equal("roles", db.Roles(w.User()), []string{"auditor"})))

	harness.Change(w, team.config, func() { team.config.Spec.RevokeKeys = &v1alpha1.KeyIDs{harness.ID(unmanaged)} })
	awaitRevoked(w, db, unmanaged, session)
	awaitRoles(w, db, w.User())
}

func TestRevokeAtWithANewUserEndsWhatTheOldUserHad(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		leaked := s.await("")
		made := []string{leaked, s.db.AddOtherKey(s.User()), addWorkspaceKey(s.db, s.User()), s.db.AddUnmanagedToken(s.User())}

		at := harness.Now()
		s.change(func(t *settings) { t.RevokeAt, t.User.Name = at, s.User()+"-next" })
		s.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
		for _, key := range made {
			s.Must(s.db.Refuses(key))
		}
	})
}

func TestRevokeAtAfterASwitchToAGrantEndsWhatTheEarlierUserHad(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap("1h"))
	leaked, session := s.await(""), db.AddOtherKey(w.User())
	config := w.ClusterConfig(grantsFor(w, harness.Owner(w.User()+"-next")))
	harness.Change(w, s.lone, func() {
		harness.Using(config)(s.lone)
		withoutUser(s.lone)
	})
	s.await(leaked)

	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt = at })
	s.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
	w.Must(errors.Join(db.Refuses(leaked), db.Refuses(session)))
}

func TestAnOldRevokeAtInANewResourceEndsNoOtherKey(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	s.await("")
	session := db.AddOtherKey(w.User())
	db.Exec(`UPDATE api_keys SET created_at = '2020-01-01' WHERE id = $1`, harness.ID(session))

	reapplied := w.Token("reapplied", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.RevokeAt = "2021-01-01T00:00:00Z" })
	w.AwaitToken(reapplied, "")
	w.AwaitReconcile(reapplied)
	w.Must(db.Accepts(session))
}

func TestAConfigShowsEveryKeyAndRevokesOnlyOurs(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token, config := s.await(""), harness.Get[v1alpha1.ProviderConfig](w, harness.ConfigName)
	session, unmanaged := db.AddOtherKey(w.User()), db.AddUnmanagedToken(w.User())
	persons := db.AddOtherKey("prebuilds")

	left := w.Token("left", func(t *v1alpha1.OperatorToken) { t.Spec.ManagementPolicies = allButDelete })
	kept := w.AwaitToken(left, "")
	w.Delete(left)
	w.Must(harness.Equal("the resource of the kept token", awaitListed(w, config, kept, v1alpha1.KeyKept).Resource, w.Namespace+"/left"))
	awaitListed(w, config, session, v1alpha1.KeyOther)
	awaitListed(w, config, unmanaged, v1alpha1.KeyUnmanaged)
	w.Eventually("it counts them", func() error {
		return harness.Equal("counts", statusOf(w, config).KeyCounts, &v1alpha1.KeyCounts{Wanted: 1, Kept: 1, Unmanaged: 1, Other: 1})
	})

	harness.Change(w, config, func() {
		config.Spec.RevokeKeys = &v1alpha1.KeyIDs{harness.ID(token), harness.ID(kept), harness.ID(session), harness.ID(unmanaged), harness.ID(persons)}
	})
	awaitRevoked(w, db, token, kept, session, unmanaged)
	awaitConfigHealth(w, config, v1alpha1.ReasonNotOurKey, harness.ID(persons))
	s.settlesOn(s.await(token))
	w.Must(db.Accepts(persons))

	harness.Change(w, config, func() { config.Spec.RevokeKeys = nil })
	awaitConfigHealth(w, config, xpv2.ReasonAvailable, "")
}

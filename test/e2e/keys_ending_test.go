package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about the ways in which a resource or a config can end.

func TestDisablingAndMovingRevokeWithoutThePolicyDelete(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	inA := s.await("")
	s.setPolicies(allButDelete)

	inB := s.moveTo(b)
	awaitRevoked(w, a, inA)
	harness.Change(w, s.plane, func() { s.plane.Spec.OperatorAccess.Disabled = true })
	awaitRevoked(w, b, inB)
}

func TestAResourceThatVanishesIsReportedAndItsTokenEnds(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token, session := s.await(""), db.AddOtherKey(w.User())

	removeByForce(w, s.lone)
	awaitEvent(w, string(v1alpha1.ReasonResourceVanished), harness.ID(token))
	awaitRevoked(w, db, token, session)
}

// The predecessor's record has the old roles, which the last grant no longer allows.
func TestAPredecessorsRecordHasNoSayAfterAnAdoption(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	team := newTeam(w, db, db.URL)
	setPaused(w, team.lone, true)
	w.AwaitReason(team.lone, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)
	orphanSecrets(w)
	removeByForce(w, team.lone)
	awaitConfigHealth(w, team.config, v1alpha1.ReasonResourceVanished, harness.ID(team.token))

	team.lone = w.Token(tokenName, harness.Using(team.config), withRoles("auditor"))
	w.Must(harness.SameToken(team.await(""), team.token))
	awaitConfigHealth(w, team.config, xpv2.ReasonAvailable, "")
	w.Eventually("only the successor has a record", func() error { return harness.Equal("records", len(w.Records()), 1) })

	grantsSet(w, team.config, grantOfRoles(w, "auditor"), grantOfRoles(w, "template-admin"))
	harness.Change(w, team.lone, func() { withRoles("template-admin")(team.lone) })
	awaitRoles(w, db, w.User(), "template-admin")
	w.AwaitReconcile(team.lone)
	limited := grantOfRoles(w, "template-admin")
	limited.MaxDuration = "1h"
	grantsSet(w, team.config, limited)
	w.Eventually("the provider has seen the last grant", func() error { return harness.Equal("duration", team.resource().Status.AtProvider.Duration, "1h") })
	w.Must(db.Accepts(team.token))
}

func TestADeletedClusterProviderConfigWaitsForItsTokens(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	team := newTeam(w, db, db.URL)
	awaitConfigHealth(w, team.config, xpv2.ReasonAvailable, "")

	w.Delete(team.config)
	awaitConfigHealth(w, team.config, v1alpha1.ReasonInUse, w.Namespace+"/"+tokenName)
	rotated := team.rotate(team.token)
	w.Must(db.Accepts(rotated))

	team.withdraw()
	w.Eventually("the config is gone", func() error { return w.Gone(team.config) })
	w.Must(errors.Join(db.Refuses(team.token), db.Refuses(rotated)))
}

// Deleting a ControlPlane deletes its config at the same moment as its OperatorToken.
func TestAnOrdinaryDeletionWarnsOfNothing(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	for range 5 {
		s := newPlane(w, db, db.URL, withOverlap("1h"))
		s.await("")
		w.Delete(s.plane)
		w.Eventually("nothing is left", w.NothingLeft)
	}
	w.Eventually("each revocation has its event", func() error { return harness.AtLeast("events", len(w.Events("Revoked")), 5) })
	w.Must(errors.Join(harness.Equal("abandoned", w.Events("Abandoned"), nil), harness.Equal("vanished", w.Events(string(v1alpha1.ReasonResourceVanished)), nil)))
}

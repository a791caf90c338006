package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests check a key right after the plugin has returned, with no wait.

func TestThePluginAnswersAnIncident(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		w, leaked := s.World, s.await("")
		id, secretHalf, _ := strings.Cut(leaked, "-")
		session, server := s.db.AddOtherKey(s.User()), newRecorder(w, 0)
		line := "curl -H 'Coder-Session-Token: " + leaked + "'\r\n"

		found := runPlugin(w, line, "whois", "-", "--server", server.url).expect(exitDone, id, s.Namespace, nameOf(s), "Secret/"+s.secretName(), "owner")
		runPlugin(w, "n\n", "revoke", id).expect(exitFailed, "token "+id, "sessions", "[y/N]", "nothing was done")
		runPlugin(w, "", "revoke", id).expect(exitFailed, "--yes")
		runPlugin(w, "", "revoke", id, "Unknown123", "--yes").expect(exitUnknown, "Unknown123 is unknown")
		s.staysValid(s.db, leaked)

		revoked := runPlugin(w, line, "revoke", "-", "--yes", "--server", server.url).expect(exitDone, "Revoked token "+id)
		s.Must(errors.Join(s.db.Refuses(leaked), s.db.Refuses(session), found.lacks(secretHalf), revoked.lacks(secretHalf)))
		for _, request := range server.seen() {
			s.Must(harness.Expect(!strings.Contains(request, secretHalf) && !strings.Contains(request, "/secrets"), "a request has the token, or asks for a Secret: %s", harness.Redact(request)))
		}

		next := s.await(leaked)
		runPlugin(w, "Yes\n", "revoke", nameOf(s), "-n", s.Namespace).expect(exitDone, "Revoked token "+harness.ID(next))
		s.Must(errors.Join(s.db.Refuses(next), s.db.Accepts(s.await(next))))
	})
}

func TestThePluginRevokesWhateverTheClockSays(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap("1h"))
	token := s.rotate(s.await(""))
	inNamespace(w, "revoke", harness.ID(token), "--yes", "--server", newRecorder(w, time.Hour).url).expect(exitDone)
	w.Must(db.Refuses(token))
}

func TestThePluginRevokesWhileAControlPlaneIsPaused(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newPlane(w, db, db.URL, func(t *settings) { t.OtherKeys = v1alpha1.OtherKeysKeep })
	token, session := s.await(""), db.AddOtherKey(w.User())
	setPaused(w, s.plane, true)
	w.Eventually("Crossplane has paused", func() error {
		return errors.Join(harness.Refresh(w, s.plane), harness.HasReason(s.plane.Status.GetCondition(xpv2.TypeSynced), xpv2.ReasonReconcilePaused))
	})
	defer setPaused(w, s.plane, false)
	inNamespace(w, "rotate", nameOf(s)).expect(exitFailed, "it is paused")

	inNamespace(w, "revoke", harness.ID(token), "--yes").expect(exitDone, "Since otherKeys is Keep")
	w.Must(errors.Join(db.Refuses(token), db.Accepts(session)))
	w.Eventually("there is a new token", func() error { return harness.OtherToken(w.Published(harness.PlaneSecret), token) })
	inNamespace(w, "revoke", nameOf(s), "--yes", "--other-keys").expect(exitDone)
	w.Must(db.Refuses(session))
}

func TestThePluginRevokesSingleKeysThroughTheirConfigs(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	team := newTeam(w, db, db.URL)
	w.Config()
	session, stays, unmanaged := db.AddOtherKey(w.User()), db.AddOtherKey(w.User()), db.AddUnmanagedToken(w.User())
	awaitPlugin(w, "whois "+harness.ID(unmanaged), exitDone, "Unmanaged", "ClusterProviderConfig "+team.config.Name+", ProviderConfig ")

	inNamespace(w, "revoke", harness.ID(session), unmanaged, "--yes").expect(exitDone, "stay valid, unless you name them too: "+harness.ID(stays), "Revoked key "+harness.ID(session))
	w.Must(errors.Join(db.Refuses(session), db.Refuses(unmanaged), db.Accepts(stays), db.Accepts(team.token)))

	db.AddPerson("alice")
	persons := db.AddOtherKey("alice")
	inNamespace(w, "revoke", persons, "--yes").expect(exitUnknown, "may still be valid")
	w.Must(db.Accepts(persons))
}

func TestATimeoutOfThePluginSaysWhatMayStillBeValid(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token, session := s.await(""), db.AddOtherKey(w.User())
	id := harness.ID(token)
	awaitPlugin(w, "whois "+harness.ID(session), exitDone)
	db.SetReadOnly(true)

	inNamespace(w, "revoke", harness.ID(session), "--yes", "--timeout=1s").expect(exitUnconfirmed, "key "+harness.ID(session)+" may still be valid")
	inNamespace(w, "rotate", nameOf(s), "--timeout=1s").expect(exitUnconfirmed, "the old token stays valid")
	inNamespace(w, "revoke", id, "--yes", "--timeout=1s").expect(exitUnconfirmed, "error: token "+id, "may still be valid")
	run := awaitPlugin(w, "revoke "+id+" --yes --timeout=1s", exitUnconfirmed, "Waiting for the database of OperatorToken token", "read-only")
	w.Must(errors.Join(run.lacks("Revoked"), db.Accepts(token)))

	w.Delete(s.lone)
	w.AwaitReason(s.lone, xpv2.TypeReady, xpv2.ReasonDeleting)
	inNamespace(w, "revoke", id, "--yes", "--timeout=1s").expect(exitUnconfirmed, "Owed", "key "+id+" may still be valid")
	db.SetReadOnly(false)
	awaitRevoked(w, db, token, session)
}

func TestThePluginRotatesAndWaitsForTheSecret(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		token := s.await("")
		// The second rotation can fall in the second of the first one's mint.
		for range 2 {
			old, run := token, inNamespace(s.World, "rotate", nameOf(s))
			token = s.Published(s.secretName())
			run.expect(exitDone, "Token "+harness.ID(token)+" is published", "Token "+harness.ID(old)+" stays valid until")
			s.Must(errors.Join(harness.OtherToken(token, old), s.db.Accepts(token), s.db.Accepts(old)))
		}
	})
}

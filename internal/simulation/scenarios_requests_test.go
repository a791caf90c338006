package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These are histories in which revokeKeys has a session that cannot be revoked at first.

func (s *simulation) ownConfig() *v1alpha1.ProviderConfig {
	return named[*v1alpha1.ProviderConfig](s.api, namespace, ownConfigName)
}

// withWaitingRequest runs a test once for each obstacle.
func withWaitingRequest(t *testing.T, test func(s *simulation, db *server, session *key)) {
	t.Helper()
	for name, hinder := range map[string]func(*server){
		"Down":     func(db *server) { db.down = true },
		"ReadOnly": func(db *server) { db.readOnly = true },
	} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				db := s.planeServer()
				s.addOtherKey(db, operator.Name, sessionKey, "", 24*time.Hour)
				session := s.keysWhere(func(k *key) bool { return k.kind == sessionKey })[0]
				session.excuseBy("it was in revokeKeys")
				hinder(db)
				update(s, s.ownConfig(), func(c *v1alpha1.ProviderConfig) { c.Spec.RevokeKeys = &v1alpha1.KeyIDs{session.id} })
				s.runCalmly(time.Minute)
				test(s, db, session)
			})
		})
	}
}

func TestAnotherDatabaseDoesNotConfirmARequest(t *testing.T) {
	withWaitingRequest(t, func(s *simulation, db *server, session *key) {
		s.writeDatabaseSecret(ownDatabase, hosts[1])
		s.runCalmly(time.Minute)
		status := s.ownConfig().Status
		if healthy := status.GetCondition(v1alpha1.TypeHealthy); len(status.RevokedKeys) > 0 || !strings.Contains(healthy.Message, session.id) || s.pendingInMetrics() == 0 {
			s.fail("the config has %+v, want the key pending", status)
		}

		s.bringDatabasesUp()
		s.writeDatabaseSecret(ownDatabase, db.host)
		s.runCalmly(time.Minute)
		if confirmed := s.ownConfig().Status.RevokedKeys; db.hasValid(session.id) || !slices.Equal(confirmed, []string{session.id}) {
			s.fail("the session is valid: %t, and revokedKeys is %v; want it revoked and confirmed", db.hasValid(session.id), confirmed)
		}
	})
}

func TestARequestThatIsGivenUpIsAnnouncedAndRemembered(t *testing.T) {
	withWaitingRequest(t, func(s *simulation, db *server, session *key) {
		s.writeDatabaseSecret(ownDatabase, hosts[1])
		update(s, s.ownConfig(), func(c *v1alpha1.ProviderConfig) { c.Spec.RevokeKeys = nil })
		s.runCalmly(time.Minute)
		if warnings := strings.Count(strings.Join(s.log, "\n"), "event NeverConfirmed"); warnings != 1 || s.pendingInMetrics() > 0 {
			s.fail("there are %d warnings and %v pending keys, want one warning and nothing pending", warnings, s.pendingInMetrics())
		}

		s.bringDatabasesUp()
		s.writeDatabaseSecret(ownDatabase, db.host)
		if s.runCalmly(time.Minute); db.hasValid(session.id) {
			s.fail("the session is valid, want it revoked")
		}
	})
}

func TestARequestOutlivesItsConfig(t *testing.T) {
	withWaitingRequest(t, func(s *simulation, db *server, session *key) {
		renamed := &v1alpha1.ProviderConfig{}
		renamed.Namespace, renamed.Name, renamed.Spec.Database = namespace, "renamed", s.ownConfig().Spec.Database
		s.must(s.api.Delete(s.t.Context(), s.ownConfig()))
		s.must(s.api.Create(s.t.Context(), renamed))
		s.runCalmly(time.Minute)

		s.bringDatabasesUp()
		if s.runCalmly(settling); db.hasValid(session.id) {
			s.fail("the session is valid, want it revoked")
		}
	})
}

func TestARequestToAnEarlierAddressHoldsUpNoDeletion(t *testing.T) {
	simulate(t, 1, func(s *simulation) {
		s.createSharedConfig()
		s.servers[hosts[0]].down = true
		update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) { c.Spec.RevokeKeys = &v1alpha1.KeyIDs{"Xk3pQ9aB1c"} })
		s.runCalmly(time.Minute)
		s.writeDatabaseSecret(sharedDatabases[0], hosts[1])
		s.must(s.api.Delete(s.t.Context(), sharedConfig(s.api)))
		if s.runCalmly(time.Minute); sharedConfig(s.api) != nil || !s.warnedOf["NeverConfirmed"] {
			s.fail("the config is gone: %t, with a warning: %t; want both", sharedConfig(s.api) == nil, s.warnedOf["NeverConfirmed"])
		}
	})
}

// Both configs have moved to a copy, and the other one is the first to see the key there.
func TestARequestThatAnotherConfigHasCarriedOutIsConfirmed(t *testing.T) {
	withWaitingRequest(t, func(s *simulation, db *server, session *key) {
		promoted := s.servers[copyHost]
		s.restore(promoted, db.content)
		other := &v1alpha1.ProviderConfig{}
		other.Namespace, other.Name, other.Spec.Database = namespace, "other", s.ownConfig().Spec.Database
		other.Spec.Database.Host = copyHost
		s.must(s.api.Create(s.t.Context(), other))
		s.runCalmly(time.Minute)

		s.writeDatabaseSecret(ownDatabase, copyHost)
		s.runCalmly(time.Minute)
		if confirmed := s.ownConfig().Status.RevokedKeys; promoted.hasValid(session.id) || !slices.Equal(confirmed, []string{session.id}) {
			s.fail("the session is valid: %t, and revokedKeys is %v; want it revoked and confirmed", promoted.hasValid(session.id), confirmed)
		}
	})
}

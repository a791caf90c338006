package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// These are rare histories of a user under a grant.

// withSharedUser runs a test after a withdrawal, while an OperatorToken with a login of its own still has the user.
func withSharedUser(t *testing.T, test func(s *simulation, db *server)) {
	t.Helper()
	withLoneToken(t, func(s *simulation) {
		s.must(s.api.Create(s.t.Context(), newLoneToken(loneNames[1], sharedConfigRef, operator)))
		s.createSharedConfig()
		s.runCalmly(time.Minute)
		db := s.planeServer()
		s.addOtherKey(db, operator.Name, workspaceKey, "user_workspace_session_token", 24*time.Hour)
		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
		s.runCalmly(tokenLifetime)
		if left := s.validKeysOf(operator.Name, db); len(where(left, func(k *key) bool { return !isToken(k) })) != 1 {
			s.fail("the workspace's key is gone, want it to stay while the user is in use")
		}
		test(s, db)
	})
}

func TestAnOffboardingFinishesWhenTheUsersLastTokenEnds(t *testing.T) {
	withSharedUser(t, func(s *simulation, db *server) {
		s.deleteToken(named[*v1alpha1.OperatorToken](s.api, namespace, "lone"))
		s.runCalmly(settling)
		if left, roles := s.validKeysOf(operator.Name, db), db.identityOf(operator.Name).roles; len(left) > 0 || roles != "" {
			s.fail("the user has %d keys and the roles [%s], want none of either", len(left), roles)
		}
	})
}

func TestAResourceGetsBackTheRolesThatAnotherTeamsOffboardingHasTaken(t *testing.T) {
	lone := func(s *simulation) *v1alpha1.OperatorToken {
		return named[*v1alpha1.OperatorToken](s.api, namespace, "lone")
	}
	for name, stopRenewal := range map[string]func(*simulation, bool){
		"AfterAPause": func(s *simulation, isStopped bool) {
			update(s, lone(s), func(t *v1alpha1.OperatorToken) { setPaused(t, isStopped) })
		},
		"AfterAFullQuota": func(s *simulation, isStopped bool) { s.policy = map[bool]policy{true: fullQuota}[isStopped] },
	} {
		t.Run(name, func(t *testing.T) {
			withSharedUser(t, func(s *simulation, db *server) {
				stopRenewal(s, true)
				s.runCalmly(2 * tokenLifetime)
				stopRenewal(s, false)
				s.runCalmly(10 * time.Minute)
				if r := s.resources[lone(s).UID]; !r.isReadyAndHealthy() || db.identityOf(operator.Name).roles != "owner" {
					s.fail("the OperatorToken has %+v, want it healthy as an owner", r.Status)
				}
				if changes := strings.Count(strings.Join(s.log, "\n"), "event UserChanged"); changes != 2 {
					s.fail("the user was changed %d times, want it to lose its roles once and get them back once", changes)
				}
			})
		})
	}
}

func TestAGrantedUserLeavesAnOrganizationThatItsGrantLacks(t *testing.T) {
	for name, tc := range map[string]struct {
		before func(*simulation, *server)
		// isStuck is set if the user must stay, and get no token.
		isStuck bool
	}{
		"WithAToken":          {func(*simulation, *server) {}, false},
		"WithoutAToken":       {func(s *simulation, db *server) { delete(db.rows, s.loneToken().Status.AtProvider.ID) }, false},
		"WithoutThePrivilege": {func(_ *simulation, db *server) { db.cannotEditUsers = true }, true},
	} {
		t.Run(name, func(t *testing.T) {
			withGrantedToken(t, func(s *simulation) {
				db := s.servers[hosts[0]]
				tc.before(s, db)
				account := db.users[ciUser.Name]
				account.Organizations = []coder.Membership{{Name: organizations[1]}}
				db.users[ciUser.Name] = account
				s.noteRolesBeyondGrants()
				s.runCalmly(5 * time.Minute)

				healthy := s.loneToken().GetCondition(v1alpha1.TypeHealthy)
				isMember, saysSo := len(db.users[ciUser.Name].Organizations) > 0, strings.Contains(healthy.Message, "organizations")
				if isMember != tc.isStuck || saysSo != tc.isStuck || s.publishedTokenIsValid() == tc.isStuck {
					s.fail("the user is a member: %t; its token is valid: %t; Healthy is %+v", isMember, s.publishedTokenIsValid(), healthy)
				}
				if minted := len(s.keysWhere(isToken)); minted > 2 {
					s.fail("%d tokens were minted, want at most one more", minted)
				}
			})
		})
	}
}

func TestATokenWhoseRolesCannotBeTakenIsRevokedWhileRecordsAreFrozen(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		db := s.servers[hosts[0]]
		s.policy, db.cannotEditUsers = refusing("records are frozen", providerNamespace, "Secret", "update"), true
		// Each reconcile now fails to save the record, before it gets to the user.
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.OtherKeys = v1alpha1.OtherKeysKeep })(s)
		s.giveRolesInCoder(db, ciUser.Name, "owner")
		s.noteRolesBeyondGrants()
		if s.runCalmly(5 * time.Minute); s.publishedTokenIsValid() {
			s.fail("the token is valid as an owner's, want it revoked")
		}
	})
}

func TestADeletionAfterAWithdrawalWaitsForTheAddressThatItsConfigHasGoneBackTo(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		db := s.servers[hosts[0]]
		s.restore(s.servers[copyHost], db.content)
		s.writeDatabaseSecret(sharedDatabases[0], copyHost)
		s.runCalmly(time.Minute)

		db.down = true
		s.writeDatabaseSecret(sharedDatabases[0], db.host)
		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
		s.deleteToken(s.loneToken())
		if s.runCalmly(time.Minute); len(all[*v1alpha1.OperatorToken](s.api)) == 0 {
			s.fail("the OperatorToken is gone, want it to wait")
		}

		db.down = false
		if s.runCalmly(settling); len(all[*v1alpha1.OperatorToken](s.api))+len(s.validKeysOf(ciUser.Name, db)) > 0 {
			s.fail("the OperatorToken or its token is left, want neither")
		}
	})
}

func TestATokenThatEndedOverItsRolesIsReplacedOnceTheyCanBeTaken(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		db := s.servers[hosts[0]]
		db.cannotEditUsers = true
		s.giveRolesInCoder(db, ciUser.Name, "owner")
		s.noteRolesBeyondGrants()
		s.runCalmly(time.Minute)
		if healthy := s.loneToken().GetCondition(v1alpha1.TypeHealthy); s.publishedTokenIsValid() || healthy.Reason != v1alpha1.ReasonMissingPrivilege {
			s.fail("Healthy is %+v, want the token revoked for want of the privilege", healthy)
		}

		db.cannotEditUsers = false
		if s.runCalmly(10 * time.Minute); !s.publishedTokenIsValid() || db.identityOf(ciUser.Name).roles != "auditor" {
			s.fail("the OperatorToken has %+v, want a token as an auditor", s.loneToken().Status)
		}
	})
}

package simulation

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These are histories in which a user's roles go back to what an earlier spec had.

func (s *simulation) askForRoles(roles ...string) {
	update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Roles = roles })
	s.runCalmly(time.Minute)
}

func (s *simulation) giveRolesInCoder(db *server, user string, roles ...string) {
	account := db.users[user]
	account.Roles = roles
	db.users[user] = account
}

func TestAChangeOfRolesThatARestoreUndoesIsMadeAgain(t *testing.T) {
	for name, goBack := range map[string]func(s *simulation, db *server) *server{
		"FromADump": func(s *simulation, db *server) *server {
			s.restore(db, db.dump)
			return db
		},
		"FromADumpThatLacksTheToken": func(s *simulation, db *server) *server {
			s.runCalmly(tokenLifetime - overlap)
			s.restore(db, db.dump)
			return db
		},
		"FromABackupOfFiles": func(_ *simulation, db *server) *server {
			db.content, db.startedAt = db.dump.clone(), time.Now()
			return db
		},
		"ByAMoveToAnOlderCopy": func(s *simulation, db *server) *server {
			s.restore(s.servers[copyHost], db.dump)
			s.writeDatabaseSecret(ownDatabase, copyHost)
			return s.servers[copyHost]
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				db := s.planeServer()
				db.dump = db.clone()
				s.askForRoles("template-admin")
				s.askForRoles("auditor")

				db = goBack(s, db)
				s.runCalmly(time.Minute)
				r := s.resources[s.loneToken().UID]
				if roles := db.identityOf(operator.Name).roles; roles != "auditor" || !r.isReadyAndHealthy() || !db.hasValid(r.Status.AtProvider.ID) {
					s.fail("the user has the roles [%s] and the OperatorToken has %+v, want [auditor] and a token that works", roles, r.Status)
				}
			})
		})
	}
}

func TestRolesThatAUserWasCreatedWithInACopyAreGivenInTheOriginalToo(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		db := s.planeServer()
		s.writeDatabaseSecret(ownDatabase, copyHost)
		s.askForRoles("auditor")

		s.writeDatabaseSecret(ownDatabase, db.host)
		s.runCalmly(time.Minute)
		if r := s.resources[s.loneToken().UID]; !r.isReadyAndHealthy() || db.identityOf(operator.Name).roles != "auditor" {
			s.fail("the OperatorToken has %+v, want it healthy as an auditor", r.Status)
		}
	})
}

func TestAnOrganizationThatARestoreBringsBackIsLeftAgain(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		askFor := func(memberships ...v1alpha1.Membership) {
			update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Organizations = memberships })
			s.runCalmly(time.Minute)
		}
		db := s.planeServer()
		askFor(v1alpha1.Membership{Name: organizations[1]})
		db.dump = db.clone()
		askFor()

		s.restore(db, db.dump)
		if s.runCalmly(time.Minute); len(db.users[operator.Name].Organizations) > 0 {
			s.fail("the user is in %v, want no organization", db.users[operator.Name].Organizations)
		}
	})
}

func TestAPersonsChangeBackToEarlierRolesStays(t *testing.T) {
	for name, restartsFirst := range map[string]bool{"AfterARestart": true, "BeforeARestart": false} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				db := s.planeServer()
				s.askForRoles("auditor")
				s.askForRoles("owner")

				steps := []func(){func() { s.giveRolesInCoder(db, operator.Name, "auditor") }, func() { db.startedAt = time.Now() }}
				if restartsFirst {
					steps[0], steps[1] = steps[1], steps[0]
				}
				for _, step := range steps {
					step()
					s.runCalmly(time.Minute)
				}
				roles, healthy := db.identityOf(operator.Name).roles, s.loneToken().GetCondition(v1alpha1.TypeHealthy)
				if roles != "auditor" || healthy.Reason != v1alpha1.ReasonUserConflict {
					s.fail("the user has the roles [%s] and Healthy is %+v, want [auditor] and the conflict", roles, healthy)
				}
			})
		})
	}
}

// The spec's scopes may be meant only for its weaker user.
func TestNoTokenIsMintedForTheRolesThatARestoreHasBroughtBack(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		db := s.planeServer()
		db.dump = db.clone()
		s.askForRoles("auditor")

		s.restore(db, db.dump)
		db.cannotEditUsers = true
		s.runCalmly(tokenLifetime)
		if minted := len(s.keysWhere(isToken)); minted != 1 {
			s.fail("%d tokens were minted, want only the first", minted)
		}

		db.cannotEditUsers = false
		s.runCalmly(10 * time.Minute)
		if r := s.resources[s.loneToken().UID]; !r.isReadyAndHealthy() || db.identityOf(operator.Name).roles != "auditor" {
			s.fail("the OperatorToken has %+v, want it healthy as an auditor", r.Status)
		}
	})
}

package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// These happen in Coder, or to its database.

var coderActions = []userAction{
	{"make a session with a token", 4, withValidKey(isToken, func(s *simulation, db *server, k *key) {
		s.use(db, k)
		s.addOtherKey(db, k.user, sessionKey, "", 24*time.Hour)
	})},
	{"start a workspace with a token", 2, withValidKey(isToken, func(s *simulation, db *server, k *key) {
		s.use(db, k)
		s.addOtherKey(db, k.user, workspaceKey, "user_workspace_session_token", 100*365*24*time.Hour)
	})},
	{"revoke a token in Coder", 2, withValidKey(isToken, func(s *simulation, db *server, k *key) {
		s.noteLoss(db, k)
		delete(db.rows, k.id)
	})},
	{"change a user's roles in Coder", 2, editAccount(func(s *simulation, a *coder.Account) { a.Roles = pickOne(s, roleSets) })},
	{"add a user to an organization in Coder", 2, editAccount(func(_ *simulation, a *coder.Account) {
		if joined := (coder.Membership{Name: organizations[1]}); !a.IsIn(joined) {
			a.Organizations = append(slices.Clone(a.Organizations), joined)
		}
	})},
	{"suspend or activate a user", 2, editAccount(func(s *simulation, a *coder.Account) { a.Suspended = !a.Suspended && s.rand.IntN(2) == 0 })},
	{"rename a user in Coder, or undo that", 2, editAccount(func(s *simulation, a *coder.Account) {
		a.Name = pickOne(s, []string{a.CreatedAs, "renamed-" + a.CreatedAs})
	})},
	{"delete a user in Coder", 2, deleteSomeUser},
	{"restart PostgreSQL", 2, withServer(func(_ *simulation, db *server) { db.startedAt = time.Now() })},
	{"dump a database", 2, withServer(func(_ *simulation, db *server) { db.dump = db.clone() })},
	{"restore a dump", 2, withServer(func(s *simulation, db *server) {
		if db.beforeChange.rows != nil && s.mostly() {
			s.note("  from before the last change of a user")
			db.dump = db.beforeChange
		}
		s.restore(db, db.dump)
		// The provider has had no time to see this.
		s.judgeReplay()
	})},
}

// someServer returns one that a config leads to, or now and then any.
func (s *simulation) someServer() *server {
	db, _ := s.leadsTo(pickOne(s, append(s.configs(), anyConfig{secret: ownDatabase})))
	if !s.mostly() {
		db = s.servers[pickOne(s, hosts)]
	}
	s.note("  at %s", db.host)
	return db
}

func withServer(do func(*simulation, *server)) func(*simulation) bool {
	return func(s *simulation) bool {
		do(s, s.someServer())
		return true
	}
}

func withValidKey(match func(*key) bool, do func(*simulation, *server, *key)) func(*simulation) bool {
	return func(s *simulation) bool {
		db := s.someServer()
		found := s.keysWhere(func(k *key) bool { return db.hasValid(k.id) && match(k) })
		if len(found) > 0 {
			k := pickOne(s, found)
			s.note("  token %s of user %s", k.id, k.user)
			do(s, db, k)
		}
		return len(found) > 0
	}
}

func editAccount(edit func(*simulation, *coder.Account)) func(*simulation) bool {
	return func(s *simulation) bool {
		db, createdAs := s.someServer(), pickOne(s, users).Name
		account, exists := db.users[createdAs]
		if exists {
			edit(s, &account)
			s.note("  %+v", account)
			db.users[createdAs] = account
			s.noteChangeOf(createdAs, "")
			s.breakPromises(func(p *promise) bool { return p.takesRoles && p.user == account.CreatedAs })
		}
		return exists
	}
}

func deleteSomeUser(s *simulation) bool {
	db := s.someServer()
	ours := slices.DeleteFunc(slices.Sorted(maps.Keys(db.users)), func(name string) bool { return db.users[name].CreatedAs == "" })
	if len(ours) == 0 {
		return false
	}
	createdAs := pickOne(s, ours)
	s.note("  user %s", createdAs)
	s.deleteUser(db, createdAs)
	// The provider has had no time to see this.
	s.judgeReplay()
	return true
}

// use sends a request with a key. Coder notes that at most once an hour.
func (s *simulation) use(db *server, k *key) {
	if row := db.rows[k.id]; time.Since(row.LastUsedAt) > time.Hour {
		row.LastUsedAt = time.Now()
		db.rows[k.id], k.usedAt = row, append(k.usedAt, row.LastUsedAt)
	}
}

func (s *simulation) addOtherKey(db *server, user string, kind keyKind, name string, life time.Duration) {
	id := fmt.Sprintf("Other%05d", len(s.keys))
	row := coder.Row{ID: id, Name: name, Hash: fmt.Sprintf("%x", id), CreatedAt: time.Now(), ExpiresAt: time.Now().Add(life), User: db.account(user)}
	s.note("  made %s", id)
	db.rows[id], s.keys[id] = row, newKey(row, kind, user)
}

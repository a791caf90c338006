package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// This file stands in for package coderdb, and for the servers behind it.

// A server is a Coder database at one address of the simulation.
type server struct {
	// removedScope is one that an upgrade of Coder has taken away, or "".
	removedScope       string
	host, deploymentID string
	password           string
	// acceptsAnyLogin is set once every earlier password works again.
	acceptsAnyLogin bool

	// startedAt is the time of the last restart, if any.
	startedAt time.Time

	down, readOnly bool
	// isCoderDown is set while the Coder on this server does not answer.
	isCoderDown bool
	// restoring is set while the rows are being loaded again.
	restoring bool
	// hasRowSecurity is set while a policy would hide keys from the provider's database role.
	hasRowSecurity bool
	// cannotEditUsers is set while that role lacks the privileges to change roles, and to write audit entries.
	cannotEditUsers bool

	content
	// dump is an earlier content, and restores counts how often one has been put in place.
	dump     content
	restores int
	// beforeChange is the content before the provider last changed a user, or empty.
	beforeChange content
	// usersCreated goes into each user's ID.
	usersCreated int
}

// content is what a dump has. A row's User says only which of the users it belongs to.
type content struct {
	rows map[string]coder.Row
	// users are by the names that they were created under.
	users map[string]coder.Account
	// spent has the digests of identity tokens, each with the user that it is stored under.
	spent map[string]string
}

func (c content) clone() content {
	return content{rows: maps.Clone(c.rows), users: maps.Clone(c.users), spent: maps.Clone(c.spent)}
}

const (
	// personsKeyID is the key of a person, which every server has.
	personsKeyID  = "Person0000"
	firstPassword = "first"
	// Each server has a Coder deployment of its own, except that this one has a
	// copy of the first.
	copyHost = "copy.db.test"
)

var hosts = []string{"a.db.test", "b.db.test", "c.db.test", copyHost}

// organizations are those of every Coder. In the random histories, no spec and no grant lists the second.
var organizations = []string{coder.DefaultOrganization, "research"}

func (w *world) addServers() {
	w.servers = map[string]*server{}
	person := coder.Account{ID: "of-alice", User: coder.User{Name: "alice", Regular: true}}
	row := coder.Row{ID: personsKeyID, Name: coder.RowName("forged", personsKeyID), ExpiresAt: time.Now().AddDate(1, 0, 0), User: &person}
	w.keys[row.ID] = newKey(row, personsKey, person.Name)
	for _, host := range hosts {
		start := content{rows: map[string]coder.Row{row.ID: row}, users: map[string]coder.Account{person.Name: person}, spent: map[string]string{}}
		w.servers[host] = &server{host: host, deploymentID: "of-" + host, password: firstPassword, content: start, dump: start.clone()}
	}
	w.servers[copyHost].deploymentID = w.servers[hosts[0]].deploymentID
}

func (db *server) identity() coder.Identity {
	id := coder.Identity{DeploymentID: db.deploymentID, LoadID: fmt.Sprint(db.host, "/", db.restores), StartedAt: db.startedAt, ReadOnly: db.readOnly}
	if db.cannotEditUsers {
		id.NoAuditEntries = "the role has only the privileges that every token needs"
	}
	return id
}

func (db *server) accepts(password string) bool {
	return password == db.password || db.acceptsAnyLogin && password != ""
}

func (db *server) canBeRead() bool   { return !db.down && !db.restoring && !db.hasRowSecurity }
func (db *server) takesWrites() bool { return db.canBeRead() && !db.readOnly }

func (db *server) hasValid(id string) bool { return db.rows[id].ExpiresAt.After(time.Now()) }

// rowsOf returns the rows that one OperatorToken minted.
func (db *server) rowsOf(owner string) []coder.Row { return db.list(coder.Query{Owner: owner}).Rows }

func (db *server) list(q coder.Query) coder.Listing {
	l, now := coder.Listing{Identity: db.identity(), Accounts: map[string]*coder.Account{}}, time.Now()
	byID := map[string]*coder.Account{}
	for _, account := range db.users {
		account.KnownOrganizations = organizations
		byID[account.ID], l.Accounts[account.Name] = &account, &account
	}
	for _, row := range db.rows {
		row.User = byID[row.User.ID]
		owner, isValid := row.Owner(), row.ExpiresAt.After(now)
		isOtherKey := row.IsOfOurUser() && owner == "" && isValid
		if isOtherKey {
			if row.User.OtherKeys++; row.User.OtherKeys == 1 || row.CreatedAt.Before(row.User.OldestOtherKey) {
				row.User.OldestOtherKey = row.CreatedAt
			}
		}
		isAskedToken := row.IsOfOurUser() && owner != "" && (q.AllOwners || owner == q.Owner)
		isOfAskedUser := row.IsOfOurUser() && isValid && row.User.CreatedAs == q.KeysOf
		if isAskedToken || isOfAskedUser || isOtherKey && q.OtherKeys || slices.Contains(q.IDs, row.ID) {
			l.Rows = append(l.Rows, row)
		}
	}
	coder.SortRows(l.Rows)
	return l
}

// account returns the user that the provider created under a name, or nil.
func (db *server) account(createdAs string) *coder.Account {
	return db.list(coder.Query{}).AccountCreatedAs(createdAs)
}

func (db *server) setUser(createdAs string, u coder.User) {
	account, exists := db.users[createdAs]
	if !exists {
		db.usersCreated++
		account.ID = fmt.Sprintf("%s-%d-at-%s", createdAs, db.usersCreated, db.host)
	}
	account.CreatedAs, account.User = createdAs, u
	account.Organizations = slices.Clone(u.Organizations)
	for i := range account.Organizations {
		account.Organizations[i].Default = account.Organizations[i].Name == coder.DefaultOrganization
	}
	db.users[createdAs] = account
}

func (s *simulation) reach(conn coder.Connection, deploymentID string) (*server, error) {
	db := s.servers[conn.Hosts[0].Name]
	switch {
	case db.down:
		return nil, problem.New(problem.Unreachable, "%s is down", conn)
	case conn.AWSRegion == "" && !db.accepts(string(conn.Password)):
		return nil, problem.New(problem.AuthenticationFailed, "%s refuses the login", conn)
	case db.restoring:
		return nil, problem.New(problem.Restoring, "a restore has not finished at %s", conn)
	case db.hasRowSecurity:
		return nil, problem.New(problem.MissingPrivilege, "row-level security is on at %s", conn)
	}
	if p := db.identity().CheckDeployment(deploymentID, conn); p != nil {
		return nil, p
	}
	return db, nil
}

func (s *simulation) List(_ context.Context, conn coder.Connection, q coder.Query) (coder.Listing, error) {
	db, err := s.reach(conn, "")
	if err != nil {
		return coder.Listing{}, err
	}
	return db.list(q), nil
}

func (s *simulation) Check(_ context.Context, conn coder.Connection, deploymentID string, a coder.Access) ([]string, error) {
	db, err := s.reach(conn, deploymentID)
	switch {
	case err == nil && slices.Contains(a.Scopes, misspeltScope):
		return nil, problem.New(problem.UnknownScope, "there is no scope %s", misspeltScope)
	case err != nil, !slices.Contains(a.Scopes, db.removedScope):
		return nil, err
	case !slices.Contains(a.Proven, db.removedScope):
		return nil, problem.New(problem.UnknownScope, "there is no scope %s", db.removedScope)
	}
	return []string{db.removedScope}, nil
}

const (
	misspeltRole  = "auditer"
	misspeltScope = "template:raed"
)

func (s *simulation) CheckUsers(_ context.Context, conn coder.Connection, deploymentID string, users []coder.User) ([]*problem.Problem, error) {
	problems := make([]*problem.Problem, len(users))
	for i, user := range users {
		if slices.Contains(user.Roles, misspeltRole) {
			problems[i] = problem.New(problem.UnknownRole, "there is no role %s", misspeltRole)
		}
	}
	_, err := s.reach(conn, deploymentID)
	return problems, err
}

func (s *simulation) Mint(_ context.Context, conn coder.Connection, deploymentID string, m coder.NewRow) (coder.Minted, error) {
	row := coder.Row{
		ID: m.ID, Name: m.Name(), Hash: m.Hash, CreatedAt: m.CreatedAt, ExpiresAt: m.ExpiresAt, Scopes: m.Scopes, AllowList: m.AllowList,
	}
	err := s.transact(conn, deploymentID, func(db *server) *problem.Problem {
		if p := db.checkUnspent(conn, m); p != nil {
			return p
		}
		row.User = db.ensureUser(m.User)
		if p := row.User.CheckMintable(m.User); p != nil {
			return p
		}
		s.judgeMotive("the mint of "+row.ID, m.Motive)
		if m.Exchange != nil {
			s.noteExchangedMint(db, row, conn, m.User)
			db.spent[m.Exchange.Identity] = m.User.Name
		} else {
			s.judgeMint(db, row)
			s.judgeUserOfMint(s.resources[types.UID(m.Owner)], m.User, conn.User == grantorsLogin)
			s.judgeScopesOfMint(db, s.resources[types.UID(m.Owner)], m.User, row)
			s.noteMint(db, row, m.User, conn.User == grantorsLogin)
		}
		db.rows[row.ID] = row
		s.writes++
		s.noteRolesBeyondGrants()
		return nil
	})
	return coder.Minted{Row: row}, err
}

func (s *simulation) EnsureUser(_ context.Context, conn coder.Connection, deploymentID string, a coder.Access, motive coder.Motive) (coder.EnsuredUser, error) {
	var ensured coder.EnsuredUser
	err := s.transact(conn, deploymentID, func(db *server) *problem.Problem {
		s.judgeMotive("the creation of user "+a.User.Name, motive)
		ensured.Account = db.ensureUser(a.User)
		s.writes++
		return ensured.CheckMintable(a.User)
	})
	return ensured, err
}

func (db *server) ensureUser(u coder.User) *coder.Account {
	if db.account(u.Name) == nil {
		db.setUser(u.Name, u)
	}
	return db.account(u.Name)
}

func (db *server) checkUnspent(conn coder.Connection, m coder.NewRow) *problem.Problem {
	switch e := m.Exchange; {
	case e == nil, e.Identity == "":
	case coder.MarkerStoreOf(conn, db.identity(), db.account(m.User.Name)) != e.Markers:
		return coder.MarkersAreLost()
	case db.spent[e.Identity] != "" && !e.IsRepeat:
		return problem.New(problem.NotGranted, "the identity token is spent").WithCause(problem.IdentitySpent)
	}
	return nil
}

func (s *simulation) Revoke(_ context.Context, conn coder.Connection, deploymentID string, r coder.Revocation) (coder.Revoked, error) {
	var revoked coder.Revoked
	err := s.transact(conn, deploymentID, func(db *server) *problem.Problem {
		revoked.Rows = r.Pick(db.list(r.Query))
		for _, row := range revoked.Rows {
			s.judgeRevocation(db, s.keys[row.ID])
			s.judgeMotive("the revocation of "+row.ID, r.MotiveOf(row))
		}
		for _, row := range revoked.Rows {
			s.noteRevocation(db, s.keys[row.ID])
			delete(db.rows, row.ID)
			s.writes++
		}
		revoked.Account = db.account(r.Query.KeysOf)
		return nil
	})
	if err != nil {
		return coder.Revoked{}, err
	}
	return revoked, nil
}

func (s *simulation) ChangeUser(_ context.Context, conn coder.Connection, deploymentID string, change coder.UserChange, approve func([]coder.Row) *problem.Problem) (*coder.Account, error) {
	var changed *coder.Account
	err := s.transact(conn, deploymentID, func(db *server) *problem.Problem {
		name := change.To.Name
		if account := db.account(name); !account.IsProviderUser(name) || !account.Matches(change.From) {
			return problem.New(problem.UserConflict, "user %q has just been changed by someone else", name)
		}
		if p := approve(db.list(coder.Query{KeysOf: name}).Rows); p != nil {
			return p
		}
		if db.cannotEditUsers {
			return problem.New(problem.MissingPrivilege, "the database role may not change user %q", name)
		}
		s.judgeUserChange(db, change.To)
		s.judgeMotive("the change of user "+name, change.Motive)
		db.beforeChange = db.clone()
		db.setUser(name, change.To)
		s.noteChangeOf(name, change.Motive.Resource)
		if change.Motive.Cause == "SpecChanged" {
			s.noteTakeoverOf(name)
		}
		s.noteRolesBeyondGrants()
		s.writes++
		changed = db.account(name)
		return nil
	})
	return changed, err
}

func (s *simulation) transact(conn coder.Connection, deploymentID string, work func(*server) *problem.Problem) error {
	s.providerWrites++
	err := s.attempt(func() error {
		db, err := s.reach(conn, deploymentID)
		if err != nil {
			return err
		}
		if p := db.identity().CheckWritable(conn); p != nil {
			return p
		}
		if p := work(db); p != nil {
			return p
		}
		return nil
	})
	if err != nil && problem.From(err) == nil {
		return problem.New(problem.Unreachable, "the connection was lost")
	}
	return err
}

// restore puts an earlier content, or another server's, in place.
func (s *simulation) restore(db *server, restored content) {
	for id := range db.rows {
		if _, stays := restored.rows[id]; !stays {
			s.noteLoss(db, s.keys[id])
		}
	}
	s.noteRestore(db)
	db.content = restored.clone()
	db.restores++
}

// deleteUser takes the user's keys and markers with it, as in Coder.
func (s *simulation) deleteUser(db *server, createdAs string) {
	for id, row := range db.rows {
		if row.User.ID == db.users[createdAs].ID {
			s.noteLoss(db, s.keys[id])
			delete(db.rows, id)
		}
	}
	maps.DeleteFunc(db.spent, func(_, user string) bool { return user == createdAs })
	delete(db.users, createdAs)
	s.breakPromises(func(p *promise) bool { return p.db == db && p.user == createdAs })
}

func coderURL(host string) string { return "https://coder." + host }

func (w *world) serverBehind(url string) *server {
	return w.servers[strings.TrimPrefix(url, coderURL(""))]
}

// askCoder answers for the Coder that runs on a server.
func (s *simulation) askCoder(_ context.Context, q config.Question) *problem.Problem {
	// The answer takes time, so that it does not race with the reconcile that asked.
	time.Sleep(time.Millisecond / 2)
	switch db := s.serverBehind(string(q.URL)); {
	case db.isCoderDown:
		return problem.New(problem.CoderUnreachable, "the Coder at the URL does not answer")
	case db.deploymentID != q.DeploymentID:
		return problem.New(problem.CoderMismatch, "the Coder at the URL runs on another Coder deployment")
	}
	return nil
}

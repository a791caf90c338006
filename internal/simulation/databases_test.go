package simulation

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
)

// A server is a Coder database at one address of the simulation.
type server struct {
	deploymentID string
	down         bool
	readOnly     bool
	// restoring is set while the rows are being loaded again.
	restoring bool
	rows      map[string]coder.Row
	// dump is an earlier state of the rows.
	dump map[string]coder.Row
	// unknown has rows that a restore put there, and that the provider is not
	// promised to find: it may never look at this address again.
	unknown map[string]bool
}

const (
	// foreignID is a row of someone else's, which every server has.
	foreignID = "Foreign000"
	// Each server has a Coder deployment of its own, except that this one has a
	// copy of the first.
	copyHost = "copy.test"
)

var (
	hosts    = []string{"a.test", "b.test", "c.test", copyHost}
	operator = &coder.Account{ID: "user", CreatedByProvider: true, User: coder.User{Name: "operator"}}
)

func newServers() map[string]*server {
	servers := map[string]*server{}
	for _, host := range hosts {
		rows := map[string]coder.Row{foreignID: {ID: foreignID, Name: coder.RowName("another", foreignID), User: operator}}
		servers[host] = &server{deploymentID: "of-" + host, rows: rows, dump: maps.Clone(rows), unknown: map[string]bool{}}
	}
	servers[copyHost].deploymentID = servers[hosts[0]].deploymentID
	return servers
}

func (s *simulation) server(conn coder.Connection) *server { return s.servers[conn.Hosts[0].Name] }

func (s *simulation) reach(conn coder.Connection, deploymentID string) (*server, error) {
	db := s.server(conn)
	if db.down {
		return nil, problem.New(problem.Unreachable, "%s is down", conn)
	}
	if db.restoring {
		return nil, problem.New(problem.Restoring, "a restore has not finished at %s", conn)
	}
	if p := db.identity().CheckDeployment(deploymentID, conn); p != nil {
		return nil, p
	}
	return db, nil
}

func (db *server) identity() coder.Identity {
	return coder.Identity{DeploymentID: db.deploymentID, ReadOnly: db.readOnly}
}

func (db *server) takesWrites() bool { return !db.down && !db.restoring && !db.readOnly }

func (db *server) list(owner string, ids []string) []coder.Row {
	var rows []coder.Row
	for _, row := range db.rows {
		if row.Owner() == owner || slices.Contains(ids, row.ID) {
			rows = append(rows, row)
		}
	}
	coder.SortRows(rows)
	return rows
}

// view returns what a poll would find now.
func (s *simulation) view(req poller.Request) coder.View {
	db, err := s.reach(req.Connection, "")
	if err != nil {
		return coder.View{Problem: problem.From(err)}
	}
	return coder.View{Identity: db.identity(), Rows: db.list(req.Owner, req.IDs), User: operator}
}

func (s *simulation) Check(_ context.Context, conn coder.Connection, deploymentID string, _ coder.Access) error {
	_, err := s.reach(conn, deploymentID)
	return err
}

func (s *simulation) Mint(_ context.Context, conn coder.Connection, deploymentID string, m coder.NewRow) (coder.Minted, error) {
	row := coder.Row{
		ID: m.ID, Name: coder.RowName(m.Owner, m.ID), Hash: m.Hash, CreatedAt: m.CreatedAt, ExpiresAt: m.ExpiresAt,
		Scopes: m.Scopes, AllowList: m.AllowList, User: operator,
	}
	return coder.Minted{Row: row}, s.transact(conn, deploymentID, func(db *server) {
		s.judgeMint(db, row)
		db.rows[row.ID] = row
	})
}

func (s *simulation) Revoke(_ context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Row) bool) (picked []coder.Row, err error) {
	err = s.transact(conn, deploymentID, func(db *server) {
		for _, row := range db.list(q.Owner, q.IDs) {
			if pick(row) {
				s.judgeRevocation(db, row)
				delete(db.rows, row.ID)
				picked = append(picked, row)
			}
		}
	})
	return picked, err
}

// The simulated user edits no roles, and has no other keys. Real databases test both.

func (s *simulation) ChangeUser(context.Context, coder.Connection, string, coder.UserChange, func([]coder.Row) *problem.Problem) (*coder.Account, error) {
	s.fail("the user was changed")
	return operator, nil
}

func (s *simulation) RevokeOtherKeys(context.Context, coder.Connection, string, coder.OtherKeys) ([]string, *coder.Account, error) {
	s.fail("other keys were revoked")
	return nil, operator, nil
}

func (s *simulation) transact(conn coder.Connection, deploymentID string, work func(*server)) error {
	s.providerWrites++
	err := s.attempt(func() error {
		db, err := s.reach(conn, deploymentID)
		if err != nil {
			return err
		}
		if p := db.identity().CheckWritable(conn); p != nil {
			return p
		}
		s.writes++
		work(db)
		return nil
	})
	if err != nil && problem.From(err) == nil {
		return problem.New(problem.Unreachable, "the connection was lost")
	}
	return err
}

// restore puts an earlier state of the rows, or another server's, in place.
func (s *simulation) restore(db *server, rows map[string]coder.Row) {
	for id := range db.rows {
		if _, kept := rows[id]; !kept && s.tokens[id] != nil {
			s.tokens[id].killed = true
		}
	}
	for id := range rows {
		if _, had := db.rows[id]; !had {
			db.unknown[id] = true
		}
	}
	db.rows = maps.Clone(rows)
}

// Event notes the rows that the provider has said it leaves behind.
func (s *simulation) Event(about *corev1.ObjectReference, _, eventReason, message string) {
	s.note("  event %s on %s %s: %s", eventReason, about.Kind, about.Name, message)
	for host, db := range s.servers {
		for id := range db.rows {
			if eventReason == "Abandoned" && strings.Contains(message, host) && strings.Contains(message, id) {
				db.unknown[id] = true
			}
		}
	}
}

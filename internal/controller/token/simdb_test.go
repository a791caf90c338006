package token

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A server is a Coder database at one address of the simulation.
type server struct {
	deploymentID string
	down         bool
	rows         map[string]coder.Row
	// dump is an earlier state of the rows.
	dump map[string]coder.Row
	// unknown has rows that a restore put there, and that the provider is not
	// promised to find: it may never look at this address again.
	unknown map[string]bool
}

var simAccount = &coder.Account{ID: "user", Own: true, User: coder.User{Name: "operator"}}

func (s *simulation) server(conn coder.Connection) *server { return s.servers[conn.Hosts[0].Name] }

func (s *simulation) reach(conn coder.Connection, deploymentID string) (*server, error) {
	db := s.server(conn)
	if db.down {
		return nil, problem.New(v1alpha1.ReasonUnreachable, "%s is down", conn)
	}
	if p := (coder.Identity{DeploymentID: db.deploymentID}).Expect(deploymentID, conn); p != nil {
		return nil, p
	}
	return db, nil
}

func (db *server) list(owner string, ids []string) []coder.Row {
	var rows []coder.Row
	for _, row := range db.rows {
		if row.Owner() == owner || slices.Contains(ids, row.ID) {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b coder.Row) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), strings.Compare(a.ID, b.ID)) })
	return rows
}

// Look may answer with what it saw before, unless it is asked for a fresh look.
func (s *simulation) Look(_ context.Context, _ wake.Waker, req monitor.Request) monitor.View {
	key := req.Owner + req.Connection.Address()
	if last, ok := s.views[key]; ok && !req.Fresh && s.lagging() {
		return last
	}
	db, err := s.reach(req.Connection, "")
	v := monitor.View{Problem: problem.From(err)}
	if err == nil {
		v = monitor.View{Identity: coder.Identity{DeploymentID: db.deploymentID}, Rows: db.list(req.Owner, req.IDs), User: simAccount}
	}
	s.views[key] = v
	return v
}

func (s *simulation) Note(wake.Waker, coder.Connection, monitor.View) {}
func (s *simulation) Keep(wake.Waker, ...coder.Connection)            {}

func (s *simulation) Check(_ context.Context, conn coder.Connection, deploymentID string, _ coder.Access) error {
	_, err := s.reach(conn, deploymentID)
	return err
}

func (s *simulation) Mint(_ context.Context, conn coder.Connection, deploymentID string, m coder.Mint) (coder.Row, error) {
	row := coder.Row{
		ID: m.ID, Name: coder.RowName(m.Owner, m.ID), Hash: m.Hash, CreatedAt: m.CreatedAt, ExpiresAt: m.ExpiresAt,
		Scopes: m.Scopes, AllowList: m.AllowList, User: simAccount,
	}
	return row, s.transact(conn, deploymentID, func(db *server) {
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

func (s *simulation) transact(conn coder.Connection, deploymentID string, work func(*server)) error {
	err := s.attempt(func() error {
		db, err := s.reach(conn, deploymentID)
		if err == nil {
			s.writes++
			work(db)
		}
		return err
	})
	if err != nil && problem.From(err) == nil {
		return problem.New(v1alpha1.ReasonUnreachable, "the connection was lost")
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

// Record notes the rows that the provider has said it leaves behind.
func (s *simulation) Record(_ corev1.ObjectReference, e kube.Event) {
	s.note("  event %s: %s", e.Reason, e.Message)
	for host, db := range s.servers {
		for id := range db.rows {
			if e.Reason == "Abandoned" && strings.Contains(e.Message, host) && strings.Contains(e.Message, id) {
				db.unknown[id] = true
			}
		}
	}
}

// Package sql tests the database client on real PostgreSQL, with the schema that
// Coder's own migrations make.
package sql

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// works is the reason of a call that succeeds.
const works xpv2.ConditionReason = ""

// A rig is one client, and its way to one database.
type rig struct {
	*harness.World

	db     *harness.Database
	client *coderdb.Client
	conn   coder.Connection
}

func newRig(t *testing.T, database func(*harness.World) *harness.Database) *rig {
	t.Helper()
	t.Log("the run on", schemaName)
	w := harness.New(t)
	r := &rig{World: w, db: database(w), client: &coderdb.Client{}}
	w.Defer(r.client.Close)
	t.Cleanup(func() {
		if r.db.DeploymentID != "" {
			r.db.Exec(`DELETE FROM api_keys WHERE user_id IN (SELECT id FROM users WHERE starts_with(username, $1))`, w.User())
		}
	})
	return r.via(r.db.URL)
}

// own starts a parallel test on a deployment of its own.
func own(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return newRig(t, (*harness.World).Database)
}

// via returns the same client with another connection string.
func (r *rig) via(url string, edits ...func(*dsn.Input)) *rig {
	r.Helper()
	src := dsn.Input{Content: dsn.Content{String: url}}
	for _, edit := range edits {
		edit(&src)
	}
	conn, err := dsn.Parse(src)
	r.Must(err)
	return &rig{World: r.World, db: r.db, client: r.client, conn: conn}
}

func (r *rig) access() coder.Access {
	return coder.Access{
		User:   coder.User{Name: r.User(), Roles: []string{"owner"}, Organizations: []coder.Membership{{Name: "default"}}},
		Scopes: []string{"coder:all"}, AllowList: []string{"*:*"},
	}
}

func (r *rig) check(a coder.Access) error {
	_, err := r.client.Check(r.Context(), r.conn, r.db.DeploymentID, a)
	return err
}

func (r *rig) tryMint(owner string, edits ...func(*coder.NewRow)) (token string, err error) {
	key, now := coder.GenerateKey(), time.Now().Truncate(time.Microsecond)
	m := coder.NewRow{Access: r.access(), Owner: owner, ID: key.ID(), Hash: key.Hash(), CreatedAt: now, ExpiresAt: now.Add(time.Hour)}
	for _, edit := range edits {
		edit(&m)
	}
	_, err = r.client.Mint(r.Context(), r.conn, r.db.DeploymentID, m)
	return string(key.Reveal()), err
}

func (r *rig) mint(owner string, edits ...func(*coder.NewRow)) string {
	r.Helper()
	token, err := r.tryMint(owner, edits...)
	r.Must(err)
	return token
}

// revoke deletes every row that the client lists for an owner.
func (r *rig) revoke(owner string) ([]coder.Row, error) {
	revoked, err := r.revokeListed(coder.Query{Owner: owner})
	return revoked.Rows, err
}

// revokeListed deletes every row that the client lists for a query.
func (r *rig) revokeListed(q coder.Query) (coder.Revoked, error) {
	return r.revokeWhere(q, func(coder.Row) bool { return true })
}

func (r *rig) revokeWhere(q coder.Query, match func(coder.Row) bool) (coder.Revoked, error) {
	return r.client.Revoke(r.Context(), r.conn, r.db.DeploymentID, coder.Revocation{
		Query: q,
		Pick: func(l coder.Listing) []coder.Row {
			return slices.DeleteFunc(slices.Clone(l.Rows), func(row coder.Row) bool { return !match(row) })
		},
		MotiveOf: func(coder.Row) coder.Motive { return coder.Motive{Resource: "OperatorToken team/ci", Cause: "Deleted"} },
	})
}

func (r *rig) list(owner string) (coder.Listing, error) {
	return r.client.List(r.Context(), r.conn, coder.Query{Owner: owner})
}

// lifeCycle makes every kind of call, and stops at the first that fails.
func (r *rig) lifeCycle() error {
	if err := r.check(r.access()); err != nil {
		return err
	}
	owner := coder.GenerateKey().ID()
	token, err := r.tryMint(owner)
	if err != nil {
		return err
	}
	listing, err := r.list(owner)
	if err != nil {
		return err
	}
	valid := r.db.Accepts(token)
	revoked, err := r.revoke(owner)
	if err != nil {
		return err
	}
	want := []string{harness.ID(token)}
	return errors.Join(valid, harness.Equal("listed", idsOf(listing.Rows), want), harness.Equal("revoked", idsOf(revoked), want), r.db.Refuses(token))
}

// expect fails the test unless err has a reason, and the phrases in its message.
func (r *rig) expect(what string, err error, want xpv2.ConditionReason, phrases ...string) {
	r.Helper()
	if err == nil && want == works {
		return
	}
	if !problem.From(err).Has(problem.Reason(want)) {
		r.Errorf("%s: got %#v, want the reason %q", what, err, want)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			r.Errorf("%s: got %q, want %q in it", what, err, phrase)
		}
	}
	if len(r.conn.Password) > 0 && strings.Contains(err.Error(), string(r.conn.Password)) {
		r.Errorf("%s: the message has the password", what)
	}
}

// stallCommit starts a mint whose COMMIT is held up on its way, and returns once it is.
func (r *rig) stallCommit(owner string) (resume func() (token string, err error)) {
	r.Helper()
	proxy := r.Proxy(r.db)
	stalled, resumed := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(resumed) })
	r.Cleanup(release)
	proxy.Intercept(func(sql string) harness.Fault {
		if strings.HasPrefix(sql, "COMMIT") {
			close(stalled)
			<-resumed
		}
		return harness.Pass
	})
	var token string
	done, proxied := make(chan error, 1), r.via(proxy.URL)
	go func() {
		var err error
		token, err = proxied.tryMint(owner)
		done <- err
	}()
	select {
	case <-stalled:
	case err := <-done:
		r.Fatalf("the mint ended before its commit: %v", err)
	}
	return func() (string, error) {
		release()
		err := <-done
		return token, err
	}
}

func (r *rig) awaitLockWait() {
	r.Helper()
	r.Eventually("a session waits for a lock", func() error {
		return harness.Equal("waiting", harness.Value[int](r.db, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`), 1)
	})
}

func idsOf(rows []coder.Row) []string {
	var ids []string
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

func idsOfKeys(keys ...string) []string {
	var ids []string
	for _, key := range keys {
		ids = append(ids, harness.ID(key))
	}
	return ids
}

// together makes n calls at once.
func together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errs
}

package sql

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A restore is how a user runs one, into a database that is empty or has an older state.
type restore struct {
	overOldState bool
	run          func(from, to *harness.Database, dir string) error
}

func pgRestore(args ...string) func(from, to *harness.Database, dir string) error {
	return func(from, to *harness.Database, dir string) error {
		file := filepath.Join(dir, "dump")
		from.Dump("--format=custom", "--file", file)
		return runTool("", "pg_restore", append(args, "--exit-on-error", "--dbname", to.URL, file)...)
	}
}

func psql(dumpArgs ...string) func(from, to *harness.Database, dir string) error {
	return func(from, to *harness.Database, _ string) error {
		return runTool(from.Dump(dumpArgs...), "psql", "--quiet", "--set=ON_ERROR_STOP=1", to.URL)
	}
}

func runTool(stdin, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out[max(0, len(out)-500):])
	}
	return nil
}

// The client reads without a pause during each restore. It must never see the database
// without the token or its user, and must never make the restore fail.
func TestARestoreIsNeverSeenHalfDone(t *testing.T) {
	for name, tc := range map[string]restore{
		"pg_restore":                 {run: pgRestore()},
		"pg_restore with jobs":       {run: pgRestore("--jobs=4")},
		"pg_restore clean":           {run: pgRestore("--clean"), overOldState: true},
		"pg_restore clean with jobs": {run: pgRestore("--clean", "--jobs=4"), overOldState: true},
		"psql":                       {run: psql()},
		"psql clean":                 {run: psql("--clean"), overOldState: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := own(t)
			token := r.mint("a")
			to := r.db
			if !tc.overOldState {
				to = r.EmptyDatabase()
			}
			via := r.via(to.URL)

			done := make(chan error, 1)
			go func() { done <- tc.run(r.db, to, t.TempDir()) }()
			var sawRestore bool
			for restoring := true; restoring; {
				select {
				case err := <-done:
					r.Must(err)
					restoring = false
				case <-time.After(10 * time.Millisecond):
				}
				listing, err := via.list("a")
				sawRestore = sawRestore || problem.From(err).Has(problem.Restoring)
				r.Must(harness.Expect(!problem.From(err).Has(problem.SchemaTooNew), "the restore was taken for a newer Coder: %v", err))
				if err == nil {
					r.Must(errors.Join(harness.Equal("rows", idsOf(listing.Rows), []string{harness.ID(token)}),
						harness.Expect(listing.Accounts[r.User()] != nil, "the accounts are %v, want one for %s", listing.Accounts, r.User())))
				}
			}
			r.Must(harness.Equal("whether a read fell into the restore", sawRestore, true))
			// The server may take a moment to end the restore's sessions.
			r.Eventually("the database can be read", via.listOnly)
			to.Migrated()
			via.db = to
			r.expect("afterwards", via.lifeCycle(), works)
			_, err := via.revoke("a")
			r.Must(err)
		})
	}
}

// With jobs, or with a list, pg_restore can leave any one item for last.
func TestNothingIsWrittenWhileAnyPartIsMissing(t *testing.T) {
	r := own(t)
	r.mint("a")
	for _, part := range [][2]string{
		{"api_keys", "api_keys_user_id_uuid_fkey"},
		{"organization_members", "organization_members_user_id_uuid_fkey"},
		{"organization_members", "organization_members_organization_id_uuid_fkey"},
		{"site_configs", "site_configs_key_key"},
		{"workspaces", "workspaces_template_id_fkey"},
	} {
		table, constraint := part[0], part[1]
		definition := harness.Value[string](r.db, `SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = $1`, constraint)
		r.db.Exec(fmt.Sprintf("ALTER TABLE %s DROP CONSTRAINT %s", table, constraint))
		_, mintErr := r.tryMint("b")
		_, revokeErr := r.revoke("a")
		r.expect("a mint without "+constraint, mintErr, v1alpha1.ReasonRestoring, table)
		r.expect("a revocation without "+constraint, revokeErr, v1alpha1.ReasonRestoring, table)
		r.db.Exec(fmt.Sprintf("ALTER TABLE %s ADD CONSTRAINT %s %s", table, constraint, definition))
	}
	r.expect("when all is there", r.lifeCycle(), works)
}

func TestTheLastStatementOfADumpIsOneThatIsWaitedFor(t *testing.T) {
	r := own(t)
	statements := regexp.MustCompile(`(?m)^(ALTER|CREATE) [^;]*;`).FindAllString(r.db.Dump("--section=post-data"), -1)
	last := statements[len(statements)-1]
	r.Must(harness.Expect(strings.Contains(last, "public.workspaces") && strings.Contains(last, "REFERENCES public.templates"), "the last statement is %s", last))
}

func TestARunningPgRestoreIsSeenByALimitedRole(t *testing.T) {
	r := own(t)
	via := r.via(r.db.NewLogin().Grant().URL())
	session, err := pgx.Connect(r.Context(), r.db.URL+"&application_name=pg_restore")
	r.Must(err)
	r.expect("beside it", via.lifeCycle(), v1alpha1.ReasonRestoring, "pg_restore is connected")
	r.expect("in another database", r.via(r.Database().URL).listOnly(), works)
	r.Must(session.Close(r.Context()))
	r.Eventually("the database can be used", via.lifeCycle)
}

func (r *rig) listOnly() error {
	_, err := r.list("a")
	return err
}

func TestAReadOnlyDatabaseIsReadAndNotWritten(t *testing.T) {
	r := own(t)
	via := r.via(r.db.NewLogin().Grant().URL())
	token := via.mint("a")
	refusesWrites := func(what string, via *rig) {
		listing, err := via.list("a")
		r.Must(errors.Join(err, harness.Equal(what+": whether the listing says read-only", listing.ReadOnly, true)))
		_, mintErr := via.tryMint("a")
		_, revokeErr := via.revoke("a")
		r.expect(what+": a mint", mintErr, v1alpha1.ReasonReadOnly)
		r.expect(what+": a revocation", revokeErr, v1alpha1.ReasonReadOnly)
		r.Must(r.db.HasOnly(token))
	}

	r.db.SetReadOnly(true)
	refusesWrites("in a session from before", via)
	r.client.Close()
	refusesWrites("in a new session", via)
	r.db.SetReadOnly(false)
	r.expect("afterwards, in the same session", via.lifeCycle(), works)
	refusesWrites("by a setting of the session", r.via(r.db.URL+"&options=-c%20default_transaction_read_only%3Don"))
}

// Coder has proposed such a trigger. Mints that shared their lock on the user would deadlock in it.
func TestMintsDoNotDeadlockInATriggerThatLocksTheUser(t *testing.T) {
	r := own(t)
	r.mint("first")
	r.db.Exec(`
CREATE FUNCTION lock_user() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN PERFORM pg_sleep(0.05); PERFORM FROM users WHERE id = NEW.user_id FOR NO KEY UPDATE; RETURN NEW; END $$`)
	r.db.Exec(`CREATE TRIGGER lock_user BEFORE INSERT ON api_keys FOR EACH ROW EXECUTE FUNCTION lock_user()`)
	r.Must(errors.Join(together(6, func(i int) error {
		_, err := r.tryMint(strconv.Itoa(i))
		return err
	})...))
}

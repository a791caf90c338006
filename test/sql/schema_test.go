package sql

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestDatabaseThatIsNotReady(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).EmptyDatabase)
	r.expect("absent", r.via(harness.URLOf("absent")).lifeCycle(), v1alpha1.ReasonDatabaseNotFound, "database.name")
	r.expect("closed port", r.via(harness.AtAddress(r.db.URL, harness.FreeAddress())).lifeCycle(), v1alpha1.ReasonUnreachable, "refused")
	r.expect("empty", r.lifeCycle(), v1alpha1.ReasonNotMigrated, "start Coder")
	r.db.Exec(`CREATE TABLE orders ()`)
	r.expect("someone else's", r.lifeCycle(), v1alpha1.ReasonNotCoderDatabase, "not Coder's")
	r.db.Exec(`DROP TABLE orders`)

	commit := r.db.BeginMigration(coderdb.OldestSchema - 1)
	r.expect("in the first migration", r.lifeCycle(), v1alpha1.ReasonNotMigrated, "is migrating")
	commit()
	r.expect("too old", r.lifeCycle(), v1alpha1.ReasonSchemaTooOld, "migration 372", "373 or later", "upgrade Coder to 2.27.0")

	// Now the tables exist, and the migration has them locked.
	commit = r.db.BeginMigration(coderdb.OldestSchema)
	r.expect("in a later migration", r.lifeCycle(), v1alpha1.ReasonNotMigrated, "is migrating")
	r.Must(harness.Equal("our locks during the migration", harness.Value[int](r.db, `SELECT count(*) FROM pg_locks WHERE pid IN (SELECT pid`+ourSessions+`)`), 0))
	commit()
	r.expect("before the first start has ended", r.lifeCycle(), v1alpha1.ReasonNotMigrated, "no deployment ID")
}

func TestCoderUpgradesFromTheOldestSchemaWhileWeWork(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).EmptyDatabase)
	r.db.MigrateTo(coderdb.OldestSchema)
	via := r.via(r.db.NewLogin().Grant().URL())
	r.expect("on the oldest schema", via.lifeCycle(), works)
	token := via.mint("a")

	var serving atomic.Bool
	defer serving.Store(true)
	done := make(chan error, 1)
	go func() {
		done <- errors.Join(together(2, func(int) error {
			return harness.Poll(r.Context(), harness.Patience, func() error {
				_, mintErr := via.tryMint("b")
				_, revokeErr := via.revoke("b")
				for _, err := range []error{mintErr, revokeErr} {
					if err != nil && !problem.From(err).Has(problem.NotMigrated) {
						t.Errorf("while Coder starts: %v", err)
					}
				}
				return errors.Join(revokeErr, harness.Equal("whether Coder serves", serving.Load(), true))
			})
		})...)
	}()
	r.db.Serve(harness.FreeAddress())
	serving.Store(true)
	r.Must(<-done)

	listing, err := via.list("a")
	r.Must(errors.Join(err, harness.Equal("schema", int(listing.SchemaVersion), harness.SchemaOfCoder()), r.db.Accepts(token)))
	r.expect("on the newest schema", via.lifeCycle(), works)
}

func TestStalledProviderDoesNotHoldUpAMigration(t *testing.T) {
	r := own(t)
	resume := r.stallCommit("a")
	// The migration gets its lock although our commit never arrives.
	r.db.BeginMigration(newestSchema)()
	_, err := resume()
	r.Must(errors.Join(harness.Expect(err != nil, "the stalled mint succeeded, want an error"), r.db.HasOnly()))
}

func TestLaterColumnsDoNoHarm(t *testing.T) {
	r := own(t)
	via := r.via(r.db.NewLogin().Grant().URL())
	r.expect("before", via.lifeCycle(), works)
	for table := range strings.FieldsSeq("api_keys users organizations organization_members custom_roles site_configs") {
		r.db.Exec(`ALTER TABLE ` + table + ` ADD later boolean NOT NULL DEFAULT false, ADD later_still text`)
	}
	r.db.Exec(`UPDATE schema_migrations SET version = 9999`)
	r.db.Exec(`UPDATE users SET deleted = true WHERE username = $1`, r.User())
	r.expect("after, on the same session", via.lifeCycle(), works)
}

package sql

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestASubscriberThatIsBeingFilledIsNotReady(t *testing.T) {
	r := own(t)
	source := r.Database()
	source.Exec(`CREATE PUBLICATION everything FOR ALL TABLES`)
	limited := r.via(r.db.NewLogin().Grant().URL())
	r.db.Exec(fmt.Sprintf(`CREATE SUBSCRIPTION filling CONNECTION '%s' PUBLICATION everything WITH (enabled = false, create_slot = false, slot_name = NONE)`, source.URL))
	r.expect("before the tables are copied", limited.lifeCycle(), v1alpha1.ReasonRestoring, "subscription")

	// The sandbox's server has no logical decoding, so the copying is only declared to be done.
	r.db.Exec(`UPDATE pg_subscription_rel SET srsubstate = 'r' WHERE srrelid <> 'audit_logs'::regclass`)
	r.expect("when only another table is left", limited.lifeCycle(), works)
	r.db.Exec(`DROP SUBSCRIPTION filling`)
}

func TestACopyWithoutForeignKeysCanBeDeclaredWhole(t *testing.T) {
	r := own(t)
	r.db.Load(`SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint WHERE contype = 'f' \gexec`)
	err := r.lifeCycle()
	r.expect("at first", err, v1alpha1.ReasonRestoring, "COMMENT ON TABLE")
	r.db.Exec(regexp.MustCompile(`COMMENT ON .*`).FindString(err.Error()))
	r.expect("after the statement in the message", r.lifeCycle(), works)

	restored := r.EmptyDatabase()
	restored.Load(r.db.Dump())
	// Both databases are on one server, so no OID is used twice.
	r.Must(harness.Contains("the comment", harness.Value[string](restored, `SELECT obj_description('api_keys'::regclass, 'pg_class')`), "whole"))
	r.expect("a restore of that copy", r.via(restored.URL).listOnly(), v1alpha1.ReasonRestoring)
}

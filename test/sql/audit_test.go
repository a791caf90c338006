package sql

import (
	"errors"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// auditTrail returns the type and the action of each entry, in order.
func (r *rig) auditTrail() []string {
	r.Helper()
	return harness.Value[[]string](r.db, `SELECT array_agg(resource_type || ' ' || action ORDER BY time) FROM audit_logs`)
}

func (r *rig) whyNoAuditEntries() string {
	r.Helper()
	l, err := r.list("a")
	r.Must(err)
	return l.NoAuditEntries
}

func TestEachChangeHasOneAuditEntry(t *testing.T) {
	r := own(t)
	via := r.via(r.db.NewLogin().Grant().URL())
	token := via.mint("a")
	r.db.Exec(`UPDATE api_keys SET last_used = '2027-01-31 09:00:00+00'`)
	auditor := via.access().User
	auditor.Roles = []string{"auditor"}
	r.Must(via.changeUser(via.access().User, auditor))

	// A resource and a config may both revoke a token.
	r.Must(errors.Join(together(3, func(i int) error {
		_, err := via.revokeListed(coder.Query{Owner: strings.Repeat("b", i), IDs: idsOfKeys(token)})
		return err
	})...))
	details := harness.Value[string](r.db, `SELECT concat_ws(' ', additional_fields ->> 'key_id', additional_fields ->> 'resource', additional_fields ->> 'cause',
		additional_fields ->> 'last_used', diff #>> '{last_used,old}') FROM audit_logs WHERE action = 'delete'`)
	roles := harness.Value[string](r.db, `SELECT diff ->> 'rbac_roles' FROM audit_logs WHERE action = 'write'`)
	r.Must(errors.Join(
		harness.Equal("entries", r.auditTrail(), []string{"user create", "api_key create", "user write", "api_key delete"}),
		harness.Equal("the revocation", details, harness.ID(token)+" OperatorToken team/ci Deleted 2027-01-31T09:00:00Z 2027-01-31T09:00:00Z"),
		harness.Equal("the change of roles", roles, `{"new": ["auditor"], "old": ["owner"]}`),
		harness.Equal("why there are no entries", via.whyNoAuditEntries(), "")))
}

func TestAChangeThatFailsHasNoAuditEntry(t *testing.T) {
	r := own(t)
	r.db.Exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not today''; END';
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON api_keys INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()`)
	_, err := r.tryMint("a")
	r.expect("Mint", err, v1alpha1.ReasonDatabaseError, "not today")
	r.Must(harness.Equal("entries", r.auditTrail(), nil))
}

func TestWorkGoesOnWithoutAuditEntries(t *testing.T) {
	for name, tc := range map[string]struct{ obstacle, remedy, why string }{
		"NoPrivilege": {`REVOKE INSERT ON audit_logs FROM LOGIN`, `GRANT INSERT ON audit_logs TO LOGIN`, "lacks INSERT ON audit_logs"},
		"NoTable":     {`ALTER TABLE audit_logs RENAME TO away`, `ALTER TABLE away RENAME TO audit_logs`, "lacks INSERT ON audit_logs"},
		"ANewColumn":  {`ALTER TABLE audit_logs ADD later text NOT NULL`, `ALTER TABLE audit_logs DROP later`, `"later"`},
		"ADeferredTrigger": {`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not today''; END';
			CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON audit_logs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()`, `DROP TRIGGER at_commit ON audit_logs`, "not today"},
		"RowSecurity": {`ALTER TABLE audit_logs ENABLE ROW LEVEL SECURITY`, `ALTER TABLE audit_logs DISABLE ROW LEVEL SECURITY`, "row-level security"},
	} {
		t.Run(name, func(t *testing.T) {
			r := own(t)
			login := r.db.NewLogin().Grant()
			via := r.via(login.URL())
			r.db.Exec(strings.ReplaceAll(tc.obstacle, "LOGIN", login.Name))
			r.Must(via.lifeCycle())
			r.Must(harness.Contains("why there are no entries", via.whyNoAuditEntries(), tc.why))

			r.db.Exec(strings.ReplaceAll(tc.remedy, "LOGIN", login.Name))
			r.Must(via.lifeCycle())
			r.Must(errors.Join(
				harness.Equal("entries", r.auditTrail(), []string{"api_key create", "api_key delete"}),
				harness.Equal("why there are no entries afterwards", via.whyNoAuditEntries(), "")))
		})
	}
}

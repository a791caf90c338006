package sql

import (
	"errors"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A call that succeeds confirms that a key is gone. So none may succeed while something hides or keeps the key.

func TestRowSecurityNeverConfirmsThatAKeyIsGone(t *testing.T) {
	for name, statements := range map[string]string{
		"NoPolicy":        `ALTER TABLE api_keys ENABLE ROW LEVEL SECURITY`,
		"HidesTokens":     `ALTER TABLE api_keys ENABLE ROW LEVEL SECURITY; CREATE POLICY hide ON api_keys USING (token_name NOT LIKE 'crossplane-%')`,
		"AllowsNoDeletes": `ALTER TABLE api_keys ENABLE ROW LEVEL SECURITY; CREATE POLICY only_read ON api_keys FOR SELECT USING (true)`,
		// Keys are found through their users.
		"HidesUsers": `ALTER TABLE users ENABLE ROW LEVEL SECURITY`,
	} {
		t.Run(name, func(t *testing.T) {
			r := own(t)
			login := r.db.NewLogin().Grant()
			via := r.via(login.URL())
			token := via.mint("a")
			r.db.Exec(statements)

			_, listErr := via.list("a")
			rows, revokeErr := via.revoke("a")
			swept, sweepErr := via.revokeListed(coder.Query{KeysOf: r.User()})
			for call, err := range map[string]error{"List": listErr, "Revoke of a token": revokeErr, "Revoke of a user's keys": sweepErr} {
				via.expect(call, err, v1alpha1.ReasonMissingPrivilege, "row-level security", "BYPASSRLS")
			}
			r.Must(errors.Join(harness.Equal("revoked", idsOf(rows), nil), harness.Equal("swept", swept, coder.Revoked{}), r.db.HasOnly(token)))

			r.db.Exec(`ALTER ROLE ` + login.Name + ` BYPASSRLS`)
			rows, err := via.revoke("a")
			r.Must(errors.Join(err, harness.Equal("revoked after following the advice", idsOf(rows), idsOfKeys(token)), r.db.HasOnly()))
		})
	}
}

func TestADeleteThatIsSwallowedIsAnError(t *testing.T) {
	const keep = `CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; `
	for name, statements := range map[string]string{
		"Trigger":          keep + `CREATE TRIGGER keep BEFORE DELETE ON api_keys FOR EACH ROW EXECUTE FUNCTION keep()`,
		"TriggerForOneRow": keep + `CREATE TRIGGER keep BEFORE DELETE ON api_keys FOR EACH ROW WHEN (OLD.id = 'KEPT') EXECUTE FUNCTION keep()`,
		"Rule":             `CREATE RULE keep AS ON DELETE TO api_keys DO INSTEAD NOTHING`,
		"RuleThatUpdates":  `CREATE RULE keep AS ON DELETE TO api_keys DO INSTEAD UPDATE api_keys SET updated_at = now() WHERE id = OLD.id`,
	} {
		t.Run(name, func(t *testing.T) {
			r := own(t)
			first, kept := r.mint("a"), r.mint("a")
			r.db.Exec(strings.ReplaceAll(statements, "KEPT", harness.ID(kept)))

			rows, err := r.revoke("a")
			r.expect("Revoke", err, v1alpha1.ReasonDatabaseError, harness.ID(kept), "a rule or a trigger")
			r.Must(errors.Join(harness.Equal("revoked", idsOf(rows), nil), r.db.HasOnly(first, kept)))

			r.db.Exec(`DROP TRIGGER IF EXISTS keep ON api_keys; DROP RULE IF EXISTS keep ON api_keys`)
			rows, err = r.revoke("a")
			r.Must(errors.Join(err, harness.Equal("revoked once that is dropped", idsOf(rows), idsOfKeys(first, kept))))
		})
	}
}

func TestOnlyTheServerItselfCanSayThatADatabaseIsDropped(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().Grant()
	for name, tc := range map[string]struct {
		url     string
		dropped bool
	}{
		"the server": {login.URL(), true},
		"a pooler":   {login.ThroughPgBouncer(), false},
	} {
		via := r.via(strings.Replace(tc.url, "/"+r.db.Name+"?", "/absent?", 1))
		_, listErr := via.list("a")
		_, revokeErr := via.revoke("a")
		for call, err := range map[string]error{"List at " + name: listErr, "Revoke at " + name: revokeErr} {
			via.expect(call, err, v1alpha1.ReasonDatabaseNotFound)
			if got := problem.From(err).HasCause(problem.DatabaseDropped); got != tc.dropped {
				t.Errorf("%s: %v counts as a dropped database: %t, want %t", call, err, got, tc.dropped)
			}
		}
	}
}

package sql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

var ourTables = strings.Fields("api_keys custom_roles gitsshkeys organization_members organizations schema_migrations site_configs users")

// everyCall runs each statement of the client for a new user, and returns the result of each call.
func (r *rig) everyCall() []error {
	name := r.User() + "-" + strings.ToLower(coder.GenerateKey().ID())
	from := userWith(name, []string{"owner"})
	from.Organizations = append(from.Organizations, coder.Membership{Name: "second"})
	to := userWith(name, []string{"auditor"}, "organization-admin")
	a := r.access()
	// The allow list is new each time, since a client remembers a check that passed.
	a.User, a.AllowList = from, []string{"template:" + uuid.NewString()}

	checkErr := r.check(a)
	_, mintErr := r.tryMint(name, func(m *coder.NewRow) { m.Access = a })
	_, listErr := r.list(name)
	changeErr := r.changeUser(from, to)
	_, revokeErr := r.revoke(name)
	_, otherKeysErr := r.revokeListed(coder.Query{KeysOf: name})
	return []error{checkErr, mintErr, listErr, changeErr, revokeErr, otherKeysErr}
}

func (r *rig) expectTooNew(lacking string) {
	r.Helper()
	for _, err := range r.everyCall() {
		r.expect("without "+lacking, err, v1alpha1.ReasonSchemaTooNew, "lacks "+lacking+", so", "upgrade the provider")
	}
}

func (r *rig) contents() string {
	return r.accounts() + harness.Value[string](r.db, `SELECT concat((SELECT json_agg(k ORDER BY id) FROM api_keys k), (SELECT count(*) FROM gitsshkeys))`)
}

// The test has no list of the columns that the client uses. Without any one column, either every
// call works, or every call is refused. So a column that the client uses and does not look for fails here.
func TestEachColumnIsUnusedOrMissed(t *testing.T) {
	r := own(t)
	r.db.AddOrganization("second")
	via := r.via(r.db.NewLogin().Grant().URL())
	via.mint("a")
	var unused []string
	for _, table := range ourTables {
		for _, column := range harness.Value[[]string](r.db, `SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped)`, table) {
			name, before := table+"."+column, r.contents()
			r.db.Exec(fmt.Sprintf("ALTER TABLE %s RENAME %q TO renamed", table, column))
			isMissed := problem.From(via.listOnly()) != nil
			if isMissed {
				via.expectTooNew(name)
			} else {
				unused = append(unused, name)
				r.expect("without "+name, errors.Join(via.everyCall()...), works)
			}
			r.db.Exec(fmt.Sprintf("ALTER TABLE %s RENAME renamed TO %q", table, column))
			r.Must(harness.Expect(!isMissed || r.contents() == before, "something was written without %s", name))
		}
	}
	for _, name := range []string{"users.avatar_url", "api_keys.ip_address", "custom_roles.is_system"} {
		r.Must(harness.Expect(slices.Contains(unused, name), "the client stops without %s", name))
	}
}

func TestEachTableAndTypeIsMissed(t *testing.T) {
	r := own(t)
	r.db.AddOrganization("second")
	via := r.via(r.db.NewLogin().Grant().URL())
	via.mint("a")
	before := r.contents()
	without := func(kind, name, lacking string) {
		r.db.Exec(fmt.Sprintf("ALTER %s %s RENAME TO renamed", kind, name))
		via.expectTooNew(lacking)
		r.db.Exec(fmt.Sprintf("ALTER %s renamed RENAME TO %s", kind, name))
	}
	for _, table := range ourTables {
		without("TABLE", table, table)
	}
	for _, name := range []string{"api_key_scope", "login_type"} {
		without("TYPE", name, "the type "+name)
	}
	r.Must(harness.Equal("contents", r.contents(), before))

	// This one is only a sign of a restore.
	r.db.Exec(`ALTER TABLE templates RENAME TO blueprints`)
	r.expect("without templates", errors.Join(via.everyCall()...), works)
	r.db.Exec(`ALTER TABLE users RENAME status TO state`)
	via.expectTooNew("users.status")
}

// Each of these takes an index or a foreign key with it, whose absence is a sign of a restore.
func TestWhatWasDroppedIsNotTakenForARestore(t *testing.T) {
	for lacking, drop := range map[string]string{
		"organization_members.organization_id": "ALTER TABLE organization_members DROP organization_id CASCADE",
		"site_configs.key":                     "ALTER TABLE site_configs DROP key CASCADE",
		"organizations":                        "DROP TABLE organizations CASCADE",
	} {
		t.Run(lacking, func(t *testing.T) {
			r := own(t)
			r.db.Exec(drop)
			r.expectTooNew(lacking)
		})
	}
}

package sql

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func (r *rig) accounts() string {
	return harness.Value[string](r.db, `SELECT (SELECT json_agg(u ORDER BY id) FROM users u)::text || (SELECT json_agg(m ORDER BY user_id) FROM organization_members m)::text`)
}

func TestRaceToCreateAUser(t *testing.T) {
	r := own(t)
	// Each racer has a client of its own, as a process would.
	race := func(edit func(i int, m *coder.NewRow)) []error {
		return together(8, func(i int) error {
			racer := &rig{World: r.World, db: r.db, client: &coderdb.Client{}, conn: r.conn}
			defer racer.client.Close()
			_, err := racer.tryMint(strconv.Itoa(i), func(m *coder.NewRow) { edit(i, m) })
			return err
		})
	}
	r.Must(errors.Join(race(func(int, *coder.NewRow) {})...))
	r.Must(harness.Equal("users", harness.Value[int](r.db, `SELECT count(*) FROM users WHERE username = $1`, r.User()), 1))

	lost := slices.DeleteFunc(race(func(i int, m *coder.NewRow) {
		m.User.Name, m.User.Roles = r.User()+"-contested", []string{"owner", "auditor"}[i%2:][:1]
	}), func(err error) bool { return err == nil })
	for _, err := range lost {
		r.expect("asking for the other roles", err, v1alpha1.ReasonUserConflict, "has the roles")
	}
	r.Must(errors.Join(harness.Equal("losers", len(lost), 4), harness.Equal("rows", len(r.db.Rows()), 12)))
}

func TestRefusedMintChangesNoUser(t *testing.T) {
	r := own(t)
	named := func(name string) func(*coder.NewRow) { return func(m *coder.NewRow) { m.User.Name = name } }
	for _, name := range []string{"alice", "bob", "carol"} {
		r.db.AddPerson(name)
	}
	r.db.Exec(`UPDATE users SET email = 'bob@provider-coder.invalid' WHERE username = 'bob'`)
	r.db.Exec(`UPDATE users SET email = 'taken@provider-coder.invalid' WHERE username = 'carol'`)
	r.db.AddOrganization("second")
	r.mint("a")
	r.mint("a", named("resting"))
	r.db.Exec(`UPDATE users SET status = 'suspended' WHERE username = 'resting'`)
	before := r.accounts()

	for name, tc := range map[string]struct {
		edit   func(*coder.NewRow)
		want   xpv2.ConditionReason
		phrase string
	}{
		"a person":              {named("alice"), v1alpha1.ReasonUserConflict, "did not create it"},
		"a person in capitals":  {named("ALICE"), v1alpha1.ReasonUserConflict, "did not create it"},
		"a person with the tag": {named("bob"), v1alpha1.ReasonUserConflict, "did not create it"},
		"Coder's system user":   {named("prebuilds"), v1alpha1.ReasonUserConflict, "did not create it"},
		"a taken address":       {named("taken"), v1alpha1.ReasonUserConflict, "email address"},
		"a suspended user":      {named("resting"), v1alpha1.ReasonUserSuspended, "activate it"},
		"fewer roles":           {func(m *coder.NewRow) { m.User.Roles = nil }, v1alpha1.ReasonUserConflict, "has the roles [owner]"},
		"another organization":  {func(m *coder.NewRow) { m.User.Organizations[0].Name = "second" }, v1alpha1.ReasonUserConflict, "not a member"},
		"an organization role":  {func(m *coder.NewRow) { m.User.Organizations[0].Roles = []string{"organization-admin"} }, v1alpha1.ReasonUserConflict, "in organization"},
	} {
		_, err := r.tryMint("b", tc.edit)
		r.expect(name, err, tc.want, tc.phrase)
	}
	listing, err := r.list("b")
	r.Must(errors.Join(err, harness.Equal("rows", idsOf(listing.Rows), nil), harness.Equal("users and members", r.accounts(), before)))
}

func TestAnUnknownScopeNamesTheNearest(t *testing.T) {
	r := own(t)
	for typed, meant := range map[string]string{
		"templates:read": "template:read", "workspace:statr": "workspace:start", "Template:Use": "template:use",
		"template.update": "template:update", "all": "coder:all", "workspace": "workspace:*",
	} {
		a := r.access()
		a.Scopes = []string{typed}
		r.expect(typed, r.check(a), v1alpha1.ReasonUnknownScope, "the nearest are "+meant+", ")
	}
}

func TestCheckKnowsTheDatabasesNames(t *testing.T) {
	r := own(t)
	r.db.Exec(`INSERT INTO custom_roles (name, display_name, organization_id) SELECT 'builder', '', id FROM organizations`)
	for name, tc := range map[string]struct {
		edit func(*coder.Access)
		want xpv2.ConditionReason
	}{
		"template:read": {func(a *coder.Access) { a.Scopes, a.AllowList = []string{"template:read"}, []string{"template:*"} }, works},
		"builder":       {func(a *coder.Access) { a.User.Organizations[0].Roles = []string{"builder"} }, works},
		"coder":         {func(a *coder.Access) { a.User.Organizations[0].Name = "coder" }, works},
		"template:fly":  {func(a *coder.Access) { a.Scopes = []string{"coder:all", "template:fly"} }, v1alpha1.ReasonUnknownScope},
		"spaceship":     {func(a *coder.Access) { a.AllowList = []string{"spaceship:*"} }, v1alpha1.ReasonUnknownResourceType},
		"emperor":       {func(a *coder.Access) { a.User.Roles = []string{"emperor"} }, v1alpha1.ReasonUnknownRole},
		"owner":         {func(a *coder.Access) { a.User.Organizations[0].Roles = []string{"owner"} }, v1alpha1.ReasonUnknownRole},
		"elsewhere":     {func(a *coder.Access) { a.User.Organizations[0].Name = "elsewhere" }, v1alpha1.ReasonUnknownOrganization},
	} {
		a := r.access()
		tc.edit(&a)
		r.expect(name, r.check(a), tc.want, `"`+name+`"`)
	}
}

func TestOnlyWhatHasWorkedCountsAsRemoved(t *testing.T) {
	r := own(t)
	a := r.access()
	a.Scopes, a.AllowList = []string{"gone:read", "template:read"}, []string{"gone:*", "template:*"}
	r.expect("a scope that has never worked", r.check(a), v1alpha1.ReasonUnknownScope)

	a.Proven = slices.Concat(a.Scopes, a.AllowList)
	removed, err := r.client.Check(r.Context(), r.conn, r.db.DeploymentID, a)
	r.Must(errors.Join(err, harness.Equal("removed", removed, []string{"gone:read", "gone:*"})))
	r.mint("a", func(m *coder.NewRow) { m.Access = a.Without(removed) })

	a.Scopes = []string{"gone:read"}
	r.expect("the only scope", r.check(a), v1alpha1.ReasonUnknownScope)
}

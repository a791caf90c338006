package sql

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// schemaOf230 is the last migration of Coder 2.30.
const schemaOf230 = 412

func userWith(name string, site []string, inOrganization ...string) coder.User {
	return coder.User{Name: name, Roles: site, Organizations: []coder.Membership{{Name: "default", Roles: inOrganization}}}
}

// checkAndMint does what the provider does for a renewal.
func (r *rig) checkAndMint(u coder.User) (token string, err error) {
	a := r.access()
	a.User = u
	// A client remembers a check that passed.
	client := &coderdb.Client{}
	defer client.Close()
	if _, err := client.Check(r.Context(), r.conn, r.db.DeploymentID, a); err != nil {
		return "", err
	}
	return r.tryMint(u.Name, func(m *coder.NewRow) { m.Access = a })
}

func TestRolesFollowTheSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).EmptyDatabase)
	const agents, workspaces = "agents-access", "organization-workspace-access"
	for _, step := range []struct {
		schema             int
		site, organization []string
	}{
		{schema: coderdb.OldestSchema},
		{schema: schemaOf230},
		{schema: 456},
		{schema: 457, site: []string{agents}},
		{schema: 474, site: []string{agents}},
		{schema: 475, organization: []string{agents}},
		{schema: harness.LastMigration(), organization: []string{agents}},
		// There is no file for this one, so only the version changes.
		{schema: 516, organization: []string{agents, workspaces}},
	} {
		r.db.MigrateTo(step.schema)
		for i, role := range []string{agents, workspaces, "organization-service-account"} {
			try := func(level string, accepted []string, site []string, inOrganization ...string) {
				want := v1alpha1.ReasonUnknownRole
				if slices.Contains(accepted, role) {
					want = works
				}
				_, err := r.checkAndMint(userWith(fmt.Sprintf("%s-%d-%d", level, step.schema, i), site, inOrganization...))
				r.expect(fmt.Sprintf("%s as a role of the %s at %d", role, level, step.schema), err, want, role)
			}
			try("site", step.site, []string{role})
			try("organization", step.organization, nil, role)
		}
	}
	internal := harness.Value[[]string](r.db, `SELECT ARRAY(SELECT name FROM custom_roles WHERE is_system ORDER BY name)`)
	r.Must(harness.Equal("internal roles", internal, []string{"organization-member", "organization-service-account"}))
}

// Migration 457 gives agents-access to users who have a chat, and 475 moves it to their organizations.
func TestTokensRenewAfterEachUpgradeOfCoder(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).EmptyDatabase)
	r.db.MigrateTo(schemaOf230)
	r.db.AddOrganization("second")
	released, documented := r.via(r.db.NewLogin().GrantAsReleased().URL()), r.via(r.db.NewLogin().Grant().URL())
	owner := []string{"owner"}
	chatty, regular := userWith(r.User()+"-chatty", owner), userWith(r.User()+"-regular", nil, "organization-admin")
	regular.Regular = true
	regular.Organizations = append(regular.Organizations, coder.Membership{Name: "second"})
	users := []coder.User{userWith(r.User(), owner), chatty, regular}

	var tokens []string
	renew := func(via *rig) {
		t.Helper()
		for _, u := range users {
			token, err := via.checkAndMint(u)
			r.Must(err)
			tokens = append(tokens, token)
		}
		listing, err := via.client.List(r.Context(), via.conn, coder.Query{AllOwners: true})
		r.Must(errors.Join(err, r.db.HasOnly(tokens...), harness.Equal("listed tokens", len(listing.Rows), len(tokens))))
	}
	hasRoles := func(u coder.User, site []string, inDefault ...string) {
		t.Helper()
		a := r.account(u.Name)
		r.Must(errors.Join(harness.Equal("site-wide roles", a.SiteRoles(), site), harness.Equal("organization roles", a.Organizations[0].StoredRoles(), inDefault)))
	}
	renew(documented)

	r.db.MigrateTo(456)
	r.db.Exec(`
WITH provider AS (INSERT INTO chat_providers (provider) VALUES ('openai') RETURNING provider),
     model AS (INSERT INTO chat_model_configs (provider, model, context_limit, compression_threshold) SELECT provider, 'any', 1, 1 FROM provider RETURNING id)
INSERT INTO chats (owner_id, last_model_config_id) SELECT u.id, model.id FROM users u, model WHERE u.username IN ($1, $2)`, chatty.Name, regular.Name)
	renew(released)

	r.db.MigrateTo(457)
	hasRoles(chatty, []string{"agents-access", "owner"})
	asking := userWith(r.User()+"-asking", []string{"agents-access"})
	users = append(users, asking)
	renew(released)

	r.db.MigrateTo(harness.LastMigration())
	hasRoles(chatty, owner, "agents-access")
	hasRoles(asking, nil, "agents-access")
	renew(released)

	// An edit keeps what the migration gave, unless it is about that role.
	auditor := []string{"auditor"}
	from := chatty
	for _, step := range []struct {
		to   coder.User
		want []string
	}{
		{userWith(chatty.Name, auditor, "organization-auditor"), []string{"agents-access", "organization-auditor"}},
		{userWith(chatty.Name, auditor, "agents-access"), []string{"agents-access"}},
		{userWith(chatty.Name, auditor), nil},
	} {
		r.Must(documented.changeUser(from, step.to))
		hasRoles(chatty, auditor, step.want...)
		from = step.to
	}

	r.db.Exec(`UPDATE users SET rbac_roles = '{owner}' WHERE username = $1`, regular.Name)
	_, err := released.checkAndMint(regular)
	r.expect("a role that a person gave", err, v1alpha1.ReasonUserConflict, "has the roles [owner]")
	for _, u := range users {
		_, err := released.revoke(u.Name)
		r.Must(err)
	}
	r.Must(r.db.HasOnly())
}

package sql

import (
	"errors"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func (r *rig) changeUser(from, to coder.User) error {
	_, err := r.client.ChangeUser(r.Context(), r.conn, r.db.DeploymentID, coder.UserChange{From: from, To: to}, func([]coder.Row) *problem.Problem { return nil })
	return err
}

func (r *rig) account(name string) *coder.Account {
	r.Helper()
	listing, err := r.client.List(r.Context(), r.conn, coder.Query{Users: []string{name}})
	r.Must(err)
	return listing.Accounts[name]
}

func asRegular(m *coder.NewRow) { m.User.Regular = true }

func TestEachChangeNeedsOnlyItsOwnPrivileges(t *testing.T) {
	r := own(t)
	r.db.AddOrganization("second")
	released, documented := r.via(r.db.NewLogin().GrantAsReleased().URL()), r.via(r.db.NewLogin().Grant().URL())
	released.mint("a")

	from := r.access().User
	for _, step := range []struct {
		what string
		edit func(*coder.User)
		// needs is empty if the released grants are enough.
		needs string
	}{
		{"joining", func(u *coder.User) { u.Organizations = []coder.Membership{{Name: "default"}, {Name: "second"}} }, ""},
		{"site roles", func(u *coder.User) { u.Roles = []string{"auditor"} }, "grant it UPDATE (rbac_roles) ON users"},
		{"organization roles", func(u *coder.User) {
			u.Organizations = []coder.Membership{{Name: "default"}, {Name: "second", Roles: []string{"organization-admin"}}}
		}, "grant it UPDATE (roles) ON organization_members"},
		{"leaving", func(u *coder.User) { u.Organizations = u.Organizations[1:] }, "grant it DELETE ON organization_members, SELECT ON groups"},
	} {
		to := from
		step.edit(&to)
		via := released
		if step.needs != "" {
			r.expect(step.what, released.changeUser(from, to), v1alpha1.ReasonMissingPrivilege, step.needs)
			via = documented
		}
		r.expect(step.what, via.changeUser(from, to), works)
		account := r.account(r.User())
		r.Must(harness.Expect(account.Matches(to) && len(account.Organizations) == len(to.Organizations), "after %s the account is %+v", step.what, account))
		from = to
	}
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	r := own(t)
	token := r.mint("a")
	r.mint("b", func(m *coder.NewRow) { m.User.Name += "-other" })
	otherKey := r.db.AddOtherKey(r.User())
	r.db.AddPerson("alice")
	before := r.accounts()

	from := r.access().User
	withRole := func(u coder.User, role string) coder.User {
		u.Roles = []string{role}
		return u
	}
	alice := coder.User{Name: "alice", Regular: true, Roles: []string{"owner"}}
	r.expect("an unknown role", r.changeUser(from, withRole(from, "emperor")), v1alpha1.ReasonUnknownRole)
	r.expect("from other roles", r.changeUser(withRole(from, "auditor"), withRole(from, "user-admin")), v1alpha1.ReasonUserConflict)
	r.expect("a person", r.changeUser(alice, withRole(alice, "auditor")), v1alpha1.ReasonUserConflict)

	var seen []coder.Row
	_, err := r.client.ChangeUser(r.Context(), r.conn, r.db.DeploymentID, coder.UserChange{From: from, To: withRole(from, "auditor")}, func(rows []coder.Row) *problem.Problem {
		seen = rows
		return problem.New(problem.UserShared, "no")
	})
	r.expect("without approval", err, v1alpha1.ReasonUserShared)
	r.Must(errors.Join(harness.Equal("the keys to approve", idsOf(seen), idsOfKeys(token, otherKey)), harness.Equal("users and members", r.accounts(), before)))
}

func TestNewUsersGetAGitSSHKey(t *testing.T) {
	r := own(t)
	released, documented := r.via(r.db.NewLogin().GrantAsReleased().URL()), r.via(r.db.NewLogin().Grant().URL())
	named := func(suffix string) func(*coder.NewRow) { return func(m *coder.NewRow) { m.User.Name += suffix } }
	released.mint("a", named("-keyless"))
	_, err := released.tryMint("a", named("-regular"), asRegular)
	r.expect("a Regular user under the released grants", err, v1alpha1.ReasonMissingPrivilege, "INSERT ON gitsshkeys")
	documented.mint("a", named("-regular"), asRegular)
	documented.mint("a", named("-system"))

	pairs := harness.Value[[][]string](r.db, `SELECT array_agg(ARRAY[private_key, public_key]) FROM gitsshkeys`)
	r.Must(harness.Equal("keys", len(pairs), 2))
	for _, pair := range pairs {
		signer, err := ssh.ParsePrivateKey([]byte(pair[0]))
		r.Must(err)
		r.Must(harness.Equal("the public key", string(ssh.MarshalAuthorizedKey(signer.PublicKey())), pair[1]))
	}
}

// No migration at hand has this trigger yet, so the test makes one like it.
func TestTheGrantsServeALaterCodersTriggerOnLeaving(t *testing.T) {
	r := own(t)
	r.db.AddOrganization("second")
	login := r.db.NewLogin().Grant()
	r.db.Load(`
		DROP TABLE IF EXISTS user_ai_budget_overrides;
		CREATE TABLE user_ai_budget_overrides (user_id uuid);
		CREATE FUNCTION forget_budgets() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM user_ai_budget_overrides WHERE user_id = OLD.user_id; RETURN OLD; END $$;
		CREATE TRIGGER forget_budgets BEFORE DELETE ON organization_members FOR EACH ROW EXECUTE FUNCTION forget_budgets();`)
	via, change := r.via(login.URL()), coder.UserChange{From: r.access().User, To: r.access().User}
	change.From.Organizations = append(change.From.Organizations, coder.Membership{Name: "second"})
	via.mint("a", func(m *coder.NewRow) { m.User = change.From })
	leave := func() error {
		_, err := via.client.ChangeUser(r.Context(), via.conn, r.db.DeploymentID, change, func([]coder.Row) *problem.Problem { return nil })
		return err
	}

	r.expect("with the grants from before that table", leave(), v1alpha1.ReasonMissingPrivilege, "DELETE ON user_ai_budget_overrides")
	login.Grant()
	r.expect("with the file run again", leave(), works)
}

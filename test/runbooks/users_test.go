package runbooks

import (
	"errors"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// The stories of the pages that change a user.

func changingRoles(w *harness.World, r *runbook.Reader) {
	const find, editGrant, editResource = "Find every resource of the user", "Edit the grant", "Or edit each resource"
	db := w.A()
	w.PointAt(db.URL)
	teamGrant := grantTo(w, &v1alpha1.User{Name: w.User(), Roles: []string{"auditor"}})
	teamGrant.MaxDuration = "24h"
	config := lonelyClusterConfig(w, harness.AnyUser("platform"), grantTo(w, harness.Owner("someone-else")), teamGrant)
	resource := w.Token("ci", harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = *teamGrant.User.DeepCopy() })
	cp := w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.Database, cp.Spec.ProviderConfigRef = v1alpha1.Database{}, &resource.Spec.ProviderConfigRef
		cp.Spec.OperatorAccess.Token.User = v1alpha1.User{Name: w.User()}
	})
	token, planeToken := w.AwaitToken(resource, ""), w.AwaitPlane(cp, db, "")
	bothWork := func() error { return errors.Join(db.Accepts(token), db.Accepts(planeToken)) }
	stop := w.KeepCalling(bothWork)
	awaitListed := func(role string, times int) {
		w.Eventually("the list shows the new roles", func() error {
			listed := r.Paste(find)
			return harness.Expect(strings.Count(listed, role) == times && strings.Count(listed, "Available") == 2, "it shows:\n%s", listed)
		})
	}
	r.Set("ROLES", `["user-admin", "template-admin"]`)
	r.Set("CONFIG", config.Name)
	r.Set("CODER_USER", "nobody")
	r.PasteAndFail(editGrant, "No grant names nobody")

	r.Set("CODER_USER", w.User())
	awaitListed("[auditor]", 3)
	harness.Change(w, resource, func() { resource.Spec.ForProvider.User = v1alpha1.User{} })
	r.Paste(editGrant)
	awaitListed("template-admin", 2)
	w.Must(errors.Join(harness.Refresh(w, config), harness.Equal("roles", db.Roles(w.User()), []string{"template-admin", "user-admin"})))
	w.Must(errors.Join(harness.Equal("the other grant's roles", config.Spec.Grants[1].User.Roles, []string{"owner"}),
		harness.Equal("the grant's limit", config.Spec.Grants[2].MaxDuration, teamGrant.MaxDuration)))

	harness.Change(w, config, func() { config.Spec.Grants = []v1alpha1.Grant{harness.AnyUser(w.Namespace)} })
	harness.Change(w, resource, func() { resource.Spec.ForProvider.User.Name = w.User() })
	r.Set("ROLES", `["auditor"]`)
	r.Set("RESOURCE", "operatortokens/ci")
	r.Paste(editResource)
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonUserShared)
	r.Set("RESOURCE", plane)
	r.Paste(editResource)
	awaitListed("[auditor]", 4)
	r.PasteUntil("Check", harness.ID(token), harness.ID(planeToken), "auditor")
	w.Must(errors.Join(harness.AtLeast("requests", stop(), 1), bothWork()))
}

// Coder's API deletes an organization only with a licence. It does so by marking the row as deleted,
// and a trigger refuses that while the organization has members.
func deletingAnOrganization(w *harness.World, r *runbook.Reader) {
	const find, edit, remove = "1. Find the provider's users in the organization", "2. Take the organization out of each resource", "3. Remove the users that no resource manages"
	db := w.Database()
	db.AddOrganization("research")
	db.Exec(`INSERT INTO organization_members (user_id, organization_id, created_at, updated_at) SELECT $1, id, now(), now() FROM organizations`, db.AddPerson("admin"))
	deleteOrganization := func() error {
		_, err := db.Pool().Exec(w.Context(), `UPDATE organizations SET deleted = true WHERE name = 'research'`)
		return err
	}
	member := func(suffix string) v1alpha1.User {
		return v1alpha1.User{Name: w.User() + suffix, Roles: []string{}, Organizations: []v1alpha1.Membership{{Name: "default"}, {Name: "research"}}}
	}
	w.PointAt(db.URL)
	w.Config()
	cp := w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.OperatorAccess.Token.User = member("-plane") })
	resource := w.Token("ci", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = member("-ci") })
	former := w.Token("former", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = member("-former") })
	planeToken, token := w.AwaitPlane(cp, db, ""), w.AwaitToken(resource, "")
	w.AwaitToken(former, "")
	w.Delete(former)
	w.Eventually("the former OperatorToken is gone", func() error { return w.Gone(former) })
	refusal := deleteOrganization()
	w.Must(harness.Expect(refusal != nil && strings.Contains(refusal.Error(), "3 members"), "Coder's trigger says: %v", refusal))
	r.Set("DATABASE_URL", db.URL)
	r.Set("ORGANIZATION", "research")

	r.Paste(find, "-plane", "-ci", "-former", "default,research")
	r.Set("KEEP", `[{"name": "default"}]`)
	r.Set("RESOURCE", plane)
	r.Paste(edit)
	r.PasteAndFail(remove, w.User()+"-ci")
	r.Set("RESOURCE", "operatortokens/ci")
	r.Paste(edit)
	w.Eventually("step 1 no longer lists the managed users", func() error {
		listed := r.Paste(find)
		return errors.Join(lacks(listed, "-plane"), lacks(listed, "-ci"))
	})
	r.Paste(remove)

	w.Must(errors.Join(deleteOrganization(), db.Accepts(planeToken), db.Accepts(token),
		harness.Equal("memberships of the admin", harness.Value[int](db, `SELECT count(*) FROM organization_members m JOIN users u ON u.id = m.user_id WHERE u.username = 'admin'`), 2)))
	w.Must(db.Accepts(rotate(w, resource, token)))
	r.PasteAndFail(remove, "no rows returned")
}

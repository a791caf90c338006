package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The grant is the one place for a team's user.

func withoutUser(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = v1alpha1.User{} }

func TestOneEditOfTheGrantChangesTheRolesAndRevokesNothing(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	config := w.ClusterConfig(grantOfRoles(w, "template-admin"))
	resource := w.Token("lone", harness.Using(config), withoutUser)
	cp := w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.Database, cp.Spec.ProviderConfigRef = v1alpha1.Database{}, &resource.Spec.ProviderConfigRef
		cp.Spec.OperatorAccess.Token.User = v1alpha1.User{Name: w.User()}
	})
	token, planeToken := w.AwaitToken(resource, ""), w.AwaitPlane(cp, db, "")
	stop := w.KeepCalling(func() error { return errors.Join(db.Accepts(token), db.Accepts(planeToken)) })

	for _, roles := range [][]string{{"auditor"}, {"auditor", "user-admin"}, {}} {
		// A second user does not unsettle the tokens that have one.
		grantsSet(w, config, grantsFor(w, harness.Owner(w.User()+"-other")), grantOfRoles(w, roles...))
		w.Eventually("the user has the grant's roles", func() error { return harness.Equal("roles", db.Roles(w.User()), roles) })
		w.AwaitReason(resource, v1alpha1.TypeHealthy, xpv2.ReasonAvailable)
	}
	w.Must(errors.Join(harness.AtLeast("requests", stop(), 1), db.HasOnly(token, planeToken)))

	message := w.AwaitReason(w.Token("new", harness.Using(config), withoutUser), xpv2.TypeReady, v1alpha1.ReasonAmbiguousUser)
	w.Must(errors.Join(harness.Contains("the message", message, `"`+w.User()+`"`), harness.Contains("the message", message, w.User()+"-other")))
}

func TestAnyUserSuppliesNoUser(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	resource := w.Token("lone", harness.Using(w.ClusterConfig(harness.AnyUser(w.Namespace))), withoutUser)
	connectionAwaitToken(w, resource, v1alpha1.ReasonNotGranted, "write user.name and user.roles")
	w.Must(harness.Equal("records", len(w.Records()), 0))
}

func TestAGrantThatCanNeverWorkSaysSoOnItsConfig(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	db.AddPerson("alice")
	w.PointAt(db.URL)
	inResearch := grantOfRoles(w)
	inResearch.User.Organizations = []v1alpha1.Membership{{Name: "research"}}
	config := w.ClusterConfig(harness.AnyUser("other"), grantOfRoles(w, "template-amdin"))
	awaitConfigHealth(w, config, v1alpha1.ReasonUnknownRole, `grants[1] cannot work: this Coder has no site-wide role "template-amdin"`)

	grantsSet(w, config, grantsFor(w, harness.Owner("alice")))
	awaitConfigHealth(w, config, v1alpha1.ReasonUserConflict, "the provider did not create it")
	grantsSet(w, config, inResearch)
	awaitConfigHealth(w, config, v1alpha1.ReasonUnknownOrganization, "research")
	db.AddOrganization("research")
	awaitConfigHealth(w, config, xpv2.ReasonAvailable, "")
}

func TestAGrantedUserLeavesAnotherOrganizationButNotARenamedOne(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	db.AddOrganization("research")
	db.AddOrganization("finance")
	w.PointAt(db.URL)
	grant := grantOfRoles(w, "auditor")
	grant.User.Organizations = []v1alpha1.Membership{{Name: "research"}}
	resource := w.Token("lone", harness.Using(w.ClusterConfig(grant)), withoutUser)
	token := w.AwaitToken(resource, "")
	isOnlyIn := func(want string) error {
		return harness.Equal("organizations", harness.Value[string](db, `
			SELECT coalesce(string_agg(o.name, ' '), '') FROM organizations o JOIN organization_members m ON m.organization_id = o.id JOIN users u ON u.id = m.user_id
			WHERE u.username = $1`, w.User()), want)
	}

	db.Exec(`INSERT INTO organization_members (user_id, organization_id, created_at, updated_at)
		SELECT u.id, o.id, now(), now() FROM users u, organizations o WHERE u.username = $1 AND o.name = 'finance'`, w.User())
	w.Eventually("the user has left", func() error { return isOnlyIn("research") })

	db.Exec(`UPDATE organizations SET name = 'science' WHERE name = 'research'`)
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonUserConflict)
	w.Must(errors.Join(isOnlyIn("science"), db.HasOnly(token)))
}

package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func grantsFor(w *harness.World, user *v1alpha1.User) v1alpha1.Grant {
	return v1alpha1.Grant{Namespaces: []string{w.Namespace}, User: user}
}

func grantsSet(w *harness.World, c *v1alpha1.ClusterProviderConfig, grants ...v1alpha1.Grant) {
	w.Helper()
	harness.Change(w, c, func() { c.Spec.Grants = grants })
}

func TestANamespaceGetsOnlyWhatIsGranted(t *testing.T) {
	platform, team := parallelWorld(t), harness.New(t)
	db := team.B()
	// The service is the Secret's neighbour, and not the token's.
	platform.AddService("pg")
	platform.PointAt(harness.AtAddress(db.URL, "pg"))
	config := platform.ClusterConfig()
	auditor := v1alpha1.User{Name: team.User(), Roles: []string{"auditor"}}
	token := team.Token("auditor", harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = auditor })
	connectionAwaitToken(team, token, v1alpha1.ReasonNotGranted, "ask its owner to add one")
	platform.Eventually("the config is ready", func() error {
		return errors.Join(harness.Refresh(platform, config), harness.HasReason(config.Status.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable))
	})
	team.Must(errors.Join(harness.Refresh(team, token), db.HasOnly(), harness.Equal("records", len(team.Records()), 0),
		harness.Equal("what the namespace learns", token.Status.AtProvider.DeploymentID+token.Status.AtProvider.ObservedConnection, "")))

	grantsSet(platform, config, harness.AnyUser(platform.Namespace), grantsFor(team, &auditor))
	value := team.AwaitToken(token, "")
	var refused []*v1alpha1.OperatorToken
	for name, user := range map[string]v1alpha1.User{
		"owner":      *harness.Owner(auditor.Name),
		"other-name": {Name: auditor.Name + "-2", Roles: auditor.Roles},
		"org-admin":  {Name: auditor.Name, Roles: auditor.Roles, Organizations: []v1alpha1.Membership{{Name: "default", Roles: []string{"organization-admin"}}}},
	} {
		refused = append(refused, team.Token(name, harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = user }))
	}
	for _, t := range refused {
		connectionAwaitToken(team, t, v1alpha1.ReasonNotGranted, `grants this namespace only user "`+auditor.Name+`" with the roles [auditor]`)
	}
	team.Must(errors.Join(db.HasOnly(value), db.Accepts(value)))
}

func TestWithdrawingAGrantRevokes(t *testing.T) {
	t.Parallel()
	// Each is something that the namespace's editor does beforehand.
	cases := map[string]func(team *harness.World, token *v1alpha1.OperatorToken, value string){
		"Untouched": func(*harness.World, *v1alpha1.OperatorToken, string) {},
		"HeldAndWithoutDelete": func(team *harness.World, token *v1alpha1.OperatorToken, value string) {
			secret := team.TokenSecret(token.Name, value)
			harness.Change(team, secret, func() { secret.Finalizers = []string{v1alpha1.HoldPrefix + "test"} })
			team.Cleanup(func() { harness.Change(team, secret, func() { secret.Finalizers = nil }) })
			harness.Change(team, token, func() { token.Spec.ManagementPolicies = allButDelete })
			team.Cleanup(func() { harness.Change(team, token, func() { token.Spec.ManagementPolicies = nil }) })
		},
		"Paused": func(team *harness.World, token *v1alpha1.OperatorToken, _ string) {
			harness.Change(team, token, func() { token.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{} })
			team.Cleanup(func() { harness.Change(team, token, func() { token.Spec.ManagementPolicies = nil }) })
			team.AwaitReason(token, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)
		},
		"OnlyObserving": func(team *harness.World, token *v1alpha1.OperatorToken, _ string) {
			harness.Change(team, token, func() { token.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve} })
			team.Cleanup(func() { harness.Change(team, token, func() { token.Spec.ManagementPolicies = nil }) })
		},
		"DeletedWithoutDelete": func(team *harness.World, token *v1alpha1.OperatorToken, _ string) {
			harness.Change(team, token, func() { token.Spec.ManagementPolicies = allButDelete })
			team.Delete(token)
			team.Eventually("the resource is gone", func() error { return team.Gone(token) })
			// Its record would stay until the token's expiry.
			team.Cleanup(func() { forgetRecords(team, team.Records()) })
		},
		"NamingAnotherConfig": func(team *harness.World, token *v1alpha1.OperatorToken, _ string) {
			before := token.Spec.ProviderConfigRef
			harness.Change(team, token, func() { token.Spec.ProviderConfigRef.Name = "absent" })
			team.AwaitReason(token, v1alpha1.TypeHealthy, v1alpha1.ReasonConfigNotFound)
			team.Cleanup(func() { harness.Change(team, token, func() { token.Spec.ProviderConfigRef = before }) })
		},
	}
	for name, prepare := range cases {
		t.Run(name, func(t *testing.T) {
			platform, team := parallelWorld(t), harness.New(t)
			db := team.B()
			platform.PointAt(platform.B().URL)
			config := platform.ClusterConfig(harness.AnyUser("*"))
			staying, token := platform.Token("staying", harness.Using(config)), team.Token("token", harness.Using(config))
			kept, value := platform.AwaitToken(staying, ""), team.AwaitToken(token, "")
			prepare(team, token, value)

			grantsSet(platform, config, harness.AnyUser(platform.Namespace))
			team.Eventually("the token is revoked", func() error { return errors.Join(db.Refuses(value), db.HasOnly()) })
			team.Must(db.Accepts(kept))
		})
	}
}

func TestNarrowingAGrantRevokesAndWideningItMintsAgain(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	config := w.ClusterConfig(harness.AnyUser(w.Namespace))
	token := w.Token("token", harness.Using(config))
	old := w.AwaitToken(token, "")

	grantsSet(w, config, grantsFor(w, &v1alpha1.User{Name: w.User(), Roles: []string{"auditor"}}))
	connectionAwaitToken(w, token, v1alpha1.ReasonNotGranted, "grants this namespace only")
	w.Eventually("nothing of the token is left", func() error {
		return errors.Join(db.Refuses(old), harness.SameToken(w.Published(token.Name), ""))
	})

	grantsSet(w, config, harness.AnyUser(w.Namespace))
	next := w.AwaitToken(token, old)
	w.Must(errors.Join(db.Accepts(next), db.HasOnly(next)))
}

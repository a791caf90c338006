package runbooks

import (
	"errors"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func withShortOverlap(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = shortOverlap }

func withUser(name string) func(*v1alpha1.OperatorToken) {
	return func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Name = name }
}

// rotate replaces an OperatorToken's token, and returns the new token.
func rotate(w *harness.World, t *v1alpha1.OperatorToken, old string) string {
	w.Helper()
	harness.Change(w, t, func() { t.Spec.ForProvider.RotateAt = harness.Now() })
	return w.AwaitToken(t, old)
}

// abandon deletes an OperatorToken and its Secrets, and leaves its token valid.
func abandon(w *harness.World, t *v1alpha1.OperatorToken, token string) {
	w.Helper()
	w.Kubectl("patch", "operatortoken", t.Name, "--type", "merge", "--patch", `{"spec": {"managementPolicies": ["Observe", "Create", "Update"]}}`)
	w.Delete(t)
	w.Eventually("the OperatorToken is gone", func() error { return w.Gone(t) })
	w.Eventually("its Secrets are gone", func() error {
		return errors.Join(harness.SameToken(w.Published(t.Name), ""), harness.Equal("the UID of the token's Secret", w.TokenSecret(t.Name, token).UID, ""))
	})
}

// consume creates a Deployment, and a TokenConsumer that ties it to an OperatorToken's Secret.
func consume(w *harness.World, t *v1alpha1.OperatorToken, name string) *v1alpha1.TokenConsumer {
	w.Helper()
	w.Deployment(name)
	c := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta(name)}
	c.Spec.SecretRef.Name = t.Spec.WriteConnectionSecretToRef.Name
	c.Spec.WorkloadRef = v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "Deployment", Name: v1alpha1.ObjectName(name)}
	w.Create(c)
	return c
}

func grantTo(w *harness.World, user *v1alpha1.User) v1alpha1.Grant {
	return v1alpha1.Grant{Namespaces: []string{w.Namespace}, User: user}
}

// lonelyClusterConfig is for a page that looks at the whole cluster. The config goes before its database
// does, or it would report that database to the next such page.
func lonelyClusterConfig(w *harness.World, grants ...v1alpha1.Grant) *v1alpha1.ClusterProviderConfig {
	config := w.ClusterConfig(grants...)
	w.Defer(func() {
		w.Delete(config)
		w.Eventually("the config is gone", func() error { return w.Gone(config) })
	})
	return config
}

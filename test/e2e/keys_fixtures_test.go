package e2e

import (
	"errors"
	"fmt"
	"slices"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// What the tests of docs/keys.md share.

// A team has one OperatorToken under a grant, as an auditor.
type team struct {
	*subject

	config *v1alpha1.ClusterProviderConfig
	token  string
}

func grantOfRoles(w *harness.World, roles ...string) v1alpha1.Grant {
	return grantsFor(w, &v1alpha1.User{Name: w.User(), Roles: append([]string{}, roles...)})
}

func newTeam(w *harness.World, db *harness.Database, url string) *team {
	w.Helper()
	w.PointAt(url)
	config := w.ClusterConfig(grantOfRoles(w, "auditor"))
	s := &subject{World: w, db: db, lone: w.Token(tokenName, harness.Using(config), withRoles("auditor"))}
	return &team{subject: s, config: config, token: s.await("")}
}

func (t *team) withdraw() { grantsSet(t.World, t.config) }

// addWorkspaceKey inserts the key that Coder makes for a user's running workspace.
func addWorkspaceKey(db *harness.Database, user string) string {
	key := db.AddOtherKey(user)
	db.Exec(`UPDATE api_keys SET token_name = user_id::text || '_' || gen_random_uuid() || '_session_token' WHERE id = $1`, harness.ID(key))
	return key
}

func awaitRevoked(w *harness.World, db *harness.Database, keys ...string) {
	w.Helper()
	w.Eventually("the keys are revoked", func() (err error) {
		for _, key := range keys {
			err = errors.Join(err, db.Refuses(key))
		}
		return err
	})
}

func statusOf(w *harness.World, config client.Object) v1alpha1.ProviderConfigStatus {
	w.Helper()
	switch config := config.(type) {
	case *v1alpha1.ProviderConfig:
		w.Must(harness.Refresh(w, config))
	case *v1alpha1.ClusterProviderConfig:
		w.Must(harness.Refresh(w, config))
	}
	return providerconfig.StatusOf(config)
}

// configPollWait is longer than the time between two polls of a database that has no tokens.
const configPollWait = 90 * time.Second

// awaitListed waits until a config lists a key in some state, and returns the entry.
func awaitListed(w *harness.World, config client.Object, key string, state v1alpha1.KeyState) (listed v1alpha1.Key) {
	w.Helper()
	w.Within(configPollWait, "the config lists the key", func() error {
		keys := statusOf(w, config).Keys
		i := slices.IndexFunc(keys, func(k v1alpha1.Key) bool { return k.ID == harness.ID(key) && k.State == state })
		if i < 0 {
			return fmt.Errorf("it lists %+v, want %s as %s", keys, harness.ID(key), state)
		}
		listed = keys[i]
		return nil
	})
	return listed
}

func awaitConfigHealth(w *harness.World, config client.Object, want xpv2.ConditionReason, phrase string) {
	w.Helper()
	w.Eventually("the config's Healthy gives its reason", func() error {
		status := statusOf(w, config)
		return connectionSays(status.GetCondition(v1alpha1.TypeHealthy), want, phrase)
	})
}

func awaitPendingInMetric(w *harness.World, want float64) {
	w.Helper()
	w.Eventually("the alert's metric counts what is owed", func() error {
		metrics, err := harness.Scrape("PROVIDER")
		pending, _ := metrics.Sum("provider_coder_token_revocations_pending", fmt.Sprintf("namespace=%q", w.Namespace))
		return errors.Join(err, harness.Equal("pending revocations", pending, want))
	})
}

// removeByForce deletes a resource without its finalizer running, and keeps its Secrets.
func removeByForce(w *harness.World, resource *v1alpha1.OperatorToken) {
	w.Helper()
	// The provider would put its finalizer back.
	setPaused(w, resource, true)
	w.AwaitReason(resource, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)
	w.Delete(resource)
	harness.Change(w, resource, func() { resource.Finalizers = nil })
}

// orphanSecrets does what a deletion with --cascade=orphan does to a namespace's Secrets.
func orphanSecrets(w *harness.World) {
	w.Helper()
	var list corev1.SecretList
	w.List(&list, client.HasLabels{v1alpha1.LabelRole})
	for i := range list.Items {
		secret := &list.Items[i]
		harness.Change(w, secret, func() { secret.OwnerReferences = nil })
	}
}

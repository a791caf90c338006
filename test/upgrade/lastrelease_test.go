package upgrade

import (
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These situations use fields that the first release lacks.

const day = 24 * time.Hour

var endpointTemplate = map[string]v1alpha1.DataTemplate{"endpoint": "{{ .url }}/api/v2"}

// keysWithURL returns what a Secret has, given the URL of a database's Coder and endpointTemplate.
func keysWithURL(db *harness.Database) map[string]string {
	return map[string]string{v1alpha1.KeyURL: db.CoderURL, v1alpha1.KeyCoderURL: db.CoderURL, "endpoint": db.CoderURL + "/api/v2"}
}

// tokenLateInAShortenedLife is on day 25 of the 30 that its grant allows. The release renews
// it on day 27.5, and this version would renew a token of its own on day 20.
func tokenLateInAShortenedLife(t *testing.T) *situation {
	w := harness.New(t)
	db := w.B()
	w.PointAt(db.URL)
	config := w.ClusterConfig(v1alpha1.Grant{Namespaces: []string{w.Namespace}, User: harness.Owner(w.User()), MaxDuration: "5d"})
	harness.Change(w, config, func() { config.Spec.URL = v1alpha1.URL(db.CoderURL) })
	resource := w.Token("limited", harness.Using(config), func(t *v1alpha1.OperatorToken) {
		t.Spec.ForProvider.Duration, t.Spec.ForProvider.RenewBefore, t.Spec.SecretTemplate.Data = "365d", "30d", endpointTemplate
	})
	token := w.AwaitToken(resource, "")
	harness.Change(w, config, func() { config.Spec.Grants[0].MaxDuration = "30d" })
	backdate(w, resource, 25*day)

	w.Deployment("app")
	consumer := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta("app"), Spec: v1alpha1.TokenConsumerSpec{
		SecretRef: *resource.Spec.WriteConnectionSecretToRef, WorkloadRef: v1alpha1.WorkloadReference{Kind: "Deployment", Name: "app"},
	}}
	w.Create(consumer)
	w.AwaitApplied(consumer, token)

	return &situation{World: w, inUse: map[string]*harness.Database{token: db}, published: []string{resource.Name}, keys: keysWithURL(db), finish: func() {
		margin := func() time.Duration {
			at := resource.Status.AtProvider
			return at.ExpiresAt.Sub(at.RenewalTime.Time).Truncate(day)
		}
		w.Must(errors.Join(harness.Refresh(w, resource), harness.Equal("the stored token's margin", margin(), 2*day)))
		harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
		w.AwaitApplied(consumer, w.AwaitToken(resource, token))
		w.Must(harness.Equal("the next token's margin", margin(), 10*day))
	}}
}

// backdate makes the only token of a resource older, and leaves its expiry. The provider takes a token's age from its record.
func backdate(w *harness.World, resource *v1alpha1.OperatorToken, by time.Duration) {
	w.Helper()
	createdAt := resource.Status.AtProvider.CreatedAt.Add(-by).UTC()
	stored := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.ProviderNamespace, Name: recordstore.SecretName(string(resource.UID))}}
	harness.Change(w, stored, func() {
		field := fmt.Appendf(nil, `"createdAt":%q`, createdAt.Format(time.RFC3339))
		stored.Data["record.json"] = regexp.MustCompile(`"createdAt":"[^"]*"`).ReplaceAllLiteral(stored.Data["record.json"], field)
	})
	w.Eventually("status has the token's new age", func() error {
		return errors.Join(harness.Refresh(w, resource), harness.Equal("createdAt", resource.Status.AtProvider.CreatedAt.UTC(), createdAt))
	})
}

// controlPlaneWithURLAndTemplate has a consumer, which any change of a published key would restart.
func controlPlaneWithURLAndTemplate(t *testing.T) *situation {
	w := harness.New(t)
	db := w.A()
	w.PointAt(db.URL)
	app := w.Deployment("app")
	cp := w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.URL, cp.Spec.OperatorAccess.SecretTemplate.Data = v1alpha1.URL(db.CoderURL), endpointTemplate
		cp.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{{Kind: "Deployment", Name: "app"}}
	})
	token := w.AwaitPlane(cp, db, "")
	var consumers v1alpha1.TokenConsumerList
	w.List(&consumers)
	w.AwaitApplied(&consumers.Items[0], token)

	return &situation{World: w, inUse: map[string]*harness.Database{token: db}, published: []string{harness.PlaneSecret}, keys: keysWithURL(db), plane: cp, finish: func() {
		w.Must(harness.Refresh(w, app))
		before := app.Generation
		harness.Change(w, cp, func() { cp.Spec.OperatorAccess.SecretTemplate.Data = nil })
		w.Eventually("a change of the keys restarts the workload once", func() error {
			return errors.Join(harness.Refresh(w, app), harness.Equal("generation", app.Generation, before+1))
		})
		deleteAndAwaitNothingLeft(w, cp)
	}}
}

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestTokensOutlastALoginThroughRDSIAMAndItsConfig(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	login := db.NewLogin().Grant()
	rds := login.BehindRDS()
	expireLogins := func() {
		w.AwaitTime(time.Now().Add(time.Second))
		rds.ExpireLogins()
	}

	w.PutSecret("rds-ca", map[string]string{"ca.crt": harness.PostgresCA()})
	config := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	config.Spec.Grants = []v1alpha1.Grant{harness.AnyUser(w.Namespace)}
	config.Spec.Database = v1alpha1.ClusterDatabase{
		AWSIAM:            &v1alpha1.AWSIAM{Region: harness.AWSRegion},
		DatabaseOverrides: v1alpha1.DatabaseOverrides{Host: "localhost", Port: rds.Port, User: login.Name, Name: db.Name},
		CASecretRef:       &v1alpha1.ClusterSecretKeyReference{Namespace: v1alpha1.NamespaceName(w.Namespace)},
	}
	config.Spec.Database.CASecretRef.Name = "rds-ca"
	w.Create(config)
	resource := w.Token(tokenName, harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = shortOverlap })
	old := w.AwaitToken(resource, "")
	fingerprint := resource.Status.AtProvider.ObservedConnection

	expireLogins()
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
	token := w.AwaitToken(resource, old)
	w.Eventually("the old token is revoked", func() error { return db.HasOnly(token) })
	stored := string(record.Encode(w.Records()[0]))
	w.Must(errors.Join(harness.Equal("the fingerprint", resource.Status.AtProvider.ObservedConnection, fingerprint),
		harness.Expect(!strings.Contains(stored, `"password"`), "the record has a password")))

	w.Delete(config)
	w.Must(harness.Kube().Patch(w.Context(), config, client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"finalizers": null}}`))))
	w.Eventually("the config is gone", func() error { return w.Gone(config) })
	expireLogins()
	w.Delete(resource)
	w.Eventually("the token is revoked", func() error { return db.HasOnly() })

	w.Must(harness.AtLeast("logins", len(rds.Passwords()), 3))
	for _, loginToken := range rds.Passwords() {
		_, signature, _ := strings.Cut(loginToken, "X-Amz-Signature=")
		leaks.addPassword(signature)
	}
}

func TestAdmissionKeepsRDSIAMSafe(t *testing.T) {
	w := parallelWorld(t)
	const iam = "awsIAM: {region: eu-west-1}, host: db.example.org, user: coder"
	for database, want := range map[string]string{
		iam + ", sslMode: require":                      "verify-full",
		iam + ", passwordKey: password":                 "leave passwordKey out",
		"awsIAM: {region: eu-west-1}":                   "needs host and user",
		"awsIAM: {region: Ireland}, host: db, user: me": "name of an AWS region",
		"host: db.example.org, user: coder":             "set secretRef",
	} {
		err := w.Apply("{apiVersion: coder.m.crossplane.io/v1alpha1, kind: ClusterProviderConfig, metadata: {name: " + w.Namespace + "}, spec: {database: {" + database + "}}}")
		w.Must(harness.Contains("the refusal of "+database, fmt.Sprint(err), want))
	}
	err := w.Apply("{apiVersion: coder.m.crossplane.io/v1alpha1, kind: ProviderConfig, metadata: {name: own}, spec: {database: {secretRef: {name: db}, " + iam + "}}}")
	w.Must(harness.Contains("the refusal of a namespace's config", fmt.Sprint(err), "awsIAM"))
}

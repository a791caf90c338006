package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	exchangesettings "github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestTheExchangeServiceIsOffUntilItIsInstalled is not parallel, since it takes the service away.
func TestTheExchangeServiceIsOffUntilItIsInstalled(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	token := p.token()
	folder := filepath.Join(harness.Getenv("SANDBOX_DIR"), harness.BuildVersion, "exchange")
	defer w.ListIssuers(issuers.github, issuers.gitlab, issuers.unsteady)

	// A namespace and a Deployment of the right names are not enough to get credentials.
	w.Kubectl("--namespace", harness.ProviderNamespace, "delete", "secret", exchangesettings.SecretName)
	message := p.await(v1alpha1.ReasonNotServed)
	w.Must(errors.Join(harness.Contains("the message", message, "not installed"), p.hasNoPermit(), db.Accepts(token), harness.Equal("audience", p.exchange.Status.Audience, "")))

	// Unless it is told otherwise, the service serves TLS.
	text, err := os.ReadFile(filepath.Join(folder, exchangesettings.FileName))
	w.Must(errors.Join(err, os.WriteFile(filepath.Join(folder, exchangesettings.FileName), []byte(strings.Replace(string(text), "plainHTTP: true", "", 1)), 0o600)))
	certificate := harness.ServerCertificate()
	w.Kubectl("--namespace", harness.ExchangeNamespace, "create", "secret", "generic", "coder-exchange-tls", "--from-literal=tls.crt="+certificate.Cert, "--from-literal=tls.key="+certificate.Key)
	defer w.Kubectl("--namespace", harness.ExchangeNamespace, "delete", "secret", "coder-exchange-tls")
	_, err = w.Run("", "kubectl", "apply", "--kustomize", folder)
	w.Must(err)
	p.await(xpv2.ReasonAvailable)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(harness.PostgresCA()))
	secure := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS12}}}
	w.Eventually("a job gets a token over TLS", func() error {
		answer, err := harness.Trade(secure, strings.Replace(harness.Getenv("EXCHANGE_URL"), "http:", "https:", 1), harness.TradeForm(p.audience(), p.identity()))
		return errors.Join(err, answer.IsIssued())
	})
}

// TestTokensEndAlthoughTheServiceCannotBeSeen is not parallel, since it takes a role from the provider.
func TestTokensEndAlthoughTheServiceCannotBeSeen(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	token := p.token()

	defer w.Kubectl("apply", "--filename", filepath.Join(harness.Getenv("SANDBOX_DIR"), w.InstalledVersion(), "install", "consumers-role.yaml"))
	w.Kubectl("delete", "clusterrolebinding", "provider-coder-consumers")
	w.Eventually("the TokenExchange says what the provider may not read", func() error {
		harness.Change(w, p.exchange, func() { p.exchange.Spec.Reusable = !p.exchange.Spec.Reusable })
		return harness.Contains("the message", p.exchange.Status.GetCondition(v1alpha1.TypeHealthy).Message, "cannot get the Deployment")
	})
	w.Kubectl("delete", "tokenexchange", "ci", "--timeout", harness.Patience.String())
	w.Must(errors.Join(db.Refuses(token), p.hasNoPermit()))
}

func TestTheExchangeServiceIsConfined(t *testing.T) {
	w := parallelWorld(t)
	listIssuers(w)
	const account = "--as=system:serviceaccount:" + harness.ExchangeNamespace + ":coder-exchange"
	for request, want := range map[string]string{
		"get secrets --namespace " + harness.ExchangeNamespace:    "yes\n",
		"update secrets --namespace " + harness.ExchangeNamespace: "no\n",
		"get secrets --namespace " + harness.ProviderNamespace:    "no\n",
		"list secrets --all-namespaces":                           "no\n",
		"list tokenexchanges --all-namespaces":                    "no\n",
	} {
		// It fails for a no.
		got, _ := w.Run("", "kubectl", append([]string{"auth", "can-i", account}, strings.Fields(request)...)...)
		w.Must(harness.Equal(request, got, want))
	}
	_, err := w.Run("", "kubectl", "--namespace", harness.ExchangeNamespace, "run", "lenient", "--image=app", "--dry-run=server")
	w.Must(harness.Expect(err != nil && strings.Contains(err.Error(), `violates PodSecurity "restricted`), "a lenient pod gets %v, want a refusal", err))
	_, err = w.Run("", "kubectl", "apply", "--dry-run=server", "--filename", harness.Path("cluster/exchange/ingress.yaml"))
	w.Must(err)
}

func TestATokenExchangeSaysWhyItCannotWork(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	db.AddPerson("alice")
	good := p.exchange.Spec.DeepCopy()
	for reason, spoil := range map[xpv2.ConditionReason]func(*v1alpha1.TokenExchangeSpec){
		v1alpha1.ReasonUnknownIssuer: func(spec *v1alpha1.TokenExchangeSpec) {
			spec.Trust = v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: "https://unlisted.test", Subject: "job"}}
		},
		v1alpha1.ReasonUnknownScope:   func(spec *v1alpha1.TokenExchangeSpec) { spec.Scopes = []string{"template:raed"} },
		v1alpha1.ReasonUnknownRole:    func(spec *v1alpha1.TokenExchangeSpec) { spec.User.Roles = []string{"admin"} },
		v1alpha1.ReasonUserConflict:   func(spec *v1alpha1.TokenExchangeSpec) { spec.User.Name = "alice" },
		v1alpha1.ReasonConfigNotFound: func(spec *v1alpha1.TokenExchangeSpec) { spec.ProviderConfigRef.Name = "misspelt" },
	} {
		harness.Change(w, p.exchange, func() { spoil(&p.exchange.Spec) })
		p.await(reason)
		w.Must(p.hasNoPermit())
		p.edit(func(spec *v1alpha1.TokenExchangeSpec) { *spec = *good.DeepCopy() })
	}
	w.Must(db.Accepts(p.token()))
}

func TestAdmissionOfATokenExchange(t *testing.T) {
	w := parallelWorld(t)
	const own, job = "providerConfigRef: {kind: ProviderConfig, name: db}, ", "trust: {oidc: {issuer: 'https://issuer.test', subject: job}}"
	github := func(fields string) string {
		return "trust: {github: {repositoryID: 5000000000, ownerID: '77'" + fields + "}}"
	}
	for spec, refusal := range map[string]string{
		job: "",
		"user: {name: job}, duration: 1h, " + job:            "",
		github(", refs: [main]"):                             "",
		"trust: {gitlab: {projectID: 7, environment: live}}": "",
		own + "user: {name: job, roles: []}, " + job:         "",

		own + job:                         "write user with its name and roles",
		own + "user: {name: job}, " + job: "must list its roles",
		"user: {name: job, type: Regular, roles: []}, " + job: "must be System",
		"duration: 61m, " + job:                               "at most 1h",
		"duration: 10s, " + job:                               "at least 30s",
		"trust: {}":                                           "exactly one",
		"trust: {gitlab: {projectID: 7, refs: [main]}, oidc: {issuer: 'https://issuer.test', subject: job}}": "exactly one",
		github(""):                         "set refs or environment",
		github(", refs: ['refs/tags/v*']"): "no patterns",
		"trust: {gitlab: {projectID: 7}}":  "set refs or environment",
		"trust: {github: {repositoryID: acme/templates, ownerID: 77, refs: [main]}}":           "repositoryID",
		"trust: {oidc: {issuer: 'http://issuer.test', subject: job}}":                          "https URL",
		"trust: {oidc: {issuer: 'https://token.actions.githubusercontent.com', subject: job}}": "use trust.github",
	} {
		manifest := "{apiVersion: coder.m.crossplane.io/v1alpha1, kind: TokenExchange, metadata: {name: ci}, spec: {" + spec + "}}"
		_, err := w.Run("---\n"+manifest, "kubectl", "--namespace", w.Namespace, "create", "--dry-run=server", "--filename", "-")
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v, want %q", spec, err, refusal)
		}
	}
}

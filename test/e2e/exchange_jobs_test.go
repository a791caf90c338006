package e2e

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

// These are about what a job gets from the exchange service, and what it does not.

func TestAJobWithNoSecretPushesATemplate(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.Kubectl("create", "serviceaccount", "ci")
	w.Kubectl("create", "serviceaccount", "other")
	p := newPolicy(w, db.URL, func(e *v1alpha1.TokenExchange) {
		e.Spec.Trust = v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: harness.ClusterIssuer, Subject: "system:serviceaccount:" + w.Namespace + ":ci"}}
	})
	identityOf := func(account string) string {
		return strings.TrimSpace(w.Kubectl("create", "token", account, "--audience", p.exchange.Status.Audience))
	}
	w.Must(p.trade(identityOf("other")).IsRefused(http.StatusBadRequest, "claim sub"))
	answer := p.trade(identityOf("ci"))
	w.Must(errors.Join(answer.IsIssued(), harness.Expect(answer.ExpiresIn > 570 && answer.ExpiresIn <= 600, "expires_in is %d, want ten minutes", answer.ExpiresIn)))
	expiry := func() string {
		return harness.Value[string](db, `SELECT expires_at::text FROM api_keys WHERE id = $1`, harness.ID(answer.Token))
	}
	before := expiry()

	dir := t.TempDir()
	w.Must(os.WriteFile(filepath.Join(dir, "main.tf"), []byte(w.ReadFile("examples/bootstrap/main.tf")), 0o600))
	_, pushErr := db.CLI(answer.Token, "templates", "push", w.User(), "--directory", dir, "--ignore-lockfile", "--yes")
	author := harness.Value[string](db, `SELECT coalesce(min(username), '') FROM templates t JOIN users u ON u.id = t.created_by WHERE t.name = $1`, w.User())
	_, deleteErr := db.CLI(answer.Token, "templates", "delete", w.User(), "--yes")
	w.Must(errors.Join(pushErr, deleteErr, harness.Equal("the template's author", author, w.User()), harness.Equal("the expiry after use", expiry(), before)))

	_, err := db.CLI(answer.Token, "tokens", "create")
	w.Must(harness.Expect(err != nil, "the job made itself a lasting token, want a refusal"))
	p.awaitLiveTokens(1)
	w.Must(errors.Join(
		harness.Equal("the namespace's Secrets", w.Kubectl("get", "secrets", "--output", "name"), "secret/"+harness.DatabaseSecret+"\n"),
		harness.Expect(p.exchange.Status.LastExchangeAt != nil, "lastExchangeAt is missing, want a time")))

	// A deletion ends only when the database has confirmed it.
	w.Kubectl("delete", "tokenexchange", "ci", "--timeout", harness.Patience.String())
	w.Must(errors.Join(db.Refuses(answer.Token), p.hasNoPermit()))
}

func TestTheExchangeServiceRefusesBadInput(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	var errs []error
	for name, bad := range issuers.github.BadGitHubTokens(p.audience(), issuers.gitlab) {
		if err := p.trade(bad.Text).IsRefused(http.StatusBadRequest, bad.Says); err != nil {
			errs = append(errs, errors.New(name+": "+err.Error()))
		}
	}
	// The status depends on whether the issuer has been asked for a key in the last minute.
	unknownKey := p.trade(issuer.Sign(issuer.NewKey(), issuers.github.Claims(p.audience(), issuer.GitHubJob)))
	if unknownKey.IsRefused(http.StatusTooManyRequests, "once a minute") != nil {
		errs = append(errs, unknownKey.IsRefused(http.StatusBadRequest, "not signed"))
	}
	w.Must(errors.Join(append(errs, p.trade(strings.Repeat("x", 40<<10)).IsRefused(http.StatusRequestEntityTooLarge, "32 KiB"))...))

	// The same job is trusted in another namespace too. Its token for that is of no use here.
	other := newPolicy(harness.New(t), db.URL)
	w.Must(errors.Join(p.trade(other.identity()).IsRefused(http.StatusBadRequest, "exactly this audience"), db.HasOnly()))

	renamed := p.trade(issuers.github.Token(p.audience(), issuer.GitHubJob.With(issuer.Claims{"repository": "acme/renamed"})))
	w.Must(errors.Join(renamed.IsIssued(), db.HasOnly(renamed.Token), harness.Equal("Cache-Control", renamed.Header.Get("Cache-Control"), "no-store")))
}

func TestAnIdentityWorksOnceAtAnyReplica(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	p := newPolicy(w, db.URL)
	pods, identity := w.ExchangePods(), p.identity()
	w.Must(harness.Equal("replicas", len(pods), 2))
	first, err := p.tradeAt(harness.URLOfReplica(pods[0], 9443), identity)
	w.Must(errors.Join(err, first.IsIssued()))
	isSpent := func() error {
		second, err := p.tradeAt(harness.URLOfReplica(pods[1], 9443), identity)
		return errors.Join(err, second.IsRefused(http.StatusBadRequest, "traded before"))
	}
	w.Must(isSpent())

	// The job neither sees its marker nor can delete it, even if it knows the ID.
	marker := harness.Value[string](db, `SELECT k.id FROM api_keys k JOIN users u ON u.id = user_id WHERE username = $1 AND starts_with(k.id, 'spent/')`, w.User())
	status, listed, err := db.Call(http.MethodGet, "/api/v2/users/me/keys/tokens", first.Token, "")
	w.Must(errors.Join(err, harness.Equal("status", status, http.StatusOK), harness.Expect(!strings.Contains(listed, "spent"), "Coder lists %s, want no marker", listed)))
	for _, spelling := range []string{marker, url.PathEscape(marker)} {
		_, _, err := db.Call(http.MethodDelete, "/api/v2/users/me/keys/"+spelling, first.Token, "")
		w.Must(err)
	}
	status, _, err = db.Call(http.MethodPost, "/api/v2/users/logout", first.Token, "")
	w.Must(errors.Join(err, harness.Equal("status", status, http.StatusOK), db.Refuses(first.Token), isSpent()))

	p.edit(func(spec *v1alpha1.TokenExchangeSpec) { spec.Reusable = true })
	again := p.identity()
	w.Eventually("both replicas take it again", func() error {
		one, oneErr := p.tradeAt(harness.URLOfReplica(pods[0], 9443), again)
		two, twoErr := p.tradeAt(harness.URLOfReplica(pods[1], 9443), again)
		return errors.Join(oneErr, twoErr, one.IsIssued(), two.IsIssued())
	})
}

func TestAnExchangedTokenShowsInTheAuditLog(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	token := newPolicy(w, db.URL).token()

	owner := w.AwaitToken(w.Token("auditor", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Name += "-audit" }), "")
	_, entries, err := db.Call(http.MethodGet, "/api/v2/audit?limit=50&q="+url.QueryEscape("resource_type:api_key username:"+w.User()), owner, "")
	errs := []error{err}
	for _, fact := range []string{harness.ID(token), `"acme/templates"`, `"refs/heads/main"`, `"4242"`, "TokenExchange " + w.Namespace + "/ci", `"Exchanged"`} {
		errs = append(errs, harness.Contains("Coder's audit log", entries, fact))
	}
	w.Must(errors.Join(errs...))
}

func TestThePluginFindsAndRevokesExchangedTokens(t *testing.T) {
	w := parallelWorld(t)
	// The plugin needs the answer of every config that lists a key. In a shared database, those of other tests come and go.
	db := w.Database()
	p := newPolicy(w, db.URL)
	one, rest := p.token(), p.token()

	awaitPlugin(w, "whois "+harness.ID(one), exitDone, "tokenexchange/ci", "a job has traded", "template-admin", "ProviderConfig "+w.Namespace+"/")
	awaitPlugin(w, "status tokenexchange/ci", exitDone, "TokenExchange/ci: ready", "2 live tokens of user "+w.User(), p.audience())
	inNamespace(w, "revoke", harness.ID(one), "--yes").expect(exitDone)
	w.Must(errors.Join(db.Refuses(one), db.Accepts(rest)))
	inNamespace(w, "revoke", "tokenexchange/ci", "--yes").expect(exitDone, "every token of tokenexchange/ci")
	w.Must(db.Refuses(rest))
}

func TestAnExpiredTokenIsRemoved(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p, config := newGrantedPolicy(w, db.URL, true)
	harness.Change(w, config, func() { config.Spec.Grants[0].MaxDuration = "30s" })
	p.await(xpv2.ReasonAvailable)
	w.Eventually("the grant limits a token's life", func() error {
		answer := p.trade(p.identity())
		if answer.ExpiresIn > 30 {
			db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(answer.Token))
		}
		return errors.Join(answer.IsIssued(), harness.Expect(answer.ExpiresIn <= 30, "expires_in is %d, want at most 30", answer.ExpiresIn))
	})
	p.awaitLiveTokens(1)
	w.Eventually("its row goes", func() error { return db.HasOnly() })
	p.awaitLiveTokens(0)
	w.Must(errors.Join(harness.Equal("events", w.Events("Revoked"), nil), harness.Equal("warnings", w.Warnings(p.exchange), nil)))
}

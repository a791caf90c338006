package e2e

import (
	"errors"
	"net/http"
	"strings"
	"sync"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

// issuers are those that the exchange service lists for the tests. Only one test uses unsteady.
var issuers struct {
	github, gitlab, unsteady *issuer.Issuer

	listed sync.Once
}

func listIssuers(w *harness.World) {
	issuers.listed.Do(func() {
		issuers.github, issuers.gitlab, issuers.unsteady = issuer.New(permit.GitHubIssuer), issuer.New(""), issuer.New("")
		w.ListIssuers(issuers.github, issuers.gitlab, issuers.unsteady)
	})
}

func trustOfGitHubJob() v1alpha1.Trust {
	return v1alpha1.Trust{GitHub: &v1alpha1.GitHubTrust{RepositoryID: "1001", OwnerID: "77", Refs: v1alpha1.Refs{"refs/heads/main"}}}
}

// A policy is a TokenExchange that trusts issuer.GitHubJob, unless a test edits it.
type policy struct {
	*harness.World

	exchange *v1alpha1.TokenExchange
}

// newPolicy returns one that is ready, under the World's own config for a database's URL.
func newPolicy(w *harness.World, url string, edits ...func(*v1alpha1.TokenExchange)) *policy {
	w.Helper()
	listIssuers(w)
	w.PointAt(url)
	w.Config()
	p := &policy{World: w, exchange: w.Exchange("ci", trustOfGitHubJob(), edits...)}
	p.await(xpv2.ReasonAvailable)
	return p
}

// newGrantedPolicy returns one that takes the World's user from a grant, and has not been waited for.
func newGrantedPolicy(w *harness.World, url string, mayExchange bool) (*policy, *v1alpha1.ClusterProviderConfig) {
	w.Helper()
	listIssuers(w)
	w.PointAt(url)
	user := &v1alpha1.User{Name: w.User(), Roles: []string{"template-admin"}}
	config := w.ClusterConfig(v1alpha1.Grant{Namespaces: []string{w.Namespace}, User: user, Exchange: mayExchange})
	return &policy{World: w, exchange: w.Exchange("ci", trustOfGitHubJob(), func(e *v1alpha1.TokenExchange) {
		e.Spec.User, e.Spec.ProviderConfigRef = v1alpha1.User{}, v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(config.Name)}
	})}, config
}

func (p *policy) await(reason xpv2.ConditionReason) string {
	p.Helper()
	return p.AwaitExchange(p.exchange, reason)
}

// edit changes the spec, and waits until the TokenExchange is ready with that.
func (p *policy) edit(change func(*v1alpha1.TokenExchangeSpec)) {
	p.Helper()
	harness.Change(p.World, p.exchange, func() { change(&p.exchange.Spec) })
	p.await(xpv2.ReasonAvailable)
}

func (p *policy) audience() string {
	return harness.Getenv("EXCHANGE_URL") + "/" + p.Namespace + "/" + p.exchange.Name
}

func (p *policy) identity() string { return issuers.github.Token(p.audience(), issuer.GitHubJob) }

// oneRequestEach spreads requests over the replicas, as separate jobs would.
var oneRequestEach = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// tradeAt has the search for secrets look for both tokens. Any goroutine may call it.
func (p *policy) tradeAt(service, identity string) (harness.Answer, error) {
	if parts := strings.Split(identity, "."); len(parts) == 3 && parts[2] != "" {
		leaks.addPassword(parts[2])
	}
	answer, err := harness.Trade(oneRequestEach, service, harness.TradeForm(p.audience(), identity))
	leaks.addToken(answer.Token)
	return answer, err
}

func (p *policy) trade(identity string) harness.Answer {
	p.Helper()
	answer, err := p.tradeAt(harness.Getenv("EXCHANGE_URL"), identity)
	p.Must(err)
	return answer
}

// token returns the token of a new job.
func (p *policy) token() string {
	p.Helper()
	answer := p.trade(p.identity())
	p.Must(answer.IsIssued())
	return answer.Token
}

// permit returns a Secret that has only the permit's name.
func (p *policy) permit() *corev1.Secret {
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = harness.ExchangeNamespace, permit.SecretName(client.ObjectKeyFromObject(p.exchange))
	return secret
}

// hasNoPermit returns an error while the service has the database's credentials, or gives a job a token.
func (p *policy) hasNoPermit() error {
	if err := p.Gone(p.permit()); err != nil {
		return err
	}
	return p.trade(p.identity()).IsRefused(http.StatusBadRequest, "is ready")
}

func (p *policy) awaitLiveTokens(want int64) {
	p.Helper()
	p.Eventually("status counts the tokens", func() error {
		return errors.Join(harness.Refresh(p.World, p.exchange), harness.Equal("liveTokens", p.exchange.Status.LiveTokens, &want))
	})
}

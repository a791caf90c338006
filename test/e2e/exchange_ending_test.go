package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These are about what ends the tokens that jobs have, and what does not.

func TestWhichEditsEndExchangedTokens(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	kept := p.token()
	p.edit(func(spec *v1alpha1.TokenExchangeSpec) { spec.Duration, spec.Reusable = "5m", true })
	// These mean the same as before.
	p.edit(func(spec *v1alpha1.TokenExchangeSpec) {
		spec.Trust.GitHub.Refs, spec.Trust.GitHub.Events = v1alpha1.Refs{"main"}, []string{"schedule", "push", "workflow_dispatch"}
	})
	w.Must(db.HasOnly(kept))

	for name, change := range map[string]func(*v1alpha1.TokenExchangeSpec){
		"trust": func(spec *v1alpha1.TokenExchangeSpec) {
			spec.Trust.GitHub.Refs = append(spec.Trust.GitHub.Refs, "release")
		},
		"scopes":    func(spec *v1alpha1.TokenExchangeSpec) { spec.Scopes = []string{"template:read"} },
		"allowList": func(spec *v1alpha1.TokenExchangeSpec) { spec.AllowList = []string{"template:*"} },
		"roles":     func(spec *v1alpha1.TokenExchangeSpec) { spec.User.Roles = []string{"auditor"} },
		"user":      func(spec *v1alpha1.TokenExchangeSpec) { spec.User.Name += "-next" },
	} {
		old := p.token()
		p.edit(change)
		if err := errors.Join(db.Refuses(old), db.Accepts(p.token())); err != nil {
			t.Fatalf("after an edit of %s: %v", name, err)
		}
	}
	w.Must(harness.Equal("roles", db.Roles(w.User()+"-next"), []string{"auditor"}))
}

func TestRevokeAtEndsExchangedTokensAndEarlierIdentities(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	old, stolen, workspace := p.token(), p.identity(), db.AddOtherKey(w.User())
	harness.Change(w, p.exchange, func() { p.exchange.Spec.RevokeAt = harness.Now() })
	w.Eventually("status confirms it", func() error {
		return errors.Join(harness.Refresh(w, p.exchange), harness.Expect(p.exchange.Status.RevokedThrough != nil, "revokedThrough is missing, want a time"))
	})
	w.Must(errors.Join(db.Refuses(old), db.Refuses(workspace)))

	p.edit(func(spec *v1alpha1.TokenExchangeSpec) { spec.RevokeAt = "" })
	w.Must(errors.Join(p.trade(stolen).IsRefused(http.StatusBadRequest, "revokeAt"), db.Accepts(p.token())))
}

func TestATokenExchangeNeedsAGrantThatSaysSo(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p, config := newGrantedPolicy(w, db.URL, false)
	editGrant := func(edit func(*v1alpha1.Grant)) { harness.Change(w, config, func() { edit(&config.Spec.Grants[0]) }) }
	w.Must(errors.Join(harness.Contains("the message", p.await(v1alpha1.ReasonNotGranted), "exchange: true"), p.hasNoPermit()))

	editGrant(func(g *v1alpha1.Grant) { g.Exchange = true })
	p.await(xpv2.ReasonAvailable)
	token := p.token()
	editGrant(func(g *v1alpha1.Grant) { g.User.Roles = []string{"auditor"} })
	w.Eventually("the user follows its grant", func() error {
		return errors.Join(harness.Equal("roles", db.Roles(w.User()), []string{"auditor"}), p.trade(p.identity()).IsIssued())
	})
	w.Must(db.Accepts(token))

	editGrant(func(g *v1alpha1.Grant) { g.Exchange = false })
	p.await(v1alpha1.ReasonNotGranted)
	w.Must(errors.Join(db.HasOnly(), p.hasNoPermit(), harness.Equal("the roles of a user that is still granted", db.Roles(w.User()), []string{"auditor"})))

	editGrant(func(g *v1alpha1.Grant) { g.Exchange = true })
	p.await(xpv2.ReasonAvailable)
	token, workspace := p.token(), db.AddOtherKey(w.User())
	w.Delete(config)
	w.Eventually("the config waits for it", func() error {
		return errors.Join(harness.Refresh(w, config), harness.Contains("Healthy", config.Status.GetCondition(v1alpha1.TypeHealthy).Message, "TokenExchange "+w.Namespace+"/ci"))
	})
	harness.Change(w, config, func() { config.Spec.Grants = nil })
	w.Eventually("the user is offboarded", func() error {
		return errors.Join(w.Gone(config), db.Refuses(token), db.Refuses(workspace), harness.Equal("roles", db.Roles(w.User()), nil))
	})
}

func TestNoJobKeepsATokenWhoseRightEndsDuringItsExchange(t *testing.T) {
	t.Parallel()
	ends := map[string]func(*policy, *v1alpha1.ClusterProviderConfig){
		"Deleted": func(p *policy, _ *v1alpha1.ClusterProviderConfig) { p.Delete(p.exchange) },
		"Withdrawn": func(p *policy, c *v1alpha1.ClusterProviderConfig) {
			harness.Change(p.World, c, func() { c.Spec.Grants[0].Exchange = false })
		},
	}
	for name, end := range ends {
		for moment, statement := range map[string]string{"BeforeTheMint": "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE", "BeforeItsCommit": "COMMIT"} {
			t.Run(name+moment, func(t *testing.T) {
				w := parallelWorld(t)
				db := w.Database()
				proxy := w.Proxy(db)
				p, config := newGrantedPolicy(w, proxy.URL, true)
				p.await(xpv2.ReasonAvailable)
				earlier := p.token()

				answer, resume := p.tradeUntil(proxy, statement)
				end(p, config)
				w.Eventually("the permit is withdrawn", func() error { return w.Gone(p.permit()) })
				resume()
				got := <-answer
				w.Must(harness.Expect(got.Token == "" && got.Error != "", "got token %q and the error %q, want only an error", harness.ID(got.Token), got.Error))
				w.Within(configPollWait, "no row is left", func() error { return errors.Join(db.Refuses(earlier), db.HasOnly()) })
			})
		}
	}
}

// tradeUntil begins an exchange, and returns when that is about to send a statement of its mint.
func (p *policy) tradeUntil(proxy *harness.Proxy, statement string) (answer <-chan harness.Answer, resume func()) {
	reached, resumed, answered := make(chan struct{}), make(chan struct{}), make(chan harness.Answer, 1)
	var first atomic.Bool
	proxy.Intercept(func(sql string) harness.Fault {
		isOfMint := sql == statement && statement != "COMMIT" || strings.HasPrefix(sql, statement+" INSERT api_keys")
		if isOfMint && first.CompareAndSwap(false, true) {
			close(reached)
			<-resumed
		}
		return harness.Pass
	})
	go func() {
		got, err := p.tradeAt(harness.Getenv("EXCHANGE_URL"), p.identity())
		got.Description += fmt.Sprint(" ", err)
		answered <- got
	}()
	resume = sync.OnceFunc(func() { close(resumed) })
	p.Cleanup(resume)
	select {
	case <-reached:
	case got := <-answered:
		p.Fatalf("the exchange ended with %q, want it to reach %s", got.Description, statement)
	}
	return answered, resume
}

func TestATokenExchangeThatVanishesLosesItsTokens(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	p := newPolicy(w, db.URL)
	token := p.token()
	db.SetReadOnly(true)
	w.Delete(p.exchange)
	w.Eventually("the deletion says what it waits for", func() error {
		return errors.Join(harness.Refresh(w, p.exchange), harness.HasReason(p.exchange.Status.GetCondition(v1alpha1.TypeHealthy), v1alpha1.ReasonRevocationPending))
	})
	w.Must(errors.Join(p.hasNoPermit(), db.Accepts(token)))

	harness.Change(w, p.exchange, func() { p.exchange.Finalizers = nil })
	config := harness.Get[v1alpha1.ProviderConfig](w, harness.ConfigName)
	w.Eventually("the config takes that over", func() error {
		return errors.Join(harness.Refresh(w, config), harness.HasReason(config.Status.GetCondition(v1alpha1.TypeHealthy), v1alpha1.ReasonRevocationPending))
	})
	db.SetReadOnly(false)
	w.Eventually("the token ends", func() error { return db.Refuses(token) })
}

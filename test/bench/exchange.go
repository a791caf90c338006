package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

const (
	jobsInABurst = 1000
	// identityLife is short, so that what the database remembers of each burst expires within the run.
	identityLife = 30 * time.Second
)

// A tradingPost is one TokenExchange on a database of its own, with its issuer.
type tradingPost struct {
	*fleet

	github   *issuer.Issuer
	exchange *v1alpha1.TokenExchange
}

// eachOnItsOwn gives each job a connection of its own.
var eachOnItsOwn = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (b *bench) exchanges() {
	p := &tradingPost{fleet: b.newFleet(asSuperuser), github: issuer.New(permit.GitHubIssuer)}
	p.ListIssuers(p.github)
	trust := v1alpha1.Trust{GitHub: &v1alpha1.GitHubTrust{RepositoryID: "1001", OwnerID: "77", Refs: v1alpha1.Refs{"main"}}}
	p.exchange = p.Exchange("ci", trust, func(e *v1alpha1.TokenExchange) { e.Spec.Duration, e.Spec.User.Name = "30s", p.User()+"-job" })
	p.AwaitExchange(p.exchange, xpv2.ReasonAvailable)

	alone := p.medianExchange()
	floor := p.medianInsert()
	b.report("One exchange, median", ratio(alone, floor) <= 5, "5 × floor", "%s; a plain insert %s (%.1f ×), and a plain read from the API server %s",
		ms(alone), ms(floor), ratio(alone, floor), ms(p.medianRead()))
	p.besideAFlood(alone)
	p.bursts()
	p.Delete(p.exchange)
	p.dissolve()
}

// identities are signed beforehand, since that takes as long as an exchange.
func (p *tradingPost) identities(n int) []string {
	tokens := make([]string, n)
	for i := range tokens {
		tokens[i] = p.github.Token(p.exchange.Status.Audience, issuer.GitHubJob.With(issuer.Claims{"exp": time.Now().Add(identityLife).Unix()}))
	}
	return tokens
}

func (p *tradingPost) trade(through *http.Client, identity string) error {
	answer, err := harness.Trade(through, harness.Getenv("EXCHANGE_URL"), harness.TradeForm(p.exchange.Status.Audience, identity))
	return errors.Join(err, answer.IsIssued())
}

// medianExchange keeps its connection open, as the floor does.
func (p *tradingPost) medianExchange() time.Duration {
	var times []time.Duration
	for _, identity := range p.identities(200) {
		times = append(times, p.b.timed(func() error { return p.trade(http.DefaultClient, identity) }))
	}
	return median(times)
}

func (p *tradingPost) medianInsert() time.Duration {
	person := p.db.AddPerson("floor")
	times := make([]time.Duration, 200)
	for i := range times {
		key := coder.GenerateKey()
		times[i] = p.b.timed(func() error {
			p.db.AddPersonalToken(person, key.ID(), key.ID(), key.Hash())
			return nil
		})
	}
	return median(times)
}

// medianRead times what the service does after each commit.
func (p *tradingPost) medianRead() time.Duration {
	name := client.ObjectKey{Namespace: harness.ExchangeNamespace, Name: permit.SecretName(client.ObjectKeyFromObject(p.exchange))}
	times := make([]time.Duration, 200)
	for i := range times {
		times[i] = p.b.timed(func() error { return harness.Kube().Get(p.Context(), name, &corev1.Secret{}) })
	}
	return median(times)
}

// medianRenewal times changes of an OperatorToken's scopes, each of which replaces its token. There are too few to meet the limit on mints.
func (p *tradingPost) medianRenewal(name string) time.Duration {
	t := p.Token(name)
	token := p.AwaitToken(t, "")
	times := make([]time.Duration, 7)
	for i := range times {
		times[i] = p.b.timed(func() error {
			harness.Change(p.World, t, func() { t.Spec.ForProvider.Scopes = []string{[]string{"user:read", "coder:all"}[i%2]} })
			for old := token; token == old; {
				token = p.Published(name)
			}
			return nil
		})
	}
	return median(times)
}

// besideAFlood has 64 callers send tokens with a false signature, each as fast as it gets its answers.
func (p *tradingPost) besideAFlood(alone time.Duration) {
	renewalAlone := p.medianRenewal("alone")
	impostor := issuer.NewKey()
	impostor.KeyID = p.github.Key().KeyID
	forged := harness.TradeForm(p.exchange.Status.Audience, issuer.Sign(impostor, p.github.Claims(p.exchange.Status.Audience, issuer.GitHubJob)))

	ctx, stop := context.WithCancel(p.Context())
	defer stop()
	var flood errgroup.Group
	var refusals atomic.Int64
	for range 64 {
		flood.Go(func() error {
			for ctx.Err() == nil {
				if answer, err := harness.Trade(eachOnItsOwn, harness.Getenv("EXCHANGE_URL"), forged); err != nil || answer.Token != "" {
					return errors.Join(err, errors.New("a forged token got no refusal"))
				}
				refusals.Add(1)
			}
			return nil
		})
	}
	p.Eventually("the flood is under way", func() error { return harness.AtLeast("refusals", refusals.Load(), 500) })
	exchange, renewal := p.medianExchange(), p.medianRenewal("flooded")
	stop()
	p.Must(flood.Wait())
	p.b.report("One exchange beside a flood of forged tokens", ratio(exchange, alone) <= 2, "2 × alone", "%s; alone %s", ms(exchange), ms(alone))
	p.b.report("One renewal beside that flood", ratio(renewal, renewalAlone) <= 2, "2 × alone", "%s; alone %s", ms(renewal), ms(renewalAlone))
}

// bursts sends ten, each as soon as the limit on live tokens has room for it.
func (p *tradingPost) bursts() {
	var times []time.Duration
	var memories []float64
	var rows []int
	for range 10 {
		p.Eventually("there is room for a burst", func() error {
			live := harness.Value[int](p.db, `SELECT count(*) FROM api_keys WHERE expires_at > now() AND token_name LIKE '%-exchange.%'`)
			return harness.AtLeast("room", coder.MaxLiveExchanged-live, jobsInABurst)
		})
		var jobs errgroup.Group
		identities := p.identities(jobsInABurst)
		times = append(times, p.b.timed(func() error {
			for _, identity := range identities {
				jobs.Go(func() error { return p.trade(eachOnItsOwn, identity) })
			}
			return jobs.Wait()
		}))
		memories, rows = append(memories, p.memoryOfLargerReplica()), append(rows, harness.Value[int](p.db, `SELECT count(*) FROM api_keys`))
	}
	p.b.report(fmt.Sprintf("%d jobs at once on one TokenExchange", jobsInABurst), true, "none fails", "none failed; %.1f s, the median of ten", median(times).Seconds())
	p.b.report("Memory of a replica, at most", slices.Max(memories) < 64, "64 MB", "%.0f MB; after the second burst %.0f MB, and after the tenth %.0f MB", slices.Max(memories), memories[1], memories[9])
	p.b.report("Rows in `api_keys` after each burst", float64(rows[9]) <= 1.2*float64(rows[7]), "level", "%v", rows)
}

func (p *tradingPost) memoryOfLargerReplica() (mb float64) {
	for _, pod := range p.ExchangePods() {
		metrics, err := harness.ScrapeAt(harness.URLOfReplica(pod, 8080) + "/metrics")
		p.Must(err)
		mb = max(mb, metrics["process_resident_memory_bytes"]/(1<<20))
	}
	return mb
}

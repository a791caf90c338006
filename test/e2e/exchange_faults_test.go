package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

func TestAnIssuerThatIsDownOrRotatesItsKeys(t *testing.T) {
	w := parallelWorld(t)
	listIssuers(w)
	from := issuers.unsteady
	p := newPolicy(w, w.Database().URL, func(e *v1alpha1.TokenExchange) {
		e.Spec.Trust = v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: v1alpha1.IssuerURL(from.Name), Subject: "job"}}
	})
	job, pod := issuer.Claims{"sub": "job"}, w.ExchangePods()[0]
	trade := func(identity string) harness.Answer {
		answer, err := p.tradeAt(harness.URLOfReplica(pod, 9443), identity)
		w.Must(err)
		return answer
	}

	from.SetDown(true)
	waiting := from.Token(p.audience(), job)
	w.Must(trade(waiting).IsRefused(http.StatusServiceUnavailable, "cannot be fetched"))
	metrics, err := harness.ScrapeAt(harness.URLOfReplica(pod, 8080) + "/metrics")
	up, series := metrics.Sum("provider_coder_exchange_issuer_up", from.Name)
	w.Must(errors.Join(err, harness.Equal("issuer_up, and its series", []float64{up, float64(series)}, []float64{0, 1})))
	from.SetDown(false)
	w.Eventually("the same identity token works", func() error { return trade(waiting).IsIssued() })

	from.SetDown(true)
	w.Must(trade(from.Token(p.audience(), job)).IsIssued())
	from.SetDown(false)

	ofOldKey := from.Token(p.audience(), job)
	from.Rotate()
	w.Must(trade(from.Token(p.audience(), job)).IsIssued())
	fetches := from.Fetches()
	w.Must(errors.Join(trade(ofOldKey).IsRefused(http.StatusTooManyRequests, "once a minute"), harness.Equal("fetches", from.Fetches(), fetches)))
	monitoringNamesAgree(w, harness.URLOfReplica(pod, 8080)+"/metrics", true)
}

func TestADatabaseThatIsDownOrBeingRestored(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	p := newPolicy(w, proxy.URL)
	token, waiting := p.token(), p.identity()

	proxy.Down()
	refusal := p.trade(waiting)
	w.Must(errors.Join(refusal.IsRefused(http.StatusServiceUnavailable, "Unreachable"), harness.Equal("Retry-After", refusal.Header.Get("Retry-After"), "2")))
	p.await(v1alpha1.ReasonUnreachable)
	// The service does not wait for the provider to notice.
	proxy.PointTo(db)
	w.Must(errors.Join(p.trade(waiting).IsIssued(), db.Accepts(token)))

	const foreignKey = "api_keys_user_id_uuid_fkey"
	db.Exec(`ALTER TABLE api_keys DROP CONSTRAINT ` + foreignKey)
	w.Must(p.trade(p.identity()).IsRefused(http.StatusServiceUnavailable, "Restoring"))
	p.await(v1alpha1.ReasonRestoring)
	db.Exec(`ALTER TABLE api_keys ADD CONSTRAINT ` + foreignKey + ` FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE`)
	w.Must(db.Accepts(p.token()))

	// A dump brings a revoked token back.
	restored := w.Restore(db.Dump())
	p.await(xpv2.ReasonAvailable)
	p.edit(func(spec *v1alpha1.TokenExchangeSpec) { spec.Scopes = []string{"user:read"} })
	w.Must(errors.Join(db.HasOnly(), restored.Accepts(token)))
	proxy.PointTo(restored)
	w.Eventually("it is revoked again", func() error { return restored.HasOnly() })
}

func TestATokenExchangeFollowsItsConfig(t *testing.T) {
	w := parallelWorld(t)
	first, other := w.Database(), w.Database()
	p := newPolicy(w, first.URL)
	inFirst := p.token()
	copied := w.Restore(first.Dump())
	moveTo := func(db *harness.Database) (token string) {
		w.PointAt(db.URL)
		w.Eventually("jobs get tokens in "+db.Name, func() error {
			// A job that is under way at the moment of the move needs a new identity token, as the GitHub Action gets.
			answer := p.trade(p.identity())
			if answer.IsRefused(http.StatusBadRequest, "may have been traded") == nil {
				answer = p.trade(p.identity())
			}
			w.Must(answer.IsIssued())
			token = answer.Token
			return db.Accepts(token)
		})
		return token
	}

	inCopy, inOther := moveTo(copied), moveTo(other)
	backInFirst := moveTo(first)
	w.Must(errors.Join(first.Accepts(inFirst), copied.Accepts(inFirst), copied.Accepts(inCopy), other.Accepts(inOther), first.Accepts(backInFirst)))

	p.edit(func(spec *v1alpha1.TokenExchangeSpec) { spec.Scopes = []string{"user:read"} })
	w.Eventually("an edit ends them wherever they are", func() error { return errors.Join(first.HasOnly(), other.HasOnly(), copied.Refuses(inCopy)) })
	w.Must(copied.HasOnly())
}

// spendIdentity trades an identity token at one replica. Its result offers that again to another, which has never seen it.
func (p *policy) spendIdentity() (expectReplayRefused func(saying string)) {
	p.Helper()
	pods, identity := p.ExchangePods(), p.identity()
	first, err := p.tradeAt(harness.URLOfReplica(pods[0], 9443), identity)
	p.Must(errors.Join(err, first.IsIssued()))
	return func(saying string) {
		p.Helper()
		replay, err := p.tradeAt(harness.URLOfReplica(pods[1], 9443), identity)
		p.Must(errors.Join(err, replay.IsRefused(http.StatusBadRequest, saying)))
	}
}

func TestAnIdentityStaysSpentWhenItsMarkerIsLost(t *testing.T) {
	t.Parallel()
	// Each returns the database that is in use afterwards.
	for name, lose := range map[string]func(w *harness.World, db *harness.Database, earlierDump string) *harness.Database{
		"InAMove": func(w *harness.World, _ *harness.Database, _ string) *harness.Database {
			other := w.Database()
			w.PointAt(other.URL)
			return other
		},
		"InARestore": func(_ *harness.World, db *harness.Database, earlierDump string) *harness.Database {
			db.Load(earlierDump)
			return db
		},
		"WithItsUser": func(w *harness.World, db *harness.Database, _ string) *harness.Database {
			db.Exec(`UPDATE users SET deleted = true WHERE username = $1`, w.User())
			return db
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.Database()
			earlierDump, p := db.Dump("--clean"), newPolicy(w, db.URL)
			expectReplayRefused := p.spendIdentity()
			p.awaitLiveTokens(1)

			inUse := lose(w, db, earlierDump)
			w.Within(configPollWait, "new jobs get tokens", func() error {
				answer := p.trade(p.identity())
				if err := answer.IsIssued(); err != nil {
					return err
				}
				return inUse.Accepts(answer.Token)
			})
			expectReplayRefused("may have been traded")
		})
	}
}

func TestAnIdentityStaysSpentWhenItsTokenExchangeIsCreatedAnew(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	earlierDump, p := db.Dump("--clean"), newPolicy(w, db.URL)
	expectReplayRefused := p.spendIdentity()
	tradedIn := time.Now().Unix()

	w.Delete(p.exchange)
	w.Eventually("the TokenExchange is gone", func() error { return w.Gone(p.exchange) })
	db.Load(earlierDump)
	// Both an identity token and a resource have their times in whole seconds.
	w.Eventually("the second of the trade is over", func() error {
		return harness.Expect(time.Now().Unix() > tradedIn, "got the same second, want a later one")
	})
	p.exchange = w.Exchange("ci", trustOfGitHubJob())
	p.await(xpv2.ReasonAvailable)

	expectReplayRefused("older than the TokenExchange")
}

// TestAReplicaThatIsKilled is not parallel, since other tests' requests would be cut off.
func TestAReplicaThatIsKilled(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	proxy := w.Proxy(db)
	p := newPolicy(w, proxy.URL)
	pods, identity, earlier := w.ExchangePods(), p.identity(), p.token()
	text, readErr := os.ReadFile(filepath.Join(harness.Getenv("SANDBOX_PODS"), pods[0].Name+".pid"))
	pid, parseErr := strconv.Atoi(string(text))
	w.Must(errors.Join(readErr, parseErr))

	killed := make(chan error, 1)
	proxy.Intercept(func(sql string) harness.Fault {
		if sql != "COMMIT INSERT api_keys INSERT api_keys INSERT audit_logs" {
			return harness.Pass
		}
		proxy.Intercept(nil)
		killed <- syscall.Kill(pid, syscall.SIGKILL)
		return harness.Refuse
	})
	_, err := p.tradeAt(harness.URLOfReplica(pods[0], 9443), identity)
	w.Must(harness.Expect(err != nil, "got an answer, want the connection cut"))
	w.Must(<-killed)

	// Nothing was committed, so the job can take its identity token to the other replica.
	answer, err := p.tradeAt(harness.URLOfReplica(pods[1], 9443), identity)
	w.Must(errors.Join(err, answer.IsIssued(), db.HasOnly(earlier, answer.Token)))
	w.Eventually("the replica is back, and knows that it is spent", func() error {
		again, err := p.tradeAt(harness.URLOfReplica(pods[0], 9443), identity)
		return errors.Join(err, again.IsRefused(http.StatusBadRequest, "traded before"))
	})
}

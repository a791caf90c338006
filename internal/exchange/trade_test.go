package exchange

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

func TestAPermitThatChangesDuringAnExchange(t *testing.T) {
	down := problem.New(problem.Unreachable, "cannot reach db.internal")
	for name, tc := range map[string]struct {
		// change happens during the first mint, and may fail it.
		change func(*permit.Permit) error
		status int
		says   string
		// series has that of each row, with a + if it may spend the identity token again.
		series string
	}{
		"Withdrawn":      {func(p *permit.Permit) error { *p = permit.Permit{}; return nil }, 400, "no TokenExchange team/ci is ready", "first"},
		"HarmlessEdit":   {func(p *permit.Permit) error { p.Duration /= 2; return nil }, 200, "", "first"},
		"NextSeries":     {func(p *permit.Permit) error { p.Series = "second"; return nil }, 200, "", "first second+"},
		"NoLongerTrusts": {func(p *permit.Permit) error { p.Series, p.Trust = "second", permit.Trust{}; return nil }, 400, "claim iss", "first"},
		"RevokeAt":       {func(p *permit.Permit) error { p.IssuedFrom = time.Now().Add(time.Second); return nil }, 400, "revokeAt", "first"},
		"Moved":          {func(p *permit.Permit) error { p.Series = "second"; return down }, 200, "", "second"},
		"MovedBeforeTheIdentityWasIssued": {func(p *permit.Permit) error {
			p.Series, p.Markers.Address = "second", "another"
			return nil
		}, 200, "", "first second"},
		"MovedAfterTheIdentityWasIssued": {func(p *permit.Permit) error {
			p.Series, p.Markers.Address, p.MarkedFrom = "second", "another", time.Now().Add(time.Second)
			return nil
		}, 400, "may have been traded", "first"},
		"DatabaseDown": {func(*permit.Permit) error { return down }, 503, "(Unreachable)", ""},
		"Full":         {func(*permit.Permit) error { return coder.TooManyExchanged() }, 429, "2000 valid tokens", ""},
		"Replayed": {func(*permit.Permit) error {
			return problem.New(problem.NotGranted, "spent").WithCause(problem.IdentitySpent)
		}, 400, "traded before", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.onMint = func() error {
				r.onMint = func() error { return nil }
				return tc.change(&r.stored)
			}
			got := r.trade(t, r.github.Token(audience, issuer.GitHubJob))
			got.expect(t, tc.status, tc.says)

			var series []string
			for _, row := range r.minted {
				series = append(series, row.Exchange.Series+map[bool]string{true: "+"}[row.Exchange.IsRepeat])
			}
			isOfLastRow := got.AccessToken == "" || strings.HasPrefix(got.AccessToken, r.minted[len(r.minted)-1].ID)
			if strings.Join(series, " ") != tc.series || !isOfLastRow || strings.Contains(got.Description, "db.internal") {
				t.Errorf("the rows are of %q, and the answer is %+v; want %q, only the last token, and no address", series, got, tc.series)
			}
		})
	}
}

func TestAnIdentityIsSpentAlthoughTheCacheSaysReusable(t *testing.T) {
	r := newRig(t)
	r.cached.Reusable = true
	got := r.trade(t, r.github.Token(audience, issuer.GitHubJob))
	got.expect(t, http.StatusOK, "")
	if last := r.minted[len(r.minted)-1]; !strings.HasPrefix(got.AccessToken, last.ID) || last.Exchange.Identity == "" {
		t.Errorf("got the token of a mint with %+v, want one that spends the identity token", last.Exchange)
	}
}

func TestAReplayDoesNotReachTheDatabase(t *testing.T) {
	r := newRig(t)
	identity := r.github.Token(audience, issuer.GitHubJob)
	r.onMint = func() error { return problem.New(problem.Unreachable, "down") }
	r.trade(t, identity).expect(t, http.StatusServiceUnavailable, "Unreachable")

	r.onMint = func() error {
		r.onMint = func() error { return errors.New("a replay has reached the database") }
		r.trade(t, identity).expect(t, http.StatusTooManyRequests, "another request")
		return nil
	}
	r.trade(t, identity).expect(t, http.StatusOK, "")
	r.trade(t, identity).expect(t, http.StatusBadRequest, "traded before")
}

func TestAFailedReadAfterTheMintCostsAJobNothing(t *testing.T) {
	r := newRig(t)
	r.failingReads = 1
	r.trade(t, r.github.Token(audience, issuer.GitHubJob)).expect(t, http.StatusOK, "")
	if r.reads != 2 || len(r.minted) != 1 {
		t.Errorf("got %d reads and %d rows, want 2 and 1", r.reads, len(r.minted))
	}
}

func TestAJobNeedNotWaitForTheCache(t *testing.T) {
	r := newRig(t)
	r.cached = permit.Permit{}
	r.trade(t, r.github.Token(audience, issuer.GitHubJob)).expect(t, http.StatusOK, "")
}

func TestRefusedCallersCannotFloodTheAPIServer(t *testing.T) {
	r := newRig(t)
	stranger, began := r.github.Token(audience, issuer.GitHubJob.With(issuer.Claims{"repository_id": "666"})), time.Now()
	for range 100 {
		r.trade(t, stranger).expect(t, http.StatusBadRequest, "repository_id")
	}
	if most := secondLooksPerSecond * (2 + time.Since(began).Seconds()); float64(r.reads) > most {
		t.Errorf("got %d reads, want at most %.0f", r.reads, most)
	}
}

func TestOnlyAnIdentityThatWorksOnceIsRemembered(t *testing.T) {
	r := newRig(t)
	first := r.github.Claims(audience, issuer.GitHubJob.With(issuer.Claims{"exp": time.Now().AddDate(1, 0, 0).Unix()}))
	// Each signature of the same claims may be another text.
	for _, claims := range []issuer.Claims{first, first.With(issuer.Claims{"nbf": 1}), r.github.Claims(audience, issuer.GitHubJob)} {
		// Each goes to another replica.
		r.trader.identities = newSpentIdentities()
		r.trade(t, issuer.Sign(r.github.Key(), claims)).expect(t, http.StatusOK, "")
	}
	r.stored.Reusable, r.cached.Reusable = true, true
	r.trade(t, r.github.Token(audience, issuer.GitHubJob.With(issuer.Claims{"jti": nil}))).expect(t, http.StatusOK, "")

	a, b, c, reusable := r.minted[0].Exchange, r.minted[1].Exchange, r.minted[2].Exchange, r.minted[3].Exchange
	if a.Identity != b.Identity || a.Identity == c.Identity || reusable.Identity != "" {
		t.Errorf("the digests are %q, %q, %q and %q; want two alike, another, and none", a.Identity, b.Identity, c.Identity, reusable.Identity)
	}
	if long, short := time.Until(a.SpentUntil), time.Until(c.SpentUntil); long < maxAge || long > maxAge+time.Hour || short < 5*time.Minute+skew || short > 10*time.Minute {
		t.Errorf("they are remembered for %s and %s, want a little more than a day and than five minutes", long, short)
	}
}

func TestALineHasABoundAndLeavesNothingBehind(t *testing.T) {
	var q queues
	for range MaxWaiting {
		q.change(exchangeName, +1)
	}
	_, refusal := q.enter(t.Context(), exchangeName)
	q.change(exchangeName, -MaxWaiting)
	if refusal == nil || refusal.result != limited || len(q.lines) > 0 {
		t.Errorf("got %v and %d lines, want a limit and none", refusal, len(q.lines))
	}
}

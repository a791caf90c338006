package exchange

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

const audience = "https://exchange.test/team/ci"

var exchangeName = types.NamespacedName{Namespace: "team", Name: "ci"}

// A rig is the real handler with issuers on loopback. It stands in for the API server and the database itself.
type rig struct {
	*Handler

	github, other *issuer.Issuer
	// cached and stored are the permit. One without a series is missing.
	cached, stored permit.Permit
	// The first failingReads of the reads fail.
	reads, failingReads int
	minted              []coder.NewRow
	// onMint may change the permit or fail.
	onMint func() error
	logged strings.Builder
}

func newRig(t testing.TB) *rig {
	t.Helper()
	r := &rig{github: issuer.New(permit.GitHubIssuer), other: issuer.New(""), onMint: func() error { return nil }}
	t.Cleanup(r.github.Close)
	t.Cleanup(r.other.Close)
	r.trust(v1alpha1.Trust{GitHub: &v1alpha1.GitHubTrust{RepositoryID: "1001", OwnerID: "77", Refs: v1alpha1.Refs{"main"}, Events: []string{"push"}}})

	s := settings.Settings{URL: "https://exchange.test", Issuers: []settings.Issuer{r.github.Listed(), r.other.Listed()}}
	metrics := NewMetrics(prometheus.NewRegistry())
	log := funcr.New(func(_, line string) { r.logged.WriteString(line + "\n") }, funcr.Options{})
	r.Handler = NewHandler(s, NewIssuers(s.Issuers, APIServer{}, metrics.Fetched), NewTrader(r, r), metrics, log)
	return r
}

func (r *rig) trust(spec v1alpha1.Trust) {
	r.stored = permit.Permit{
		Exchange: exchangeName, Owner: "owner", Series: "first", Trust: permit.TrustOf(spec),
		Access: coder.Access{Scopes: []string{"template:read", "user:read"}}, Duration: 10 * time.Minute, URL: "https://coder.test",
	}
	r.cached = r.stored
}

func permitOf(name types.NamespacedName, p permit.Permit) (permit.Permit, error) {
	if p.Series == "" || name != exchangeName {
		return permit.Permit{}, permit.ErrNone
	}
	return p, nil
}

func (r *rig) Cached(name types.NamespacedName) (permit.Permit, error) {
	return permitOf(name, r.cached)
}

func (r *rig) Read(_ context.Context, name types.NamespacedName) (permit.Permit, error) {
	if r.reads++; r.reads <= r.failingReads {
		return permit.Permit{}, errors.New("the API server is away")
	}
	return permitOf(name, r.stored)
}

func (r *rig) Mint(_ context.Context, _ coder.Connection, _ string, row coder.NewRow) (coder.Minted, error) {
	if err := r.onMint(); err != nil {
		return coder.Minted{}, err
	}
	r.minted = append(r.minted, row)
	return coder.Minted{}, nil
}

func formWith(identityToken string) url.Values {
	return url.Values{"grant_type": {grantType}, "subject_token_type": {typeJWT}, "audience": {audience}, "subject_token": {identityToken}}
}

func post(body string) *http.Request {
	req := httptest.NewRequest(http.MethodPost, "/token", strings.NewReader(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

// A response has either an answer or a refusal.
type response struct {
	answer
	Refusal
}

// send fails the test unless the response is JSON that no cache keeps.
func (r *rig) send(t testing.TB, req *http.Request) response {
	t.Helper()
	recorded := httptest.NewRecorder()
	r.ServeHTTP(recorded, req)
	got := response{Refusal: Refusal{status: recorded.Code}}
	err := json.Unmarshal(recorded.Body.Bytes(), &got)
	isIssued := got.status == http.StatusOK
	if err != nil || recorded.Header().Get("Cache-Control") != "no-store" || isIssued != (got.AccessToken != "") || isIssued != (got.Code == "") {
		t.Fatalf("got status %d, the headers %v and %s; want either a token or an error, in JSON with no-store", recorded.Code, recorded.Header(), recorded.Body)
	}
	return got
}

func (r *rig) trade(t testing.TB, identityToken string) response {
	t.Helper()
	return r.send(t, post(formWith(identityToken).Encode()))
}

func (got response) expect(t testing.TB, status int, says string) {
	t.Helper()
	if got.status != status || !strings.Contains(got.Description, says) {
		t.Errorf("got status %d and %q, want %d and %q", got.status, got.Description, status, says)
	}
}

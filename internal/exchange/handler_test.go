package exchange

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/time/rate"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

func TestATrustedJobGetsATokenAndIsNamedForTheAudit(t *testing.T) {
	r := newRig(t)
	identity := r.github.Token(audience, issuer.GitHubJob.With(issuer.Claims{"repository": "acme/renamed\x00"}))
	got := r.trade(t, identity+"\n")
	got.expect(t, http.StatusOK, "")

	key, _ := coder.ParseKey([]byte(got.AccessToken))
	want := answer{AccessToken: got.AccessToken, IssuedTokenType: typeAccessToken, TokenType: "Bearer", ExpiresIn: got.ExpiresIn, Scope: "template:read user:read", CoderURL: "https://coder.test"}
	if row := r.minted[0]; got.answer != want || got.ExpiresIn < 590 || got.ExpiresIn > 600 || row.Hash != key.Hash() || row.Name() != "crossplane-owner-exchange.first-"+key.ID() {
		t.Errorf("got %+v and the row %+v, want %+v with 600 seconds, and a row of that token", got.answer, row, want)
	}
	motive := coder.Motive{Resource: "TokenExchange team/ci", Cause: "Exchanged", Caller: coder.Caller{
		Issuer: permit.GitHubIssuer, Subject: "repo:acme/templates:ref:refs/heads/main", Repository: "acme/renamed\uFFFD", Ref: "refs/heads/main", Run: "4242",
	}}
	if diff := gocmp.Diff(motive, r.minted[0].Motive); diff != "" {
		t.Errorf("the motive: -want +got:\n%s", diff)
	}
	if log := r.logged.String(); !strings.Contains(log, key.ID()) || strings.Contains(log, got.AccessToken) || strings.Contains(log, strings.Split(identity, ".")[2]) {
		t.Errorf("the log has %q, want the token's ID and neither token", log)
	}
}

func TestABadIdentityGetsNoToken(t *testing.T) {
	r := newRig(t)
	for name, bad := range r.github.BadGitHubTokens(audience, r.other) {
		t.Run(name, func(t *testing.T) {
			got := r.trade(t, bad.Text)
			if got.expect(t, http.StatusBadRequest, bad.Says); got.Code != "invalid_request" || len(r.minted) > 0 {
				t.Errorf("got %q and %d rows, want invalid_request and none", got.Code, len(r.minted))
			}
		})
	}
}

func TestAnUnknownKeyIsRefusedForGoodOnlyIfTheIssuerWasAsked(t *testing.T) {
	r := newRig(t)
	r.trade(t, r.github.Token(audience, issuer.GitHubJob)).expect(t, http.StatusOK, "")
	r.trade(t, issuer.Sign(issuer.NewKey(), r.github.Claims(audience, issuer.GitHubJob))).expect(t, http.StatusBadRequest, "not signed")
	r.github.Rotate()
	r.trade(t, r.github.Token(audience, issuer.GitHubJob)).expect(t, http.StatusTooManyRequests, "once a minute")
}

func TestClocksMayDifferByHalfAMinute(t *testing.T) {
	r, now := newRig(t), time.Now().Unix()
	for _, times := range []issuer.Claims{{"iat": now + 25, "nbf": now + 25}, {"iat": now - 300, "exp": now - 15}} {
		r.trade(t, r.github.Token(audience, issuer.GitHubJob.With(times))).expect(t, http.StatusOK, "")
	}
}

func TestWhatEachKindOfTrustAccepts(t *testing.T) {
	r := newRig(t)
	name := v1alpha1.IssuerURL(r.other.Name)
	branch := v1alpha1.Trust{GitLab: &v1alpha1.GitLabTrust{Issuer: name, ProjectID: "2002", Refs: v1alpha1.Refs{"refs/tags/v1", "main"}}}
	environment := v1alpha1.Trust{GitLab: &v1alpha1.GitLabTrust{Issuer: name, ProjectID: "2002", Environment: "live"}}
	subject := v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: name, Subject: "job", Claims: map[string]v1alpha1.ClaimValue{"team": ""}}}
	for what, tc := range map[string]struct {
		trust   v1alpha1.Trust
		claims  issuer.Claims
		refusal string
	}{
		"AProtectedBranch":         {branch, nil, ""},
		"AProtectedTag":            {branch, issuer.Claims{"ref_path": "refs/tags/v1"}, ""},
		"ATagNamedLikeTheBranch":   {branch, issuer.Claims{"ref_path": "refs/tags/main"}, "ref_path"},
		"AnUnprotectedBranch":      {branch, issuer.Claims{"ref_protected": "false"}, "ref_protected"},
		"AFork":                    {branch, issuer.Claims{"project_id": "2003"}, "project_id"},
		"AProtectedEnvironment":    {environment, issuer.Claims{"environment": "live", "environment_protected": "true"}, ""},
		"AnUnprotectedEnvironment": {environment, issuer.Claims{"environment": "live", "environment_protected": "false"}, "environment_protected"},
		"AMergeRequest":            {environment, issuer.Claims{"environment": "live", "environment_protected": "true", "pipeline_source": "merge_request_event"}, "pipeline_source"},
		"AChildOfAnyPipeline":      {environment, issuer.Claims{"environment": "live", "environment_protected": "true", "pipeline_source": "parent_pipeline"}, "pipeline_source"},
		"AChildOnAProtectedBranch": {branch, issuer.Claims{"pipeline_source": "parent_pipeline"}, ""},
		"NoEnvironment":            {environment, nil, "environment"},
		"TheSubject":               {subject, issuer.Claims{"sub": "job", "team": ""}, ""},
		"ALongerSubject":           {subject, issuer.Claims{"sub": "jobs", "team": ""}, "sub"},
		"AMissingClaimIsNotEmpty":  {subject, issuer.Claims{"sub": "job"}, "team"},
	} {
		t.Run(what, func(t *testing.T) {
			r.trust(tc.trust)
			status := map[bool]int{true: http.StatusOK, false: http.StatusBadRequest}[tc.refusal == ""]
			r.trade(t, r.other.Token(audience, issuer.GitLabJob.With(tc.claims))).expect(t, status, tc.refusal)
		})
	}
}

func TestABadRequestGetsItsOAuthError(t *testing.T) {
	r := newRig(t)
	good := formWith(r.github.Token(audience, issuer.GitHubJob)).Encode()
	with := func(name string, values ...string) *http.Request {
		form, _ := url.ParseQuery(good)
		form[name] = values
		return post(form.Encode())
	}
	edited := func(edit func(*http.Request)) *http.Request {
		req := post(good)
		edit(req)
		return req
	}
	for name, tc := range map[string]struct {
		req        *http.Request
		status     int
		code, says string
	}{
		"AnotherPath":      {edited(func(req *http.Request) { req.URL.Path = "/metrics" }), 404, "invalid_request", "/token"},
		"Get":              {edited(func(req *http.Request) { req.Method = http.MethodGet }), 405, "invalid_request", "POST"},
		"InTheURL":         {edited(func(req *http.Request) { req.URL.RawQuery = good }), 400, "invalid_request", "in the body"},
		"JSON":             {edited(func(req *http.Request) { req.Header.Set("Content-Type", "application/json") }), 400, "invalid_request", "urlencoded"},
		"NoForm":           {post("%zz"), 400, "invalid_request", "as a form"},
		"Oversized":        {with("padding", strings.Repeat("x", maxBody)), 413, "invalid_request", "32 KiB"},
		"NoGrantType":      {with("grant_type"), 400, "invalid_request", "grant_type"},
		"AnotherGrantType": {with("grant_type", "password"), 400, "unsupported_grant_type", "grant_type"},
		"NoToken":          {with("subject_token"), 400, "invalid_request", "subject_token"},
		"SAML":             {with("subject_token_type", "urn:ietf:params:oauth:token-type:saml2"), 400, "invalid_request", "subject_token_type"},
		"NoAudience":       {with("audience"), 400, "invalid_request", "audience"},
		"TwoAudiences":     {with("audience", audience, audience), 400, "invalid_target", "only once"},
		"AnotherService":   {with("audience", "https://elsewhere.test/team/ci"), 400, "invalid_target", "https://exchange.test/NAMESPACE/NAME"},
		"APathAsAName":     {with("audience", "https://exchange.test/team/../ci"), 400, "invalid_target", "NAMESPACE/NAME"},
		"ARefreshToken":    {with("requested_token_type", "urn:ietf:params:oauth:token-type:refresh_token"), 400, "invalid_request", "requested_token_type"},
		"Delegation":       {with("actor_token", "x"), 400, "invalid_request", "actor_token"},
		"AResource":        {with("resource", "https://coder.test"), 400, "invalid_target", "resource"},
		"AScope":           {with("scope", "user:read"), 400, "invalid_scope", "scope"},
	} {
		t.Run(name, func(t *testing.T) {
			got := r.send(t, tc.req)
			if got.expect(t, tc.status, tc.says); got.Code != tc.code || len(r.minted) > 0 {
				t.Errorf("got %q and %d rows, want %q and none", got.Code, len(r.minted), tc.code)
			}
		})
	}
}

func TestAStrangerLearnsNothingOfATokenExchange(t *testing.T) {
	r, key := newRig(t), issuer.NewKey()
	ask := func(audience string) response {
		form := formWith(issuer.Sign(key, r.github.Claims(audience, issuer.GitHubJob)))
		form.Set("audience", audience)
		return r.send(t, post(form.Encode()))
	}
	if exists, missing := ask(audience), ask(audience+"-not"); exists != missing || r.reads > 0 || r.logged.Len() > 0 {
		t.Errorf("got %+v and %+v, %d reads and the log %q; want the same answer, no read and no line", exists, missing, r.reads, r.logged.String())
	}
}

func TestAFloodOfRefusalsIsSlowedAndShutsNoJobOut(t *testing.T) {
	r := newRig(t)
	synctest.Test(t, func(t *testing.T) {
		r.Handler = NewHandler(r.settings, Issuers{permit.GitHubIssuer: keysOf(r.github.Key())}, r.trader, r.metrics, r.log)
		began := time.Now()
		for range 2 * refusalsPerSecond {
			r.trade(t, "junk").expect(t, http.StatusBadRequest, "")
		}
		identity := r.github.Token(audience, issuer.GitHubJob)
		r.trade(t, identity).expect(t, http.StatusOK, "")
		quick := time.Since(began)
		r.trade(t, identity).expect(t, http.StatusTooManyRequests, "too many")
		if !strings.Contains(r.logged.String(), string(replayed)) {
			t.Errorf("the log has %q, want the replay despite the flood", r.logged.String())
		}
		if slow := time.Since(began); quick != 0 || slow != refusalDelay {
			t.Errorf("the job waited %s and the flood %s, want 0 and %s", quick, slow, refusalDelay)
		}
	})
}

// FuzzHandler sends any body. Only the one token that the issuer has signed may get a Coder token.
func FuzzHandler(f *testing.F) {
	r := newRig(f)
	r.refusals.SetLimit(rate.Inf)
	good := r.github.Token(audience, issuer.GitHubJob)
	f.Add(formWith(good).Encode(), "")
	f.Add(formWith("").Encode(), `{"iss": "`+permit.GitHubIssuer+`", "aud": ["`+audience+`"], "exp": 1e400}`)
	for _, bad := range r.github.BadGitHubTokens(audience, r.other) {
		f.Add(formWith(bad.Text).Encode(), "")
	}
	parts := strings.Split(good, ".")
	signed, _ := base64.RawURLEncoding.DecodeString(parts[1])
	f.Fuzz(func(t *testing.T, body, claims string) {
		if claims != "" {
			// A fuzzer would hardly get through base64 by itself.
			body = formWith(parts[0] + "." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + parts[2]).Encode()
		}
		r.logged.Reset()
		got := r.send(t, post(body))
		form, _ := url.ParseQuery(body)
		sent := strings.Split(form.Get("subject_token")+"..", ".")
		payload, _ := base64.RawURLEncoding.DecodeString(sent[1])
		if got.status >= http.StatusInternalServerError || got.status == http.StatusOK && !bytes.Equal(payload, signed) {
			t.Errorf("got status %d and %q for the claims %q, want a refusal", got.status, got.Description, payload)
		}
		if strings.Contains(got.Description+r.logged.String(), parts[2]) {
			t.Errorf("the signature is in %q or in the log", got.Description)
		}
	})
}

package config

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// private is in every answer, and may be in no message.
const private = "not-for-the-status"

func TestVerify(t *testing.T) {
	const ours = `{"deployment_id":"ours"}`
	once := []string{"GET /coder/api/v2/buildinfo"}
	cases := map[string]struct {
		status                 int
		body, header, userinfo string
		tls                    bool
		want                   xpv2.ConditionReason
		requests               []string
	}{
		"SameDeployment":  {status: 200, body: ours, want: xpv2.ReasonAvailable, requests: once},
		"OtherDeployment": {status: 200, body: `{"deployment_id":"` + private + `"}`, want: v1alpha1.ReasonCoderMismatch, requests: once},
		"NotJSON":         {status: 200, body: private, want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"NotCoder":        {status: 200, body: `{}`, want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"Failure":         {status: 500, body: private, want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"Redirect":        {status: 307, body: ours, want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"LargeBody":       {status: 200, body: strings.Repeat(" ", maxBuildInfo) + ours, want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"LargeHeader":     {status: 200, body: ours, header: strings.Repeat("x", 2*maxBuildInfo), want: v1alpha1.ReasonCoderUnreachable, requests: once},
		"Credentials":     {status: 200, body: ours, userinfo: "user:" + private + "@", want: v1alpha1.ReasonCoderUnreachable},
		"UntrustedServer": {status: 200, body: ours, tls: true, want: v1alpha1.ReasonCoderUnreachable},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var mu sync.Mutex
			var requests []string
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				requests = append(requests, r.Method+" "+r.RequestURI+r.Header.Get("Authorization")+r.Header.Get("Cookie")+r.Header.Get("Coder-Session-Token"))
				w.Header().Set("Location", "/"+private+tc.header)
				w.WriteHeader(tc.status)
				fmt.Fprint(w, tc.body)
			}))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			if tc.tls {
				server.StartTLS()
			} else {
				server.Start()
			}
			base := strings.Replace(server.URL, "://", "://"+tc.userinfo, 1) + "/coder/"
			got := conditions.FromProblem(xpv2.TypeReady, AskCoder(t.Context(), Question{URL: v1alpha1.URL(base), DeploymentID: "ours"}))
			server.Close()

			if got.Reason != tc.want || strings.Contains(got.Message, private) {
				t.Errorf("got %s (%s), want %s and nothing from the answer", got.Reason, got.Message, tc.want)
			}
			if diff := cmp.Diff(tc.requests, requests); diff != "" {
				t.Errorf("requests: -want +got:\n%s", diff)
			}
		})
	}
}

func TestARedirectSaysWhereItLeads(t *testing.T) {
	for location, want := range map[string]string{
		"https://coder.example":                           "redirects to https://coder.example; set verifyURL to that",
		"https://example.org/coder/api/v2/buildinfo":      "redirects to https://example.org/coder; set verifyURL to that",
		"https://a:PRIVATE@sso.example/PRIVATE?s=PRIVATE": "redirects to https://sso.example; set verifyURL to that if it is Coder's access URL, or else",
		"/login?state=PRIVATE":                            "to another page; set verifyURL to an address that reaches Coder without a redirect",
	} {
		server := httptest.NewServer(http.RedirectHandler(strings.ReplaceAll(location, "PRIVATE", private), http.StatusTemporaryRedirect))
		got := AskCoder(t.Context(), Question{URL: v1alpha1.URL(server.URL), DeploymentID: "ours"})
		server.Close()
		if got == nil || !strings.Contains(got.Message, want) || strings.Contains(got.Message, private) {
			t.Errorf("%s: got %v, want %q in it", location, got, want)
		}
	}
}

func TestThePublicAuthoritiesCountAtURLBesideAPrivateOne(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	public, err := x509.SystemCertPool()
	if err != nil {
		t.Fatal(err)
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for isOfURL, want := range map[bool]*x509.CertPool{true: public, false: x509.NewCertPool()} {
		want.AddCert(server.Certificate())
		if got, canRead := (Question{IsOfURL: isOfURL, authorities: string(authority)}).trusted(); !canRead || !got.Equal(want) {
			t.Errorf("IsOfURL is %t: got other authorities than wanted", isOfURL)
		}
	}
}

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func echo(t *testing.T, name string) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, name, r.URL, r.Header.Get("Authorization"), r.UserAgent(), string(body))
	}))
	t.Cleanup(server.Close)
	return server
}

func send(handler http.Handler, method, target, body string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, strings.NewReader(body))
	request.Header.Set("Authorization", "token")
	request.Header.Set("User-Agent", "agent")
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func TestTap(t *testing.T) {
	cases := map[string]struct {
		reason string
		then   func(control http.Handler, detour *httptest.Server)
		target string
		want   string
	}{
		"Detour": {
			reason: "A request reaches the test with its identity and body.",
			target: "/api?watch=false",
			want:   "test",
		},
		"Watch": {
			reason: "A watch would outlast the test.",
			target: "/api?watch=true",
			want:   "apiserver",
		},
		"Deleted": {
			reason: "DELETE ends the detour.",
			then:   func(control http.Handler, _ *httptest.Server) { send(control, http.MethodDelete, "/", "") },
			target: "/api",
			want:   "apiserver",
		},
		"Refused": {
			reason: "The request that finds the test gone is not lost.",
			then:   func(_ http.Handler, detour *httptest.Server) { detour.Close() },
			target: "/api",
			want:   "apiserver",
		},
		"BadURL": {
			reason: "A PUT that is refused changes nothing.",
			then:   func(control http.Handler, _ *httptest.Server) { send(control, http.MethodPut, "/", "nonsense") },
			target: "/api",
			want:   "test",
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			upstream, detour := echo(t, "apiserver"), echo(t, "test")
			tap := newTap(http.DefaultTransport)
			send(tap.control(), http.MethodPut, "/", detour.URL)
			if tc.then != nil {
				tc.then(tap.control(), detour)
			}
			proxy := tap.proxy(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()})
			got := send(proxy, http.MethodPost, tc.target, "body").Body.String()
			if diff := cmp.Diff(tc.want+" "+tc.target+" token agent body\n", got); diff != "" {
				t.Errorf("%s\n-want +got:\n%s", tc.reason, diff)
			}
		})
	}
}

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/client-go/rest"
)

// A tap carries requests to the API server, or to a test that wants to delay, fail or count them.
type tap struct {
	apiServer http.RoundTripper
	test      http.RoundTripper
	detour    atomic.Pointer[url.URL]
}

func newTap(apiServer http.RoundTripper) *tap {
	// A new connection each time, because only a refused one shows that the test has gone.
	return &tap{apiServer: apiServer, test: &http.Transport{DisableKeepAlives: true}}
}

func (s *sandbox) startTap() error {
	transport, err := rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: kubernetesCA.cert()}})
	if err != nil {
		return fmt.Errorf("cannot connect the tap to the API server: %w", err)
	}
	t := newTap(transport)
	target := &url.URL{Scheme: "https", Host: "127.0.0.1:" + apiServerPort}
	return errors.Join(s.listen("127.0.0.1:"+tapPort, t.proxy(target), apiServer), s.listen(tapControlAddress, t.control(), ""))
}

func (t *tap) proxy(target *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: t,
		ErrorLog:  discard,
	}
}

// control starts a detour on PUT, to the URL in the body, and ends it on DELETE.
func (t *tap) control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, "cannot read the body: "+err.Error(), http.StatusBadRequest)
			return
		}
		detour, err := url.Parse(strings.TrimSpace(string(body)))
		if err != nil || detour.Scheme != "http" || detour.Host == "" {
			http.Error(w, "cannot take a detour to anything but an http:// URL", http.StatusBadRequest)
			return
		}
		t.detour.Store(detour)
	})
	mux.HandleFunc("DELETE /", func(http.ResponseWriter, *http.Request) { t.detour.Store(nil) })
	return mux
}

// RoundTrip never detours a watch, which would outlast the test.
func (t *tap) RoundTrip(r *http.Request) (*http.Response, error) {
	detour := t.detour.Load()
	if watch, _ := strconv.ParseBool(r.URL.Query().Get("watch")); watch || detour == nil {
		return t.apiServer.RoundTrip(r)
	}

	// The body is kept, to be sent again if the test has gone.
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, fmt.Errorf("cannot read the request: %w", err)
		}
	}
	response, err := t.test.RoundTrip(addressed(r, detour, body))
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return response, err
	}
	t.detour.CompareAndSwap(detour, nil)
	return t.apiServer.RoundTrip(addressed(r, r.URL, body))
}

func addressed(r *http.Request, to *url.URL, body []byte) *http.Request {
	out := r.Clone(r.Context())
	out.URL.Scheme, out.URL.Host = to.Scheme, to.Host
	out.Body, out.ContentLength = http.NoBody, int64(len(body))
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	return out
}

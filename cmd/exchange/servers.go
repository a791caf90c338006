package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/crossplane-contrib/provider-coder/internal/exchange"
)

const (
	// maxConnections bounds the service's memory. Further ones wait in the kernel's queue.
	// Neither a slow database's jobs nor a flood that is being slowed can take them all.
	maxConnections = exchange.MaxWaiting + 2*exchange.MaxDelayedRefusals
	// An idle or slow connection soon makes room for another.
	readTimeout = 5 * time.Second
	maxHeaders  = 16 << 10
)

func newServer(address string, handler http.Handler) *http.Server {
	// With HTTP/2, one connection could carry hundreds of requests past that bound.
	protocols := &http.Protocols{}
	protocols.SetHTTP1(true)
	return &http.Server{
		Addr: address, Handler: handler, Protocols: protocols, MaxHeaderBytes: maxHeaders,
		ReadTimeout: readTimeout, IdleTimeout: readTimeout, WriteTimeout: exchange.RequestTimeout + 2*readTimeout,
		// Any scanner could fill the log with failed handshakes.
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

// serve serves until ctx ends, and then finishes the requests that are under way.
func serve(ctx context.Context, server *http.Server) error {
	listener, err := net.Listen("tcp", server.Addr)
	if err != nil {
		return fmt.Errorf("cannot listen: %w", err)
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	finished := make(chan error, 1)
	context.AfterFunc(ctx, func() { finished <- server.Shutdown(context.WithoutCancel(ctx)) })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("cannot serve at %s: %w", server.Addr, err)
	}
	return <-finished
}

func watchCertificate(ctx context.Context, parts *errgroup.Group, dir string, log logr.Logger) (*tls.Config, error) {
	crlog.SetLogger(log)
	watcher, err := certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("cannot serve TLS: %w; create the Secret coder-exchange-tls, or set plainHTTP behind an Ingress", err)
	}
	parts.Go(func() error { return watcher.Start(ctx) })
	return &tls.Config{GetCertificate: watcher.GetCertificate, MinVersion: tls.VersionTLS12}, nil
}

func probes(isReady func() bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !isReady() {
			http.Error(w, "the permits have not been listed yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}

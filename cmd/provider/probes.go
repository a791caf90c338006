package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
)

// probes answers the kubelet. A manager could do that, but cannot be made until our kinds exist.
type probes struct {
	cache atomic.Pointer[cache.Cache]
}

// serve serves /healthz and /readyz until stop is called. As for a manager, the address "" or "0" turns them off.
func (p *probes) serve(address string, log logging.Logger) (stop func(), err error) {
	if address == "" || address == "0" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for probes: %w", err)
	}
	mux := http.NewServeMux()
	for path, checks := range map[string]map[string]healthz.Checker{
		"/healthz": {"ping": healthz.Ping},
		"/readyz":  {"cache": p.cacheIsFilled},
	} {
		handler := http.StripPrefix(path, &healthz.Handler{Checks: checks})
		mux.Handle(path, handler)
		mux.Handle(path+"/", handler)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 30 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Info("Cannot serve probes", "error", err)
		}
	}()
	return func() { server.Close() }, nil
}

// readyWhenFilled lets /readyz pass as soon as the cache is filled.
func (p *probes) readyWhenFilled(c cache.Cache) {
	p.cache.Store(&c)
}

func (p *probes) cacheIsFilled(req *http.Request) error {
	c := p.cache.Load()
	if c == nil {
		return errors.New("the provider cannot list its kinds yet")
	}
	ctx, cancel := context.WithTimeout(req.Context(), 500*time.Millisecond)
	defer cancel()
	if !(*c).WaitForCacheSync(ctx) {
		return errors.New("the cache is not filled yet")
	}
	return nil
}

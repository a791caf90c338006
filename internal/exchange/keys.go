package exchange

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
)

// This file has every request that the service sends to an issuer. Nothing in a token or a TokenExchange chooses an address.

const (
	fetchTimeout = 5 * time.Second
	maxDocument  = 256 << 10
	minRSABits   = 2048

	// Keys are fetched again at this age, so that one which the issuer has withdrawn stops working.
	refreshAfter = 5 * time.Minute
	// While the issuer is down, the last keys serve up to this age.
	maxKeyAge = 6 * time.Hour
	// Anyone can send an unknown key ID, and must not make the service flood the issuer.
	unknownKeyPause = time.Minute
	failurePause    = 10 * time.Second
)

// Keys are the public keys of one issuer. They are fetched when a token needs them.
type Keys struct {
	fetch func(context.Context) ([]jose.JSONWebKey, error)

	mu        sync.Mutex
	keys      []jose.JSONWebKey
	fetchedAt time.Time
	// failure is that of the last fetch, which ended at triedAt.
	failure error
	triedAt time.Time
	// soughtAt is when a fetch last began because of an unknown key ID.
	soughtAt time.Time
	// fetching is closed when the fetch that is under way ends. It is nil if there is none.
	fetching chan struct{}
}

// A pausedError says that a key is unknown, and for how long the issuer will not be asked for it.
type pausedError struct{ left time.Duration }

func (pausedError) Error() string { return "paused" }

// For returns the keys that may have signed a token with this header. It fails only if the issuer
// could not be asked for a key that is not known.
func (k *Keys) For(ctx context.Context, header jose.Header) ([]jose.JSONWebKey, error) {
	pending := k.refreshFor(header)
	if pending != nil {
		select {
		case <-pending:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if found := k.matching(header); len(found) > 0 {
		return found, nil
	}
	if pending == nil && k.failure == nil {
		return nil, pausedError{left: unknownKeyPause - time.Since(k.soughtAt)}
	}
	return nil, k.failure
}

// refreshFor begins a fetch if one is due. It returns what to wait for, or nil if the keys at hand will do.
func (k *Keys) refreshFor(header jose.Header) <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	isKnown, isOld := len(k.matching(header)) > 0, time.Since(k.fetchedAt) > refreshAfter
	switch {
	case k.fetching != nil, k.failure != nil && time.Since(k.triedAt) < failurePause:
	case isOld:
		k.beginFetch()
	case !isKnown && time.Since(k.soughtAt) >= unknownKeyPause:
		k.soughtAt = time.Now()
		k.beginFetch()
	}
	// An issuer that is known to be down delays no token whose key is known.
	if isKnown && (!isOld || k.failure != nil) {
		return nil
	}
	return k.fetching
}

// beginFetch needs the lock.
func (k *Keys) beginFetch() {
	done := make(chan struct{})
	k.fetching = done
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
		defer cancel()
		keys, err := k.fetch(ctx)

		k.mu.Lock()
		defer k.mu.Unlock()
		k.fetching, k.failure, k.triedAt = nil, err, time.Now()
		if err == nil {
			k.keys, k.fetchedAt = keys, time.Now()
		}
	}()
}

// matching needs the lock.
func (k *Keys) matching(header jose.Header) []jose.JSONWebKey {
	if time.Since(k.fetchedAt) > maxKeyAge {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(k.keys), func(key jose.JSONWebKey) bool {
		return header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm
	})
}

// An APIServer is the way to the cluster's own issuer.
type APIServer struct {
	URL string
	// Transport logs in with the pod's service account.
	Transport http.RoundTripper
}

// NewIssuers returns the listed issuers. It asks none of them yet. report is called with the outcome of each fetch.
func NewIssuers(listed []settings.Issuer, own APIServer, report func(issuer string, err error)) Issuers {
	issuers := Issuers{}
	for _, issuer := range listed {
		source := keySource{issuer: issuer.URL, keysURL: issuer.KeysURL, transport: transportFor(issuer)}
		if issuer.InCluster {
			source.keysURL, source.transport = own.URL+"/openid/v1/jwks", own.Transport
		}
		issuers[issuer.URL] = &Keys{fetch: func(ctx context.Context) ([]jose.JSONWebKey, error) {
			keys, err := source.fetch(ctx)
			report(issuer.URL, err)
			return keys, err
		}}
	}
	return issuers
}

func transportFor(issuer settings.Issuer) http.RoundTripper {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if issuer.CA != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(issuer.CA))
	}
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: maxDocument}
}

// A keySource says where an issuer's keys are. keysURL is empty if the issuer is to say that.
type keySource struct {
	issuer, keysURL string
	transport       http.RoundTripper
}

func (s keySource) fetch(ctx context.Context) ([]jose.JSONWebKey, error) {
	address, err := s.findKeys(ctx)
	if err != nil {
		return nil, err
	}
	// Each key is decoded alone, so that one of an unknown type does not spoil the rest.
	set, err := get[struct {
		Keys []json.RawMessage `json:"keys"`
	}](ctx, s.transport, address)
	if err != nil {
		return nil, err
	}
	if set.Keys == nil {
		// An empty list withdraws every key, but some other page must not.
		return nil, fmt.Errorf("%s answers with no list of keys", address)
	}
	var keys []jose.JSONWebKey
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && maySign(key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func maySign(key jose.JSONWebKey) bool {
	asRSA, isRSA := key.Key.(*rsa.PublicKey)
	return key.IsPublic() && (key.Use == "" || key.Use == "sig") && (!isRSA || asRSA.N.BitLen() >= minRSABits)
}

func (s keySource) findKeys(ctx context.Context) (string, error) {
	if s.keysURL != "" {
		return s.keysURL, nil
	}
	found, err := get[struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}](ctx, s.transport, strings.TrimSuffix(s.issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return "", err
	}
	own, ownErr := url.Parse(s.issuer)
	keys, keysErr := url.Parse(found.KeysURL)
	switch {
	case found.Issuer != s.issuer:
		return "", fmt.Errorf("the issuer calls itself %q", tidy(found.Issuer))
	case errors.Join(ownErr, keysErr) != nil || keys.Scheme != own.Scheme || keys.Host != own.Host:
		return "", fmt.Errorf("the issuer's keys are at %q, which is not its own host; if that is right, set keysURL", tidy(found.KeysURL))
	}
	return found.KeysURL, nil
}

// get follows no redirect, since a transport alone knows of none.
func get[Document any](ctx context.Context, transport http.RoundTripper, address string) (Document, error) {
	var document Document
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return document, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return document, fmt.Errorf("cannot get %s: %w", address, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return document, fmt.Errorf("%s answers with status %d", address, resp.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(&document); err != nil {
		return document, fmt.Errorf("%s does not answer with JSON of at most %d KiB: %w", address, maxDocument>>10, err)
	}
	return document, nil
}

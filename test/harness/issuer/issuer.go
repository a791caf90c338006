// Package issuer stands in for the issuers of identity tokens, which cannot be had. It needs no sandbox.
package issuer

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
)

// Claims may have any type, since tests need wrong ones too. A nil value leaves a claim out.
type Claims map[string]any

// With returns a copy with further claims.
func (c Claims) With(more Claims) Claims {
	all := Claims{}
	maps.Copy(all, c)
	maps.Copy(all, more)
	return all
}

// GitHubJob has the claims of a push to the default branch of repository 1001, whose owner is 77.
var GitHubJob = Claims{
	"sub": "repo:acme/templates:ref:refs/heads/main", "repository": "acme/templates", "repository_id": "1001",
	"repository_owner": "acme", "repository_owner_id": "77", "repository_visibility": "private",
	"ref": "refs/heads/main", "ref_type": "branch", "event_name": "push", "run_id": "4242", "run_attempt": "1",
	"workflow": "Push", "actor": "someone", "runner_environment": "github-hosted",
}

// GitLabJob has the claims of a pipeline for the protected default branch of project 2002.
var GitLabJob = Claims{
	"sub": "project_path:acme/templates:ref_type:branch:ref:main", "project_id": "2002", "project_path": "acme/templates", "namespace_id": "88",
	"ref": "main", "ref_type": "branch", "ref_path": "refs/heads/main", "ref_protected": "true",
	"pipeline_id": "5151", "pipeline_source": "push", "job_id": "6161", "runner_id": 1, "groups_direct": []string{"acme"},
}

// An Issuer signs tokens, and serves its keys over TLS on loopback.
type Issuer struct {
	// Name is the claim iss.
	Name string

	server *httptest.Server
	mu     sync.Mutex
	key    jose.JSONWebKey
	isDown bool
	// fetches counts the requests for its keys.
	fetches int
}

// New starts an issuer. Its name is its own URL, unless it stands in for one with another name.
func New(standsInFor string) *Issuer {
	i := &Issuer{Name: standsInFor, key: NewKey()}
	i.server = httptest.NewTLSServer(http.HandlerFunc(i.serve))
	if i.Name == "" {
		i.Name = i.server.URL
	}
	return i
}

// NewKey returns a key that no issuer has.
func NewKey() jose.JSONWebKey {
	return jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Close stops its server.
func (i *Issuer) Close() { i.server.Close() }

// Listed returns the issuer as an administrator lists it. The service never calls the host of one that it stands in for.
func (i *Issuer) Listed() settings.Issuer {
	listed := settings.Issuer{URL: i.Name, CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.server.Certificate().Raw}))}
	if i.Name != i.server.URL {
		listed.KeysURL = i.server.URL + "/keys"
	}
	return listed
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.isDown:
		w.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/keys":
		i.fetches++
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}}) // The service may have given up.
	default:
		_ = json.NewEncoder(w).Encode(map[string]string{"issuer": i.Name, "jwks_uri": i.server.URL + "/keys"})
	}
}

// SetDown makes every request fail, or work again.
func (i *Issuer) SetDown(isDown bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.isDown = isDown
}

// Rotate replaces its key.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = NewKey()
}

// Key returns the key that it signs with.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Fetches returns how often its keys have been asked for.
func (i *Issuer) Fetches() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fetches
}

// Claims completes a job's claims with those that every token has. It is valid for five minutes.
func (i *Issuer) Claims(audience string, job Claims) Claims {
	now := time.Now().Unix()
	all := Claims{"iss": i.Name, "aud": audience, "jti": rand.Text(), "iat": now, "nbf": now - 5, "exp": now + 300}.With(job)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return all
}

// Token returns a new identity token.
func (i *Issuer) Token(audience string, job Claims) string {
	return Sign(i.Key(), i.Claims(audience, job))
}

// Sign signs claims with any key.
func Sign(key jose.JSONWebKey, claims Claims) string { return signAs("JWT", key, claims) }

func signAs(kind jose.ContentType, key jose.JSONWebKey, claims Claims) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, (&jose.SignerOptions{}).WithType(kind)))
	return must(jwt.Signed(signer).Claims(map[string]any(claims)).Serialize())
}

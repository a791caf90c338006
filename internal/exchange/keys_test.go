package exchange

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

func keysOf(key jose.JSONWebKey) *Keys {
	return &Keys{fetch: func(context.Context) ([]jose.JSONWebKey, error) { return []jose.JSONWebKey{key.Public()}, nil }}
}

func TestWhenKeysAreFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		published, isDown, fetches := "first", false, 0
		keys := &Keys{fetch: func(context.Context) ([]jose.JSONWebKey, error) {
			if fetches++; isDown {
				return nil, errors.New("down")
			}
			return []jose.JSONWebKey{{KeyID: published}}, nil
		}}
		expect := func(what, id, want string, wantFetches int) {
			t.Helper()
			found, err := keys.For(t.Context(), jose.Header{KeyID: id})
			synctest.Wait()
			if got := fmt.Sprint(len(found), " ", err); got != want || fetches != wantFetches {
				t.Fatalf("%s: got %q after %d fetches, want %q after %d", what, got, fetches, want, wantFetches)
			}
		}
		const known, unknown, paused, failed = "1 <nil>", "0 <nil>", "0 paused", "0 down"

		expect("the first token", "first", known, 1)
		expect("the next", "first", known, 1)
		published = "second"
		expect("a rotation", "second", known, 2)
		expect("the key that was withdrawn", "first", paused, 2)
		time.Sleep(unknownKeyPause - time.Second)
		expect("an unknown key within the minute", "junk", paused, 2)
		time.Sleep(time.Second)
		expect("an unknown key after it", "junk", unknown, 3)

		published = "third"
		time.Sleep(refreshAfter + time.Second)
		expect("a withdrawn key that is old", "second", unknown, 4)

		isDown = true
		time.Sleep(refreshAfter + time.Second)
		expect("a known key while the issuer is down", "third", known, 5)
		expect("an unknown key then", "junk", failed, 5)
		time.Sleep(maxKeyAge)
		expect("a known key after hours of that", "third", failed, 6)
		isDown = false
		time.Sleep(failurePause)
		expect("the issuer's return", "third", known, 7)
	})
}

// A fakeWeb answers for any host, and notes what it is asked for.
type fakeWeb struct {
	pages map[string]string
	asked []string
}

func (f *fakeWeb) RoundTrip(req *http.Request) (*http.Response, error) {
	f.asked = append(f.asked, req.URL.String())
	w := httptest.NewRecorder()
	if target, isRedirect := strings.CutPrefix(f.pages[req.URL.String()], "redirect "); isRedirect {
		http.Redirect(w, req, target, http.StatusFound)
	} else {
		_, _ = io.WriteString(w, f.pages[req.URL.String()])
	}
	return w.Result(), nil
}

func TestAnIssuerCannotSendTheServiceElsewhere(t *testing.T) {
	const discovery, keys = "https://issuer.test/.well-known/openid-configuration", "https://issuer.test/keys"
	pointingTo := func(address string) string { return `{"issuer": "https://issuer.test", "jwks_uri": "` + address + `"}` }
	for says, pages := range map[string]map[string]string{
		"not its own host":   {discovery: pointingTo("https://elsewhere.test/keys")},
		"set keysURL":        {discovery: pointingTo("http://issuer.test/keys")},
		"calls itself":       {discovery: `{"issuer": "https://other.test", "jwks_uri": "` + keys + `"}`},
		"status 302":         {discovery: pointingTo(keys), keys: "redirect https://elsewhere.test/keys"},
		"no list of keys":    {discovery: pointingTo(keys), keys: `{"message": "maintenance"}`},
		"of at most 256 KiB": {discovery: pointingTo(keys), keys: `{"padding": "` + strings.Repeat("x", maxDocument) + `"}`},
	} {
		web := &fakeWeb{pages: pages}
		_, err := keySource{issuer: "https://issuer.test", transport: web}.fetch(t.Context())
		if !strings.Contains(fmt.Sprint(err), says) || len(web.asked) != len(pages) {
			t.Errorf("got %v after asking %q, want %q and only the issuer's own pages", err, web.asked, says)
		}
	}
}

func TestOnlyPublicSigningKeysOfFullStrengthCount(t *testing.T) {
	good := issuer.NewKey()
	forEncryption := good.Public()
	forEncryption.Use = "enc"
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	listed, encodeErr := json.Marshal([]jose.JSONWebKey{{Key: []byte("a shared secret")}, {Key: &weak.PublicKey}, forEncryption, good, good.Public()})
	web := &fakeWeb{pages: map[string]string{"https://issuer.test/keys": `{"keys": [{"kty": "new"}, ` + string(listed[1:]) + `}`}}
	keys, fetchErr := keySource{keysURL: "https://issuer.test/keys", transport: web}.fetch(t.Context())
	if err := errors.Join(err, encodeErr, fetchErr); err != nil || len(keys) != 1 || keys[0].Use != "sig" || !keys[0].IsPublic() {
		t.Errorf("got %d keys and %v, want only the public one for signatures", len(keys), err)
	}
}

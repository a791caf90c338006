// Package apikey knows the form of a Coder API token: an ID, a hyphen and a secret.
package apikey

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

const (
	idLength     = 10
	secretLength = 22
	alphabet     = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

var (
	idForm  = regexp.MustCompile(`^[0-9A-Za-z]{10}$`)
	keyForm = regexp.MustCompile(`^[0-9A-Za-z]{10}-[0-9A-Za-z]{22}$`)
)

// A Key is a whole token. Printing one shows only its ID.
type Key struct {
	id, secret string
}

// Generate returns a new random token.
func Generate() Key {
	return Key{id: random(idLength), secret: random(secretLength)}
}

// Parse reads a token, and reports whether it has the form of one.
func Parse(s []byte) (Key, bool) {
	if !keyForm.Match(s) {
		return Key{}, false
	}
	return Key{id: string(s[:idLength]), secret: string(s[idLength+1:])}, true
}

// IsID reports whether s has the form of a token's ID.
func IsID(s string) bool { return idForm.MatchString(s) }

// ID returns the public half of the token.
func (k Key) ID() string { return k.id }

// Hash returns, in hex, what Coder stores of the secret half.
func (k Key) Hash() string {
	sum := sha256.Sum256([]byte(k.secret))
	return hex.EncodeToString(sum[:])
}

// Reveal returns the whole token.
func (k Key) Reveal() []byte { return []byte(k.id + "-" + k.secret) }

func (k Key) String() string { return k.id }

func random(n int) string {
	out := make([]byte, 0, n)
	var b [1]byte
	for len(out) < n {
		_, _ = rand.Read(b[:]) // It never fails.
		// Drawing again, rather than taking a remainder, keeps the choice even.
		if i := int(b[0] & 63); i < len(alphabet) {
			out = append(out, alphabet[i])
		}
	}
	return string(out)
}

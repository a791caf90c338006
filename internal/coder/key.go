package coder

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

// A Key is the value of a token: an ID, a hyphen and a secret. Printing a Key
// shows only its ID.
type Key struct {
	id, secret string
}

// GenerateKey returns a new random token.
func GenerateKey() Key {
	return Key{id: randomText(idLength), secret: randomText(secretLength)}
}

// ParseKey reads a token, and reports whether it has the form of one.
func ParseKey(s []byte) (Key, bool) {
	if !keyForm.Match(s) {
		return Key{}, false
	}
	return Key{id: string(s[:idLength]), secret: string(s[idLength+1:])}, true
}

// IsTokenID reports whether s has the form of a token's ID.
func IsTokenID(s string) bool { return idForm.MatchString(s) }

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

func randomText(n int) string {
	out := make([]byte, 0, n)
	var b [1]byte
	for len(out) < n {
		_, _ = rand.Read(b[:]) // It never fails.
		// Six bits have 64 values and the alphabet has 62 letters. A remainder would
		// favour two letters, so draw again instead.
		if i := int(b[0] & 63); i < len(alphabet) {
			out = append(out, alphabet[i])
		}
	}
	return string(out)
}

package coder

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const id, secret = "Abc0123456", "Secret0123456789abcdef"

func TestKey(t *testing.T) {
	key, ok := ParseKey([]byte(id + "-" + secret))
	got := []string{key.ID(), key.Hash(), string(key.Reveal()), fmt.Sprintf("%v %+v %q", key, &key, key)}
	want := []string{id, fmt.Sprintf("%x", sha256.Sum256([]byte(secret))), id + "-" + secret, id + " " + id + ` "` + id + `"`}
	if diff := cmp.Diff(want, got); !ok || diff != "" {
		t.Errorf("parsed: %t, -want +got:\n%s", ok, diff)
	}
}

func TestOtherFormsAreRefused(t *testing.T) {
	for _, in := range []string{"", id + "x", id + secret, id + "-" + secret + "\n", id + "-" + secret[1:], "_" + id[1:] + "-" + secret} {
		if _, ok := ParseKey([]byte(in)); ok || IsTokenID(in) {
			t.Errorf("%q is taken for a token or an ID", in)
		}
	}
}

func TestGenerateKey(t *testing.T) {
	halves, letters := map[string]bool{}, map[rune]bool{}
	const n = 1000
	for range n {
		key := GenerateKey()
		if back, ok := ParseKey(key.Reveal()); !ok || back != key || !IsTokenID(key.ID()) {
			t.Fatalf("token %s does not read back", key)
		}
		halves[key.id], halves[key.secret] = true, true
		for _, letter := range key.secret {
			letters[letter] = true
		}
	}
	if len(halves) != 2*n || len(letters) != 62 {
		t.Errorf("got %d distinct halves of %d letters, want %d of 62", len(halves), len(letters), 2*n)
	}
}

// Package names derives names that fit Kubernetes' limits. Stored objects carry
// them, so the way that they are derived can never change.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// The greatest lengths of an object's name, and of a label value or the part of
// a finalizer or annotation key after its slash.
const (
	MaxObject = 253
	MaxLabel  = 63
)

const hashLength = 12

// Fit returns name if it has at most limit characters, and otherwise as much of
// it as fits before a hash of the whole.
func Fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return Suffixed(name, limit, name)
}

// Suffixed returns as much of prefix as fits before a hash of parts.
func Suffixed(prefix string, limit int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	prefix = prefix[:min(len(prefix), limit-hashLength-1)]
	return strings.TrimRight(prefix, ".-") + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

package secrets

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// This file derives names that fit Kubernetes' limits, for Secrets, their holders and the
// resources that own them. Stored objects carry these names, so the method can never change.

// The greatest lengths of an object's name, and of a label value or the part of
// a finalizer or annotation key after its slash.
const (
	MaxNameLength  = 253
	MaxLabelLength = 63
)

const hashLength = 12

// FitName returns name if it has at most limit characters, and otherwise as much of
// it as fits before a hash of the whole.
func FitName(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return SuffixedName(name, limit, name)
}

// SuffixedName returns as much of prefix as fits before a hash of parts.
func SuffixedName(prefix string, limit int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	prefix = prefix[:min(len(prefix), limit-hashLength-1)]
	return strings.TrimRight(prefix, ".-") + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

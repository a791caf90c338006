package secrets

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestFitGivesLegalAndDistinctNames(t *testing.T) {
	seen := map[string]string{}
	// Dots and hyphens fall on every place where a name can be cut.
	for _, unit := range []string{"a", "a.", "a-", "aa.", "a--"} {
		for length := 1; length <= 300; length++ {
			name := strings.Repeat(unit, length)[:length-1] + "z"
			object, label := FitName(name, MaxNameLength), FitName(name, MaxLabelLength)
			if errs := append(validation.IsDNS1123Subdomain(object), validation.IsValidLabelValue(label)...); len(errs) > 0 {
				t.Fatalf("%q: %v", name, errs)
			}
			if length <= MaxLabelLength && label != name || length <= MaxNameLength && object != name {
				t.Fatalf("%q fits, and was changed", name)
			}
			if other, ok := seen[label]; ok && other != name {
				t.Fatalf("%q and %q both become %q", name, other, label)
			}
			seen[label] = name
		}
	}
}

// Stored objects carry these names, so the derivation is pinned.
func TestSuffixedNeverChanges(t *testing.T) {
	want := fmt.Sprintf("coder-%.6x", sha256.Sum256([]byte("a\x00bc")))
	if got := SuffixedName("coder", MaxLabelLength, "a", "bc"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := SuffixedName("coder", MaxLabelLength, "ab", "c"); got == want {
		t.Errorf("other parts with the same letters also give %q", got)
	}
}

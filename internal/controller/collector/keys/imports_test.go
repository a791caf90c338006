package keys

import (
	"os/exec"
	"strings"
	"testing"
)

// The rules must be readable, and testable, without knowing SQL or Kubernetes.
func TestTheRulesLinkOnlyTheStandardLibrary(t *testing.T) {
	const internal = "github.com/crossplane-contrib/provider-coder/internal/"
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("cannot list the imports: %v", err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, internal) {
			t.Errorf("the package links %s, want only the standard library and %s...", path, internal)
		}
	}
}

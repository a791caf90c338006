package plan

import (
	"os/exec"
	"strings"
	"testing"
)

// The rules must be readable, and testable, without knowing SQL or Kubernetes. The
// parser is fuzzed, and fuzzing instruments everything that it links.
func TestPurePackagesLinkOnlyTheStandardLibrary(t *testing.T) {
	const module = "github.com/crossplane-contrib/provider-coder/"
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".", module+"internal/clients/coder/dsn").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("cannot list the imports: %v", err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, module+"internal/") {
			t.Errorf("the plan or the parser links %s", path)
		}
	}
}

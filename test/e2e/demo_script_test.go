package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestDemoScript runs what `make demo` does, with its output going to a pipe.
func TestDemoScript(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Defer(func() {
		w.Kubectl("delete", "namespace", "coder", "--ignore-not-found", "--timeout", harness.Patience.String())
	})
	// A user sees standard error among the other lines.
	output, err := exec.CommandContext(t.Context(), harness.Path("cluster/test/demo.sh")).CombinedOutput()
	out := strings.TrimSpace(string(output))
	if err != nil {
		t.Fatalf("the demo failed: %v\n%s", err, out)
	}
	if !strings.Contains(out, "Coder A refuses the old token with HTTP status 401") {
		t.Errorf("the demo did not show Coder refusing the old token:\n%s", out)
	}
	if strings.Contains(out, "\x1b") {
		t.Errorf("the demo printed escape codes into a pipe:\n%q", out)
	}
	if strings.Contains(strings.ToLower(out), "error") {
		t.Errorf("the demo worked, but printed an error message:\n%s", out)
	}
	if last := out[strings.LastIndex(out, "\n")+1:]; !strings.HasPrefix(last, "The demo worked") {
		t.Errorf("the demo's last line does not say that it worked: %q", last)
	}
}

package e2e

import (
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestDemoScript runs what `make demo` does.
func TestDemoScript(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	w.Defer(func() {
		w.Kubectl("delete", "namespace", "coder", "--ignore-not-found", "--timeout", harness.Patience.String())
	})
	out, err := w.Run("", harness.Path("cluster/test/demo.sh"))
	if err != nil || !strings.Contains(out, "GET /api/v2/users/me: 401") {
		t.Errorf("the demo did not end with Coder refusing the old token: %v\n%s", err, out)
	}
}

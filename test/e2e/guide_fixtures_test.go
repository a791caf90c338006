package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

const (
	guideGettingStarted = "docs/getting-started.md"
	guideUsingTheToken  = "docs/using-the-token.md"
)

// A guideReader follows the guides in a World's namespace, against one Coder deployment.
type guideReader struct {
	*harness.World

	coder *harness.Database
	// here turns what a page says into what stands for that in this World.
	here *strings.Replacer
}

func guideNewReader(w *harness.World, coder *harness.Database) *guideReader {
	return &guideReader{World: w, coder: coder, here: strings.NewReplacer(
		"-n coder ", "-n "+w.Namespace+" ",
		"namespace: coder\n", "namespace: "+w.Namespace+"\n",
		"from coder namespace", "from "+w.Namespace+" namespace",
		"name: automation\n", "name: "+w.User()+"\n",
		"as automation ", "as "+w.User()+" ",
		"http://127.0.0.1:3000", coder.CoderURL,
	)}
}

// block returns the first block in a language under a heading of "Using the token".
func (r *guideReader) block(heading, language string) string {
	r.Helper()
	return r.here.Replace(r.CodeBlock(guideUsingTheToken, "# "+heading+"\n", language))
}

// shell runs commands until one fails, and returns their output. They start
// logged out of Coder, unless a variable in env says otherwise.
func (r *guideReader) shell(commands string, env ...string) (string, error) {
	script := filepath.Join(r.TempDir(), "commands.sh")
	r.Must(os.WriteFile(script, []byte(commands), 0o600))
	limit := strconv.Itoa(int(2 * harness.Patience.Seconds()))
	args := append([]string{"CODER_CONFIG_DIR=" + r.TempDir()}, env...)
	return r.Run("", "env", append(args, "timeout", limit, "bash", "-euo", "pipefail", script)...)
}

// prints runs commands that must succeed, and have some text in their output.
func (r *guideReader) prints(want, commands string, env ...string) string {
	r.Helper()
	out, err := r.shell(commands, env...)
	r.Must(err)
	r.Must(harness.Expect(strings.Contains(out, want), "%s\nprinted %q, want %q in it", commands, out, want))
	return out
}

// fails runs commands that must fail, and give some text as the reason.
func (r *guideReader) fails(want, commands string, env ...string) {
	r.Helper()
	_, err := r.shell(commands, env...)
	r.Must(harness.Expect(err != nil && strings.Contains(err.Error(), want), "%s\ngave the error %v, want %q in it", commands, err, want))
}

// variables returns the two variables that the CLI reads.
func (r *guideReader) variables(token string) []string {
	return []string{"CODER_URL=" + r.coder.CoderURL, "CODER_SESSION_TOKEN=" + token}
}

// startPlane creates a ControlPlane that publishes the Secret which the guides read.
func (r *guideReader) startPlane() *subject {
	r.PointAt(r.coder.URL)
	plane := r.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.URL = v1alpha1.URL(r.coder.CoderURL)
		cp.Spec.OperatorAccess.Token.Overlap = shortOverlap
	})
	return &subject{World: r.World, db: r.coder, plane: plane}
}

// mint returns a token with the given settings. The World must have its ProviderConfig.
func (r *guideReader) mint(name string, want settings) string {
	r.Helper()
	return r.AwaitToken(r.Token(name, func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.TokenSettings = want }), "")
}

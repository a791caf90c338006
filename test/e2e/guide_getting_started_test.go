package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestGuideGettingStarted pastes the page's commands into one shell, and compares
// what they print with the output that the page shows.
func TestGuideGettingStarted(t *testing.T) {
	w := parallelWorld(t)
	r := guideNewReader(w, w.A())

	// The World has its namespace already.
	setUp := r.CodeBlock(guideGettingStarted, "That opens a shell in the sandbox.", "sh")
	setUp = strings.Replace(setUp, "kubectl create namespace coder\n", "", 1)
	_, steps, _ := strings.Cut(r.here.Replace(r.ReadFile(guideGettingStarted)), "\n## 2. ")

	got := r.prints("old token: 401, new token: 401", setUp+guideJoinBlocks(steps, "sh"))
	// The output of coder whoami does not end in a newline, so newlines are not compared.
	want := guideJoinBlocks(steps, "text")
	if diff := cmp.Diff(strings.ReplaceAll(want, "\n", ""), strings.ReplaceAll(got, "\n", "")); diff != "" {
		t.Errorf("the output in %s: -page +got:\n%s", guideGettingStarted, diff)
	}
}

// guideJoinBlocks returns all the blocks in a language, one after another.
func guideJoinBlocks(markdown, language string) string {
	var joined strings.Builder
	for _, block := range harness.CodeBlocks(markdown) {
		if block.Language == language {
			joined.WriteString(block.Text)
		}
	}
	return joined.String()
}

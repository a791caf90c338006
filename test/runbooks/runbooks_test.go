// Package runbooks pastes the commands of docs/runbooks into a terminal, and checks what they do.
package runbooks

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// stories has the test of each page. A story must run every shell block of its page, and a
// page that is not listed must have none.
var stories = map[string]func(*harness.World, *runbook.Reader){
	"access-review.md":            accessReview,
	"offboarding.md":              offboarding,
	"rebuilding-from-git.md":      rebuildingFromGit,
	"alerts.md":                   alerts,
	"argo-cd.md":                  argoCD,
	"changing-roles.md":           changingRoles,
	"dead-database.md":            deadDatabase,
	"deleting-an-organization.md": deletingAnOrganization,
	"from-coder-k8s.md":           fromCoderK8s,
	"leaked-token.md":             leakedToken,
	"moving-the-database.md":      movingTheDatabase,
	"restoring.md":                restoring,
	"stuck-hold.md":               stuckHold,
}

// wholeCluster has the pages that look at all namespaces, and would see the broken configs of other stories.
var wholeCluster = []string{"access-review.md", "changing-roles.md", "rebuilding-from-git.md"}

// uninstalling removes the provider, so its story is in test/install.
const uninstalling = "uninstalling.md"

const (
	// plane is the value of RESOURCE for a World's ControlPlane.
	plane        = "controlplanes.coder.crossplane.io/" + harness.PlaneName
	shortOverlap = "1s"
)

func pages(t *testing.T) []string {
	t.Helper()
	files, err := os.ReadDir(harness.Path(runbook.Folder))
	if err != nil {
		t.Fatal(err)
	}
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name()
	}
	return names
}

func TestRunbooks(t *testing.T) {
	for _, page := range pages(t) {
		if page == uninstalling {
			continue
		}
		t.Run(page, func(t *testing.T) {
			if !slices.Contains(wholeCluster, page) {
				t.Parallel()
			}
			w := harness.New(t)
			r := runbook.Open(w, page)
			if story, ok := stories[page]; ok {
				r.Set("NAMESPACE", w.Namespace)
				story(w, r)
			}
			r.Finish()
		})
	}
}

// ambiguousKind matches a kind, without its group, whose name other projects use too.
var ambiguousKind = regexp.MustCompile(`kubectl .*[ ,"]((cluster)?providerconfig|controlplane|provider|function|configuration)s?[ ,/\n]`)

func TestEveryBlockStopsAtAFailedStep(t *testing.T) {
	w := harness.New(t)
	for _, page := range pages(t) {
		for _, block := range runbook.Blocks(w.ReadFile(runbook.Folder + page)) {
			if err := errors.Join(checkForm(block), checkWithoutVariables(runbook.Open(w, page), block)); err != nil {
				t.Errorf("%s: the block under %q: %v", page, block.Heading, err)
			}
		}
	}
}

// checkForm checks that a block is what the runbooks' README describes.
func checkForm(block runbook.Block) error {
	body, opens := strings.CutPrefix(block.Text, "(\nset -euo pipefail\n")
	firstLine, _, _ := strings.Cut(body, "\n")
	isOneCommand := strings.Count(block.Text, "\n") == 1 && !strings.Contains(block.Text, " | ")
	errs := []error{
		harness.Expect(isOneCommand || opens && strings.HasSuffix(body, "\n)\n"), "the block is %q, want one command, or a subshell that starts with set -euo pipefail", block.Text),
		harness.Equal("the command with an ambiguous kind", ambiguousKind.FindString(body), ""),
	}
	for _, name := range block.Variables() {
		errs = append(errs,
			harness.Expect(strings.Contains(block.Prose, "`"+name+"`"), "the page has not named %s", name),
			harness.Expect((isOneCommand || strings.HasPrefix(firstLine, ": ")) && strings.Contains(firstLine, `${`+name+`:?}"`), "the first line is %q, want it to check %s", firstLine, name))
	}
	return errors.Join(errs...)
}

// checkWithoutVariables pastes a block for a reader who has set nothing.
func checkWithoutVariables(r *runbook.Reader, block runbook.Block) error {
	if len(block.Variables()) == 0 {
		return nil
	}
	output, ok := r.PasteBlock(block)
	stopped := !ok && strings.Count(output, "\n") == 1 && strings.Contains(output, block.Variables()[0]+": ")
	return harness.Expect(stopped, "without its variables it does more than name the first one:\n%s", output)
}

// lacks returns an error if some output has a text.
func lacks(output, text string) error {
	return harness.Expect(!strings.Contains(output, text), "%q is in:\n%s", text, output)
}

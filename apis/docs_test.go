package apis

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func captures(pattern, text string) []string {
	var found []string
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	slices.Sort(found)
	return found
}

func TestEveryReasonIsDocumentedOnce(t *testing.T) {
	paths, err := filepath.Glob("*/*/*.go")
	if err != nil || len(paths) == 0 {
		t.Fatalf("cannot find the API's files: %v", err)
	}
	var source strings.Builder
	for _, path := range paths {
		source.WriteString(read(t, path))
	}
	// These are Crossplane's own.
	source.WriteString(`ConditionReason = "Available" ConditionReason = "Creating" ConditionReason = "Deleting"`)
	want := captures(`ConditionReason = "(\w+)"`, source.String())
	if diff := gocmp.Diff(want, captures("(?m)^\\| `([A-Z]\\w+)` \\|", read(t, "../docs/reasons.md"))); diff != "" {
		t.Errorf("docs/reasons.md: -API +docs:\n%s", diff)
	}
}

func TestDocsShowTheGrantsThatTestsRun(t *testing.T) {
	want := []string{read(t, "../cluster/sql/grants.sql")}
	if diff := gocmp.Diff(want, captures("(?s)```sql\n(.*?)```", read(t, "../docs/connections.md"))); diff != "" {
		t.Errorf("docs/connections.md: -grants.sql +docs:\n%s", diff)
	}
}

// anchorsOf returns the anchors that a renderer makes of a page's headings.
func anchorsOf(page string) []string {
	anchors := captures(`(?m)^#+ (.+)$`, page)
	for i, heading := range anchors {
		letters := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
		anchors[i] = strings.ReplaceAll(letters, " ", "-")
	}
	return anchors
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/*/*.md", "../examples/*.md"} {
		found, err := filepath.Glob(pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("cannot find %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	for _, page := range pages {
		for _, link := range captures(`\]\(([^):\s]+)\)`, read(t, page)) {
			file, anchor, hasAnchor := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page), cmp.Or(file, filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if hasAnchor && !slices.Contains(anchorsOf(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link)
			}
		}
	}
}

func TestTheArchitectureMapsEveryFolderOfCode(t *testing.T) {
	page := read(t, "../docs/architecture.md")
	for _, pattern := range []string{"../internal/*", "../internal/*/*", "../internal/*/*/*", "../cluster/*", "../test/*"} {
		found, err := filepath.Glob(pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("cannot find %s: %v", pattern, err)
		}
		for _, path := range found {
			name := filepath.Base(path)
			if info, err := os.Stat(path); err == nil && info.IsDir() && name != "testdata" && !strings.Contains(page, name+"/") {
				t.Errorf("docs/architecture.md lacks %s, want a word on each folder", path)
			}
		}
	}
}

package apis

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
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
	// These two are Crossplane's own.
	source.WriteString(`ConditionReason = "Available" ConditionReason = "Creating"`)
	want := captures(`ConditionReason = "(\w+)"`, source.String())
	if diff := cmp.Diff(want, captures("(?m)^\\| `([A-Z]\\w+)` \\|", read(t, "../docs/reasons.md"))); diff != "" {
		t.Errorf("docs/reasons.md: -API +docs:\n%s", diff)
	}
}

func TestDocsShowTheGrantsThatTestsRun(t *testing.T) {
	want := []string{read(t, "../cluster/sql/grants.sql")}
	if diff := cmp.Diff(want, captures("(?s)```sql\n(.*?)```", read(t, "../docs/connections.md"))); diff != "" {
		t.Errorf("docs/connections.md: -grants.sql +docs:\n%s", diff)
	}
}

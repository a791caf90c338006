package compatibility

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	gocmp "github.com/google/go-cmp/cmp"
)

// goNameBreaks lists the incompatible changes to the packages under apis/, in one line each.
// release and now are the folders of two versions of a module.
func goNameBreaks(t *testing.T, release, now string) []string {
	t.Helper()
	released := strings.Fields(run(t, release, "go", "list", "./apis/..."))
	if len(released) == 0 {
		t.Fatalf("found no package in %s/apis, want at least one", release)
	}
	remaining := strings.Fields(run(t, now, "go", "list", "./apis/..."))
	module := strings.TrimSpace(run(t, release, "go", "list", "-m"))

	var breaks []string
	for _, pkg := range released {
		folder := strings.TrimPrefix(pkg, module+"/")
		if !slices.Contains(remaining, pkg) {
			breaks = append(breaks, folder+": the package is gone")
			continue
		}
		releasedNames := filepath.Join(t.TempDir(), "released")
		run(t, release, "apidiff", "-w", releasedNames, pkg)
		for line := range strings.Lines(run(t, now, "apidiff", "-incompatible", releasedNames, pkg)) {
			breaks = append(breaks, folder+": "+strings.TrimPrefix(strings.TrimSpace(line), "- "))
		}
	}
	return breaks
}

// run returns what a program prints when it runs in a folder.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("cannot run %s %v in %s: %v\n%s", program, args, dir, err, &stderr)
	}
	return string(out)
}

func TestEachBrokenGoNameGetsOneLine(t *testing.T) {
	goMod := &fstest.MapFile{Data: []byte("module example.org/m\ngo 1.24\n")}
	modules := t.TempDir()
	if err := os.CopyFS(modules, fstest.MapFS{
		"release/go.mod":            goMod,
		"release/apis/kept/kept.go": {Data: []byte("package kept\ntype T struct{ Same, Retyped, Removed int }")},
		"release/apis/gone/gone.go": {Data: []byte("package gone")},
		"now/go.mod":                goMod,
		"now/apis/kept/kept.go":     {Data: []byte("package kept\ntype T struct{ Same, Added int; Retyped string }")},
	}); err != nil {
		t.Fatal(err)
	}
	want := []string{"apis/gone: the package is gone", "apis/kept: T.Removed: removed", "apis/kept: T.Retyped: changed from int to string"}
	got := goNameBreaks(t, filepath.Join(modules, "release"), filepath.Join(modules, "now"))
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

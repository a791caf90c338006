// Package compatibility checks that the API still offers all that the last release
// did. `make check-compatibility` runs it, and needs no sandbox.
package compatibility

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const checkout = "../.."

// releaseSource returns the folder with the source of the released commit.
func releaseSource(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("SANDBOX_RELEASE")
	if dir == "" {
		t.Fatal("SANDBOX_RELEASE is not set: run this through `make check-compatibility`")
	}
	return dir
}

func TestReleasedGoNamesRemain(t *testing.T) {
	release := releaseSource(t)
	run := func(dir, program string, args ...string) string {
		t.Helper()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
		}
		return string(out)
	}

	packages := strings.Fields(run(release, "go", "list", "./apis/..."))
	if len(packages) < 2 {
		t.Fatalf("the release has only the packages %v", packages)
	}
	for _, pkg := range packages {
		released := filepath.Join(t.TempDir(), "released")
		run(release, "apidiff", "-w", released, pkg)
		if changes := run(checkout, "apidiff", "-incompatible", released, pkg); changes != "" {
			t.Errorf("%s has incompatible changes:\n%s", pkg, changes)
		}
	}
}

// A definition is what CRDs and XRDs have in common.
type definition struct {
	Spec struct {
		Group    string
		Scope    string
		Names    extv1.CustomResourceDefinitionNames
		Versions []extv1.CustomResourceDefinitionVersion
	}
}

func readDefinition(t *testing.T, path string) definition {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var d definition
	if err := yaml.Unmarshal(data, &d); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return d
}

func TestReleasedSchemasRemain(t *testing.T) {
	release := releaseSource(t)
	files, err := fs.Glob(os.DirFS(release), "package/provider/crds/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("cannot find the release's CRDs: %v", err)
	}
	for _, file := range append(files, "package/configuration/definition.yaml") {
		for _, change := range breakingChanges(readDefinition(t, filepath.Join(release, file)), readDefinition(t, filepath.Join(checkout, file))) {
			t.Errorf("%s: %s", file, change)
		}
	}
}

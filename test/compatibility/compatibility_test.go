// Package compatibility checks that the API still offers all that the last release did, except
// for the breaks that CHANGELOG.md declares. `make check-compatibility` runs it, and needs no sandbox.
package compatibility

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"
)

const checkout = "../.."

func TestEveryBreakIsDeclared(t *testing.T) {
	release := os.Getenv("SANDBOX_RELEASE")
	if release == "" {
		t.Fatal("SANDBOX_RELEASE is empty, want the folder with the release's source: run this through `make check-compatibility`")
	}
	changelog, err := os.ReadFile(filepath.Join(checkout, "CHANGELOG.md"))
	if err != nil {
		t.Fatal(err)
	}
	breaks := append(packageBreaks(t, release), goNameBreaks(t, release, checkout)...)
	for _, fault := range checkDeclarations(breaks, readDeclarations(string(changelog))) {
		t.Error(fault)
	}
}

// packageBreaks compares the CRDs and the XRD in a release's packages with those of the checkout.
func packageBreaks(t *testing.T, release string) []string {
	t.Helper()
	const pattern = "package/provider/crds/*.yaml"
	files, err := fs.Glob(os.DirFS(release), pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("found no %s in %s, want the release's CRDs: %v", pattern, release, err)
	}
	var breaks []string
	for _, file := range append(files, "package/configuration/definition.yaml") {
		released, err := readDefinition(filepath.Join(release, file))
		if err != nil {
			t.Fatalf("cannot read the release's %s: %v", file, err)
		}
		switch now, err := readDefinition(filepath.Join(checkout, file)); {
		case errors.Is(err, fs.ErrNotExist):
			breaks = append(breaks, released.Spec.Names.Kind+": the kind is gone")
		case err != nil:
			t.Fatalf("cannot read %s: %v", file, err)
		default:
			breaks = append(breaks, definitionBreaks(released, now)...)
		}
	}
	return breaks
}

func readDefinition(path string) (definition, error) {
	var d definition
	data, err := os.ReadFile(path)
	if err != nil {
		return d, err
	}
	err = yaml.Unmarshal(data, &d)
	return d, err
}

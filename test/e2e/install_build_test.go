package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestInstallBinaries(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	manual := w.ReadFile("docs/install.md") + w.ReadFile("docs/exchange.md")
	for _, name := range []string{"provider", "function", "exchange"} {
		binary := harness.Path(filepath.Join("_output/sandbox/bin", runtime.GOARCH, name))
		version, err := w.Run("", binary, "--version")
		w.Must(errors.Join(err, harness.Equal(name+" --version", version, "v0.0.1\n")))

		help, err := w.Run("", binary, "--help")
		w.Must(err)
		help = strings.ReplaceAll(help, "[no-]", "")
		settings := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)|\(\$([A-Z_]+)\)`).FindAllStringSubmatch(help, -1)
		w.Must(harness.Expect(len(settings) > 5, "cannot find the flags in:\n%s", help))
		for _, s := range settings {
			if setting := s[1] + s[2]; setting != "--help" && !strings.Contains(manual, "`"+setting+"`") {
				t.Errorf("the manual lacks %s of the %s", setting, name)
			}
		}
	}
}

const installImporter = `package main

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	coder "%[1]s/apis/coder/v1alpha1"
	controlplane "%[1]s/apis/controlplane/v1alpha1"
)

func main() {
	s := runtime.NewScheme()
	fmt.Print(coder.AddToScheme(s), controlplane.AddToScheme(s), s.Recognizes(coder.GroupVersion.WithKind(coder.OperatorTokenKind)))
}
`

// TestInstallAPIsAreLight builds another module that imports apis/.
func TestInstallAPIsAreLight(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	first, requirements, _ := strings.Cut(w.ReadFile("go.mod"), "\n")
	module, dir := strings.TrimPrefix(first, "module "), t.TempDir()
	// Our requirements spare it a download, and offer it all that it must not use.
	for name, text := range map[string]string{
		"go.mod":  fmt.Sprintf("module example.org/importer\n%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, harness.Path(".")),
		"go.sum":  w.ReadFile("go.sum"),
		"main.go": fmt.Sprintf(installImporter, module),
	} {
		w.Must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	out, err := w.Run("", "go", "-C", dir, "run", ".")
	w.Must(errors.Join(err, harness.Equal("output", out, "<nil> <nil> true")))

	packages, err := w.Run("", "go", "-C", dir, "list", "-deps", ".")
	w.Must(err)
	heavy := regexp.MustCompile(`(?m)^(github\.com/(jackc/|coder/|crossplane/crossplane/v2|crossplane/function-sdk-go)|` + regexp.QuoteMeta(module) + `/internal/).*`)
	w.Must(harness.Equal("packages that an importer must not get", heavy.FindAllString(packages, -1), nil))
}

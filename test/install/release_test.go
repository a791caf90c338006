package install

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// `make check-release` builds the folder that these tests read.
const releaseVersion = "v0.1.0"

// withRelease returns a folder outside the checkout that has only the release.
func withRelease(w *harness.World) *site {
	s := &site{World: w, dir: w.TempDir(), registry: harness.Getenv("SANDBOX_REGISTRY")}
	s.Must(os.CopyFS(s.dir, os.DirFS(harness.Path("_output/sandbox/release"))))
	return s
}

func (s *site) shell(script string) string {
	s.Helper()
	out, err := s.Run("", "env", "--chdir", s.dir, "bash", "-euc", script)
	s.Must(err)
	return out
}

func (s *site) readFile(name string) []byte {
	s.Helper()
	data, err := os.ReadFile(s.path(name))
	s.Must(err)
	return data
}

func TestAReleaseInstallsFromItsFolderAlone(t *testing.T) {
	w := harness.New(t)
	s := withRelease(w)
	s.uninstall(sandboxSite(w).dir)

	s.shell(s.CodeBlock("docs/releasing.md", "## Without GitHub", "sh"))
	for image := range strings.FieldsSeq(string(s.readFile("images.txt"))) {
		tag, digest, _ := strings.Cut(image, "@")
		s.Must(harness.Equal("the digest of "+tag, strings.TrimSpace(s.shell("crane digest "+tag)), digest))
		s.Must(harness.Contains("the config of "+tag, s.shell("crane config --platform linux/arm64 "+tag), `"arm64"`))
	}
	s.shell(s.CodeBlock("docs/install.md", "## From a release", "sh"))
	s.awaitInstall(releaseVersion)
	s.mint()

	s.writeFile("_output/exchange/settings.yaml", "{url: "+harness.Getenv("EXCHANGE_URL")+", plainHTTP: true, issuers: [{url: "+harness.ClusterIssuer+", inCluster: true}]}")
	s.apply("_output/exchange")
	s.Config()
	job := v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: harness.ClusterIssuer, Subject: "job"}}
	s.AwaitExchange(s.Exchange("jobs", job, func(e *v1alpha1.TokenExchange) { e.Spec.User.Name += "-job" }), "Available")

	s.shell("tar -xzf kubectl-coder_token_linux_" + runtime.GOARCH + ".tar.gz")
	s.Must(harness.Contains("the plugin's version", s.shell("./kubectl-coder_token --version"), releaseVersion))
	s.Must(harness.Contains("the plugin's answer", s.shell("./kubectl-coder_token status tokenexchange/jobs -n "+s.Namespace), "ready"))
}

func TestAReleaseHasThePluginForKrew(t *testing.T) {
	s := withRelease(harness.New(t))
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct{ URI, SHA256 string }
		}
	}
	s.Must(yaml.Unmarshal(s.readFile("coder-token.yaml"), &manifest))
	errs := []error{harness.Equal("the version", manifest.Spec.Version, releaseVersion), harness.Equal("platforms", len(manifest.Spec.Platforms), 5)}
	for _, platform := range manifest.Spec.Platforms {
		_, file, _ := strings.Cut(platform.URI, "/releases/download/"+releaseVersion+"/")
		errs = append(errs, harness.Contains("checksums.txt", string(s.readFile("checksums.txt")), platform.SHA256+"  "+file+"\n"))
	}
	s.Must(errors.Join(errs...))
}

func TestAReleaseHasAnSBOMForEachProgram(t *testing.T) {
	s := withRelease(harness.New(t))
	files, err := filepath.Glob(s.path("*.cdx.json"))
	s.Must(errors.Join(err, harness.Equal("SBOMs of three images on two platforms, and of the plugin on five", len(files), 3*2+5)))
	type component struct{ Name string }
	for _, file := range files {
		var sbom struct{ Components []component }
		s.Must(json.Unmarshal(s.readFile(filepath.Base(file)), &sbom))
		s.Must(harness.Expect(slices.Contains(sbom.Components, component{"stdlib"}) && slices.Contains(sbom.Components, component{"k8s.io/apimachinery"}),
			"%s has %v, want Go itself and the program's modules", filepath.Base(file), sbom.Components))
	}
}

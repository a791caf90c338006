// Package install tests the ways to publish and install the packages. It needs a sandbox of
// its own, since it removes them again and again.
package install

import (
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestInstall is one story, because each install starts by removing the one before.
func TestInstall(t *testing.T) {
	w := harness.New(t)
	installedFrom := sandboxSite(w).dir
	step := func(name string, f func(t *testing.T)) {
		if !t.Run(name, f) {
			t.FailNow()
		}
	}

	step("OwnKustomizationSurvivesAnUpgrade", func(t *testing.T) {
		s := sandboxSite(harness.New(t))
		s.applyOwnKustomization(harness.BuildVersion)
		const next = "v0.0.2"
		_, err := s.Run("", "sandbox-publish", next)
		s.Must(err)
		s.useSandboxOutput(next)
		givenUp := s.FollowLease()
		s.applyOwnKustomization(next)
		s.Must(harness.Equal("whether the old version gave up its lease", givenUp(), true))
	})

	open, _, _ := strings.Cut(harness.Getenv("SANDBOX_REGISTRY"), "/")
	private, err := url.Parse(harness.Getenv("PRIVATE_REGISTRY_URL"))
	w.Must(err)
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	for _, tc := range []struct {
		name, host, path, platforms string
		// inUse gives the install before this one some tokens, for the runbook to remove.
		inUse bool
	}{
		// Crossplane resolves the dependencies with the pull secret, and cuts their names short.
		{name: "BothPlatformsInAPrivateRegistry", host: private.Host, path: pathOfLength(61), platforms: "amd64,arm64", inUse: true},
		{name: "OwnPlatformUnderALongPath", host: private.Host, path: pathOfLength(150), platforms: runtime.GOARCH},
		{name: "OtherPlatform", host: open, path: "team", platforms: other},
	} {
		step(tc.name, func(t *testing.T) {
			s := &site{World: harness.New(t), dir: w.TempDir(), registry: tc.host + "/" + tc.path}
			if tc.inUse {
				s.uninstallWhileInUse(installedFrom)
			} else {
				s.uninstall(installedFrom)
			}
			installedFrom = s.dir

			variables := []string{"PLATFORMS=" + tc.platforms}
			if tc.host == private.Host {
				variables = append(variables, "PULL_SECRET="+s.logIn(private))
			}
			s.publish(variables...)
			s.checkBinaries(tc.platforms)
			s.checkProbesWithoutKinds()
			s.install()
			// The sandbox has one node, and emulates no other architecture.
			if strings.Contains(tc.platforms, runtime.GOARCH) {
				s.AwaitConfinedPods()
				s.mint()
			}
		})
	}
}

func pathOfLength(length int) string {
	return strings.Repeat("platform/", length)[:length-1] + "x"
}

// sandboxSite has what the sandbox installed at its start.
func sandboxSite(w *harness.World) *site {
	s := &site{World: w, dir: w.TempDir(), registry: harness.Getenv("SANDBOX_REGISTRY")}
	s.useSandboxOutput(harness.BuildVersion)
	return s
}

// useSandboxOutput replaces _output by what sandbox-publish wrote for a version.
func (s *site) useSandboxOutput(version string) {
	s.Helper()
	s.Must(os.RemoveAll(s.path("_output")))
	s.Must(os.CopyFS(s.path("_output"), os.DirFS(filepath.Join(harness.Getenv("SANDBOX_DIR"), version))))
}

// logIn shows that the registry refuses a stranger, and gives its password to Docker's
// configuration and to a pull secret. It returns the name of that Secret.
func (s *site) logIn(registry *url.URL) string {
	s.Helper()
	s.Must(answers("http://"+registry.Host+"/v2/", http.StatusUnauthorized))
	user := registry.User.Username()
	password, _ := registry.User.Password()
	s.writeFile("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, registry.Host, user, password))
	s.Kubectl("--namespace", harness.ProviderNamespace, "create", "secret", "docker-registry", s.Namespace,
		"--docker-server", registry.Host, "--docker-username", user, "--docker-password", password)
	return s.Namespace
}

// checkBinaries checks that what was packaged for each architecture was built for it.
func (s *site) checkBinaries(platforms string) {
	s.Helper()
	machines := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}
	for architecture := range strings.SplitSeq(platforms, ",") {
		for _, kind := range []string{"provider", "function", "exchange"} {
			binary, err := elf.Open(s.path(filepath.Join("_output/bin", architecture, kind)))
			s.Must(err)
			s.Must(errors.Join(harness.Equal("machine of the "+kind, binary.Machine, machines[architecture]), binary.Close()))
		}
	}
}

// checkProbesWithoutKinds runs the provider while the cluster has none of its CRDs.
func (s *site) checkProbesWithoutKinds() {
	s.Helper()
	address := harness.FreeAddress()
	stop := s.Start(exec.Command(s.path(filepath.Join("_output/bin", runtime.GOARCH, "provider")), "--health-probe-bind-address", address))
	defer stop()
	s.Eventually("the provider is alive", func() error { return answers("http://"+address+"/healthz", http.StatusOK) })
	s.Must(answers("http://"+address+"/readyz", http.StatusInternalServerError))
}

func answers(address string, status int) error {
	response, err := http.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return harness.Equal("status of "+address, response.StatusCode, status)
}

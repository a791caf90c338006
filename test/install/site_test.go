package install

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A site is a user's folder, with what `make publish` wrote in _output.
type site struct {
	*harness.World

	dir string
	// registry has the packages.
	registry string
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) writeFile(name, text string) {
	s.Helper()
	s.Must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	s.Must(os.WriteFile(s.path(name), []byte(text), 0o600))
}

// publish runs `make publish` with the site's own Docker configuration.
func (s *site) publish(variables ...string) {
	s.Helper()
	// `make test` has built the binaries there, and make finds them up to date.
	s.Must(os.Mkdir(s.path("_output"), 0o755))
	s.Must(os.Symlink(harness.Path("_output/sandbox/bin"), s.path("_output/bin")))
	_, err := s.Run("", "env", append([]string{
		"DOCKER_CONFIG=" + s.path("docker"), "make", "-C", harness.Path("."), "publish",
		"OUTPUT=" + s.path("_output"), "REGISTRY=" + s.registry, "VERSION=" + harness.BuildVersion,
	}, variables...)...)
	s.Must(err)
}

func (s *site) apply(folder string) {
	s.Helper()
	_, err := s.Run("", "kubectl", "apply", "-k", s.path(folder))
	s.Must(err)
}

// install applies the install, and waits as the manual says.
func (s *site) install() {
	s.Helper()
	s.apply("_output/install")
	s.Kubectl("wait", "configuration/configuration-coder", "--for", "condition=Healthy", "--timeout", harness.Patience.String())
	s.awaitInstall(harness.BuildVersion)
}

func (s *site) awaitInstall(version string) {
	s.Helper()
	s.Eventually("Crossplane has unpacked just the three packages", func() error {
		revisions := s.Kubectl("get", "configurationrevisions,functionrevisions,providerrevisions", "--output",
			`jsonpath={range .items[*]}{.spec.image} {.status.conditions[?(@.type=="RevisionHealthy")].status}{"\n"}{end}`)
		var want strings.Builder
		for _, kind := range []string{"configuration", "function", "provider"} {
			want.WriteString(s.registry + "/" + kind + "-coder:" + version + " True\n")
		}
		return harness.Equal("revisions", revisions, want.String())
	})
	s.Eventually("our kinds are served", func() error { return harness.Equal("kinds", len(ourKinds(s.World)), 7) })
}

func ourKinds(w *harness.World) []string {
	return slices.DeleteFunc(strings.Fields(w.Kubectl("get", "customresourcedefinitions", "--output", "name")), func(name string) bool {
		return !strings.Contains(name, ".coder.")
	})
}

// mint shows that the three packages work together, and deletes what it made.
func (s *site) mint() {
	s.Helper()
	db := s.Database()
	s.PointAt(db.URL)
	plane := s.Plane()
	s.Must(db.HasOnly(s.AwaitPlane(plane, db, "")))
	s.Delete(plane)
	s.Eventually("deleting the ControlPlane leaves nothing", s.NothingLeft)
}

// applyOwnKustomization applies the kustomization of the manual, and waits for pods of that
// version with its settings.
func (s *site) applyOwnKustomization(version string) {
	s.Helper()
	s.writeFile("site/kustomization.yaml", s.CodeBlock("docs/install.md", "## Settings", "yaml"))
	s.apply("site")
	s.AwaitProvider(2, "--poll=5m")
	s.Eventually("both packages have the site's settings", func() error {
		pods := slices.Concat(s.PackagePods("provider"), s.PackagePods("function"))
		errs := []error{harness.Equal("pods", len(pods), 3)}
		for _, pod := range pods {
			container := pod.Spec.Containers[0]
			tolerates := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "platform" })
			errs = append(errs,
				harness.Expect(strings.HasSuffix(container.Image, ":"+version), "%s runs %s, want the tag %s", pod.Name, container.Image, version),
				harness.Expect(tolerates, "%s has the tolerations %+v, want one with the key platform", pod.Name, pod.Spec.Tolerations),
				harness.Equal("memory limit of "+pod.Name, container.Resources.Limits.Memory().String(), "1Gi"))
		}
		return errors.Join(errs...)
	})
	s.AwaitConfinedPods()
}

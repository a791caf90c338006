package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestGuideReadingTheToken runs the ways to read the token that need no first user in Coder.
func TestGuideReadingTheToken(t *testing.T) {
	w := parallelWorld(t)
	r := guideNewReader(w, w.A())
	s := r.startPlane()
	token := s.await("")

	cli := r.block("The CLI", "sh")
	r.prints(w.User(), cli)
	answers := r.prints(w.User(), r.block("The HTTP header", "sh"), r.variables(token)...)
	w.Must(harness.Equal("answers that name the user", strings.Count(answers, `"username":"`+w.User()+`"`), 2))

	w.Must(w.Apply(r.block("The job fetches the token", "yaml")))
	const asJob = `kubectl() { command kubectl --as ci-job "$@"; }` + "\n"
	w.Eventually("the CI job's role takes effect", func() error {
		_, err := r.shell(asJob + cli)
		return err
	})
	r.fails("Forbidden", asJob+"kubectl -n "+w.Namespace+" get secret "+harness.DatabaseSecret)

	r.followsMountedFiles(s, token)
}

// TestGuideLogin has a Coder of its own, since a Regular user closes the set-up page.
func TestGuideLogin(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.Cleanup(db.Serve(harness.FreeAddress()))
	r := guideNewReader(w, db)
	system := r.startPlane().await("")
	w.Config()
	asSession := r.block("coder login", "sh")
	const (
		asTheAction = `coder login --token "$CODER_SESSION_TOKEN" "$CODER_URL"` + "\n"
		useTheLogin = "unset CODER_URL CODER_SESSION_TOKEN; coder whoami"
	)

	r.fails("initial user", asSession, r.variables(system)...)
	r.fails("initial user", asTheAction, r.variables(system)...)

	var access struct{ Token settings }
	w.Must(yaml.UnmarshalStrict([]byte(r.block("Coder's GitHub Action", "yaml")), &access))
	regular := r.mint("regular", access.Token)
	r.prints(access.Token.User.Name, asTheAction+useTheLogin, r.variables(regular)...)
	created, err := db.CLI(regular, "tokens", "create")
	w.Must(errors.Join(err, db.Accepts(strings.TrimSpace(created))))

	r.prints(w.User(), asSession+useTheLogin, r.variables(system)...)
	r.fails("Forbidden", asTheAction, r.variables(system)...)
	r.fails("Forbidden", "coder tokens create", r.variables(system)...)

	r.prints(w.User(), "coder users show "+w.User(), r.variables(regular)...)
	for _, list := range []string{"/users", "/organizations/default/members"} {
		status, body, err := db.Call(http.MethodGet, "/api/v2"+list, regular, "")
		w.Must(errors.Join(err, harness.Equal("status", status, http.StatusOK),
			harness.Expect(strings.Contains(body, access.Token.User.Name), "%s lacks the Regular user: %s", list, body),
			harness.Expect(!strings.Contains(body, w.User()), "%s has the System user: %s", list, body)))
	}
}

// followsMountedFiles runs the CLI with the files and variables of the page's Deployment.
// The sandbox cannot pull its image, and writes a volume only once, so the test writes the files.
func (r *guideReader) followsMountedFiles(s *subject, token string) {
	r.Must(r.Apply(r.block("A mounted volume", "yaml")))
	pod := harness.Get[appsv1.Deployment](r.World, "template-report").Spec.Template.Spec
	container, volume, mount := pod.Containers[0], pod.Volumes[0].Secret, r.TempDir()
	var env []string
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+strings.Replace(variable.Value, container.VolumeMounts[0].MountPath, mount, 1))
	}
	writeFiles := func() {
		secret := harness.Get[corev1.Secret](r.World, volume.SecretName)
		for _, item := range volume.Items {
			r.Must(os.WriteFile(filepath.Join(mount, item.Path), secret.Data[item.Key], 0o600))
		}
	}

	writeFiles()
	r.prints(r.User(), "coder whoami", env...)
	s.settlesOn(s.rotate(token))
	r.fails("signed out", "coder whoami", env...)
	writeFiles()
	r.prints(r.User(), "coder whoami", env...)
	r.fails("signed out", "coder whoami", append(env, "CODER_SESSION_TOKEN="+token)...)

	files, err := os.ReadDir(mount)
	r.Must(errors.Join(err, harness.Equal("files in the mount, which the CLI must not write to", len(files), len(volume.Items))))
}

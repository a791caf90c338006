package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

const adminPassword = "Long-enough-for-Coder-1"

// A bootstrap is examples/bootstrap, applied beside a Coder with real Terraform.
type bootstrap struct {
	*harness.World

	db  *harness.Database
	dir string
}

func TestFromAnEmptyDatabaseToAWorkingCoder(t *testing.T) {
	w := parallelWorld(t)
	b := &bootstrap{World: w, db: w.Database(), dir: t.TempDir()}
	w.Cleanup(b.db.Serve(harness.FreeAddress(), "CODER_PROVISIONER_DAEMONS=1", "CHECKPOINT_DISABLE=1"))
	w.PutSecret("coder-db-url", map[string]string{"url": b.db.URL})
	w.PutSecret("coder-admin", map[string]string{"username": "admin", "email": "admin@example.org", "password": adminPassword})
	here := strings.NewReplacer("namespace: coder\n", "namespace: "+w.Namespace+"\n", "http://coder.coder.svc", b.db.CoderURL)
	for _, file := range []string{"kustomization.yaml", "tokens.yaml", "job.yaml", "bootstrap.sh", "main.tf"} {
		w.Must(os.WriteFile(filepath.Join(b.dir, file), []byte(here.Replace(w.ReadFile("examples/bootstrap/"+file))), 0o600))
	}
	w.Cleanup(func() { w.Kubectl("delete", "jobs", "--all") })

	w.Kubectl("apply", "--kustomize", b.dir)
	owner := w.AwaitPlane(harness.Get[controlplane.ControlPlane](w, "bootstrap"), b.db, "")
	ci := w.AwaitPlane(harness.Get[controlplane.ControlPlane](w, "pipeline"), b.db, "")
	b.runJob()
	status, answer, err := b.db.Call(http.MethodPost, "/api/v2/users/login", "", `{"email": "admin@example.org", "password": "`+adminPassword+`"}`)
	w.Must(errors.Join(err, harness.Expect(status == http.StatusCreated, "the administrator cannot log in: %s", answer), harness.Equal("roles", b.db.Roles("admin"), []string{"owner"})))

	before := b.state()
	w.Kubectl("apply", "--kustomize", b.dir)
	b.runJob()
	w.Must(harness.Equal("the state after a second apply and run", b.state(), before))

	_, err = b.db.CLI(ci, "users", "create", "--username", "someone", "--email", "someone@example.org", "--password", adminPassword)
	w.Must(harness.Expect(err != nil, "the token for CI created a user, want a refusal"))
	b.workspaceKeyEndsWithTheToken(owner, ci)
}

// runJob runs the Job's command with its files and variables. The sandbox cannot pull its image.
func (b *bootstrap) runJob() {
	b.Helper()
	pod := harness.Get[batchv1.Job](b.World, "coder-bootstrap").Spec.Template.Spec
	container, mount := pod.Containers[0], b.TempDir()
	for name, content := range harness.Get[corev1.ConfigMap](b.World, pod.Volumes[0].ConfigMap.Name).Data {
		b.Must(os.WriteFile(filepath.Join(mount, name), []byte(content), 0o600))
	}
	args := []string{"CODER_CONFIG_DIR=" + b.TempDir()}
	for _, source := range container.EnvFrom {
		for key, value := range harness.Get[corev1.Secret](b.World, source.SecretRef.Name).Data {
			args = append(args, source.Prefix+key+"="+string(value))
		}
	}
	for _, word := range container.Command {
		args = append(args, strings.Replace(word, container.VolumeMounts[0].MountPath+"/", mount+"/", 1))
	}
	_, err := b.Run("", "env", args...)
	b.Must(err)
}

// state sums up the applied objects, and what the Job and the provider have made in Coder.
func (b *bootstrap) state() string {
	objects := b.Kubectl("get", "--kustomize", b.dir, "--output", "jsonpath={.items[*].metadata['uid', 'generation']} {.items[*].data}")
	return objects + harness.Value[string](b.db, `
SELECT concat(ARRAY(SELECT (id, username, rbac_roles, hashed_password) FROM users ORDER BY id), ARRAY(SELECT id FROM api_keys ORDER BY id),
              (SELECT (name, active_version_id) FROM templates), ARRAY(SELECT id FROM template_versions))`)
}

// workspaceKeyEndsWithTheToken starts a real workspace with the owner's token, from a version
// of the template that CI pushes, and takes the key that Coder gives it.
func (b *bootstrap) workspaceKeyEndsWithTheToken(owner, ci string) {
	dir, keyFile := b.TempDir(), filepath.Join(b.TempDir(), "key")
	b.Must(os.WriteFile(filepath.Join(dir, "main.tf"), fmt.Appendf(nil, `
resource "terraform_data" "workspace" {
  provisioner "local-exec" { command = "printf %%s $CODER_WORKSPACE_OWNER_SESSION_TOKEN >%s" }
}`, keyFile), 0o600))
	_, err := b.db.CLI(ci, "templates", "push", "starter", "--directory", dir, "--ignore-lockfile", "--yes")
	b.Must(err)
	_, err = b.db.CLI(owner, "create", "scratch", "--template", "starter", "--yes")
	b.Must(err)
	key, err := os.ReadFile(keyFile)
	b.Must(errors.Join(err, b.db.Accepts(string(key))))
	_, err = b.db.CLI(owner, "publickey")
	b.Must(err)

	cp := harness.Get[controlplane.ControlPlane](b.World, "bootstrap")
	b.Eventually("status counts the workspace's key", func() error {
		counts := b.Kubectl("get", "operatortokens", "--selector", v1alpha1.LabelControlPlane+"=bootstrap", "--output", "jsonpath={.items[*].status.atProvider.otherKeys}")
		return harness.Equal("otherKeys", counts, "1")
	})
	harness.Change(b.World, cp, func() { cp.Spec.OperatorAccess.Token.RevokeAt = harness.Now() })
	b.Eventually("status confirms it", func() error {
		return errors.Join(harness.Refresh(b.World, cp), harness.Expect(cp.Status.RevokedThrough != nil, "revokedThrough is not set, want a time; the conditions are %+v", cp.Status.Conditions))
	})
	b.Must(errors.Join(b.db.Refuses(string(key)), b.db.Refuses(owner), b.db.Accepts(ci)))
}

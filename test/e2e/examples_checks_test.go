package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// runCLI runs a command with the variables that a container gets from its
// Secret. The sandbox has the coder CLI, but cannot pull an image with it.
func (e *exampleRun) runCLI(secret string, command ...string) string {
	e.Helper()
	env := []string{"CODER_CONFIG_DIR=" + e.TempDir()}
	for key, value := range harness.Get[corev1.Secret](e.World, secret).Data {
		env = append(env, key+"="+string(value))
	}
	out, err := e.Run("", "env", append(env, command...)...)
	e.Must(err)
	return out
}

func exampleCronJobRuns(e *exampleRun) {
	container := harness.Get[batchv1.CronJob](e.World, "inventory").Spec.JobTemplate.Spec.Template.Spec.Containers[0]
	out := e.runCLI(container.EnvFrom[0].SecretRef.Name, container.Command...)
	e.Must(harness.Expect(strings.HasPrefix(out, "["), "the job printed %q, and no list of users", out))
}

func exampleDeploymentRolls(e *exampleRun) {
	secret := harness.Get[appsv1.Deployment](e.World, "reporter").Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Name
	e.runCLI(secret, "coder", "users", "list")
	old := e.Published(secret)

	cp := harness.Get[controlplane.ControlPlane](e.World, "reporter")
	harness.Change(e.World, cp, func() {
		cp.Spec.OperatorAccess.Token.RotateAt, cp.Spec.OperatorAccess.Token.Overlap = harness.Now(), "1s"
	})
	id := harness.ID(e.AwaitPlane(cp, e.coder, old))
	e.Eventually("the old token is revoked", func() error { return e.coder.Refuses(old) })

	var pods corev1.PodList
	e.List(&pods)
	e.Must(harness.AtLeast("pods", len(pods.Items), 1))
	for _, pod := range pods.Items {
		e.Must(harness.Expect(strings.Contains(fmt.Sprint(pod.Annotations), id), "pod %s outlived its token: %v", pod.Name, pod.Annotations))
	}
}

func exampleHasCredentials(e *exampleRun) {
	var credentials struct{ URL, Token string }
	err := json.Unmarshal(harness.Get[corev1.Secret](e.World, "coderd-operator-token").Data["credentials"], &credentials)
	e.Must(errors.Join(err, harness.Equal("url", credentials.URL, e.coder.CoderURL), e.coder.Accepts(credentials.Token)))
}

func exampleAddTeam(e *exampleRun) {
	e.home = harness.New(e.TB)
	e.replace = append(e.replace, "namespace: team-a", "namespace: "+e.home.Namespace, "[team-a]", "["+e.home.Namespace+"]", "shared-coder", e.Namespace)
}

func exampleGrantBinds(e *exampleRun) {
	granted := harness.Get[v1alpha1.OperatorToken](e.home, "automation").Spec
	owner := e.home.Token("owner", func(t *v1alpha1.OperatorToken) { t.Spec.ProviderConfigRef = granted.ProviderConfigRef })
	stranger := e.Token("stranger", func(t *v1alpha1.OperatorToken) {
		t.Spec.ProviderConfigRef, t.Spec.ForProvider = granted.ProviderConfigRef, granted.ForProvider
	})
	e.home.AwaitReason(owner, xpv2.TypeReady, v1alpha1.ReasonNotGranted)
	e.AwaitReason(stranger, xpv2.TypeReady, v1alpha1.ReasonNotGranted)
}

// exampleAddClusterSecrets writes what CloudNativePG would, whose operator the
// sandbox cannot run: two Secrets, and a name that resolves in one namespace.
func exampleAddClusterSecrets(e *exampleRun) {
	e.AddService("coder-db-rw")
	u, err := url.Parse(e.coder.URL)
	e.Must(err)
	u.Host, u.RawQuery = "coder-db-rw:5432", ""
	password, _ := u.User.Password()
	e.PutSecret("coder-db-app", map[string]string{
		"uri": u.String(), "host": "coder-db-rw", "port": "5432", "dbname": e.coder.Name, "username": u.User.Username(), "password": password,
	})
	e.PutSecret("coder-db-ca", map[string]string{"ca.crt": harness.PostgresCA()})
}

func exampleVerifiesServer(e *exampleRun) {
	cp := harness.Get[controlplane.ControlPlane](e.World, "cnpg")
	e.PutSecret("coder-db-ca", map[string]string{"ca.crt": harness.StrangeCA()})
	e.AwaitPlaneReason(cp, v1alpha1.ReasonTLSFailed)
	e.PutSecret("coder-db-ca", map[string]string{"ca.crt": harness.PostgresCA()})
	e.AwaitPlane(cp, e.coder, "")
}

// otherStep installs a function under a name. Pods share one loopback in the sandbox,
// so the function is told to listen on the address that its pod has been given.
const otherStep = `
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: %[1]s
spec:
  deploymentTemplate:
    spec:
      selector: {}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 2000, runAsGroup: 2000, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: package-runtime
            args: ["--address=$(ADDRESS)"]
            resources: {requests: {cpu: 10m, memory: 32Mi}}
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: %[1]s
spec:
  package: %[2]s
  runtimeConfigRef:
    name: %[1]s
`

// exampleAddOtherStep has Crossplane install and run function-patch-and-transform. The
// sandbox cannot pull its package, so our packager wraps the binary that the sandbox has built.
func exampleAddOtherStep(e *exampleRun) {
	binaries, registry := e.TempDir(), harness.Getenv("SANDBOX_REGISTRY")+"/other"
	binary, err := exec.LookPath("function-patch-and-transform")
	e.Must(err)
	e.Must(os.Mkdir(filepath.Join(binaries, runtime.GOARCH), 0o700))
	e.Must(os.Symlink(binary, filepath.Join(binaries, runtime.GOARCH, "function")))
	_, err = e.Run("", "env", "--chdir", harness.Path("."), "_output/tools/packager",
		"-function-only", "-push", "-registry", registry, "-version", "v0.0.1", "-architectures", runtime.GOARCH, "-binaries", binaries)
	e.Must(err)

	e.Must(e.Apply(fmt.Sprintf(otherStep, e.Namespace, registry+"/function-coder:v0.0.1")))
	e.Defer(func() { e.Kubectl("delete", "deploymentruntimeconfig/"+e.Namespace) })
	e.Defer(func() { e.Kubectl("delete", "function/"+e.Namespace, "--cascade=foreground") })
	e.Kubectl("wait", "function/"+e.Namespace, "--for=condition=Healthy", "--timeout", harness.Patience.String())
	e.replace = append(e.replace, "name: function-patch-and-transform", "name: "+e.Namespace, "your-path-function-coder", harness.PackageName("function"))
}

func exampleKeepsOtherSteps(e *exampleRun) {
	composed := func() (uids []string) {
		var settings corev1.ConfigMapList
		var accounts corev1.ServiceAccountList
		e.List(&settings, client.HasLabels{"crossplane.io/composite"})
		e.List(&accounts, client.HasLabels{"crossplane.io/composite"})
		for _, o := range settings.Items {
			uids = append(uids, string(o.UID))
		}
		for _, o := range accounts.Items {
			uids = append(uids, string(o.UID))
		}
		return uids
	}
	before := composed()
	e.Must(harness.Equal("resources of the other steps", len(before), 2))

	// They also outlast a pass in which our function lacks its input.
	cp := harness.Get[controlplane.ControlPlane](e.World, "extras")
	e.Delete(harness.Get[corev1.Secret](e.World, "coder-db-url"))
	e.AwaitPlaneReason(cp, v1alpha1.ReasonSecretNotFound)
	e.PutSecret("coder-db-url", map[string]string{"url": e.coder.URL})
	e.AwaitPlane(cp, e.coder, "")
	e.Must(harness.Equal("resources of the other steps", composed(), before))
}

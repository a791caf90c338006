package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// An exampleRun is one file of examples/, applied in a World of its own.
type exampleRun struct {
	*harness.World

	coder *harness.Database
	// resource is the OperatorToken or ControlPlane that the hooks look at, in home.
	resource string
	home     *harness.World
	// replace has pairs: what the file says, and what stands for that here.
	replace []string
	state   string
}

const (
	examplePlane = "controlplane.coder.crossplane.io/"
	exampleToken = "operatortoken.coder.m.crossplane.io/"

	hookApplied  = "cluster/test/hooks/applied.sh"
	hookUpdate   = "cluster/test/hooks/update.sh"
	hookForget   = "cluster/test/hooks/forget.sh"
	hookImported = "cluster/test/hooks/imported.sh"
	hookDeleted  = "cluster/test/hooks/deleted.sh"
)

// TestExamples takes every example through the hooks that `make uptest` runs.
func TestExamples(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		resource       string
		prepare, check func(*exampleRun)
	}{
		"controlplane.yaml":        {resource: examplePlane + "coder", check: exampleUpdateAndImport},
		"operatortoken.yaml":       {resource: exampleToken + "ci", check: exampleUpdateAndImport},
		"deployment-consumer.yaml": {resource: examplePlane + "reporter", check: exampleDeploymentRolls},
		"cronjob.yaml":             {resource: examplePlane + "inventory", check: exampleCronJobRuns},
		"least-privilege.yaml":     {resource: exampleToken + "template-pusher", prepare: exampleAddProvisioner, check: exampleIsConfined},
		"other-namespace.yaml":     {resource: exampleToken + "automation", prepare: exampleAddTeam, check: exampleGrantBinds},
		"provider-coderd.yaml":     {resource: examplePlane + "coderd", check: exampleHasCredentials},
		"cloudnativepg.yaml":       {resource: examplePlane + "cnpg", prepare: exampleAddClusterSecrets, check: exampleVerifiesServer},
		"composition.yaml":         {resource: examplePlane + "extras", prepare: exampleAddOtherStep, check: exampleKeepsOtherSteps},
	}
	entries, err := os.ReadDir(harness.Path("examples"))
	if err != nil {
		t.Fatal(err)
	}
	var files []string
	for _, entry := range entries {
		// The folder bootstrap has a test of its own.
		if entry.Name() != "bootstrap" && entry.Name() != "README.md" {
			files = append(files, entry.Name())
		}
	}
	if err := harness.Equal("files in examples/, each of which needs a case here", files, slices.Sorted(maps.Keys(cases))); err != nil {
		t.Fatal(err)
	}

	for file, tc := range cases {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			e := exampleNew(t, tc.resource)
			if tc.prepare != nil {
				tc.prepare(e)
			}
			manifests := e.manifests(file)
			e.Must(e.kubectlWith(manifests, "apply", "--server-side"))
			e.Must(e.hook(hookApplied))
			e.Must(harness.Equal("the published URL", e.publishedURL(), e.coder.CoderURL))
			tc.check(e)

			e.home.Kubectl("delete", e.resource, "--wait=false")
			e.Must(e.hook(hookDeleted))
			e.Must(e.kubectlWith(manifests, "delete", "--ignore-not-found"))
		})
	}
}

// TestExampleHooksCanFail shows that the hooks check something, as uptest's own checks need not.
func TestExampleHooksCanFail(t *testing.T) {
	t.Parallel()
	e := exampleNew(t, exampleToken+"ci")
	e.Config()
	token := e.Token("ci")
	first := e.AwaitToken(token, "")
	fails := func(hook, want string, env ...string) {
		t.Helper()
		if err := e.hook(hook, env...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", hook, err, want)
		}
	}
	fails(hookApplied, "Coder answers 401", "UPTEST_CODER_URL="+harness.Getenv("CODER_B_URL"))
	e.Must(e.hook(hookApplied))

	harness.Change(e.World, token, func() { token.Spec.ForProvider.RotateAt = harness.Now() })
	e.AwaitToken(token, first)
	fails(hookImported, "it had token "+harness.ID(first))

	// The resource is gone and its token valid, as after a deletion that revoked nothing.
	fails(hookDeleted, "Coder answers 200", "HOOK_RESOURCE="+exampleToken+"absent", "HOOK_TIMEOUT=1")
}

func exampleNew(t *testing.T, resource string) *exampleRun {
	w := harness.New(t)
	e := &exampleRun{World: w, coder: w.A(), resource: resource, home: w, state: t.TempDir()}
	e.replace = []string{"namespace: coder\n", "namespace: " + w.Namespace + "\n"}
	w.PointAt(e.coder.URL)
	e.Must(e.hook("cluster/test/setup.sh", "UPTEST_DATABASE_URL="+e.coder.URL))
	return e
}

func (e *exampleRun) manifests(file string) string {
	// The URL is added only now, because preparing an example may give it another Coder deployment.
	replace := slices.Concat(e.replace, []string{"http://coder.coder.svc", e.coder.CoderURL})
	return strings.NewReplacer(replace...).Replace(e.ReadFile("examples/" + file))
}

// kubectlWith names no namespace, since an example may span two.
func (e *exampleRun) kubectlWith(manifests string, args ...string) error {
	_, err := e.Run(manifests, "kubectl", append(args, "--filename", "-")...)
	return err
}

func (e *exampleRun) hook(path string, env ...string) error {
	_, err := e.Run("", "env", slices.Concat([]string{
		"HOOK_NAMESPACE=" + e.home.Namespace, "HOOK_RESOURCE=" + e.resource, "HOOK_STATE=" + e.state, "UPTEST_CODER_URL=" + e.coder.CoderURL,
	}, env, []string{harness.Path(path)})...)
	return err
}

// publishedURL returns the URL that a client finds beside the example's token.
func (e *exampleRun) publishedURL() string {
	// A ControlPlane has the first of these fields, and an OperatorToken the second.
	secret := e.home.Kubectl("get", e.resource, "--output", "jsonpath={.status.operatorTokenSecretRef.name}{.spec.writeConnectionSecretToRef.name}")
	return string(harness.Get[corev1.Secret](e.home, secret).Data["CODER_URL"])
}

func exampleUpdateAndImport(e *exampleRun) {
	e.Must(e.hook(hookUpdate))
	e.Kubectl("annotate", e.resource, "crossplane.io/paused=true")
	e.Kubectl("wait", e.resource, "--for=condition=Synced=false", "--timeout", harness.Patience.String())
	e.Must(e.hook(hookForget))
	e.Kubectl("annotate", e.resource, "crossplane.io/paused-")
	e.Must(e.hook(hookImported))
}

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// exampleAddProvisioner gives the example a Coder that can import a template.
// It runs Coder's own echo provisioner, which is quicker than Terraform.
func exampleAddProvisioner(e *exampleRun) {
	e.coder = e.Database()
	e.Cleanup(e.coder.Serve(harness.FreeAddress(), "CODER_PROVISIONER_DAEMONS=1", "CODER_PROVISIONER_TYPES=echo"))
	e.PutSecret("coder-db-url", map[string]string{"url": e.coder.URL})
	e.PointAt(e.coder.URL)
}

// exampleIsConfined compares with a token of the same user that has every scope,
// which tells what the scopes forbid from what the roles do.
func exampleIsConfined(e *exampleRun) {
	confined := e.Published("template-pusher-token")
	examplePushTemplate(e, confined)

	user := harness.Get[v1alpha1.OperatorToken](e.World, "template-pusher").Spec.ForProvider.User
	e.Config()
	unscoped := e.AwaitToken(e.Token("unscoped", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = user }), "")
	organization := harness.Value[string](e.coder, `SELECT id::text FROM organizations WHERE is_default`)

	type answers struct{ Confined, Unscoped int }
	cases := map[string]struct {
		method, path, body string
		want               answers
	}{
		"read the template":     {http.MethodGet, "/organizations/" + organization + "/templates/pushed", "", answers{200, 200}},
		"list provisioner jobs": {http.MethodGet, "/organizations/" + organization + "/provisionerjobs", "", answers{404, 200}},
		"read the settings":     {http.MethodGet, "/deployment/config", "", answers{403, 403}},
		"create a user": {
			http.MethodPost, "/users",
			`{"username": "someone", "email": "someone@example.org", "password": "Long-enough-for-Coder-1", "organization_ids": ["` + organization + `"]}`, answers{403, 403},
		},
	}
	for what, tc := range cases {
		status, body, err := e.coder.Call(tc.method, "/api/v2"+tc.path, confined, tc.body)
		wider, _, widerErr := e.coder.Call(tc.method, "/api/v2"+tc.path, unscoped, tc.body)
		if err := errors.Join(err, widerErr, harness.Equal(what, answers{status, wider}, tc.want)); err != nil {
			e.Errorf("%v: %s", err, body)
		}
	}
}

func examplePushTemplate(e *exampleRun, token string) {
	// The echo provisioner answers each stage with a file. These are the protobuf
	// encodings of an empty success, in the field that the stage has in a response.
	dir := e.TempDir()
	for name, content := range map[string]string{
		"main.tf": "", "0.parse.protobuf": "\x12\x00", "0.init.protobuf": "\x1a\x00", "0.plan.protobuf": "\x22\x00", "0.graph.protobuf": "\x32\x00",
	} {
		e.Must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	// The first push creates the template, and the second updates it.
	for range 2 {
		_, err := e.Run("", "env", "CODER_CONFIG_DIR="+e.TempDir(), "CODER_URL="+e.coder.CoderURL, "CODER_SESSION_TOKEN="+token,
			"timeout", "60", "coder", "templates", "push", "pushed", "--directory", dir, "--test.provisioner", "echo", "--ignore-lockfile", "--yes")
		e.Must(err)
	}
}

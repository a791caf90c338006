package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/issuer"
)

// These run what docs/exchange.md tells a job to run. Neither GitHub nor GitLab can be had, so the tests play their runners.

const exchangeGuide = "docs/exchange.md"

// policyOfGuide applies the page's TokenExchange, with another trust if there is one. Its config publishes Coder's URL.
func policyOfGuide(w *harness.World, db *harness.Database, trust string) *policy {
	listIssuers(w)
	w.PointAt(db.URL)
	w.Config(func(c *v1alpha1.ProviderConfig) { c.Spec.URL = v1alpha1.URL(db.CoderURL) })
	manifest := w.CodeBlock(exchangeGuide, "## 2. Say who gets tokens", "yaml")
	if trust != "" {
		before, _, _ := strings.Cut(manifest, "  trust:")
		manifest = before + "  " + strings.ReplaceAll(trust, "\n", "\n  ")
	}
	here := strings.NewReplacer("namespace: coder\n", "namespace: "+w.Namespace+"\n", "name: coder}", "name: "+harness.ConfigName+"}", "name: template-ci", "name: "+w.User())
	w.Must(w.Apply(here.Replace(manifest)))
	p := &policy{World: w, exchange: harness.Get[v1alpha1.TokenExchange](w, "templates")}
	p.await(xpv2.ReasonAvailable)
	return p
}

// runAction runs the action's one step as a runner would. It returns what that prints, and the variables that it exports.
func runAction(w *harness.World, job issuer.Claims, inputs map[string]string, variables ...string) (output, exported string, err error) {
	return runActionFor(w, func() issuer.Claims { return job }, inputs, variables...)
}

// runActionFor asks nextJob for the claims of each identity token.
func runActionFor(w *harness.World, nextJob func() issuer.Claims, inputs map[string]string, variables ...string) (output, exported string, err error) {
	var action struct {
		Runs struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	w.Must(yaml.Unmarshal([]byte(w.ReadFile("actions/token/action.yml")), &action))
	var hasFailed atomic.Bool
	runner := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, req *http.Request) {
		if !hasFailed.Swap(true) {
			// A proxy's page must not end up in the answer that follows.
			answer.WriteHeader(http.StatusBadGateway)
			_, _ = io.WriteString(answer, "no healthy upstream")
		} else if req.Header.Get("Authorization") == "Bearer of-the-job" && req.FormValue("api-version") == "2.0" {
			_ = json.NewEncoder(answer).Encode(map[string]string{"value": issuers.github.Token(req.FormValue("audience"), nextJob())})
		}
	}))
	defer runner.Close()

	file, step := filepath.Join(w.TempDir(), "env"), action.Runs.Steps[0]
	args := []string{
		"GITHUB_ENV=" + file, "GITHUB_ACTION_PATH=" + harness.Path("actions/token"),
		"ACTIONS_ID_TOKEN_REQUEST_URL=" + runner.URL + "/?api-version=2.0", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=of-the-job",
	}
	for name, expression := range step.Env {
		args = append(args, name+"="+inputs[strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")])
	}
	output, err = w.Run("", "env", append(append(args, variables...), "bash", "-c", step.Run)...)
	// A step that fails exports nothing.
	text, _ := os.ReadFile(file)
	return output, string(text), err
}

func TestTheGitHubAction(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	p := policyOfGuide(w, db, "")
	inputs := map[string]string{"audience": p.exchange.Status.Audience + "\n"}
	output, exported, err := runAction(w, issuer.GitHubJob, inputs)
	_, token, _ := strings.Cut(strings.TrimSpace(exported), "CODER_SESSION_TOKEN=")
	leaks.addToken(token)
	w.Must(errors.Join(err, harness.Equal("the variables", harness.Redact(exported), harness.Redact("CODER_URL="+db.CoderURL+"\nCODER_SESSION_TOKEN="+token+"\n")), db.Accepts(token)))
	unmasked := regexp.MustCompile(`(?m)^::add-mask::.*\n`).ReplaceAllString(output, "")
	w.Must(errors.Join(harness.Expect(strings.Contains(output, "::add-mask::"+token+"\n"), "the token is not masked, want it to be"),
		harness.Expect(regexp.MustCompile(`^Got a token for \S+, which lives for \d+ seconds.\n$`).MatchString(unmasked), "it prints %q, want one line with no token", harness.Redact(unmasked))))

	for says, run := range map[string]func() (string, string, error){
		"claim ref, which is 'refs/heads/try'": func() (string, string, error) {
			return runAction(w, issuer.GitHubJob.With(issuer.Claims{"ref": "refs/heads/try"}), inputs)
		},
		"id-token: write": func() (string, string, error) {
			return runAction(w, issuer.GitHubJob, inputs, "ACTIONS_ID_TOKEN_REQUEST_URL=")
		},
		"must be the status.audience": func() (string, string, error) {
			return runAction(w, issuer.GitHubJob, map[string]string{"audience": "$(ci)"})
		},
	} {
		output, exported, err := run()
		w.Must(errors.Join(harness.Expect(err != nil, "the step passed, want it to fail with %q", says), harness.Contains("its output", output, says), harness.Equal("the variables", exported, "")))
	}
}

func TestTheGitHubActionTriesANewIdentityAfterARefusal(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	p := policyOfGuide(w, db, "")
	var hasRefused atomic.Bool
	jobs := func() issuer.Claims {
		if hasRefused.Swap(true) {
			return issuer.GitHubJob
		}
		return issuer.GitHubJob.With(issuer.Claims{"iat": time.Now().AddDate(0, 0, -2).Unix()})
	}
	output, exported, err := runActionFor(w, jobs, map[string]string{"audience": p.exchange.Status.Audience})
	_, token, _ := strings.Cut(strings.TrimSpace(exported), "CODER_SESSION_TOKEN=")
	leaks.addToken(token)
	w.Must(errors.Join(err, db.Accepts(token), harness.Expect(strings.Contains(output, "::warning::"), "the action does not warn of the refusal, want it to")))
}

func TestTheGitHubActionAndItsWorkflowPassTheirLinters(t *testing.T) {
	w := parallelWorld(t)
	// actionlint reads an action only if it is in the workflow's own repository.
	dir := t.TempDir()
	workflow := regexp.MustCompile(`uses: \S+/actions/token@\S+`).ReplaceAllString(w.CodeBlock(exchangeGuide, "### GitHub Actions", "yaml"), "uses: ./actions/token")
	file := filepath.Join(dir, ".github/workflows/templates.yaml")
	w.Must(errors.Join(
		harness.Contains("the workflow", workflow, "./actions/token"), os.CopyFS(filepath.Join(dir, "actions"), os.DirFS(harness.Path("actions"))),
		os.Mkdir(filepath.Join(dir, ".git"), 0o755), os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(workflow), 0o600)))
	for _, command := range [][]string{{"actionlint", file}, {"shellcheck", harness.Path("actions/token/trade.sh")}} {
		if out, err := w.Run("", command[0], command[1:]...); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	}
}

func TestTheGitLabSnippet(t *testing.T) {
	w := parallelWorld(t)
	listIssuers(w)
	db := w.A()
	p := policyOfGuide(w, db, strings.Replace(w.CodeBlock(exchangeGuide, "### GitLab CI", "yaml"), "https://gitlab.com", issuers.gitlab.Name, 1))

	var pipeline map[string]struct {
		Variables map[string]string
		IDTokens  map[string]struct{ Aud string } `json:"id_tokens"`
		Script    []string
	}
	here := strings.NewReplacer("https://exchange.example.org/coder/templates", p.audience(), "https://exchange.example.org", harness.Getenv("EXCHANGE_URL"),
		"https://coder.example.org", db.CoderURL, "coder templates push --yes", "coder whoami")
	w.Must(yaml.Unmarshal([]byte(here.Replace(w.CodeBlock(exchangeGuide, "In `.gitlab-ci.yml`", "yaml"))), &pipeline))
	job := pipeline["push-template"]
	run := func(claims issuer.Claims) (string, error) {
		args := []string{"--chdir", t.TempDir(), "CODER_CONFIG_DIR=" + t.TempDir()}
		for name, value := range job.Variables {
			args = append(args, name+"="+value)
		}
		for name, token := range job.IDTokens {
			args = append(args, name+"="+issuers.gitlab.Token(os.Expand(token.Aud, func(name string) string { return job.Variables[name] }), claims))
		}
		return w.Run("", "env", append(args, "sh", "-ec", strings.Join(job.Script, "\n"))...)
	}

	output, err := run(issuer.GitLabJob)
	w.Must(errors.Join(err, harness.Contains("the job's output", output, w.User()), harness.Equal("the output without tokens", harness.Redact(output), output)))
	_, err = run(issuer.GitLabJob.With(issuer.Claims{"ref_protected": "false"}))
	w.Must(harness.Expect(err != nil && strings.Contains(err.Error(), "claim ref_protected"), "an unprotected branch gets %v, want the refusal", err))
}

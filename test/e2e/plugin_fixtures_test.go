package e2e

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The exit codes in docs/plugin.md.
const (
	exitDone        = 0
	exitFailed      = 1
	exitIncomplete  = 3
	exitUnknown     = 4
	exitUnconfirmed = 5
)

// A pluginRun is what one command has printed.
type pluginRun struct {
	w              *harness.World
	args           []string
	stdout, stderr string
	code           int
}

// runPlugin runs the plugin through kubectl.
func runPlugin(w *harness.World, stdin string, args ...string) pluginRun {
	w.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(w.Context(), "kubectl", append([]string{"coder-token"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.Fatal(err)
	}
	return pluginRun{w: w, args: args, stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

// inNamespace is runPlugin in the World's namespace, with no input.
func inNamespace(w *harness.World, args ...string) pluginRun {
	w.Helper()
	return runPlugin(w, "", append(args, "--namespace", w.Namespace)...)
}

// check returns an error unless the run has an exit code, and has printed some phrases.
func (r pluginRun) check(code int, phrases ...string) error {
	missing := slices.DeleteFunc(slices.Clone(phrases), func(phrase string) bool { return strings.Contains(r.stdout+r.stderr, phrase) })
	return harness.Expect(r.code == code && len(missing) == 0, "%v has the exit code %d, want %d; it lacks %q in:\n%s%s", r.args, r.code, code, missing, r.stdout, r.stderr)
}

func (r pluginRun) expect(code int, phrases ...string) pluginRun {
	r.w.Helper()
	r.w.Must(r.check(code, phrases...))
	return r
}

func (r pluginRun) lacks(text string) error {
	return harness.Expect(!strings.Contains(r.stdout+r.stderr, text), "%v prints %q:\n%s%s", r.args, text, r.stdout, r.stderr)
}

// awaitPlugin repeats a command in the World's namespace until the statuses that it reads have caught up.
func awaitPlugin(w *harness.World, args string, code int, phrases ...string) (run pluginRun) {
	w.Helper()
	w.Within(configPollWait, "the plugin says so", func() error {
		run = inNamespace(w, strings.Fields(args)...)
		return run.check(code, phrases...)
	})
	return run
}

// nameOf returns how the plugin names a subject.
func nameOf(s *subject) string {
	if s.plane != nil {
		return "controlplane/" + s.plane.Name
	}
	return "operatortoken/" + s.lone.Name
}

// A recorder stands between the plugin and the API server.
type recorder struct {
	url string

	mu       sync.Mutex
	requests []string
}

// newRecorder also sets the server's clock back by some time, as the plugin sees it.
func newRecorder(w *harness.World, lag time.Duration) *recorder {
	w.Helper()
	settings := harness.RESTConfig()
	transport, transportErr := rest.TransportFor(settings)
	target, urlErr := url.Parse(settings.Host)
	w.Must(errors.Join(transportErr, urlErr))
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = transport
	proxy.ModifyResponse = func(resp *http.Response) error {
		resp.Header.Set("Date", time.Now().Add(-lag).UTC().Format(http.TimeFormat))
		return nil
	}

	r := &recorder{}
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, req *http.Request) {
		whole, _ := httputil.DumpRequest(req, true) // A body that cannot be read fails in the proxy too.
		r.mu.Lock()
		r.requests = append(r.requests, string(whole))
		r.mu.Unlock()
		proxy.ServeHTTP(answer, req)
	}))
	w.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *recorder) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// newViewer returns the flag for a user who has Kubernetes' role view in the World's namespace.
func newViewer(w *harness.World) string {
	w.Helper()
	w.Create(&rbacv1.RoleBinding{
		ObjectMeta: w.Meta("viewer"),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: w.User()}},
	})
	return "--as=" + w.User()
}

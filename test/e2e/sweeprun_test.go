package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A step is one Kubernetes write or SQL commit, told from others by what is the
// same in every run.
type step struct {
	// author is "provider" or "crossplane".
	author, write string
	// nth counts the equal writes up to this one.
	nth int
}

func (s step) String() string { return fmt.Sprintf("%s %s %d", s.author, s.write, s.nth) }

// A run is one flow with at most one fault.
type run struct {
	*subject

	w        *harness.World
	a, b     *harness.Database
	toA, toB *harness.Proxy

	point     faultPoint
	reached   func()
	restarted atomic.Bool
	deleting  atomic.Bool
	// held is a token of A that must stay valid.
	held atomic.Pointer[string]

	mu     sync.Mutex
	steps  []step
	struck bool
	// last has the last write to each object, and records the names of the run's records.
	last    map[string]string
	records map[string]bool
	active  bool
	checked int
}

func newRun(t *testing.T, point faultPoint) *run {
	w := harness.New(t)
	r := &run{w: w, a: w.A(), b: w.B(), point: point, last: map[string]string{}, records: map[string]bool{}}
	r.toA, r.toB = w.Proxy(r.a), w.Proxy(r.b)
	checkHistory(w)
	harness.Tap(t, r.onRequest)
	r.toA.Intercept(r.onStatement)
	r.toB.Intercept(r.onStatement)
	return r
}

func (r *run) prepare(create func(*harness.World, *harness.Database, string, func(*settings)) *subject) string {
	r.subject = create(r.w, r.a, r.toA.URL, withOverlap(shortOverlap))
	token := r.await("")
	// The checks use the token. That shows in status a poll later, and is no step of a flow.
	r.use(token)
	return token
}

func (r *run) holdAndWatch(token string) (release func()) {
	letGo := r.hold(token)
	r.held.Store(&token)
	return func() {
		r.outlivesOverlap(r.a, token)
		r.held.Store(nil)
		letGo()
	}
}

func (r *run) record(act func()) {
	setActive := func(on bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.active = on
	}
	setActive(true)
	defer setActive(false)
	act()
	r.w.Must(r.promises())
}

var (
	// These differ between writes that say the same.
	incidental = regexp.MustCompile(`"(resourceVersion|lastTransitionTime|time)":"[^"]*"|"(observedGeneration|generation)":\d+|"managedFields":\[.*?\}\],`)
	recordName = regexp.MustCompile(`coder-revocation-[-0-9a-f]{36}`)
)

func (r *run) onRequest(req harness.Request, forward func() int) *kerrors.StatusError {
	r.mu.Lock()
	if isRecordOf(r.w, req) {
		r.records[recordName.FindString(string(req.Body))] = true
		req.Resource = "record"
	} else if r.records[req.Name] {
		req.Resource = "record"
	}
	r.mu.Unlock()
	if !req.Writes() || req.Resource == "events" || req.Namespace != r.w.Namespace && req.Resource != "record" {
		return nil
	}

	author, content := "provider", ""
	if !req.FromProvider {
		// Crossplane applies everything in every pass. A repeat is no step.
		author, content = "crossplane", incidental.ReplaceAllString(string(req.Body), "")
	}
	fault := r.judge(author, req.Method+" "+strings.ReplaceAll(req.Resource, "/", " "), req.Name, content)
	if fault != harness.Refuse {
		forward()
		r.check(req.Method + " " + req.Resource)
	}
	if fault != harness.Pass {
		return serverError()
	}
	return nil
}

func (r *run) onStatement(sql string) harness.Fault {
	if strings.HasPrefix(sql, "BEGIN") {
		// This is the first chance to look after the last commit.
		r.check("a commit")
	}
	if !strings.HasPrefix(sql, "COMMIT ") {
		return harness.Pass
	}
	return r.judge("provider", sql, "", "")
}

// judge notes a write, and says what becomes of it.
func (r *run) judge(author, write, name, content string) harness.Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.struck && author == r.point.step.author && !r.restarted.Load() {
		return harness.Refuse
	}
	repeat := content != "" && r.last[write+name] == content
	// Crossplane applies no status in a deletion. That is a pass from before it, which may be under way at any time.
	isLeftOver := r.point.flow == "delete" && author == "crossplane" && write == "PATCH controlplanes status"
	if r.last[write+name] = content; repeat || isLeftOver || !r.active {
		return harness.Pass
	}
	s := step{author: author, write: write, nth: 1}
	for slices.Contains(r.steps, s) {
		s.nth++
	}
	if r.steps = append(r.steps, s); s != r.point.step {
		return harness.Pass
	}
	r.struck = true
	r.reached()
	return r.point.fault
}

func (r *run) check(after string) {
	r.mu.Lock()
	// Each write is looked after once, so a look that finds none new is skipped.
	due := r.active && r.checked < len(r.steps)
	r.checked = len(r.steps)
	r.mu.Unlock()
	if !due {
		return
	}
	if err := r.promises(); err != nil {
		r.w.Errorf("after %s: %v", after, err)
	}
}

// promises checks what must hold after every step: each published token and the
// held one work, as far as Coder is concerned.
func (r *run) promises() error {
	if held := r.held.Load(); held != nil {
		if err := r.a.Accepts(*held); err != nil && r.held.Load() != nil {
			return fmt.Errorf("the held token: %w", err)
		}
	}
	var published corev1.SecretList
	err := harness.Kube().List(r.w.Context(), &published, client.InNamespace(r.w.Namespace), client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RolePublished})
	for _, s := range published.Items {
		db, token := r.a, string(s.Data[v1alpha1.KeyToken])
		if string(s.Data[v1alpha1.KeyDeploymentID]) == r.b.DeploymentID {
			db = r.b
		}
		if refusal := db.Accepts(token); refusal != nil && !r.deleting.Load() {
			// It may have been replaced and revoked since it was read.
			if now, _ := r.w.ReadToken(s.Name); now == token {
				err = errors.Join(err, fmt.Errorf("the token in Secret %s: %w", s.Name, refusal))
			}
		}
	}
	return err
}

package e2e

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// What the tests of rotation, moves and deletion share.

const (
	tokenName = "token"
	// shortOverlap keeps tests quick.
	shortOverlap = v1alpha1.Duration("1s")
)

func parallelWorld(t *testing.T) *harness.World {
	t.Parallel()
	return harness.New(t)
}

// A subject is a lone OperatorToken or a ControlPlane, which make the same promises.
type subject struct {
	*harness.World

	db *harness.Database
	// Only one of these is set.
	lone  *v1alpha1.OperatorToken
	plane *controlplane.ControlPlane
}

type settings = v1alpha1.TokenSettings

func withOverlap(d v1alpha1.Duration) func(*settings) { return func(s *settings) { s.Overlap = d } }

func newLone(w *harness.World, db *harness.Database, url string, edit func(*settings)) *subject {
	w.PointAt(url)
	w.Config()
	return &subject{World: w, db: db, lone: w.Token(tokenName, func(t *v1alpha1.OperatorToken) { edit(&t.Spec.ForProvider.TokenSettings) })}
}

func newPlane(w *harness.World, db *harness.Database, url string, edit func(*settings)) *subject {
	w.PointAt(url)
	return &subject{World: w, db: db, plane: w.Plane(func(cp *controlplane.ControlPlane) { edit(&cp.Spec.OperatorAccess.Token) })}
}

// forBothKinds runs a test on Coder A, once for each kind of subject.
func forBothKinds(t *testing.T, edit func(*settings), test func(s *subject)) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db := w.A()
		test(create(db, db.URL, edit))
	})
}

type newSubject func(db *harness.Database, url string, edit func(*settings)) *subject

// forBothKindsAlone is forBothKinds for a test that prepares its World, and then creates its subject.
func forBothKindsAlone(t *testing.T, test func(w *harness.World, create newSubject)) {
	t.Parallel()
	kinds := map[string]func(*harness.World, *harness.Database, string, func(*settings)) *subject{"OperatorToken": newLone, "ControlPlane": newPlane}
	for name, create := range kinds {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			test(w, func(db *harness.Database, url string, edit func(*settings)) *subject { return create(w, db, url, edit) })
		})
	}
}

func (s *subject) object() client.Object {
	if s.lone != nil {
		return s.lone
	}
	return s.plane
}

func (s *subject) secretName() string {
	if s.lone != nil {
		return string(s.lone.Spec.WriteConnectionSecretToRef.Name)
	}
	return cmp.Or(string(s.plane.Spec.OperatorAccess.GeneratedTokenSecretName), harness.PlaneSecret)
}

func (s *subject) secret() *corev1.Secret { return harness.Get[corev1.Secret](s.World, s.secretName()) }

// await returns the published token once it is another than not.
func (s *subject) await(not string) string {
	s.Helper()
	if s.lone != nil {
		return s.AwaitToken(s.lone, not)
	}
	s.AwaitPlane(s.plane, s.db, not)
	// The provider adds this condition a moment later, which is the last write of a creation.
	s.Eventually("the ControlPlane has the condition Healthy", func() error {
		healthy := s.healthy()
		return harness.Expect(healthy.Status != corev1.ConditionUnknown, "got %+v, want True or False", healthy)
	})
	return s.AwaitPlane(s.plane, s.db, not)
}

// healthy returns the condition Healthy of the resource that the user wrote.
func (s *subject) healthy() xpv2.Condition {
	s.Helper()
	if s.lone != nil {
		return harness.Get[v1alpha1.OperatorToken](s.World, s.lone.Name).GetCondition(v1alpha1.TypeHealthy)
	}
	return harness.Get[controlplane.ControlPlane](s.World, s.plane.Name).Status.GetCondition(v1alpha1.TypeHealthy)
}

// awaitHealthy waits until that condition has a reason, and some words in its message.
func (s *subject) awaitHealthy(want xpv2.ConditionReason, saying string) {
	s.Helper()
	s.Eventually("Healthy gives its reason", func() error {
		c := s.healthy()
		return errors.Join(harness.HasReason(c, want), harness.Expect(strings.Contains(c.Message, saying), "it says %q, want %q in it", c.Message, saying))
	})
}

func (s *subject) change(edit func(*settings)) {
	s.Helper()
	if s.lone != nil {
		harness.Change(s.World, s.lone, func() { edit(&s.lone.Spec.ForProvider.TokenSettings) })
		return
	}
	harness.Change(s.World, s.plane, func() { edit(&s.plane.Spec.OperatorAccess.Token) })
}

func (s *subject) rotate(old string) string {
	s.Helper()
	s.change(func(t *settings) { t.RotateAt = harness.Now() })
	return s.await(old)
}

func (s *subject) rename(name v1alpha1.ObjectName) {
	s.Helper()
	if s.lone != nil {
		harness.Change(s.World, s.lone, func() { s.lone.Spec.WriteConnectionSecretToRef.Name = name })
		return
	}
	harness.Change(s.World, s.plane, func() { s.plane.Spec.OperatorAccess.GeneratedTokenSecretName = name })
}

// moveTo points a ControlPlane at another deployment, and returns its token there.
func (s *subject) moveTo(db *harness.Database) string {
	s.Helper()
	s.db = db
	s.PointAt(db.URL)
	return s.await("")
}

// resourceIn returns the OperatorToken of a deployment. It is empty if there is none.
func (s *subject) resourceIn(db *harness.Database) *v1alpha1.OperatorToken {
	for _, t := range s.Tokens() {
		if t.Status.AtProvider.DeploymentID == db.DeploymentID {
			return &t
		}
	}
	return &v1alpha1.OperatorToken{}
}

func (s *subject) resource() *v1alpha1.OperatorToken { return s.resourceIn(s.db) }

// hold holds a token as another operator would, until release is called.
func (s *subject) hold(token string) (release func()) {
	s.Helper()
	return s.Hold(s.resource().Name, token)
}

// staysValid checks that a token works after the provider has reconciled its resource.
func (s *subject) staysValid(db *harness.Database, token string) {
	s.Helper()
	s.AwaitReconcile(s.awaitResourceIn(db))
	s.Must(db.Accepts(token))
}

// outlivesOverlap checks that a token works after the provider has seen its overlap end.
func (s *subject) outlivesOverlap(db *harness.Database, token string) {
	s.Helper()
	s.AwaitOverlapEnd(s.awaitResourceIn(db), token)
	s.Must(db.Accepts(token))
}

func (s *subject) awaitResourceIn(db *harness.Database) (t *v1alpha1.OperatorToken) {
	s.Helper()
	s.Eventually("an OperatorToken reports on "+db.Name, func() error {
		t = s.resourceIn(db)
		var deployments []string
		for _, other := range s.Tokens() {
			deployments = append(deployments, other.Status.AtProvider.DeploymentID)
		}
		return harness.Expect(t.UID != "", "the OperatorTokens report on the deployments %q, want %s among them", deployments, db.DeploymentID)
	})
	return t
}

// awaitReconcileAfter waits for a reconcile after a rotateAt or revokeAt has come due.
func (s *subject) awaitReconcileAfter(at v1alpha1.Time) {
	s.Helper()
	second, err := at.Parse()
	s.Must(err)
	s.AwaitTime(second.Add(time.Second))
	s.AwaitReconcile(s.resource())
}

// settlesOn waits until one row is left, and checks that it works.
func (s *subject) settlesOn(token string) {
	s.Helper()
	s.Eventually("one row is left", func() error { return s.db.HasOnly(token) })
	s.Must(s.db.Accepts(token))
}

// databases returns the state of each database that a ControlPlane lists.
func (s *subject) databases() map[string]controlplane.DatabaseStatus {
	s.Must(harness.Refresh(s.World, s.plane))
	listed := map[string]controlplane.DatabaseStatus{}
	for _, db := range s.plane.Status.Databases {
		listed[db.DeploymentID] = db
	}
	return listed
}

func (s *subject) awaitState(db *harness.Database, state controlplane.DatabaseState, saying string) {
	s.Helper()
	s.Eventually("the ControlPlane reports on "+db.Name, func() error {
		got := s.databases()[db.DeploymentID]
		return harness.Expect(got.State == state && strings.Contains(got.Message, saying), "got %+v, want %q saying %q", got, state, saying)
	})
}

func serverError() *kerrors.StatusError {
	return kerrors.NewInternalError(errors.New("injected fault"))
}

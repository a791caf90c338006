package e2e

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAControlPlanesTokenIsInTwoSecrets(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	s.AwaitReconcile(s.resource())
	var list corev1.SecretList
	w.List(&list, client.MatchingLabels{v1alpha1.LabelTokenID: harness.ID(token)})
	w.Must(harness.Equal("Secrets", len(list.Items), 2))
}

func TestAPausedControlPlanesSecretIsRenewedAndRepaired(t *testing.T) {
	renewsAndRepairsDuring(parallelWorld(t), func(s *subject) {
		s.pausePlane()
		s.Cleanup(s.resumePlane)
	})
}

func TestAControlPlanesSecretIsRenewedAndRepairedWithoutCrossplane(t *testing.T) {
	renewsAndRepairsDuring(parallelWorld(t), func(s *subject) {
		harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
			if !r.FromProvider && r.Namespace == s.Namespace {
				return serverError()
			}
			return nil
		})
	})
}

// It is not parallel, since the function serves every test.
func TestAControlPlanesSecretIsRenewedAndRepairedWithoutTheFunction(t *testing.T) {
	renewsAndRepairsDuring(harness.New(t), func(s *subject) {
		function := harness.PID("FUNCTION")
		s.Must(syscall.Kill(function, syscall.SIGSTOP))
		s.Cleanup(func() { s.Must(syscall.Kill(function, syscall.SIGCONT)) })
	})
}

// renewsAndRepairsDuring checks a ControlPlane's Secret during an outage, which
// lasts until the test ends.
func renewsAndRepairsDuring(w *harness.World, beginOutage func(*subject)) {
	db := w.A()
	s := newPlane(w, db, db.URL, func(t *settings) { t.Duration, t.RenewBefore, t.Overlap = "30s", "20s", shortOverlap })
	s.await("")
	beginOutage(s)

	old := w.Published(harness.PlaneSecret)
	hasOnlyRenewedToken := func() error {
		token := w.Published(harness.PlaneSecret)
		return errors.Join(harness.OtherToken(token, old), db.HasOnly(token), db.Accepts(token))
	}
	w.Eventually("the token is renewed", hasOnlyRenewedToken)
	w.Delete(s.secret())
	w.Eventually("the Secret is back", hasOnlyRenewedToken)
}

// replace stores a spec as `kubectl replace` does. That empties spec.crossplane, where
// Crossplane keeps its references to what it has composed.
func (s *subject) replace(edit func(*controlplane.OperatorAccess)) {
	s.Helper()
	s.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		s.Must(harness.Refresh(s.World, s.plane))
		edit(&s.plane.Spec.OperatorAccess)
		return harness.Kube().Update(s.Context(), s.plane)
	}))
}

func TestNothingIsForgottenWhenTheManifestIsReplaced(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	s.await("")
	token, uid := s.moveTo(b), s.secret().UID
	s.Deployment("app")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, token)
	selector, _ := harness.PodTemplate("job")
	ofPods := s.consumeBy("jobs", v1alpha1.WorkloadReference{PodSelector: selector})

	s.replace(func(access *controlplane.OperatorAccess) { access.Consumers = nil })
	w.Eventually("the consumers are collected", func() error { return errors.Join(w.Gone(c), w.Gone(ofPods)) })
	w.Must(errors.Join(harness.SameToken(s.await(""), token), harness.Equal("the Secret's UID", s.secret().UID, uid)))

	s.replace(func(access *controlplane.OperatorAccess) { access.Disabled = true })
	w.Eventually("everything is revoked", func() error {
		return errors.Join(w.NoTokenLeft(), harness.Equal("publications", len(w.Publications()), 0))
	})
}

func planeUsing(w *harness.World, kind, name string) *controlplane.ControlPlane {
	return w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.Database, cp.Spec.ProviderConfigRef = v1alpha1.Database{}, &v1alpha1.ConfigReference{Kind: kind, Name: v1alpha1.ObjectName(name)}
		cp.Spec.OperatorAccess.Token.Overlap = shortOverlap
	})
}

func TestATeamWithAGrantFollowsAMove(t *testing.T) {
	platform, team := parallelWorld(t), harness.New(t)
	a, b := team.A(), team.B()
	platform.PointAt(a.URL)
	config := platform.ClusterConfig(grantsFor(team, harness.Owner(team.User())))
	checkHistory(team)
	cp := planeUsing(team, v1alpha1.ClusterProviderConfigKind, config.Name)
	old := team.AwaitPlane(cp, a, "")

	platform.PointAt(b.URL)
	token := team.AwaitPlane(cp, b, old)
	team.Eventually("only the new token is left", func() error { return errors.Join(a.HasOnly(), b.HasOnly(token), b.Accepts(token)) })
	team.Must(team.Gone(&v1alpha1.ProviderConfig{ObjectMeta: team.Meta(harness.PlaneName)}))
}

func TestAControlPlaneGetsNoMoreThanItsGrant(t *testing.T) {
	platform, team := parallelWorld(t), harness.New(t)
	a, b := team.A(), team.B()
	platform.PointAt(a.URL)
	config := platform.ClusterConfig(grantsFor(team, &v1alpha1.User{Name: team.User(), Roles: []string{"auditor"}}))
	awaitConfigOn := func(db *harness.Database) {
		platform.Eventually("the config has found "+db.Name, func() error {
			return errors.Join(harness.Refresh(platform, config), harness.Equal("deployment", config.Status.DeploymentID, db.DeploymentID))
		})
	}
	awaitConfigOn(a)
	cp := planeUsing(team, v1alpha1.ClusterProviderConfigKind, config.Name)
	knowsNothingOf := func(db *harness.Database) error {
		visible := team.Kubectl("get", "controlplanes,operatortokens,tokenpublications,secrets,events", "--output", "yaml")
		return harness.Expect(!strings.Contains(visible, db.DeploymentID), "the namespace has learned the ID of %s", db.Name)
	}
	// It asks for an owner.
	team.AwaitPlaneReason(cp, v1alpha1.ReasonNotGranted)
	team.Must(errors.Join(knowsNothingOf(a), team.NoTokenLeft()))

	harness.Change(team, cp, func() { cp.Spec.OperatorAccess.Token.User.Roles = []string{"auditor"} })
	team.Must(a.Accepts(team.AwaitPlane(cp, a, "")))

	grantsSet(platform, config)
	team.AwaitPlaneReason(cp, v1alpha1.ReasonNotGranted)
	team.Eventually("the token and its Secret are gone", func() error {
		return errors.Join(a.HasOnly(), team.Gone(&corev1.Secret{ObjectMeta: team.Meta(harness.PlaneSecret)}))
	})
	platform.PointAt(b.URL)
	awaitConfigOn(b)
	// A new consumer shows that Crossplane has made a pass since then.
	(&subject{World: team, plane: cp}).consume("Deployment", "app")
	team.Must(errors.Join(knowsNothingOf(b), b.HasOnly()))
}

func TestAControlPlaneMayChangeToAnExistingConfig(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	harness.Change(w, s.plane, func() {
		s.plane.Spec.Database, s.plane.Spec.ProviderConfigRef = v1alpha1.Database{}, &v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: harness.ConfigName}
	})
	w.AwaitPlaneReason(s.plane, v1alpha1.ReasonConfigNotFound)
	w.Config()
	w.Must(harness.SameToken(s.await(""), token))
	w.Eventually("its own config is collected", func() error { return w.Gone(&v1alpha1.ProviderConfig{ObjectMeta: w.Meta(harness.PlaneName)}) })
}

// An admission policy or a later step of the pipeline may add to the config, and so may a
// person who follows the advice of RevocationPending. Crossplane does not remove that.
func TestAnAdditionToTheComposedConfigDoesNotStopAMove(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	s.await("")
	config := harness.Get[v1alpha1.ProviderConfig](w, harness.PlaneName)
	added := &v1alpha1.Addresses{"gone.example.org:5432/coder"}
	harness.Change(w, config, func() { config.Spec.Database.RetiredAddresses = added })

	s.settlesOn(s.moveTo(b))
	w.Must(errors.Join(harness.Refresh(w, config), harness.Equal("retiredAddresses", config.Spec.Database.RetiredAddresses, added)))
}

package upgrade

import (
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// state is what an upgrade must not change.
type state struct {
	// Rows has the IDs of the tokens in each database.
	Rows map[string][]string
	// UIDs and TokenIDs are those of each Secret that readers use or hold.
	UIDs     map[string]types.UID
	TokenIDs map[string]string
	// PlaneReady is the ControlPlane's operatorAccessReady, if there is one.
	PlaneReady bool
	// Generations has that of each Deployment. A rollout would raise it.
	Generations map[string]int64
}

func (s *situation) state() state {
	now := state{Rows: map[string][]string{}, UIDs: map[string]types.UID{}, TokenIDs: map[string]string{}, Generations: map[string]int64{}}
	for _, db := range s.inUse {
		now.Rows[db.Name] = db.Rows()
	}
	var list corev1.SecretList
	s.List(&list, client.HasLabels{v1alpha1.LabelRole})
	for _, secret := range list.Items {
		if secret.Labels[v1alpha1.LabelRole] == v1alpha1.RoleToken || slices.Contains(s.published, secret.Name) {
			now.UIDs[secret.Name], now.TokenIDs[secret.Name] = secret.UID, secret.Labels[v1alpha1.LabelTokenID]
		}
	}
	now.PlaneReady = harness.Get[controlplane.ControlPlane](s.World, harness.PlaneName).Status.OperatorAccessReady
	var deployments appsv1.DeploymentList
	s.List(&deployments)
	for _, d := range deployments.Items {
		now.Generations[d.Name] = d.Generation
	}
	return now
}

// useTokens calls Coder with each token that a reader has kept.
func (s *situation) useTokens() error {
	var errs []error
	for token, db := range s.inUse {
		errs = append(errs, db.Accepts(token))
	}
	return errors.Join(errs...)
}

// readSecrets reads each published Secret, as a pod that starts would.
func (s *situation) readSecrets() error {
	var errs []error
	for _, name := range s.published {
		secret := &corev1.Secret{ObjectMeta: s.Meta(name)}
		err := harness.Refresh(s.World, secret)
		token := string(secret.Data[v1alpha1.KeyToken])
		errs = append(errs, err, harness.Expect(s.inUse[token] != nil, "Secret %s has the token %q, want one from before the upgrade", name, harness.ID(token)))
		for key, want := range s.keys {
			errs = append(errs, harness.Equal("the key "+key+" of Secret "+name, string(secret.Data[key]), want))
		}
	}
	return errors.Join(errs...)
}

// awaitProvider waits until the running provider has metrics for each OperatorToken,
// which shows that this process has reconciled it.
func (s *situation) awaitProvider() {
	s.Helper()
	s.Eventually("the provider has reconciled every OperatorToken", func() error {
		m, err := harness.Scrape("PROVIDER")
		_, series := m.Sum("provider_coder_token_revocations_pending", `"`+s.Namespace+`"`)
		return errors.Join(err, harness.Equal("series", series, len(s.Tokens())))
	})
}

// awaitCrossplane waits until Crossplane has run the function after a change to the
// situation's ControlPlane, if it has one.
func (s *situation) awaitCrossplane() {
	s.Helper()
	if s.plane == nil {
		return
	}
	answers := func() float64 {
		m, err := harness.Scrape("CROSSPLANE")
		s.Must(err)
		sum, _ := m.Sum("function_run_function_response_total", `grpc_code="OK"`)
		return sum
	}
	before := answers()
	s.Poke(s.plane)
	s.Eventually("the function has answered", func() error {
		now := answers()
		return harness.Expect(now > before, "Crossplane counts %v answers, want more than %v", now, before)
	})
}

// awaitSettled waits until the provider has acted on all that it found, and a ControlPlane's
// only published Secret is that of its TokenPublication.
func (s *situation) awaitSettled() {
	s.Helper()
	if s.plane != nil {
		s.Eventually("a TokenPublication has the Secret, and no OperatorToken has one of its own", func() error {
			var published corev1.SecretList
			s.List(&published, client.MatchingLabels{v1alpha1.LabelRole: v1alpha1.RolePublished})
			return errors.Join(s.checkController(v1alpha1.TokenPublicationKind), harness.Equal("published Secrets", len(published.Items), 1))
		})
	}
	for _, token := range s.Tokens() {
		s.AwaitReconcile(&token)
	}
}

// checkController returns an error unless a resource of this kind controls the ControlPlane's Secret.
func (s *situation) checkController(kind string) error {
	controller := metav1.GetControllerOf(harness.Get[corev1.Secret](s.World, harness.PlaneSecret))
	return harness.Expect(controller != nil && controller.Kind == kind, "the Secret's controller is %v, want a %s", controller, kind)
}

package function

import (
	"slices"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// Management policies without Delete spare tokens only when the ControlPlane itself is deleted.

var (
	everything    = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	withoutDelete = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate}
	observeOnly   = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve}
)

// A desiredToken is what is asked of an OperatorToken. It is zero if that is to be deleted.
type desiredToken struct {
	Policies v1alpha1.ManagementPolicies
	Retire   string
}

func (c *cluster) wantToken(when, id string, want desiredToken) {
	c.t.Helper()
	token := desiredAs[v1alpha1.OperatorToken](c.t, run(c.t, c.request()).GetDesired().GetResources()[tokenKeyPrefix+id])
	if diff := gocmp.Diff(want, desiredToken{token.Spec.ManagementPolicies, token.Annotations[v1alpha1.AnnotationRetire]}); diff != "" {
		c.t.Errorf("the OperatorToken for %s %s: -want +got:\n%s", id, when, diff)
	}
}

func newClusterWith(t *testing.T, policies v1alpha1.ManagementPolicies) *cluster {
	t.Helper()
	c := newCluster(t)
	c.xr.Spec.OperatorAccess.ManagementPolicies, c.token("a").Spec.ManagementPolicies = policies, policies
	return c
}

func TestDisablingDeletesAnOperatorTokenOnlyOnceThatRevokes(t *testing.T) {
	for name, policies := range map[string]v1alpha1.ManagementPolicies{"WithoutDelete": withoutDelete, "ObserveOnly": observeOnly, "Paused": {}} {
		t.Run(name, func(t *testing.T) {
			c := newClusterWith(t, policies)
			c.xr.Spec.OperatorAccess.Disabled = true
			c.wantToken("under its first policies", "a", desiredToken{everything, "true"})
			c.token("a").Spec.ManagementPolicies = everything
			c.wantToken("once it has Delete", "a", desiredToken{})
		})
	}
}

func TestEnablingAgainBeforeTheDeletionGivesThePoliciesBack(t *testing.T) {
	c := newClusterWith(t, withoutDelete)
	c.xr.Status.OperatorAccessReady = false
	c.token("a").Spec.ManagementPolicies, c.token("a").Annotations[v1alpha1.AnnotationRetire] = everything, "true"
	c.wantToken("that was about to go", "a", desiredToken{withoutDelete, "false"})
}

func TestAMoveRevokesWhateverThePolicies(t *testing.T) {
	for name, tc := range map[string]struct{ policies, whileRetiring v1alpha1.ManagementPolicies }{
		"WithoutDelete": {withoutDelete, withoutDelete},
		"ObserveOnly":   {observeOnly, everything},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusterWith(t, tc.policies)
			steps := stepsOfAMove
			goThrough := func(name string) {
				last := slices.IndexFunc(steps, func(s step) bool { return s.name == name })
				for _, s := range steps[:last+1] {
					s.change(c)
				}
				steps = steps[last+1:]
			}

			goThrough("b has minted")
			c.wantToken("before the switch", "a", desiredToken{tc.policies, "false"})
			goThrough("a is in its overlap")
			c.wantToken("in its overlap", "a", desiredToken{tc.whileRetiring, "true"})
			goThrough("a has given up its last token")
			c.wantToken("without a token", "a", desiredToken{everything, "true"})
			c.token("a").Spec.ManagementPolicies = everything
			c.wantToken("once it has Delete", "a", desiredToken{})
			c.wantToken("in the end", "b", desiredToken{tc.policies, "false"})
		})
	}
}

func TestDisablingPassesOnARevokeAtOfTheSameEdit(t *testing.T) {
	const revokeAt = "2029-01-01T00:00:00Z"
	c := newClusterWith(t, everything)
	c.xr.Spec.OperatorAccess.Disabled, c.xr.Spec.OperatorAccess.Token.RevokeAt = true, revokeAt
	c.wantToken("before it has revokeAt", "a", desiredToken{everything, "true"})
	c.token("a").Spec.ForProvider.RevokeAt = revokeAt
	c.wantToken("once it has revokeAt", "a", desiredToken{})
}

func TestRevokeAtIsNotConfirmedWhileTheConfigShowsAnOwedKey(t *testing.T) {
	through := metav1.NewTime(time.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC))
	for owed, want := range map[*problem.Problem]bool{nil: true, problem.New(problem.RevocationPending, "a server is down"): false} {
		c := newCluster(t)
		c.token("a").Status.AtProvider.RevokedThrough = &through
		c.config().Status.SetConditions(conditions.FromProblem(v1alpha1.TypeHealthy, owed))
		status := desiredAs[controlplane.ControlPlane](t, run(t, c.request()).GetDesired().GetComposite()).Status
		if got := status.RevokedThrough != nil; got != want {
			t.Errorf("with the config's problem %v, revokedThrough is %v, want it set: %t", owed, status.RevokedThrough, want)
		}
	}
}

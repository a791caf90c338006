package function

import (
	"slices"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

type step struct {
	name string
	// change is what the provider, or Crossplane, did after the step before.
	change func(c *cluster)
	want   outcome
}

func storeReady(ready bool) func(*cluster) {
	return func(c *cluster) { c.xr.Status.OperatorAccessReady = ready }
}

// stepsOfAMove go from "a" to "b". Each starts where the one before ended.
var stepsOfAMove = []step{
	{"at rest", func(*cluster) {},
		outcome{"Available", []string{"a"}, "a", "a"}},
	{"the config has found b", func(c *cluster) { c.configFinds("b") },
		outcome{"Moving", []string{"a"}, "a", "a"}},
	{"not ready is stored", storeReady(false),
		outcome{"Moving", []string{"a", "b"}, "b", "a"}},
	{"b has minted", func(c *cluster) {
		c.refersTo("b")
		c.addToken("b")
	}, outcome{"Moving", []string{"a", "b"}, "b", "a"}},
	{"the Secret has switched", func(c *cluster) { c.publishes("b") },
		outcome{"Available", []string{"a retires", "b"}, "b", "b"}},
	{"a is in its overlap", func(c *cluster) {
		c.xr.Status.OperatorAccessReady = true
		c.token("a").Annotations[v1alpha1.AnnotationRetire] = "true"
		c.token("a").SetConditions(ready(c.token("a"), problem.Retiring))
	}, outcome{"Available", []string{"a retires", "b"}, "b", "b"}},
	{"a has given up its last token", func(c *cluster) {
		meta.SetExternalName(c.token("a"), "")
		c.token("a").Status.AtProvider.ID = ""
	}, outcome{"Available", []string{"b"}, "b", "b"}},
}

func TestEachStepOfAMove(t *testing.T) {
	c := newCluster(t)
	for _, s := range stepsOfAMove {
		s.change(c)
		if diff := gocmp.Diff(s.want, c.outcome()); diff != "" {
			t.Errorf("when %s: -want +got:\n%s", s.name, diff)
		}
	}
}

func TestAMoveThatIsDisturbed(t *testing.T) {
	configFails := func(c *cluster) { c.config().Status.SetConditions(ready(c.config(), problem.CoderMismatch)) }
	for _, tc := range []struct {
		after string
		step
	}{
		{"at rest", step{"verifyURL holds the move back", func(c *cluster) {
			c.configFinds("b")
			configFails(c)
		}, outcome{"CoderMismatch", []string{"a"}, "a", "a"}}},
		{"at rest", step{"the spec names another Secret than the config", func(c *cluster) { c.xr.Spec.Database.SecretRef.Name = "other" },
			outcome{"Moving", []string{"a"}, "a", "a"}}},
		{"at rest", step{"a policy has added to the config", func(c *cluster) { c.config().Spec.Database.CASecretRef = &v1alpha1.SecretKeyReference{} },
			outcome{"Available", []string{"a"}, "a", "a"}}},
		{"at rest", step{"the config's status is about an earlier spec", func(c *cluster) { c.config().Generation++ },
			outcome{"Moving", []string{"a"}, "a", "a"}}},
		{"at rest", step{"the token's status is about another connection", func(c *cluster) { c.token("a").Status.AtProvider.ObservedConnection = "other" },
			outcome{"Moving", []string{"a"}, "a", "a"}}},
		{"at rest", step{"the Secret is being renamed", func(c *cluster) { c.publication().Generation++ },
			outcome{"Available", []string{"a"}, "a", "a"}}},
		{"at rest", step{"someone else's Secret has the name", func(c *cluster) { c.publication().Status.SetConditions(ready(c.publication(), problem.SecretConflict)) },
			outcome{"SecretConflict", []string{"a"}, "a", "a"}}},
		{"at rest", step{"the publication was deleted", func(c *cluster) { delete(c.objects, publicationKey) },
			outcome{"Creating", []string{"a"}, "a", ""}}},
		{"b has minted", step{"b cannot mint", func(c *cluster) {
			c.publishes("a")
			c.token("b").SetConditions(ready(c.token("b"), problem.UserConflict))
		}, outcome{"UserConflict", []string{"a", "b"}, "b", "a"}}},
		{"b has minted", step{"the config goes back, and the Secret may yet switch", func(c *cluster) { c.configFinds("a") },
			outcome{"Moving", []string{"a", "b"}, "a", "a"}}},
		{"b has minted", step{"the config goes back, and the publication has not reported", func(c *cluster) {
			c.configFinds("a")
			c.refersTo("a")
		}, outcome{"Moving", []string{"a", "b"}, "a", "a"}}},
		{"b has minted", step{"the config goes back, and the Secret has stayed", func(c *cluster) {
			c.configFinds("a")
			c.refersTo("a")
			c.publishes("a")
		}, outcome{"Available", []string{"a", "b retires"}, "a", "a"}}},
		{"not ready is stored", step{"the config goes back, and Crossplane's cache has missed that the publication left", func(c *cluster) {
			c.addToken("b")
			c.configFinds("a")
		}, outcome{"Moving", []string{"a", "b"}, "a", "a"}}},
		{"the Secret has switched", step{"the cache has missed a move to the config of a and back", func(c *cluster) { c.xr.Generation += 2 },
			outcome{"Moving", []string{"a", "b"}, "b", "b"}}},
		{"b has minted", step{"b cannot mint, and the publication was deleted", func(c *cluster) {
			c.token("b").SetConditions(ready(c.token("b"), problem.UserConflict))
			delete(c.objects, publicationKey)
		}, outcome{"UserConflict", []string{"a", "b"}, "a", ""}}},
		{"b has minted", step{"b cannot mint, and nothing is published", func(c *cluster) {
			c.token("b").SetConditions(ready(c.token("b"), problem.UserConflict))
			c.publication().Status = v1alpha1.TokenPublicationStatus{}
			c.publication().Status.SetConditions(ready(c.publication(), problem.UserConflict))
		}, outcome{"UserConflict", []string{"a", "b"}, "b", ""}}},
		{"at rest", step{"the publication is paused", func(c *cluster) { c.publication().Annotations[meta.AnnotationKeyReconciliationPaused] = "true" },
			outcome{"Paused", []string{"a"}, "a", "a"}}},
		{"b has minted", step{"the config goes on to c", func(c *cluster) { c.configFinds("c") },
			outcome{"Moving", []string{"a", "b", "c"}, "c", "a"}}},
		{"b has minted", step{"a restore has brought back neither statuses nor Secrets", func(c *cluster) {
			configFails(c)
			c.publication().Status = v1alpha1.TokenPublicationStatus{}
			c.publication().Status.SetConditions(ready(c.publication(), problem.AwaitingSecret))
		}, outcome{"CoderMismatch", []string{"a", "b"}, "b", ""}}},
		{"the Secret has switched", step{"the config fails", configFails,
			outcome{"CoderMismatch", []string{"a retires", "b"}, "b", "b"}}},
		{"a is in its overlap", step{"the config goes back", func(c *cluster) { c.configFinds("a") },
			outcome{"Moving", []string{"a retires", "b"}, "b", "b"}}},
		{"a is in its overlap", step{"the config goes back, and not ready is stored", func(c *cluster) {
			c.configFinds("a")
			c.xr.Status.OperatorAccessReady = false
		}, outcome{"Moving", []string{"a", "b"}, "a", "b"}}},
		{"a is in its overlap", step{"someone removes a's external name", func(c *cluster) { meta.SetExternalName(c.token("a"), "") },
			outcome{"Available", []string{"a retires", "b"}, "b", "b"}}},
		{"a is in its overlap", step{"access is disabled", func(c *cluster) { c.xr.Spec.OperatorAccess.Disabled = true },
			outcome{Reason: "Disabled"}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(t)
			last := slices.IndexFunc(stepsOfAMove, func(s step) bool { return s.name == tc.after })
			for _, s := range append(slices.Clone(stepsOfAMove[:last+1]), tc.step) {
				s.change(c)
			}
			if diff := gocmp.Diff(tc.want, c.outcome()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestTheExpiryIsReportedWhileTheConfigDoesNotLeadToTheToken(t *testing.T) {
	const runsOut = "; the published token expires at 2030-01-01T00:00:00Z"
	for name, tc := range map[string]struct {
		found               string
		configSays, aSays   problem.Reason
		wantAfterTheirWords string
	}{
		"AMoveIsHeldBack":   {"b", problem.CoderMismatch, problem.DeploymentMismatch, runsOut},
		"TheDatabaseIsDown": {"a", problem.Unreachable, problem.Unreachable, runsOut},
		"OnlyCoderIsDown":   {"a", problem.CoderUnreachable, "", ""},
		"CoderHasMovedOn":   {"a", problem.CoderMismatch, "", ""},
	} {
		c := newCluster(t)
		c.configFinds(tc.found)
		c.config().Status.SetConditions(ready(c.config(), tc.configSays))
		c.token("a").SetConditions(ready(c.token("a"), tc.aSays))
		want := "the provider's words" + tc.wantAfterTheirWords
		if got := run(t, c.request()).GetConditions()[0].GetMessage(); got != want {
			t.Errorf("%s: the message is %q, want %q", name, got, want)
		}
	}
}

func TestAClusterConfigIsBelievedOnlyWithAGrant(t *testing.T) {
	for namespace, want := range map[string]outcome{
		"team":  {"Creating", []string{"b"}, "b", ""},
		"other": {Reason: "NotGranted"},
	} {
		c := newCluster(t)
		config := &v1alpha1.ClusterProviderConfig{TypeMeta: typeMeta(v1alpha1.ClusterProviderConfigKind), ObjectMeta: metav1.ObjectMeta{Name: "shared"}}
		config.Spec.Grants = []v1alpha1.Grant{{Namespaces: []string{namespace}, User: &v1alpha1.User{Name: "ci", Roles: []string{}}}}
		config.Status.DeploymentID = "b"
		config.Status.SetConditions(ready(config, ""))
		c.objects, c.unreferenced["shared"] = map[string]client.Object{"shared": config}, true
		c.xr.Spec = controlplane.ControlPlaneSpec{ProviderConfigRef: &v1alpha1.ConfigReference{Kind: config.Kind, Name: "shared"}}
		c.xr.Status.OperatorAccessReady = false
		if diff := gocmp.Diff(want, c.outcome()); diff != "" {
			t.Errorf("with a grant for %s: -want +got:\n%s", namespace, diff)
		}
	}
}

package function

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// workloads has each way to name a consumer's pods.
var workloads = []v1alpha1.WorkloadReference{
	{Kind: "Deployment", Name: "my-app"},
	{PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "job"}}},
	{PodSelector: &metav1.LabelSelector{}, Name: "all-pods"},
}

func desiredKeys(rsp *fnv1.RunFunctionResponse) []string {
	return slices.Sorted(maps.Keys(rsp.GetDesired().GetResources()))
}

func wantKeys(t *testing.T, when string, c *cluster, want ...string) {
	t.Helper()
	if diff := gocmp.Diff(slices.Sorted(slices.Values(want)), desiredKeys(run(t, c.request()))); diff != "" {
		t.Errorf("%s: -want +got:\n%s", when, diff)
	}
}

func TestWhatCannotBeDecidedIsKept(t *testing.T) {
	setSpec := func(spec string) func(*fnv1.RunFunctionRequest) error {
		return func(req *fnv1.RunFunctionRequest) error {
			return req.GetObserved().GetComposite().GetResource().GetFields()["spec"].UnmarshalJSON([]byte(spec))
		}
	}
	for name, tc := range map[string]struct {
		spoil  func(*fnv1.RunFunctionRequest) error
		reason string
	}{
		"NothingSupplied": {func(req *fnv1.RunFunctionRequest) error {
			req.RequiredResources = nil
			return nil
		}, "Creating"},
		"NoDatabase":  {setSpec(`{}`), "InvalidSpec"},
		"TwoSources":  {setSpec(`{"database": {"secretRef": {"name": "db"}}, "providerConfigRef": {"name": "x"}}`), "InvalidSpec"},
		"WrongType":   {setSpec(`{"database": 7}`), "InvalidSpec"},
		"BadDuration": {setSpec(`{"database": {"secretRef": {"name": "db"}}, "operatorAccess": {"token": {"duration": "soon"}}}`), "InvalidSpec"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.objects[tokenKeyPrefix+"foreign"] = &corev1.Secret{}
			c.add("another-step", &corev1.ConfigMap{})
			req := c.request()
			if err := tc.spoil(req); err != nil {
				t.Fatal(err)
			}
			rsp := run(t, req)

			if diff := gocmp.Diff([]string{tokenKeyPrefix + "a", configKey, publicationKey}, desiredKeys(rsp)); diff != "" {
				t.Errorf("resources: -want +got:\n%s", diff)
			}
			token := desiredAs[v1alpha1.OperatorToken](t, rsp.GetDesired().GetResources()[tokenKeyPrefix+"a"])
			if diff := gocmp.Diff(c.token("a").Spec, token.Spec); diff != "" || meta.GetExternalName(&token) != "" {
				t.Errorf("the token has the external name %q, and its spec: -want +got:\n%s", meta.GetExternalName(&token), diff)
			}
			composite := rsp.GetDesired().GetComposite()
			if desiredAs[controlplane.ControlPlane](t, composite).Status.OperatorAccessReady || composite.GetReady() != fnv1.Ready_READY_FALSE {
				t.Error("the composite is ready")
			}
			if got := rsp.GetConditions()[0].GetReason(); got != tc.reason {
				t.Errorf("the reason is %s, want %s", got, tc.reason)
			}
		})
	}
}

func TestEarlierStepsAreKept(t *testing.T) {
	c := newCluster(t)
	req := c.request()
	theirs := &structpb.Struct{}
	if err := theirs.UnmarshalJSON([]byte(`{"status": {"theirs": 1}}`)); err != nil {
		t.Fatal(err)
	}
	req.Desired = &fnv1.State{Composite: &fnv1.Resource{Resource: theirs}, Resources: map[string]*fnv1.Resource{"bucket": {}}}
	desired := run(t, req).GetDesired()

	status := desired.GetComposite().GetResource().GetFields()["status"].GetStructValue().GetFields()
	if desired.GetResources()["bucket"] == nil || status["theirs"].GetNumberValue() != 1 || !status["operatorAccessReady"].GetBoolValue() {
		t.Errorf("something is lost: %v", desired)
	}
	if got := desired.GetComposite().GetReady(); got != fnv1.Ready_READY_UNSPECIFIED {
		t.Errorf("the composite's readiness is %s, and should be left to its other resources", got)
	}
}

func TestNoSecretIsRequiredOrComposed(t *testing.T) {
	rsp := run(t, newCluster(t).request())
	for name, selector := range rsp.GetRequirements().GetResources() {
		if selector.GetKind() == "Secret" {
			t.Errorf("%s requires Secrets, which makes Crossplane cache them all", name)
		}
	}
	wantKeys(t, "at rest", newCluster(t), configKey, tokenKeyPrefix+"a", publicationKey)
}

func TestWhatCrossplaneHasForgottenIsDesiredOnceMore(t *testing.T) {
	c := newCluster(t)
	for _, workload := range workloads {
		c.addConsumer(workload)
	}
	all := slices.Collect(maps.Keys(c.objects))
	c.xr.Spec.OperatorAccess.Disabled = true
	wantKeys(t, "with references", c, configKey)

	for _, key := range all {
		c.unreferenced[key] = true
	}
	wantKeys(t, "without references", c, all...)
	if got := c.outcome().Tokens; !slices.Equal(got, []string{"a retires"}) {
		t.Errorf("the tokens are %v, and none may mint", got)
	}

	clear(c.unreferenced)
	c.token("a").OwnerReferences = nil
	wantKeys(t, "without a controller", c, configKey, tokenKeyPrefix+"a")

	c.unreferenced[tokenKeyPrefix+"a"] = true
	delete(c.token("a").Annotations, secrets.AnnotationComposedKey)
	wantKeys(t, "without Crossplane's annotation", c, configKey, tokenKeyPrefix+"a")
}

func TestAConsumerStaysUntilItsSuccessorHoldsSomething(t *testing.T) {
	c, old, next := newCluster(t), workloads[0], v1alpha1.WorkloadReference{Kind: "Rollout", Name: "my-app"}
	c.addConsumer(old)
	c.addConsumer(next)
	c.xr.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{next}
	successor := stored[*v1alpha1.TokenConsumer](c, consumerKey(next))

	successor.Status.SetConditions(ready(successor, problem.WorkloadNotFound))
	wantKeys(t, "without its workload", c, configKey, tokenKeyPrefix+"a", publicationKey, consumerKey(old), consumerKey(next))
	successor.Status.SetConditions(ready(successor, problem.RollingOut))
	wantKeys(t, "with its workload", c, configKey, tokenKeyPrefix+"a", publicationKey, consumerKey(next))
}

func TestACopyOfAResourceIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	for _, workload := range workloads {
		c.addConsumer(workload)
	}
	for key, o := range c.objects {
		c.unreferenced[key] = true
		o.SetName(o.GetName() + "-copy")
	}
	c.xr.Spec.OperatorAccess.Disabled = true
	wantKeys(t, "with only copies", c, configKey)
}

func TestAComposedSecretIsKeptUntilTheProviderHasTakenItOver(t *testing.T) {
	c, key := newCluster(t), secrets.ComposedKeyPrefix+secretName
	publication := c.publication()
	delete(c.objects, publicationKey)
	c.add(key, &corev1.Secret{ObjectMeta: c.names().meta(key), Data: map[string][]byte{v1alpha1.KeyToken: []byte("value")}})
	c.token("a").Spec.WriteConnectionSecretToRef = &v1alpha1.SecretReference{Name: v1alpha1.ObjectName(c.token("a").Name)}
	c.xr.Status.DeploymentID, c.xr.Status.OperatorTokenID = "a", "token-a"
	c.xr.Status.OperatorTokenSecretRef = &controlplane.TokenSecretReference{Name: secretName}

	// pass runs the function, and stores the publication's annotations and the token's spec as Crossplane would.
	pass := func(when string, wantSecret string) {
		t.Helper()
		resources := run(t, c.request()).GetDesired().GetResources()
		if got := string(desiredAs[corev1.Secret](t, resources[key]).Data[v1alpha1.KeyToken]); got != wantSecret {
			t.Errorf("%s: the desired Secret has the token %q, want %q", when, got, wantSecret)
		}
		if diff := gocmp.Diff(outcome{"Available", []string{"a"}, "a", "a"}, c.outcome()); diff != "" {
			t.Errorf("%s: -want +got:\n%s", when, diff)
		}
		c.token("a").Spec = desiredAs[v1alpha1.OperatorToken](t, resources[tokenKeyPrefix+"a"]).Spec
		publication.Annotations = desiredAs[v1alpha1.TokenPublication](t, resources[publicationKey]).Annotations
		c.add(publicationKey, publication)
	}
	publication.Status = v1alpha1.TokenPublicationStatus{}
	pass("before there is a publication", "value")
	if ref := c.token("a").Spec.WriteConnectionSecretToRef; ref != nil {
		t.Errorf("the OperatorToken publishes the Secret %q, want none of its own", ref.Name)
	}
	pass("before the takeover", "value")

	delete(c.objects, key)
	pass("after the takeover", "")
	pass("while the publication's report is still missing", "")

	c.publishes("a")
	pass("after the publication's report", "")

	// The takeover is over, so the composite's status no longer stands in for a missing report.
	publication.Status = v1alpha1.TokenPublicationStatus{}
	if diff := gocmp.Diff(outcome{"Creating", []string{"a"}, "a", ""}, c.outcome()); diff != "" {
		t.Errorf("after the publication has lost its status: -want +got:\n%s", diff)
	}
}

func TestRevokedThroughIsWhatEveryDatabaseConfirms(t *testing.T) {
	// A time is in hours from now, and 0 stands for none.
	at := func(hours int) *metav1.Time {
		if hours == 0 {
			return nil
		}
		return &metav1.Time{Time: now.Add(time.Duration(hours) * time.Hour)}
	}
	for name, tc := range map[string]struct{ before, inA, inB, want int }{
		"NothingConfirmed":       {},
		"OneDatabaseIsSilent":    {inA: 2},
		"TheEarliestCounts":      {inA: 3, inB: 2, want: 2},
		"BothHaveGoneOn":         {before: 1, inA: 2, inB: 3, want: 2},
		"ANewDatabaseIsSilent":   {before: 2, inA: 3, want: 2},
		"ANewDatabaseLagsBehind": {before: 2, inA: 3, inB: 1, want: 2},
	} {
		c := newCluster(t)
		c.addToken("b")
		c.xr.Status.RevokedThrough = at(tc.before)
		c.token("a").Status.AtProvider.RevokedThrough = at(tc.inA)
		c.token("b").Status.AtProvider.RevokedThrough = at(tc.inB)
		got := desiredAs[controlplane.ControlPlane](t, run(t, c.request()).GetDesired().GetComposite()).Status.RevokedThrough
		if !got.Equal(at(tc.want)) {
			t.Errorf("%s: revokedThrough is %v, want %v", name, got, at(tc.want))
		}
	}
}

func TestAnOpenCircuitBreakerSetsATimer(t *testing.T) {
	for name, tc := range map[string]struct {
		openFor   time.Duration
		consumers int
		moving    bool
		want      time.Duration
	}{
		"Idle":              {time.Minute, 0, false, 3 * time.Second},
		"IdleWithConsumers": {time.Minute, 64, false, idleTTL},
		"Moving":            {time.Minute, 64, true, underWayTTL},
		"ClosedAgain":       {breakerSpan, 0, true, idleTTL},
	} {
		c := newCluster(t)
		c.xr.Status.SetConditions(xpv2.Condition{Type: breakerCondition, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now.Add(-tc.openFor))})
		for i := range tc.consumers {
			access := &c.xr.Spec.OperatorAccess
			access.Consumers = append(access.Consumers, v1alpha1.WorkloadReference{Kind: "Deployment", Name: v1alpha1.ObjectName(strconv.Itoa(i))})
		}
		if tc.moving {
			c.configFinds("b")
		}
		if got := run(t, c.request()).GetMeta().GetTtl().AsDuration(); got != tc.want {
			t.Errorf("%s: the TTL is %s, want %s", name, got, tc.want)
		}
	}
}

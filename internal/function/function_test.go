package function

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/names"
)

// Whole moves are tested with the provider, in TestRandomHistories and end to
// end. These are the cases that neither reaches.

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	validSpec = `{"database": {"secretRef": {"name": "db"}}}`
	ownSecret = `{"apiVersion": "v1", "kind": "Secret", "data": {"token": "eA=="}, "metadata": {"name": "s", "resourceVersion": "7",
		"annotations": {"coder.crossplane.io/owner": "App/coder", "crossplane.io/external-name": "x"}}}`
)

func parse(t *testing.T, text string) *fnv1.Resource {
	t.Helper()
	r := &fnv1.Resource{Resource: &structpb.Struct{}}
	if err := r.Resource.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return r
}

func requestFor(t *testing.T, spec, status string, supplied bool) *fnv1.RunFunctionRequest {
	t.Helper()
	composite := fmt.Sprintf(`{"kind": "App", "metadata": {"namespace": "team", "name": "coder"}, "spec": %s, "status": %s}`, spec, status)
	req := &fnv1.RunFunctionRequest{Observed: &fnv1.State{Composite: parse(t, composite)}, RequiredResources: map[string]*fnv1.Resources{}}
	for _, name := range []string{requireDatabase, requireConfig, requirePublished, requireSecrets, requireTokens} {
		if supplied {
			req.RequiredResources[name] = &fnv1.Resources{}
		}
	}
	return req
}

func run(t *testing.T, req *fnv1.RunFunctionRequest) *fnv1.RunFunctionResponse {
	t.Helper()
	rsp, err := (&Function{Log: logging.NewNopLogger(), Now: func() time.Time { return now }}).RunFunction(t.Context(), req)
	if err != nil || len(rsp.GetResults()) > 0 {
		t.Fatalf("the function must neither fail nor leave events: %v, %v", err, rsp.GetResults())
	}
	return rsp
}

func TestWhatCannotBeDecidedIsKept(t *testing.T) {
	for name, tc := range map[string]struct {
		spec     string
		supplied bool
		reason   xpv2.ConditionReason
	}{
		"NothingSupplied": {validSpec, false, xpv2.ReasonCreating},
		"NoDatabase":      {`{}`, true, v1alpha1.ReasonInvalidSpec},
		"WrongType":       {`{"database": 7}`, true, v1alpha1.ReasonInvalidSpec},
		"BadDuration":     {`{"database": {"secretRef": {"name": "db"}}, "operatorAccess": {"token": {"duration": "soon"}}}`, true, v1alpha1.ReasonInvalidSpec},
	} {
		t.Run(name, func(t *testing.T) {
			req := requestFor(t, tc.spec, `{"operatorAccessReady": true}`, tc.supplied)
			req.Observed.Resources = map[string]*fnv1.Resource{
				secretKeyPrefix + "s":       parse(t, ownSecret),
				secretKeyPrefix + "foreign": parse(t, `{"kind": "Secret", "metadata": {"name": "foreign"}}`),
				"another-step":              parse(t, ownSecret),
			}
			rsp := run(t, req)
			want := &fnv1.State{
				Composite: &fnv1.Resource{Resource: parse(t, `{"status": {"operatorAccessReady": false}}`).GetResource(), Ready: fnv1.Ready_READY_FALSE},
				Resources: map[string]*fnv1.Resource{secretKeyPrefix + "s": {Ready: fnv1.Ready_READY_TRUE, Resource: parse(t,
					`{"apiVersion": "v1", "kind": "Secret", "data": {"token": "eA=="}, "metadata": {"name": "s", "annotations": {"coder.crossplane.io/owner": "App/coder"}}}`).GetResource()}},
			}
			if diff := gocmp.Diff(want, rsp.GetDesired(), protocmp.Transform()); diff != "" {
				t.Errorf("-want, +got:\n%s", diff)
			}
			if got := rsp.GetConditions()[0].GetReason(); got != string(tc.reason) {
				t.Errorf("the reason is %s, want %s", got, tc.reason)
			}
		})
	}
}

func TestEarlierStepsAreKept(t *testing.T) {
	req := requestFor(t, `{"database": {"secretRef": {"name": "db"}}, "operatorAccess": {"disabled": true}, "size": 3}`, `{}`, true)
	req.Desired = &fnv1.State{Composite: parse(t, `{"status": {"theirs": 1}}`), Resources: map[string]*fnv1.Resource{"bucket": parse(t, `{}`)}}
	desired := run(t, req).GetDesired()

	if diff := gocmp.Diff([]string{"bucket", configKey}, slices.Sorted(maps.Keys(desired.GetResources()))); diff != "" {
		t.Errorf("resources: -want, +got:\n%s", diff)
	}
	// Whether the composite is ready is left to its other resources.
	if diff := gocmp.Diff(parse(t, `{"status": {"theirs": 1, "operatorAccessReady": false}}`), desired.GetComposite(), protocmp.Transform()); diff != "" {
		t.Errorf("composite: -want, +got:\n%s", diff)
	}
}

func TestAnOpenCircuitBreakerShortensTheTimer(t *testing.T) {
	for opened, want := range map[time.Duration]time.Duration{time.Minute: breakerTTL, breakerSpan: idleTTL} {
		status := fmt.Sprintf(`{"conditions": [{"type": "Responsive", "status": "False", "lastTransitionTime": %q}]}`, v1alpha1.NewTime(now.Add(-opened)))
		if got := run(t, requestFor(t, validSpec, status, true)).GetMeta().GetTtl().AsDuration(); got != want {
			t.Errorf("open for %s: the TTL is %s, want %s", opened, got, want)
		}
	}
}

func TestARestoredTokenIsNotRetiredBeforeTheConfigIsVerified(t *testing.T) {
	name := names.Suffixed("coder", names.MaxLabel, "App/coder", "a")
	req := requestFor(t, validSpec, `{}`, true)
	req.RequiredResources[requireTokens].Items = []*fnv1.Resource{parse(t, fmt.Sprintf(`{"spec": {"forProvider": {"deploymentID": "a"}},
		"metadata": {"name": %q, "annotations": {"coder.crossplane.io/owner": "App/coder", "crossplane.io/external-name": "Ab3dEf6hIj"}}}`, name))}

	var token v1alpha1.OperatorToken
	if err := decode(run(t, req).GetDesired().GetResources()[tokenKeyPrefix+"a"].GetResource(), &token); err != nil {
		t.Fatal(err)
	}
	if got := token.Annotations[v1alpha1.AnnotationRetire]; got != "false" {
		t.Errorf("%s is %q, want false", v1alpha1.AnnotationRetire, got)
	}
}

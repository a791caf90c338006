package publication

import (
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

func TestTheWorstProblemComesFirstAndHidesNoOther(t *testing.T) {
	refused := problem.New(problem.KubernetesRefused, "the quota is used up")
	for name, tc := range map[string]struct {
		ofToken     problem.Reason
		badTemplate bool
		failure     *problem.Problem
		want        problem.Reason
	}{
		"AnOwedKeyAndABadTemplate":       {ofToken: problem.RevocationPending, badTemplate: true, want: problem.RevocationPending},
		"ABlockedRenewalAndABadTemplate": {ofToken: problem.ReadOnly, badTemplate: true, want: problem.ReadOnly},
		"TwoMinorProblems":               {ofToken: problem.RenewsTooOften, badTemplate: true, want: problem.InvalidTemplate},
		"AnOwedKeyAndAFailedWrite":       {ofToken: problem.RevocationPending, failure: refused, want: problem.RevocationPending},
		"AFailedWriteAndAMinorProblem":   {ofToken: problem.RenewsTooOften, failure: refused, want: problem.KubernetesRefused},
	} {
		t.Run(name, func(t *testing.T) {
			source := readySource("a")
			source.resource.SetConditions(conditions.FromProblem(v1alpha1.TypeHealthy, problem.New(tc.ofToken, "the token's words")))
			f := newFacts(source)
			phrases := []string{`OperatorToken "a": the token's words`}
			if tc.badTemplate {
				f.publication.Spec.SecretTemplate.Data = map[string]v1alpha1.DataTemplate{"broken": "{{"}
				phrases = append(phrases, "broken")
			}
			if tc.failure != nil {
				phrases = append(phrases, tc.failure.Message)
			}

			got := decide(f).withFailure(f.publication.Status, tc.failure).unhealthy
			if !got.Has(tc.want) {
				t.Fatalf("got %#v, want the reason %s", got, tc.want)
			}
			for _, phrase := range phrases {
				if !strings.Contains(got.Message, phrase) {
					t.Errorf("the message is %q, want %q in it", got.Message, phrase)
				}
			}
			// The ControlPlane leaves out what a publication only repeats.
			if got.HasCause(problem.AnotherResource) {
				t.Errorf("%q counts as the token's problem alone, want it to count as the publication's too", got.Message)
			}
		})
	}
}

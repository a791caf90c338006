package plane

import (
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

func TestHealth(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	failing := func(conditionType xpv2.ConditionType, why problem.Reason, age time.Duration) xpv2.Condition {
		c := conditions.FromProblem(conditionType, problem.New(why, "its words"))
		c.LastTransitionTime = metav1.NewTime(now.Add(-age))
		return c
	}
	pause := func(o metav1.Object) {
		meta.AddAnnotations(o, map[string]string{meta.AnnotationKeyReconciliationPaused: "true"})
	}
	type edit func(*controlplane.ControlPlane, parts)
	access := func(why problem.Reason, age time.Duration) edit {
		return func(cp *controlplane.ControlPlane, _ parts) {
			cp.Status.SetConditions(failing(controlplane.TypeOperatorAccess, why, age))
		}
	}
	token := func(conditionType xpv2.ConditionType, why problem.Reason, age time.Duration) edit {
		return func(_ *controlplane.ControlPlane, made parts) {
			made.tokens[0].SetConditions(failing(conditionType, why, age))
		}
	}
	published := func(why problem.Reason) edit {
		return func(_ *controlplane.ControlPlane, made parts) {
			made.publications[0].Status.SetConditions(failing(v1alpha1.TypeHealthy, why, 0))
		}
	}
	consumed := func(why problem.Reason) edit {
		return func(_ *controlplane.ControlPlane, made parts) {
			made.consumers[0].Status.SetConditions(failing(xpv2.TypeReady, why, time.Hour))
		}
	}
	keepDeleted := func(o metav1.Object) {
		o.SetDeletionTimestamp(new(metav1.NewTime(now)))
		o.SetFinalizers([]string{"example.org/backup"})
	}
	stalled := access(problem.Creating, StalledAfter)
	mismatch := token(v1alpha1.TypeHealthy, problem.DeploymentMismatch, time.Second)
	owesAKey := token(v1alpha1.TypeHealthy, problem.RevocationPending, 0)
	pausePlane := func(cp *controlplane.ControlPlane, _ parts) { pause(cp) }

	cases := map[string]struct {
		edits   []edit
		want    problem.Reason
		recheck bool
		// saying must be in the problem's message.
		saying string
	}{
		"AllIsWell":             {},
		"Disabled":              {edits: []edit{access(problem.Disabled, time.Hour)}},
		"PausedAlone":           {edits: []edit{pausePlane}},
		"ARollout":              {edits: []edit{consumed(problem.RollingOut)}},
		"AMove":                 {edits: []edit{mismatch, access(problem.Moving, time.Second)}, recheck: true},
		"AStalledCreation":      {edits: []edit{stalled}, want: problem.Stalled, saying: "; see the condition Synced"},
		"AMoveNobodyMakes":      {edits: []edit{token(v1alpha1.TypeHealthy, problem.DeploymentMismatch, StalledAfter)}, want: problem.Stalled},
		"AMoveWhilePaused":      {edits: []edit{mismatch, pausePlane}, want: problem.Paused},
		"AMoveHeldBack":         {edits: []edit{mismatch, access(problem.CoderMismatch, 0)}, want: problem.CoderMismatch},
		"AnOldCauseWhilePaused": {edits: []edit{mismatch, access(problem.Restoring, time.Hour), pausePlane}, want: problem.Paused},
		"AnOldCause":            {edits: []edit{mismatch, access(problem.Restoring, time.Hour)}, want: problem.Restoring, saying: "check that Crossplane runs"},
		"AMoveBackToAnOperatorTokenThatCannotGo": {
			edits: []edit{token(v1alpha1.TypeHealthy, problem.DeploymentMismatch, StalledAfter), func(_ *controlplane.ControlPlane, made parts) { keepDeleted(made.tokens[0]) }},
			want:  problem.Stalled, saying: "example.org/backup",
		},
		"APublicationThatCannotGo": {
			edits: []edit{stalled, func(_ *controlplane.ControlPlane, made parts) { keepDeleted(made.publications[0]) }},
			want:  problem.Stalled, saying: `TokenPublication "" is deleted, and waits for the finalizers [example.org/backup]`,
		},
		"AConfigThatCannotGo": {
			edits: []edit{stalled, func(_ *controlplane.ControlPlane, made parts) { keepDeleted(made.config.Object) }},
			want:  problem.Stalled, saying: `ProviderConfig "" is deleted`,
		},
		"AConfigWithAnotherHost": {
			edits: []edit{stalled, func(_ *controlplane.ControlPlane, made parts) { made.config.Spec.Database.Host = "other" }},
			want:  problem.Stalled, saying: "remove what was added to it",
		},
		"AnOwedKeyWhilePaused": {
			edits: []edit{owesAKey, func(_ *controlplane.ControlPlane, made parts) { pause(made.tokens[0]) }},
			want:  problem.RevocationPending, saying: "also, it is paused",
		},
		"AnOwedKeyOfALaterOperatorToken": {
			edits: []edit{token(v1alpha1.TypeHealthy, problem.ReadOnly, 0), func(_ *controlplane.ControlPlane, made parts) {
				made.tokens[1].SetConditions(failing(v1alpha1.TypeHealthy, problem.RevocationPending, 0))
			}},
			want: problem.RevocationPending,
		},
		"AnOwedKeyOfAnOperatorTokenThatIsGone": {
			edits: []edit{token(v1alpha1.TypeHealthy, problem.ReadOnly, 0), func(_ *controlplane.ControlPlane, made parts) {
				made.config.Status.SetConditions(failing(v1alpha1.TypeHealthy, problem.RevocationPending, 0))
			}},
			want: problem.RevocationPending, saying: "ProviderConfig",
		},
		"AnOwedKeyBesideItsSecret":         {edits: []edit{owesAKey, published(problem.KubernetesRefused)}, want: problem.RevocationPending, saying: "also, TokenPublication"},
		"AnOwedKeyBesideAStall":            {edits: []edit{owesAKey, stalled}, want: problem.RevocationPending},
		"AnOwedKeyWhileDisabled":           {edits: []edit{owesAKey, access(problem.Disabled, time.Hour)}, want: problem.RevocationPending},
		"AMinorProblemBesideItsSecret":     {edits: []edit{token(v1alpha1.TypeHealthy, problem.RenewsTooOften, 0), published(problem.KubernetesRefused)}, want: problem.KubernetesRefused},
		"AnEditThatWaitsBesideItsSecret":   {edits: []edit{token(v1alpha1.TypeHealthy, problem.NotGranted, 0), published(problem.KubernetesRefused)}, want: problem.NotGranted, saying: "also, TokenPublication"},
		"AMinorProblemBesideAnotherPart":   {edits: []edit{token(v1alpha1.TypeHealthy, problem.RenewsTooOften, 0), consumed(problem.WorkloadNotFound)}, want: problem.WorkloadNotFound},
		"AMinorProblemBesideAStall":        {edits: []edit{published(problem.InvalidTemplate), stalled}, want: problem.Stalled, saying: "also, TokenPublication"},
		"AnOldMoveAfterAnotherProblem":     {edits: []edit{mismatch, token(xpv2.TypeReady, problem.DeploymentMismatch, StalledAfter)}, want: problem.Stalled},
		"AMinorProblemBesideAMoveHeldBack": {edits: []edit{published(problem.InvalidTemplate), mismatch, access(problem.CoderMismatch, 0)}, want: problem.CoderMismatch},
		"AMinorProblemDuringAMove":         {edits: []edit{published(problem.InvalidTemplate), mismatch}, want: problem.InvalidTemplate, recheck: true},
		"ABlockedRenewal":                  {edits: []edit{token(v1alpha1.TypeHealthy, problem.ReadOnly, 0)}, want: problem.ReadOnly},
		"ABlockedRetirement":               {edits: []edit{mismatch, token(xpv2.TypeReady, problem.Retiring, 0)}, want: problem.DeploymentMismatch},
		"ABadTemplate":                     {edits: []edit{published(problem.InvalidTemplate)}, want: problem.InvalidTemplate},
		"AMissingWorkload":                 {edits: []edit{consumed(problem.WorkloadNotFound)}, want: problem.WorkloadNotFound},
		"APausedOperatorToken":             {edits: []edit{func(_ *controlplane.ControlPlane, made parts) { pause(made.tokens[0]) }}, want: problem.Paused},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			cp := &controlplane.ControlPlane{}
			made := parts{tokens: []*v1alpha1.OperatorToken{{}, {}}, publications: []*v1alpha1.TokenPublication{{}}, consumers: []*v1alpha1.TokenConsumer{{}}}
			config := &v1alpha1.ProviderConfig{}
			made.config = &providerconfig.Config{Object: config, Status: &config.Status}
			for _, token := range made.tokens {
				token.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
			}
			for _, edit := range tc.edits {
				edit(cp, made)
			}
			got := judge(cp, made, now)
			p := ptr.Deref(got.problem, problem.Problem{})
			if p.Reason != tc.want || !strings.Contains(p.Message, tc.saying) || (got.recheckAfter > 0) != tc.recheck {
				t.Errorf("got %q: %s, and a recheck after %s; want %q, saying %q, and a recheck: %t", p.Reason, p.Message, got.recheckAfter, tc.want, tc.saying, tc.recheck)
			}
		})
	}
}

func TestAControlPlaneThatNobodyComposesIsReported(t *testing.T) {
	cp := &controlplane.ControlPlane{}
	cp.CreationTimestamp = metav1.NewTime(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	due := cp.CreationTimestamp.Add(StalledAfter)

	if got := judge(cp, parts{}, due.Add(-time.Second)); got.problem != nil || got.recheckAfter != time.Second {
		t.Errorf("a second before: %v, and a recheck after %s", got.problem, got.recheckAfter)
	}
	if got := judge(cp, parts{}, due); !got.problem.Has(problem.Stalled) {
		t.Errorf("on time: %v", got.problem)
	}
	cp.Spec.OperatorAccess.Disabled = true
	if got := judge(cp, parts{}, due); got.problem != nil {
		t.Errorf("with access disabled: %v", got.problem)
	}
}

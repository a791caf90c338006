package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// problemsIn returns the reason and the message of each false condition, the worst first. Conditions
// often repeat each other, so each message is there once.
func problemsIn(status xpv2.ConditionedStatus) []string {
	rank := map[xpv2.ConditionType]int{v1alpha1.TypeHealthy: -1, xpv2.TypeReady: 1, xpv2.TypeSynced: 2}
	conditions := slices.SortedStableFunc(slices.Values(status.Conditions), func(a, b xpv2.Condition) int { return cmp.Compare(rank[a.Type], rank[b.Type]) })

	var problems, messages []string
	for _, c := range conditions {
		isRepeat := slices.ContainsFunc(messages, func(said string) bool { return strings.Contains(said, c.Message) || strings.Contains(c.Message, said) })
		if c.Status == corev1.ConditionFalse && c.Message != "" && !isRepeat {
			problems, messages = append(problems, fmt.Sprintf("%s: %s", c.Reason, c.Message)), append(messages, c.Message)
		}
	}
	return problems
}

// because returns the worst problem as the end of a sentence, or "".
func because(status xpv2.ConditionedStatus) string {
	if problems := problemsIn(status); len(problems) > 0 {
		return " (" + problems[0] + ")"
	}
	return ""
}

// whyNoMint says why a resource is not going to mint, or returns "".
func (r *resource) whyNoMint() string {
	var policies v1alpha1.ManagementPolicies
	if r.plane != nil {
		policies = r.plane.Spec.OperatorAccess.ManagementPolicies
	} else {
		policies = r.tokens[0].Spec.ManagementPolicies
	}
	switch {
	case meta.WasDeleted(r.object()):
		return "it is being deleted"
	case r.plane != nil && r.plane.Spec.OperatorAccess.Disabled:
		return "it is disabled"
	case meta.IsPaused(r.object()), len(policies) == 0:
		return "it is paused"
	case !policies.Allow(xpv2.ManagementActionCreate):
		return "it only observes"
	}
	return ""
}

// whyNoToken returns the end of a sentence that says that a resource has no token, or "".
func (r *resource) whyNoToken() string {
	if why := r.whyNoMint(); why != "" {
		return ", and " + why
	}
	if r.plane != nil {
		return because(r.plane.Status.ConditionedStatus)
	}
	return because(r.tokens[0].Status.ConditionedStatus)
}

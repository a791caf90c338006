package plane

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/consumer"
	"github.com/crossplane-contrib/provider-coder/internal/controller/publication"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// StalledAfter is how long a step may take that needs nobody's help. Crossplane's
// circuit breaker alone can delay one by a minute.
const StalledAfter = 2 * time.Minute

// parts are the resources that a ControlPlane has made.
type parts struct {
	// config is nil if the ControlPlane has none of its own.
	config       *providerconfig.Config
	tokens       []*v1alpha1.OperatorToken
	publications []*v1alpha1.TokenPublication
	consumers    []*v1alpha1.TokenConsumer
}

type health struct {
	// problem is nil if the ControlPlane is healthy.
	problem *problem.Problem
	// recheckAfter is when a step under way would count as stalled, or zero.
	recheckAfter time.Duration
}

// judge returns the problems of a ControlPlane and its parts, the worst first.
func judge(cp *controlplane.ControlPlane, made parts, now time.Time) health {
	ofSecret := made.problemsOfSecret()
	ofToken := slices.Concat(made.problemsOfToken(), ofSecret)
	// Readers depend on the Secret, so no problem of another part may hide one of its own.
	ofParts := problem.Join(worstOf(slices.Concat(ofToken, made.problemsOfOthers())), worstOf(ofSecret))
	if worst := worstOf(ofToken); worst != nil && !worst.IsMinor() {
		// That explains the ControlPlane's own status, which is stale while Crossplane is not running it.
		return health{problem: ofParts}
	}
	h := judgeProgress(cp, made, now)
	h.problem = problem.Join(h.problem, ofParts)
	return h
}

// worstOf picks one problem, since parts repeat each other's. But an owed key says nothing of
// the token that is in use, so the worst problem of another kind goes with it.
func worstOf(problems []*problem.Problem) *problem.Problem {
	problems = problem.WorstFirst(problems...)
	others := slices.DeleteFunc(slices.Clone(problems), func(p *problem.Problem) bool { return p.Has(problem.RevocationPending) })
	return problem.Join(cmp.Or(problems...), cmp.Or(others...))
}

// judgeProgress returns what keeps the ControlPlane itself from being ready, unless that is about to pass.
func judgeProgress(cp *controlplane.ControlPlane, made parts, now time.Time) health {
	access := cp.Status.GetCondition(controlplane.TypeOperatorAccess)
	noAccess := conditions.IfFalse(access).Unless(problem.Disabled)
	isUnderWay := noAccess.Has(problem.Creating, problem.Moving, problem.Connecting)
	isBlocked := noAccess != nil && !isUnderWay

	// The last four cases are ordinary for a moment, and trouble if they last.
	var since time.Time
	var stalled *problem.Problem
	switch leftBehind := made.leftBehind(); {
	case leftBehind != nil && meta.IsPaused(cp):
		return health{problem: problem.New(problem.Paused,
			"the database's Secret points to another Coder deployment, and the token has not followed; remove the annotation %s to let it", meta.AnnotationKeyReconciliationPaused)}
	case leftBehind != nil && isBlocked:
		// This may be the last thing that the function said before Crossplane stopped.
		return health{problem: problem.New(noAccess.Reason, "%s; if that is out of date, check that Crossplane runs the ControlPlane", noAccess.Message)}
	case isBlocked:
		return health{problem: noAccess}
	case leftBehind != nil:
		since = leftBehindSince(leftBehind)
		stalled = problem.New(problem.Stalled,
			"the database's Secret points to another Coder deployment, and the token has not followed; %s", made.adviceOnStall(cp))
	case isUnderWay:
		since = access.LastTransitionTime.Time
		stalled = problem.New(problem.Stalled, "%s has taken over %s; %s", noAccess.Message, StalledAfter, made.adviceOnStall(cp))
	case !cp.Spec.OperatorAccess.Disabled && !made.unpublishedSince().IsZero():
		since = made.unpublishedSince()
		stalled = problem.New(problem.Stalled, "the OperatorToken is deleted, and has not been composed again; %s", made.adviceOnStall(cp))
	case access.Status == corev1.ConditionUnknown && len(made.tokens) == 0 && !cp.Spec.OperatorAccess.Disabled:
		since = cp.CreationTimestamp.Time
		stalled = problem.New(problem.Stalled, "there is no OperatorToken, and the function has not said why; %s", made.adviceOnStall(cp))
	}
	if wait := since.Add(StalledAfter).Sub(now); stalled != nil && wait > 0 {
		return health{recheckAfter: wait}
	}
	return health{problem: stalled}
}

// problemsOfToken returns the problem, or nil, of each part that mints.
func (made parts) problemsOfToken() []*problem.Problem {
	var found []*problem.Problem
	for _, t := range made.tokens {
		// A move begins with DeploymentMismatch. See leftBehind.
		p := conditions.IfFalse(t.GetCondition(v1alpha1.TypeHealthy)).Unless(problem.Connecting, problem.DeploymentMismatch)
		if collector.IsPaused(t) || !meta.WasDeleted(t) && !t.Spec.ManagementPolicies.Allow(xpv2.ManagementActionUpdate) {
			p = problem.Join(problem.New(problem.Paused, "it is paused or only observes, so it does not renew"), p)
		}
		found = append(found, cmp.Or(p, blockedRetirement(t)).Of(v1alpha1.OperatorTokenKind, t.Name))
	}
	return found
}

// problemsOfSecret does the same for each part that publishes.
func (made parts) problemsOfSecret() []*problem.Problem {
	var found []*problem.Problem
	for _, pub := range made.publications {
		p := publication.StoredProblem(pub)
		if meta.IsPaused(pub) {
			p = problem.New(problem.Paused, "it is paused, so the Secret does not follow the token")
		}
		found = append(found, p.Of(v1alpha1.TokenPublicationKind, pub.Name))
	}
	return found
}

// problemsOfOthers does the same for the consumers and the config.
func (made parts) problemsOfOthers() []*problem.Problem {
	var found []*problem.Problem
	for _, c := range made.consumers {
		p := consumer.StoredProblem(c)
		if meta.IsPaused(c) {
			p = problem.New(problem.Paused, "it is paused, so its workload is not rolled")
		}
		found = append(found, p.Of(v1alpha1.TokenConsumerKind, c.Name))
	}
	if config := made.config; config != nil {
		// It shows what is still owed of OperatorTokens that are gone.
		found = append(found, conditions.IfFalse(config.Status.GetCondition(v1alpha1.TypeHealthy)).Of(v1alpha1.ProviderConfigKind, config.Object.GetName()))
	}
	return found
}

// blockedRetirement returns the problem of a retiring OperatorToken whose own address now
// has another Coder deployment. Its token can no longer be revoked.
func blockedRetirement(t *v1alpha1.OperatorToken) *problem.Problem {
	unhealthy := conditions.IfFalse(t.GetCondition(v1alpha1.TypeHealthy))
	if t.GetCondition(xpv2.TypeReady).Reason == problem.Retiring && unhealthy.Has(problem.DeploymentMismatch) {
		return unhealthy
	}
	return nil
}

// leftBehind returns an OperatorToken whose config has moved on, and that has not been
// told to retire.
func (made parts) leftBehind() *v1alpha1.OperatorToken {
	for _, t := range made.tokens {
		if t.GetCondition(v1alpha1.TypeHealthy).Reason == problem.DeploymentMismatch {
			return t
		}
	}
	return nil
}

// leftBehindSince goes by Ready where it can, since any other problem that comes and goes changes Healthy.
func leftBehindSince(t *v1alpha1.OperatorToken) time.Time {
	if ready := t.GetCondition(xpv2.TypeReady); ready.Reason == problem.DeploymentMismatch {
		return ready.LastTransitionTime.Time
	}
	return t.GetCondition(v1alpha1.TypeHealthy).LastTransitionTime.Time
}

// unpublishedSince returns since when a TokenPublication has lacked its OperatorToken, or zero.
func (made parts) unpublishedSince() time.Time {
	for _, pub := range made.publications {
		hasToken := slices.ContainsFunc(made.tokens, func(t *v1alpha1.OperatorToken) bool {
			return t.Name == string(pub.Spec.TokenRef.Name) && !meta.WasDeleted(t)
		})
		if ready := pub.Status.GetCondition(xpv2.TypeReady); !hasToken && ready.Status == corev1.ConditionFalse {
			return ready.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// adviceOnStall names the part that the function waits for, if that can be seen.
func (made parts) adviceOnStall(cp *controlplane.ControlPlane) string {
	const checkCrossplane = "see the condition Synced, and check that Crossplane runs the ControlPlane"
	var advice []string
	for _, t := range made.tokens {
		advice = append(advice, adviceOnDeletion(v1alpha1.OperatorTokenKind, t))
	}
	for _, pub := range made.publications {
		advice = append(advice, adviceOnDeletion(v1alpha1.TokenPublicationKind, pub))
	}
	if config := made.config; config != nil {
		advice = append(advice, adviceOnDeletion(v1alpha1.ProviderConfigKind, config.Object))
		if !config.PointsLike(cp.Spec) {
			advice = append(advice, fmt.Sprintf("ProviderConfig %q has another database or verifyURL than the ControlPlane; remove what was added to it, or %s",
				config.Object.GetName(), checkCrossplane))
		}
	}
	return cmp.Or(append(advice, checkCrossplane)...)
}

// adviceOnDeletion returns "" unless a part is on its way out. Crossplane cannot replace it until it is gone.
func adviceOnDeletion(kind string, part metav1.Object) string {
	if !meta.WasDeleted(part) {
		return ""
	}
	return fmt.Sprintf("%s %q is deleted, and waits for the finalizers %v", kind, part.GetName(), part.GetFinalizers())
}

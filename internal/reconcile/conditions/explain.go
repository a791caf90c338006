package conditions

import (
	"regexp"
	"strings"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const (
	maxMessageLength = 1000
	// steadyFor is how long a condition keeps the words of a Kubernetes error.
	steadyFor = 30 * time.Second
)

// A webhook's refusal may quote the Secret. This matches a token, and anything in
// base64 that is long enough to be one.
var mayBeSecret = regexp.MustCompile(`\b[0-9A-Za-z]{10}-[0-9A-Za-z]{22}\b|[0-9A-Za-z+/]{44,}`)

// Explain returns the problem that any error stands for, or nil if err is nil. Errors
// from a database already are problems, so all others are from Kubernetes. Of several
// joined errors it takes the first, since the others mostly follow from that.
func Explain(err error) *problem.Problem {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return Explain(joined.Unwrap()[0])
	}
	if p := problem.From(err); p != nil || err == nil {
		return p
	}
	message := mayBeSecret.ReplaceAllString(err.Error(), "***")
	message = strings.ToValidUTF8(message[:min(len(message), maxMessageLength)], "")
	if kerrors.IsForbidden(err) || kerrors.IsInvalid(err) || kerrors.IsBadRequest(err) || kerrors.IsRequestEntityTooLargeError(err) {
		return &problem.Problem{Reason: problem.KubernetesRefused, Message: message, IsUnsteady: true}
	}
	return &problem.Problem{Reason: problem.KubernetesError, Message: message, IsUnsteady: true}
}

// IsRace reports whether an error only says that someone else wrote first. The next
// reconcile sees what they wrote, so there is nothing to report.
func IsRace(err error) bool {
	return kerrors.IsConflict(err) || kerrors.IsAlreadyExists(err) || kerrors.IsNotFound(err)
}

// Steady returns the problem in a stored condition instead of a new failure, if both are
// recent errors of one kind from Kubernetes. failure may be nil.
//
// The words of such an error can change with every attempt, by a port or a request's ID.
// Each new status wakes the resource, so storing them all would retry in a loop, and not
// with a back-off.
func Steady(stored xpv2.Condition, failure *problem.Problem) *problem.Problem {
	return SteadyFor(stored, failure, failure)
}

// SteadyFor is Steady for a problem that quotes a failure, under whatever reason.
func SteadyFor(stored xpv2.Condition, p, failure *problem.Problem) *problem.Problem {
	last := IfFalse(stored)
	isRecent := time.Since(stored.LastTransitionTime.Time) < steadyFor
	isUnsteady := p != nil && (p.IsUnsteady || failure.Has(problem.KubernetesRefused, problem.KubernetesError))
	if isUnsteady && last.Has(p.Reason) && isRecent {
		return last
	}
	return p
}

// Set sets a condition in a status to a problem, which may be nil.
func Set(status *xpv2.ConditionedStatus, conditionType xpv2.ConditionType, p *problem.Problem, generation int64) {
	status.SetConditions(FromProblem(conditionType, p).WithObservedGeneration(generation))
}

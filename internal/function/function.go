// Package function is the composition function of a ControlPlane. It does no
// I/O: observe.go reads the request, compose.go and move.go decide what should
// exist, and status.go reports.
package function

import (
	"context"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"github.com/crossplane/function-sdk-go/response"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

const (
	// idleTTL is how long Crossplane may leave a composite alone. Everything that
	// the function reads wakes it sooner.
	idleTTL = time.Minute

	// After a burst of changes, Crossplane's circuit breaker drops a composite's
	// events for five minutes, and half a minute more. A revocation cannot wait
	// for that, so the function then asks for the rate that the breaker allows.
	breakerCondition = "Responsive"
	breakerTTL       = time.Second
	breakerSpan      = 6 * time.Minute
)

// A Function composes ControlPlanes, and any composite with the same spec.
type Function struct {
	fnv1.UnimplementedFunctionRunnerServiceServer

	Log logging.Logger
	Now func() time.Time
}

// RunFunction never fails and never returns a fatal result, which would leave
// the composite ready. When it cannot decide, it keeps all that exists.
func (f *Function) RunFunction(_ context.Context, req *fnv1.RunFunctionRequest) (*fnv1.RunFunctionResponse, error) {
	rsp := response.To(req, idleTTL)
	in, err := observeComposite(req, f.Now())
	if err == nil {
		rsp.Requirements = in.requirements()
		err = in.observeResources(req)
	}
	if err == nil {
		out := compose(in)
		rsp.Meta.Ttl = durationpb.New(in.ttl(out.wake))
		err = out.writeTo(rsp)
	}
	if err != nil {
		why := problem.From(err)
		if why == nil {
			why = problem.New(reason.InvalidSpec, "%v", err)
		}
		if why.Reason != reason.Creating {
			f.Log.Info("Keeping everything as it is", "namespace", in.xr.Namespace, "name", in.xr.Name, "error", why.Message)
		}
		keepObserved(req, rsp, in, why)
	}
	return rsp, nil
}

// ttl returns when to run again, given the time that the output waits for, if any.
func (in *input) ttl(wake time.Time) time.Duration {
	if c := in.xr.Status.GetCondition(breakerCondition); c.Status == corev1.ConditionFalse && in.now.Sub(c.LastTransitionTime.Time) < breakerSpan {
		return breakerTTL
	}
	if wake.IsZero() {
		return idleTTL
	}
	return min(idleTTL, max(breakerTTL, wake.Sub(in.now)))
}

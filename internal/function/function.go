package function

import (
	"cmp"
	"context"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"github.com/crossplane/function-sdk-go/response"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const (
	// idleTTL is how long Crossplane may leave a composite alone. Everything that
	// the function reads wakes it sooner, unless the circuit breaker is open.
	idleTTL = time.Minute

	// After a burst of changes, Crossplane's circuit breaker drops most of a
	// composite's events for five minutes, and half a minute more. The function then
	// sets a timer, so that a move or a revokeAt is still noticed.
	breakerCondition = "Responsive"
	breakerSpan      = 6 * time.Minute
	// underWayTTL is that timer while the next step is about to come.
	underWayTTL = time.Second
	// Otherwise the timer grows with the composite, since each pass applies every
	// resource. That keeps an idle composite near one request a second.
	ttlPerResource = time.Second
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
	in, err := observeComposite(req)
	if err == nil {
		rsp.Requirements = &fnv1.Requirements{Resources: in.requirements()}
		err = in.observeResources(req)
	}
	if err == nil {
		out := compose(planMove(in))
		rsp.Meta.Ttl = durationpb.New(ttl(in, out, f.Now()))
		err = out.writeTo(rsp)
	}
	if err != nil {
		why := cmp.Or(problem.From(err), problem.New(problem.InvalidSpec, "%v", err))
		if why.Reason != problem.Creating {
			f.Log.Info("Keeping everything as it is", "namespace", in.xr.Namespace, "name", in.xr.Name, "error", why.Message)
		}
		// This is the answer to every error, so there is nowhere to report another.
		_ = keepObserved(in, why).writeTo(rsp)
	}
	return rsp, nil
}

// ttl returns when Crossplane is to run the function again if nothing wakes it.
func ttl(in *input, out output, now time.Time) time.Duration {
	breaker := in.xr.Status.GetCondition(breakerCondition)
	if breaker.Status != corev1.ConditionFalse || now.Sub(breaker.LastTransitionTime.Time) >= breakerSpan {
		return idleTTL
	}
	if out.hasNextStep {
		return underWayTTL
	}
	return min(idleTTL, time.Duration(max(1, len(out.resources)))*ttlPerResource)
}

package function

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"github.com/crossplane/function-sdk-go/response"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const readyField = "operatorAccessReady"

// writeTo adds to what earlier steps of the pipeline desire.
func (out output) writeTo(rsp *fnv1.RunFunctionResponse) error {
	for key, o := range out.resources {
		s, err := encode(o)
		if err != nil {
			return fmt.Errorf("cannot encode %s: %w", key, err)
		}
		desire(rsp, key, s)
	}
	for key, o := range out.unchanged {
		stored, err := encode(o)
		if err == nil {
			err = desireUnchanged(rsp, key, stored)
		}
		if err != nil {
			return fmt.Errorf("cannot encode %s: %w", key, err)
		}
	}
	return out.report.writeTo(rsp)
}

// desire calls every resource ready. Crossplane would leave an event for each
// that is not, in every pass, and the composite has a condition that says more.
func desire(rsp *fnv1.RunFunctionResponse, key string, s *structpb.Struct) {
	state := desired(rsp)
	if state.Resources == nil {
		state.Resources = map[string]*fnv1.Resource{}
	}
	state.Resources[key] = &fnv1.Resource{Resource: s, Ready: fnv1.Ready_READY_TRUE}
}

func desired(rsp *fnv1.RunFunctionResponse) *fnv1.State {
	if rsp.Desired == nil {
		rsp.Desired = &fnv1.State{}
	}
	return rsp.Desired
}

// writeTo never forces the composite to be ready, since other steps have a say.
func (r report) writeTo(rsp *fnv1.RunFunctionResponse) error {
	status, err := encode(r.status)
	if err != nil {
		return fmt.Errorf("cannot encode the status: %w", err)
	}
	state := desired(rsp)
	if state.Composite == nil {
		state.Composite = &fnv1.Resource{}
	}
	if !r.settled {
		state.Composite.Ready = fnv1.Ready_READY_FALSE
	}
	composite := object(state.Composite.GetResource().GetFields())
	merged := object(composite.Fields["status"].GetStructValue().GetFields())
	maps.Copy(merged.Fields, status.GetFields())
	composite.Fields["status"] = structpb.NewStructValue(merged)
	state.Composite.Resource = composite

	c := conditions.FromProblem(controlplane.TypeOperatorAccess, r.notReady)
	if r.notReady != nil {
		response.ConditionFalse(rsp, string(c.Type), string(c.Reason)).WithMessage(c.Message)
	} else {
		response.ConditionTrue(rsp, string(c.Type), string(c.Reason))
	}
	return nil
}

// keepObserved desires what exists, since Crossplane deletes what is left out. It is
// the answer to every error, so it has nowhere to report one of its own.
func keepObserved(req *fnv1.RunFunctionRequest, rsp *fnv1.RunFunctionResponse, in *input, why *problem.Problem) {
	for key, r := range req.GetObserved().GetResources() {
		var o metav1.PartialObjectMetadata
		if strings.HasPrefix(key, keyPrefix) && decode(r.GetResource(), &o) == nil && in.owner.Owns(&o) {
			_ = desireUnchanged(rsp, key, r.GetResource())
		}
	}
	// Nothing has been seen that could bear out the rest of the status.
	status := controlplane.ControlPlaneStatus{Databases: in.xr.Status.Databases, RevokedThrough: in.xr.Status.RevokedThrough}
	_ = report{status: status, notReady: why}.writeTo(rsp)
}

// desireUnchanged desires a resource as it is stored. It cannot give the UID as a
// precondition: Crossplane would copy that into a reference, whose schema refuses it.
func desireUnchanged(rsp *fnv1.RunFunctionResponse, key string, stored *structpb.Struct) error {
	var o metav1.PartialObjectMetadata
	if err := decode(stored, &o); err != nil {
		return err
	}
	// The external name and its like are the provider's to write.
	maps.DeleteFunc(o.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "crossplane.io/") })
	o.ObjectMeta = metav1.ObjectMeta{Name: o.Name, Labels: o.Labels, Annotations: o.Annotations}
	s, err := encode(o)
	if err != nil {
		return err
	}
	for _, field := range []string{"spec", "type", "data"} {
		if value, ok := stored.GetFields()[field]; ok {
			s.Fields[field] = value
		}
	}
	desire(rsp, key, s)
	return nil
}

func object(fields map[string]*structpb.Value) *structpb.Struct {
	s := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	maps.Copy(s.Fields, fields)
	return s
}

func encode(v any) (*structpb.Struct, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	s := &structpb.Struct{}
	return s, s.UnmarshalJSON(data)
}

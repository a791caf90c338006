package function

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"github.com/crossplane/function-sdk-go/response"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// writeTo adds to what earlier steps of the pipeline desire. It writes all that it can
// before it returns an error, since Crossplane deletes what is left out.
func (out output) writeTo(rsp *fnv1.RunFunctionResponse) error {
	composite, failed := withStatus(rsp.GetDesired().GetComposite().GetResource(), out.status)
	desired := &fnv1.State{Composite: &fnv1.Resource{Resource: composite}, Resources: map[string]*fnv1.Resource{}}
	// The composite is never forced to be ready, since other steps have a say.
	if !out.settled {
		desired.Composite.Ready = fnv1.Ready_READY_FALSE
	}
	for key, o := range out.resources {
		s, err := manifestOf(o)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("cannot encode %s: %w", key, err))
			continue
		}
		// Every resource is called ready. Crossplane would leave an event for each that
		// is not, in every pass, and the composite has a condition that says more.
		desired.Resources[key] = &fnv1.Resource{Resource: s, Ready: fnv1.Ready_READY_TRUE}
	}
	proto.Merge(rsp, &fnv1.RunFunctionResponse{Desired: desired})
	if failed != nil {
		return failed
	}

	c := conditions.FromProblem(controlplane.TypeOperatorAccess, out.notReady)
	if out.notReady != nil {
		response.ConditionFalse(rsp, string(c.Type), string(c.Reason)).WithMessage(c.Message)
	} else {
		response.ConditionTrue(rsp, string(c.Type), string(c.Reason))
	}
	return nil
}

// withStatus returns a composite that has only a status: ours, and whatever other
// fields the earlier steps have set.
func withStatus(earlier *structpb.Struct, ours controlplane.ControlPlaneStatus) (*structpb.Struct, error) {
	status := earlier.GetFields()["status"].GetStructValue().AsMap()
	if err := convert(ours, &status); err != nil {
		return nil, fmt.Errorf("cannot encode the status: %w", err)
	}
	return structpb.NewStruct(map[string]any{"status": status})
}

// A manifest is the part of a resource that the function applies. It cannot give the UID
// as a precondition: Crossplane would copy that into a reference, whose schema refuses it.
type manifest struct {
	metav1.TypeMeta `json:",inline"`

	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec,omitempty"`
	// A Secret has Type and Data instead of a spec.
	Type json.RawMessage `json:"type,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
}

// manifestOf takes a new resource, or a stored one that is to stay as it is.
func manifestOf(o metav1.Object) (*structpb.Struct, error) {
	var m manifest
	if err := convert(o, &m); err != nil {
		return nil, err
	}
	// The external name and its like are the provider's to write.
	maps.DeleteFunc(m.Metadata.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "crossplane.io/") })
	s := &structpb.Struct{}
	return s, convert(m, s)
}

// convert goes through JSON. It ignores fields that it does not know, which the SDK's
// AsObject refuses.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

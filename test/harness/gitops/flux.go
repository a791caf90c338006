package gitops

import (
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// kustomization is the part of a Flux Kustomization that we ship.
type kustomization struct {
	Spec struct {
		HealthCheckExprs []struct {
			metav1.TypeMeta `json:",inline"`

			Current string `json:"current"`
		} `json:"healthCheckExprs"`
	} `json:"spec"`
}

// flux has the expression `current` of each kind that has one.
type flux map[schema.GroupKind]cel.Program

func newFlux(manifest string) (flux, error) {
	var k kustomization
	if err := yaml.UnmarshalStrict([]byte(manifest), &k); err != nil {
		return nil, err
	}
	env, err := cel.NewEnv()
	if err != nil {
		return nil, err
	}
	f := flux{}
	for _, check := range k.Spec.HealthCheckExprs {
		parsed, issues := env.Parse(check.Current)
		if err := issues.Err(); err != nil {
			return nil, fmt.Errorf("cannot parse the expression for %s: %w", check.Kind, err)
		}
		if f[check.GroupVersionKind().GroupKind()], err = env.Program(parsed); err != nil {
			return nil, fmt.Errorf("cannot prepare the expression for %s: %w", check.Kind, err)
		}
	}
	return f, nil
}

// status follows Flux's rules for healthCheckExprs. Flux's own code for them needs later
// Kubernetes libraries than Crossplane's. byKstatus counts for a kind without an expression.
func (f flux) status(o *unstructured.Unstructured, byKstatus status.Status) status.Status {
	current, ok := f[o.GroupVersionKind().GroupKind()]
	if !ok {
		return byKstatus
	}
	if observed, ok, _ := unstructured.NestedInt64(o.Object, "status", "observedGeneration"); ok && observed != o.GetGeneration() {
		return status.InProgressStatus
	}
	switch result, _, _ := current.Eval(o.Object); result {
	case types.True:
		return status.CurrentStatus
	case types.False:
		return status.InProgressStatus
	default:
		// The expression has failed, as it must on an object without a status. Flux keeps waiting.
		return status.UnknownStatus
	}
}

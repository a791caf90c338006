package upgrade

import (
	"errors"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/gitops"
)

// awaitGitOps waits until Argo CD and Flux pass every resource that is ready and healthy.
// One version must not leave a generation behind that the other never updates.
func (s *situation) awaitGitOps() {
	s.Helper()
	judge := gitops.NewJudge(s.World)
	want := gitops.Verdict{ArgoCD: gitops.Healthy, Kstatus: status.CurrentStatus, Flux: status.CurrentStatus}
	s.Eventually("nothing that is ready looks in progress", func() error {
		var list unstructured.UnstructuredList
		s.Must(list.UnmarshalJSON([]byte(s.Kubectl("get", "controlplanes,providerconfigs,operatortokens,tokenconsumers", "--output", "json"))))
		errs := []error{harness.Expect(len(list.Items) > 0, "the namespace has no resource, want at least one")}
		for _, o := range list.Items {
			if o.GetDeletionTimestamp() != nil || isNotWell(&o) {
				continue
			}
			got, message, err := judge.Judge(&o)
			errs = append(errs, err, harness.Expect(got == want, "%s %s is %+v, want %+v: %s", o.GetKind(), o.GetName(), got, want, message))
		}
		return errors.Join(errs...)
	})
}

// isNotWell reports whether Ready or Healthy is false.
func isNotWell(o *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, condition := range conditions {
		fields, _ := condition.(map[string]any)
		if fields["status"] == "False" && (fields["type"] == "Ready" || fields["type"] == "Healthy") {
			return true
		}
	}
	return false
}

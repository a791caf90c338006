package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A pass of Crossplane writes a ControlPlane's status twice. It applies the function's fields
// with the conditions that it has read from its cache, and then it updates the conditions.
// A pause between the two freezes earlier conditions. So a test chooses the status to freeze.

// pausePlane pauses a ControlPlane while its condition Ready is true.
func (s *subject) pausePlane() {
	s.Helper()
	isReady := func(applied controlplane.ControlPlaneStatus) bool {
		return applied.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
	}
	s.pausePlaneAt(isReady, func() { s.Poke(s.plane) })
}

// pausePlaneAt calls wake, and pauses the ControlPlane as soon as Crossplane has applied a status
// that matches. It returns once no pass of Crossplane is under way, and none will start.
func (s *subject) pausePlaneAt(matches func(controlplane.ControlPlaneStatus) bool, wake func()) {
	s.Helper()
	var paused atomic.Bool
	pause := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "true"}}}`, meta.AnnotationKeyReconciliationPaused)
	endTap := harness.Tap(s.TB, func(r harness.Request, forward func() int) *kerrors.StatusError {
		if r.FromProvider || r.Namespace != s.Namespace || r.Method != http.MethodPatch || r.Resource != "controlplanes/status" {
			return nil
		}
		if paused.Load() {
			return kerrors.NewConflict(schema.GroupResource{}, r.Name, errors.New("this pass has not seen the pause"))
		}
		var applied controlplane.ControlPlane
		err := json.Unmarshal(r.Body, &applied)
		if err == nil && matches(applied.Status) && forward() == http.StatusOK {
			paused.Store(true)
			err = harness.Kube().Patch(s.Context(), &applied, client.RawPatch(types.MergePatchType, pause))
		}
		if err != nil {
			s.Errorf("cannot pause the ControlPlane: %v", err)
		}
		return nil
	})
	defer endTap()

	wake()
	s.Eventually("the ControlPlane is paused", func() error {
		return errors.Join(harness.Refresh(s.World, s.plane), harness.HasReason(s.plane.Status.GetCondition(xpv2.TypeSynced), xpv2.ReasonReconcilePaused))
	})
}

func (s *subject) resumePlane() {
	s.Helper()
	harness.Change(s.World, s.plane, func() { meta.RemoveAnnotations(s.plane, meta.AnnotationKeyReconciliationPaused) })
}

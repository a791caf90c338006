// Package gitops judges objects as Argo CD and Flux do, with the health checks in
// cluster/gitops. Neither tool runs in the sandbox, but the libraries that they judge with do.
package gitops

import (
	"errors"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A Verdict is what each tool makes of an object.
type Verdict struct {
	ArgoCD Health
	// Kstatus is what Flux says by itself, and Flux what it says with our expressions.
	Kstatus, Flux status.Status
}

// A Judge has the shipped health checks.
type Judge struct {
	argoCD argoCD
	flux   flux
}

// NewJudge reads the shipped health checks.
func NewJudge(w *harness.World) Judge {
	w.Helper()
	argoCD, argoErr := newArgoCD(w.ReadFile("cluster/gitops/argo-cd/argocd-cm.yaml"))
	flux, fluxErr := newFlux(w.ReadFile("cluster/gitops/flux/health-checks.yaml"))
	w.Must(errors.Join(argoErr, fluxErr))
	return Judge{argoCD: argoCD, flux: flux}
}

// Judge returns the verdict on an object, and the message that Argo CD shows.
func (j Judge) Judge(o *unstructured.Unstructured) (Verdict, string, error) {
	health, message, err := j.argoCD.health(o)
	if err != nil {
		return Verdict{}, "", err
	}
	computed, err := status.Compute(o)
	if err != nil {
		return Verdict{}, "", err
	}
	return Verdict{ArgoCD: health, Kstatus: computed.Status, Flux: j.flux.status(o, computed.Status)}, message, nil
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A history has every change to a namespace's Secrets and resources. All are in
// one etcd, so their resource versions put them in one order.
type history struct {
	w       *harness.World
	mu      sync.Mutex
	changes []change
}

type change struct {
	version int
	deleted bool
	object  client.Object
}

// checkHistory replays the history when the test ends, and fails the test on
// any moment at which a promise did not hold.
func checkHistory(w *harness.World) *history {
	h := &history{w: w}
	ctx, stop := context.WithCancel(w.Context())
	for _, list := range []client.ObjectList{&corev1.SecretList{}, &v1alpha1.OperatorTokenList{}, &controlplane.ControlPlaneList{}} {
		w.Must(harness.Follow(ctx, list, h.see, client.InNamespace(w.Namespace)))
	}
	w.Cleanup(func() {
		stop()
		if err := h.replay(); err != nil {
			w.Error(err)
		}
	})
	return h
}

func (h *history) see(how watch.EventType, o client.Object) {
	version, _ := strconv.Atoi(o.GetResourceVersion())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes = append(h.changes, change{version: version, deleted: how == watch.Deleted, object: o})
}

// readiness returns operatorAccessReady and the deployment, each time they changed.
func (h *history) readiness() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var states []string
	for _, c := range h.changes {
		if cp, ok := c.object.(*controlplane.ControlPlane); ok && cp.Status.OperatorAccessReady {
			states = append(states, cp.Status.DeploymentID)
		} else if ok {
			states = append(states, "not ready")
		}
	}
	return slices.Compact(states)
}

// A moment is the state of the namespace after one change.
type moment struct {
	plane   *controlplane.ControlPlane
	secrets map[string]*corev1.Secret
	// minted has the deployment of every token that there has been.
	minted map[coder.Key]string
	// leaving is set once the ControlPlane is to lose its Secret.
	leaving bool
}

func (h *history) replay() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortStableFunc(h.changes, func(a, b change) int { return a.version - b.version })
	m := moment{plane: &controlplane.ControlPlane{}, secrets: map[string]*corev1.Secret{}, minted: map[coder.Key]string{}}
	for _, c := range h.changes {
		if err := errors.Join(m.apply(c), m.check()); err != nil {
			return fmt.Errorf("at version %d, after a change to %T %s: %w", c.version, c.object, c.object.GetName(), err)
		}
	}
	return nil
}

func (m *moment) apply(c change) error {
	status := m.plane.Status
	switch o := c.object.(type) {
	case *controlplane.ControlPlane:
		m.plane, m.leaving = o, c.deleted || meta.WasDeleted(o) || o.Spec.OperatorAccess.Disabled
	case *corev1.Secret:
		if m.secrets[o.Name] = o; c.deleted {
			delete(m.secrets, o.Name)
		}
		if t, ok := secrets.ReadTokenSecret(o); ok {
			m.minted[t.Key] = t.DeploymentID
		}
		if _, ok := secrets.Key(o); !ok && o.Labels[v1alpha1.LabelRole] != "" {
			return fmt.Errorf("the Secret with the role %s has no token that can be read, want one", o.Labels[v1alpha1.LabelRole])
		}
	case *v1alpha1.OperatorToken:
		if strings.Contains(o.GetCondition(xpv2.TypeSynced).Message, "cannot determine creation result") {
			return fmt.Errorf("the resource says %q, want it never to need a person", o.GetCondition(xpv2.TypeSynced).Message)
		}
		// The provider adds its finalizer before it mints, and the external name after.
		minting := len(o.Finalizers) > 0 && meta.GetExternalName(o) == "" && o.Annotations[v1alpha1.AnnotationRetire] == "false" && !meta.WasDeleted(o)
		if minting && status.OperatorAccessReady && status.DeploymentID != o.Spec.ForProvider.DeploymentID {
			return fmt.Errorf("a token is being minted in %s while access is ready on %s, want access not to be ready", o.Spec.ForProvider.DeploymentID, status.DeploymentID)
		}
	}
	return nil
}

func (m *moment) check() error {
	status := m.plane.Status
	ref := status.OperatorTokenSecretRef
	if ref == nil || m.leaving {
		return harness.Expect(!status.OperatorAccessReady || m.leaving, "access is ready on %s and status names no Secret, want one", status.DeploymentID)
	}
	named := m.secrets[ref.Name]
	if wanted := string(m.plane.Spec.OperatorAccess.GeneratedTokenSecretName); named == nil && wanted != "" {
		// The provider ends a rename on time, also if Crossplane is late with the status.
		named = m.secrets[wanted]
	}
	if named == nil || named.Name == ref.Name && named.UID != ref.UID {
		return fmt.Errorf("status names Secret %s, which is gone or is another", ref.Name)
	}
	key, _ := secrets.Key(named)
	if m.minted[key] == "" {
		return fmt.Errorf("status names Secret %s, whose token was never minted", ref.Name)
	}
	return harness.Expect(!status.OperatorAccessReady || m.minted[key] == status.DeploymentID,
		"access is ready on %s, and the Secret has a token of %s", status.DeploymentID, m.minted[key])
}

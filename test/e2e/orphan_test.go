package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// orphan deletes the ControlPlane and keeps what it composed, with the commands of the manual.
func (s *subject) orphan() {
	s.Helper()
	commands := s.CodeBlock("docs/controlplane.md", "### Keeping the token", "sh")
	inNamespace := fmt.Sprintf("kubectl() { command kubectl --namespace %s \"$@\"; }\n", s.Namespace)
	_, err := s.Run("", "bash", "-euo", "pipefail", "-c", inNamespace+commands)
	s.Must(errors.Join(err, s.Gone(s.plane)))
}

// Each round deletes the ControlPlane right after a change, when Crossplane is busy with it.
func TestOrphaningAsTheManualSaysAlwaysKeepsTheToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	token, uid := s.await(""), s.secret().UID

	for round := range 20 {
		s.change(withOverlap(v1alpha1.NewDuration(time.Duration(round+2) * time.Second)))
		s.orphan()
		// The garbage collector deletes only what has an owner.
		for _, o := range []client.Object{s.resource(), &w.Publications()[0]} {
			w.Must(harness.Expect(o.GetUID() != "" && len(o.GetOwnerReferences()) == 0 && !meta.WasDeleted(o),
				"round %d: %T has the UID %q, the owners %v and the deletion time %v, want it to exist with neither", round, o, o.GetUID(), o.GetOwnerReferences(), o.GetDeletionTimestamp()))
		}

		s = newPlane(w, db, db.URL, withOverlap(shortOverlap))
		w.Must(harness.SameToken(s.await(""), token))
		w.Must(errors.Join(harness.Equal("the UID in status", s.plane.Status.OperatorTokenSecretRef.UID, uid), db.HasOnly(token)))
	}

	// It is the new ControlPlane's in full, so it goes with that.
	w.Delete(s.plane)
	w.Eventually("nothing is left", w.NothingLeft)
}

func TestAnOrphanedSecretFollowsItsToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	s.orphan()

	resource := s.resource()
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
	w.Eventually("the Secret has the next token", func() error {
		token := w.Published(harness.PlaneSecret)
		return errors.Join(harness.OtherToken(token, old), db.HasOnly(token))
	})
}

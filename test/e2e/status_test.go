package e2e

import (
	"errors"
	"strings"
	"sync"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAFailedStatusWriteIsRetriedUntilItIsStored(t *testing.T) {
	t.Parallel()
	resource := schema.GroupResource{Resource: "status"}
	for name, failure := range map[string]*kerrors.StatusError{
		"Conflict":    kerrors.NewConflict(resource, "it", errors.New("injected fault")),
		"ServerError": serverError(),
		// That is the answer while an object is being replaced.
		"NotFound": kerrors.NewNotFound(resource, "it"),
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.A()
			cluster := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
			cluster.Spec.Database.SecretRef.Name, cluster.Spec.Database.SecretRef.Namespace = harness.DatabaseSecret, v1alpha1.NamespaceName(w.Namespace)

			var mu sync.Mutex
			failed := map[string]int{}
			harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
				mu.Lock()
				defer mu.Unlock()
				if ours := r.Namespace == w.Namespace || r.Name == cluster.Name; !ours || !strings.HasSuffix(r.Resource, "/status") || failed[r.Resource] == 3 {
					return nil
				}
				failed[r.Resource]++
				return failure
			})
			s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
			w.Create(cluster)
			defer w.Delete(cluster)
			token := s.await("")
			s.Deployment("app")
			s.AwaitApplied(s.consume("Deployment", "app"), token)
			w.Eventually("the ClusterProviderConfig is ready", func() error {
				return errors.Join(harness.Refresh(w, cluster), harness.Equal("deployment", cluster.Status.DeploymentID, db.DeploymentID))
			})

			mu.Lock()
			defer mu.Unlock()
			w.Must(errors.Join(harness.Equal("kinds whose status failed", len(failed), 6), db.HasOnly(token)))
		})
	}
}

func TestALostStatusIsRepairedAndMintsNothing(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	old, token := s.await(""), s.moveTo(b)
	s.Deployment("app")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, token)
	// The new consumer held A's token during its rollout, and status may still say so.
	var before v1alpha1.OperatorTokenObservation
	w.Must(a.Accepts(old))
	w.Eventually("A's token shows its use, and waits only for its overlap", func() error {
		before = s.resourceIn(a).Status.AtProvider
		waits := len(before.Retiring) == 1 && before.Retiring[0].RevokeAfter != nil && len(before.Retiring[0].HeldBy) == 0
		return harness.Expect(waits && before.Retiring[0].LastUsedAt != nil, "the retiring tokens are %v", before.Retiring)
	})

	config := &v1alpha1.ProviderConfig{ObjectMeta: w.Meta(harness.PlaneName)}
	for _, o := range []client.Object{s.resourceIn(a), s.resourceIn(b), config, &w.Publications()[0], c, s.plane} {
		w.Must(harness.Kube().Status().Patch(w.Context(), o, client.RawPatch(types.MergePatchType, []byte(`{"status": null}`))))
	}
	w.Must(harness.SameToken(s.await(""), token))
	s.AwaitApplied(c, token)
	w.Eventually("the retiring one says the same again", func() error { return harness.Equal("atProvider", s.resourceIn(a).Status.AtProvider, before) })
	w.Must(errors.Join(a.HasOnly(old), b.HasOnly(token)))
}

func TestARotationGoesOnWhileStatusCannotBeWritten(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		old := s.await("")
		harness.Tap(s, func(r harness.Request, _ func() int) *kerrors.StatusError {
			if r.Namespace == s.Namespace && r.Resource == "operatortokens/status" {
				return serverError()
			}
			return nil
		})
		s.change(func(t *settings) { t.RotateAt = harness.Now() })
		s.Eventually("the new token is published, and the old one revoked", func() error {
			token := s.Published(s.secretName())
			return errors.Join(harness.OtherToken(token, old), s.db.HasOnly(token))
		})
	})
}

func TestAResourceReplacedDuringAStatusWriteGetsItsOwnStatus(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.PointAt(db.URL)
	replaced := make(chan error, 1)
	var once sync.Once
	harness.Tap(t, func(r harness.Request, _ func() int) *kerrors.StatusError {
		if r.Namespace == w.Namespace && r.Resource == "providerconfigs/status" {
			once.Do(func() {
				pc := &v1alpha1.ProviderConfig{ObjectMeta: w.Meta(harness.ConfigName)}
				err := errors.Join(harness.Refresh(w, pc), harness.Kube().Delete(w.Context(), pc))
				pc.ObjectMeta, pc.Spec.Database.Name = w.Meta(harness.ConfigName), "postgres"
				replaced <- errors.Join(err, harness.Kube().Create(w.Context(), pc))
			})
		}
		return nil
	})
	pc := w.Config()
	w.Eventually("the new object has a status", func() error {
		return errors.Join(harness.Refresh(w, pc), harness.HasReason(pc.Status.GetCondition(xpv2.TypeReady), v1alpha1.ReasonNotMigrated))
	})
	w.Must(errors.Join(<-replaced, harness.Equal("deployment", pc.Status.DeploymentID, "")))
}

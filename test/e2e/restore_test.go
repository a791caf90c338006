package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestADatabaseRestoredFromAnOlderDump(t *testing.T) {
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db := w.Database()
		s := create(db, db.URL, withOverlap(shortOverlap))
		revived := s.await("")
		dump := db.Dump("--data-only", "--disable-triggers", "--table=api_keys")
		lost := s.rotate(revived)
		s.settlesOn(lost)

		db.Load("DELETE FROM api_keys;\n" + dump)
		token := s.await(lost)
		w.Must(harness.OtherToken(token, revived))
		s.settlesOn(token)
	})
}

// backup returns the World's objects as a backup tool restores them: without
// UIDs, owners or status. They are grouped by what they are.
func backup(s *subject) map[string][]client.Object {
	saved := map[string][]client.Object{}
	add := func(group string, o client.Object) {
		o.SetUID("")
		o.SetResourceVersion("")
		o.SetOwnerReferences(nil)
		o.SetManagedFields(nil)
		saved[group] = append(saved[group], o)
	}
	var list corev1.SecretList
	s.List(&list, client.HasLabels{v1alpha1.LabelRole})
	for i := range list.Items {
		add(list.Items[i].Labels[v1alpha1.LabelRole], &list.Items[i])
	}
	for _, t := range s.Tokens() {
		add("resource", &t)
	}
	for _, p := range s.Publications() {
		add("resource", &p)
	}
	if s.plane != nil {
		add("plane", harness.Get[controlplane.ControlPlane](s.World, harness.PlaneName))
		add("plane", harness.Get[v1alpha1.ProviderConfig](s.World, harness.PlaneName))
	}
	return saved
}

// loseCluster removes the objects without the provider having a say, as the loss of etcd would.
func loseCluster(s *subject) {
	if s.plane != nil {
		s.orphan()
		s.Delete(&v1alpha1.ProviderConfig{ObjectMeta: s.Meta(harness.PlaneName)})
		publication := &s.Publications()[0]
		s.Delete(publication)
		s.Eventually("the publication's Secret is collected", func() error { return harness.Equal("its token", harness.ID(s.Published(harness.PlaneSecret)), "") })
	}
	for _, t := range s.Tokens() {
		harness.Change(s.World, &t, func() { t.Annotations[meta.AnnotationKeyReconciliationPaused] = "true" })
		s.AwaitReason(&t, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)
		harness.Change(s.World, &t, func() { t.Finalizers = nil })
		s.Delete(&t)
	}
	s.Must(harness.Kube().DeleteAllOf(s.Context(), &corev1.Secret{}, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.LabelRole}))
}

func forgetRecords(w *harness.World, records []record.Record) {
	for _, r := range records {
		w.Must(client.IgnoreNotFound(harness.Kube().Delete(w.Context(), recordstore.ToSecret(harness.ProviderNamespace, r))))
	}
}

func restore(s *subject, objects []client.Object) {
	for _, o := range objects {
		s.Must(client.IgnoreAlreadyExists(harness.Kube().Create(s.Context(), o)))
	}
}

// awaitReaction waits until Crossplane and the provider have done all that they
// can with the objects that are back so far.
func awaitReaction(s *subject) {
	s.Helper()
	if cp := harness.Get[controlplane.ControlPlane](s.World, harness.PlaneName); cp.UID != "" {
		s.Eventually("the ControlPlane has a token, or waits for its Secrets", func() error {
			err := harness.Refresh(s.World, cp)
			access := cp.Status.GetCondition(controlplane.TypeOperatorAccess)
			if access.Reason == v1alpha1.ReasonAwaitingSecret {
				return err
			}
			return errors.Join(err, harness.HasReason(access, xpv2.ReasonAvailable))
		})
	}
	for _, t := range s.Tokens() {
		s.AwaitReconcile(&t)
	}
}

func TestKubernetesObjectsRestoredInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{
		{"token", "published", "resource", "plane"},
		{"published", "resource", "token", "plane"},
		{"resource", "token", "plane", "published"},
		{"resource", "plane", "published", "token"},
		{"token", "plane", "resource", "published"},
		{"plane", "published", "token", "resource"},
	} {
		t.Run(strings.Join(order, "-"), func(t *testing.T) {
			forBothKinds(t, withOverlap("1h"), func(s *subject) {
				token := s.await("")
				saved, records := backup(s), s.Records()
				loseCluster(s)
				forgetRecords(s.World, records)
				began := time.Now()
				for _, group := range order {
					restore(s, saved[group])
					awaitReaction(s)
					s.Must(s.db.Accepts(token))
				}
				took := time.Since(began)

				now := s.await("")
				s.Must(errors.Join(s.db.Accepts(token), s.db.Accepts(now)))
				// A ControlPlane that comes before everything else knows of no token, and mints.
				if now != token && (s.plane == nil || order[0] != "plane") {
					// Otherwise a mint is right only if this restore was too slow for the provider's wait.
					resource := s.resource()
					waited := resource.Status.AtProvider.CreatedAt.Sub(resource.CreationTimestamp.Time)
					s.Must(harness.Expect(min(waited, took+time.Second) >= plan.RestoreWait, "another token was minted after %s of a restore of %s", waited, took))
				}
				// The adopted token is the resource's in full.
				s.change(withOverlap(shortOverlap))
				s.settlesOn(s.rotate(now))
			})
		})
	}
}

func TestARestoredControlPlaneStillRevokesInItsOldDatabase(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	s := newPlane(w, a, a.URL, withOverlap("1h"))
	old, token := s.await(""), s.moveTo(b)
	s.awaitState(a, controlplane.DatabaseRetiring, "revoked after")
	saved := backup(s)
	loseCluster(s)
	for _, group := range []string{"token", "published", "resource", "plane"} {
		restore(s, saved[group])
	}

	w.Must(errors.Join(harness.SameToken(s.await(""), token), a.Accepts(old)))
	s.change(withOverlap(shortOverlap))
	w.Eventually("the old token is revoked", func() error { return errors.Join(a.HasOnly(), harness.Equal("databases", len(s.databases()), 1)) })
}

func TestALeftoverRecordGoesWhenItsTokensHaveExpired(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, func(t *settings) { t.Duration = "30s" })
	token := s.await("")
	loseCluster(s)
	w.Eventually("the record goes", func() error { return harness.Equal("records", len(w.Records()), 0) })
	w.Must(errors.Join(db.Refuses(token), db.HasOnly()))
}

func TestALostRecordIsRebuilt(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap("1h"))
	old := s.await("")
	token := s.rotate(old)
	forgetRecords(w, w.Records())
	w.Eventually("the record is back", func() error { return harness.Equal("records", len(w.Records()), 1) })
	w.Must(db.HasOnly(old, token))
}

func TestARecordWithoutItsLabelIsStillUsed(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")
	stored := recordstore.ToSecret(harness.ProviderNamespace, w.Records()[0])
	harness.Change(w, stored, func() { stored.Labels = nil })
	s.settlesOn(s.rotate(old))
}

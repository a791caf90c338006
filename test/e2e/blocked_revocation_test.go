package e2e

import (
	"crypto/rand"
	"errors"
	"regexp"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about what must not keep a token from being revoked.

const foreignFinalizer = "example.org/backup"

func TestAnotherFinalizerDelaysNoRevocation(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		token := s.await("")
		patchFinalizers := func(patch string) error {
			return harness.Kube().Patch(s.Context(), s.object(), client.RawPatch(types.JSONPatchType, []byte(patch)))
		}
		s.Must(patchFinalizers(`[{"op": "add", "path": "/metadata/finalizers/0", "value": "` + foreignFinalizer + `"}]`))

		s.Delete(s.object())
		s.Eventually("the token is revoked", func() error { return errors.Join(s.db.Refuses(token), harness.Equal("records", len(s.Records()), 0)) })
		if s.lone != nil {
			s.AwaitReason(s.lone, xpv2.TypeReady, xpv2.ReasonDeleting)
		}
		s.Eventually("only the other finalizer is left", func() error {
			return patchFinalizers(`[{"op": "test", "path": "/metadata/finalizers", "value": ["` + foreignFinalizer + `"]}, {"op": "remove", "path": "/metadata/finalizers"}]`)
		})
	})
}

func TestEachTokenFollowsTheConfigThatGrantedIt(t *testing.T) {
	w, other := parallelWorld(t), harness.New(t)
	db := w.A()
	w.PointAt(db.URL)
	other.PointAt(db.URL)
	first := w.ClusterConfig(grantsFor(w, harness.Owner(w.User())))
	second := other.ClusterConfig(grantsFor(w, harness.Owner(w.User()+"-second")))
	resource := w.Token(tokenName, harness.Using(first), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = "1h" })
	old := w.AwaitToken(resource, "")

	harness.Change(w, resource, func() {
		harness.Using(second)(resource)
		resource.Spec.ForProvider.User.Name += "-second"
	})
	token := w.AwaitToken(resource, old)
	w.AwaitReconcile(resource)
	w.Must(db.HasOnly(old, token))

	grantsSet(w, first)
	w.Eventually("the first config's token is revoked", func() error { return db.HasOnly(token) })
}

func TestACorrectedPasswordFreesADeletion(t *testing.T) {
	w := parallelWorld(t)
	// In a shared database, the config of another test would revoke the token.
	db := w.Database()
	login := db.NewLogin().Grant()
	s := newPlane(w, db, login.URL(), withOverlap(shortOverlap))
	token := s.await("")
	resource := s.resource()

	login.SetPassword(rand.Text())
	db.Exec(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = $1`, login.Name)
	w.Delete(s.plane)
	w.Eventually("the config is gone", func() error { return w.Gone(&v1alpha1.ProviderConfig{ObjectMeta: w.Meta(harness.PlaneName)}) })
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)
	w.Must(db.Accepts(token))

	w.PointAt(login.URL())
	w.Eventually("the deletion ends", w.NothingLeft)
}

func TestAnEarlierAddressThatIsGoneConfirms(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(s *subject, earlier *harness.Database, toEarlier *harness.Proxy){
		"Dropped": func(_ *subject, earlier *harness.Database, toEarlier *harness.Proxy) {
			earlier.Drop()
			toEarlier.PointTo(earlier)
		},
		"Retired": func(s *subject, earlier *harness.Database, _ *harness.Proxy) {
			advised := regexp.MustCompile(`add "(.+)" to database.retiredAddresses`).FindStringSubmatch(s.healthy().Message)
			harness.Change(s.World, s.plane, func() { s.plane.Spec.Database.RetiredAddresses = &v1alpha1.Addresses{advised[1]} })
			s.Eventually("a warning names what is given up", func() error { return harness.Equal("events", len(s.Events("Abandoned")), 1) })
			earlier.Drop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			earlier := w.Database()
			toEarlier := w.Proxy(earlier)
			s := newPlane(w, earlier, toEarlier.URL, withOverlap("1h"))
			old := s.await("")
			s.db = w.Restore(earlier.Dump())
			w.PointAt(s.db.URL)
			w.Eventually("the record has both addresses", func() error { return harness.Equal("endpoints", len(w.Records()[0].Endpoints), 2) })

			toEarlier.Down()
			at := harness.Now()
			s.change(func(t *settings) { t.RevokeAt = at })
			s.settlesOn(s.await(old))
			s.awaitHealthy(v1alpha1.ReasonRevocationPending, "retiredAddresses")
			w.Must(harness.Equal("revokedThrough", s.revokedThrough(), ""))

			end(s, earlier, toEarlier)
			w.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
			s.awaitHealthy(xpv2.ReasonAvailable, "")
		})
	}
}

func TestALargeCABundleIsNotCopiedIntoTheRecord(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	bundle := harness.PostgresCA()
	for range 100 {
		bundle += harness.StrangeCA()
	}
	w.PutSecret("ca", map[string]string{"ca.crt": bundle})
	w.PointAt(db.URL)
	config := w.Config(func(pc *v1alpha1.ProviderConfig) {
		pc.Spec.Database.SSLMode = "verify-ca"
		pc.Spec.Database.CASecretRef = &v1alpha1.SecretKeyReference{SecretReference: v1alpha1.SecretReference{Name: "ca"}}
	})
	resource := w.Token(tokenName)
	w.AwaitToken(resource, "")
	w.Must(harness.Equal("the CA in the record", w.Records()[0].Endpoints[0].Connection.CA, harness.PostgresCA()))

	// What is left is enough to revoke.
	w.Delete(config)
	w.Delete(&corev1.Secret{ObjectMeta: w.Meta("ca")})
	w.Delete(resource)
	w.Eventually("the deletion ends", w.NothingLeft)
}

func TestALockedTableHoldsUpOnlyItsOwnWrites(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")

	unlock := db.Lock("api_keys", "SHARE")
	s.change(func(t *settings) { t.RotateAt = harness.Now() })
	s.awaitHealthy(v1alpha1.ReasonDatabaseError, "lock timeout")
	w.Delete(s.secret())
	w.Must(harness.SameToken(s.await(""), old))
	unlock()
	s.settlesOn(s.await(old))
}

func TestAWithdrawnGrantFollowsAPausedResourcesTokenThroughAMove(t *testing.T) {
	w := parallelWorld(t)
	earlier := w.Database()
	toEarlier := w.Proxy(earlier)
	w.PointAt(toEarlier.URL)
	config := w.ClusterConfig(harness.AnyUser(w.Namespace))
	resource := w.Token(tokenName, harness.Using(config))
	w.AwaitToken(resource, "")
	address := w.Records()[0].Endpoints[0].Address()
	harness.Change(w, resource, func() { resource.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{} })
	w.Cleanup(func() { harness.Change(w, resource, func() { resource.Spec.ManagementPolicies = nil }) })
	w.AwaitReason(resource, xpv2.TypeSynced, xpv2.ReasonReconcilePaused)

	later := w.Restore(earlier.Dump())
	w.PointAt(later.URL)
	toEarlier.Down()
	grantsSet(w, config)
	w.Eventually("the token is revoked in the copy", func() error { return later.HasOnly() })
	w.Must(harness.Equal("events before the address is retired", len(w.Events("Abandoned")), 0))

	harness.Change(w, config, func() { config.Spec.Database.RetiredAddresses = &v1alpha1.Addresses{address} })
	w.Eventually("a warning names what is given up", func() error { return harness.Equal("events", len(w.Events("Abandoned")), 1) })
	earlier.Drop()
}

func TestAWithdrawnGrantFollowsItsTokenIntoAnEarlierDump(t *testing.T) {
	w := parallelWorld(t)
	earlier := w.Database()
	w.PointAt(earlier.URL)
	config := w.ClusterConfig(harness.AnyUser(w.Namespace))
	resource := w.Token(tokenName, harness.Using(config))
	token := w.AwaitToken(resource, "")
	later := w.Restore(earlier.Dump())

	grantsSet(w, config)
	w.Eventually("the token is revoked and forgotten", func() error {
		return errors.Join(earlier.HasOnly(), harness.Equal("tokens in the record", w.Records()[0].TokenIDs(), nil))
	})
	w.Must(later.Accepts(token))

	w.PointAt(later.URL)
	w.Eventually("the token is revoked in the copy", func() error { return later.HasOnly() })
}

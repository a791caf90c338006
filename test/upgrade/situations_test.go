package upgrade

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

const (
	longOverlap  = v1alpha1.Duration("1h")
	shortOverlap = v1alpha1.Duration("1s")
)

func withLongOverlap(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = longOverlap }

// rotate replaces a lone token, and waits until only its successor is left.
func rotate(w *harness.World, db *harness.Database, t *v1alpha1.OperatorToken, old string) string {
	w.Helper()
	harness.Change(w, t, func() {
		t.Spec.ForProvider.RotateAt = harness.Now()
		t.Spec.ForProvider.Overlap = shortOverlap
	})
	token := w.AwaitToken(t, old)
	w.Eventually("only the new token is left", func() error { return errors.Join(db.HasOnly(token), db.Accepts(token)) })
	return token
}

func deleteAndAwaitNothingLeft(w *harness.World, o client.Object) {
	w.Helper()
	w.Delete(o)
	w.Eventually("nothing is left", w.NothingLeft)
}

func heldTokenInItsOverlap(t *testing.T) *situation {
	w := harness.New(t)
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	resource := w.Token("lone", withLongOverlap)
	old := w.AwaitToken(resource, "")
	release := w.Hold(resource.Name, old)
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
	current := w.AwaitToken(resource, old)
	overlapEnd := resource.Status.AtProvider.Retiring[0].RevokeAfter

	return &situation{World: w, inUse: map[string]*harness.Database{old: db, current: db}, published: []string{resource.Name}, finish: func() {
		w.Must(harness.Refresh(w, resource))
		retiring := resource.Status.AtProvider.Retiring
		w.Must(harness.Equal("replaced tokens", len(retiring), 1))
		w.Must(harness.Equal("the replaced token", retiring[0].ID, harness.ID(old)))
		w.Must(harness.Equal("the end of its overlap", retiring[0].RevokeAfter, overlapEnd))
		w.Must(harness.Equal("its holders", retiring[0].HeldBy, []string{"test"}))

		harness.Change(w, resource, func() { resource.Spec.ForProvider.Overlap = shortOverlap })
		w.AwaitOverlapEnd(resource, old)
		w.Must(db.Accepts(old))
		release()
		rotate(w, db, resource, current)
		deleteAndAwaitNothingLeft(w, resource)
	}}
}

// controlPlaneInMidMove has moved from A to B, and its workload still runs with A's token.
func controlPlaneInMidMove(t *testing.T) *situation {
	w := harness.New(t)
	a, b := w.A(), w.B()
	w.PointAt(a.URL)
	app := w.Deployment("app")
	cp := w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.OperatorAccess.Token.Overlap = shortOverlap
		cp.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{{Kind: "Deployment", Name: "app"}}
	})
	inA := w.AwaitPlane(cp, a, "")
	var consumers v1alpha1.TokenConsumerList
	w.List(&consumers)
	consumer := &consumers.Items[0]
	w.AwaitApplied(consumer, inA)

	harness.Change(w, app, func() { app.Spec.Paused = true })
	w.PointAt(b.URL)
	inB := w.AwaitPlane(cp, b, inA)
	w.Eventually("the consumer waits for the rollout, and holds A's token", func() error {
		err := errors.Join(harness.Refresh(w, consumer), harness.Refresh(w, cp))
		held := slices.ContainsFunc(cp.Status.Databases, func(db controlplane.DatabaseStatus) bool {
			return strings.Contains(db.Message, "is held by tokenconsumer.")
		})
		return errors.Join(err, harness.HasReason(consumer.Status.GetCondition(xpv2.TypeReady), v1alpha1.ReasonRollingOut),
			harness.Expect(held, "the databases are %+v, want one whose token a consumer holds", cp.Status.Databases))
	})

	return &situation{World: w, inUse: map[string]*harness.Database{inA: a, inB: b}, published: []string{harness.PlaneSecret}, plane: cp, finish: func() {
		w.Must(harness.Equal("the published token", harness.ID(w.AwaitPlane(cp, b, "")), harness.ID(inB)))
		harness.Change(w, app, func() { app.Spec.Paused = false })
		w.AwaitApplied(consumer, inB)
		w.Eventually("A's token is revoked", func() error { return errors.Join(a.HasOnly(), harness.Equal("OperatorTokens", len(w.Tokens()), 1)) })

		harness.Change(w, cp, func() { cp.Spec.OperatorAccess.Token.RotateAt = harness.Now() })
		token := w.AwaitPlane(cp, b, inB)
		w.AwaitApplied(consumer, token)
		w.Eventually("only the new token is left", func() error { return errors.Join(b.HasOnly(token), b.Accepts(token)) })
		deleteAndAwaitNothingLeft(w, cp)
	}}
}

func tokenUnderAGrant(t *testing.T) *situation {
	w := harness.New(t)
	db := w.B()
	w.PointAt(db.URL)
	config := w.ClusterConfig(v1alpha1.Grant{Namespaces: []string{w.Namespace}, User: &v1alpha1.User{Name: w.User()}})
	// One token is rotated. The other is revoked through the record that the release wrote.
	rotated, untouched := w.Token("rotated", harness.Using(config)), w.Token("untouched", harness.Using(config))
	first, second := w.AwaitToken(rotated, ""), w.AwaitToken(untouched, "")

	return &situation{World: w, inUse: map[string]*harness.Database{first: db, second: db}, published: []string{rotated.Name, untouched.Name}, finish: func() {
		harness.Change(w, rotated, func() { rotated.Spec.ForProvider.RotateAt = harness.Now() })
		w.Must(db.Accepts(w.AwaitToken(rotated, first)))

		harness.Change(w, config, func() { config.Spec.Grants = nil })
		w.Eventually("withdrawing the grant revokes", func() error { return db.HasOnly() })
	}}
}

// The release filled in an owner wherever a user or its roles were left out, and took a grant
// without a user for one of any user.
func defaultsThatWereStored(t *testing.T) *situation {
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	config := w.ClusterConfig(v1alpha1.Grant{Namespaces: []string{w.Namespace, "leaving"}}, v1alpha1.Grant{Namespaces: []string{"gone"}}, v1alpha1.Grant{Namespaces: []string{"staying"}})
	granted := w.Token("granted", harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = v1alpha1.User{} })
	named := w.Token("named", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Roles = nil })
	first, second := w.AwaitToken(granted, ""), w.AwaitToken(named, "")

	return &situation{World: w, inUse: map[string]*harness.Database{first: db, second: db}, published: []string{granted.Name, named.Name}, finish: func() {
		harness.Change(w, config, func() { config.Spec.Grants = slices.Delete(config.Spec.Grants, 1, 2) })
		harness.Change(w, config, func() { config.Spec.Grants[0].Namespaces = []string{w.Namespace} })
		for _, widened := range [][]v1alpha1.Grant{
			{config.Spec.Grants[0], {Namespaces: []string{"staying", "new"}}},
			{config.Spec.Grants[0], {Namespaces: []string{"*"}}},
			append(slices.Clone(config.Spec.Grants), config.Spec.Grants[1]),
		} {
			edited := config.DeepCopy()
			edited.Spec.Grants = widened
			// A patch names no version, so it cannot conflict with a write of the status.
			w.Must(harness.Contains("the refusal", fmt.Sprint(harness.Kube().Patch(w.Context(), edited, client.MergeFrom(config), client.DryRunAll)), "anyUser: true"))
		}

		for resource, old := range map[*v1alpha1.OperatorToken]string{granted: first, named: second} {
			harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
			w.Must(db.Accepts(w.AwaitToken(resource, old)))
		}
		owner := v1alpha1.ObservedUser{Name: v1alpha1.DefaultUser, Roles: []string{"owner"}, Organizations: []v1alpha1.ObservedMembership{{Name: "coder"}}}
		w.Must(errors.Join(harness.Equal("the default user", *granted.Status.AtProvider.User, owner),
			harness.Equal("the default roles", named.Status.AtProvider.User.Roles, []string{"owner"})))
	}}
}

func deletionThatWaits(t *testing.T) *situation {
	w := harness.New(t)
	db := w.Database()
	proxy := w.Proxy(db)
	w.PointAt(proxy.URL)
	config := w.Config()
	resource := w.Token("deleted")
	token := w.AwaitToken(resource, "")

	// Only the record is left to reach the database.
	proxy.Down()
	w.Delete(config)
	w.Delete(resource)
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)

	return &situation{World: w, inUse: map[string]*harness.Database{token: db}, finish: func() {
		w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)
		proxy.PointTo(db)
		w.Eventually("the deletion ends", func() error { return errors.Join(db.Refuses(token), w.NothingLeft()) })
	}}
}

// By default, a release left a user's other keys at a revokeAt. The upgrade must not apply it again.
func sessionFromBeforeARevokeAt(t *testing.T) *situation {
	w := harness.New(t)
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	resource := w.Token("lone")
	revoked, session := w.AwaitToken(resource, ""), db.AddOtherKey(w.User())
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RevokeAt = harness.Now() })
	token := w.AwaitToken(resource, revoked)
	w.Eventually("status confirms it", func() error {
		return errors.Join(harness.Refresh(w, resource), harness.Expect(resource.Status.AtProvider.RevokedThrough != nil, "revokedThrough is not set, want a time"))
	})

	return &situation{World: w, inUse: map[string]*harness.Database{token: db, session: db}, published: []string{resource.Name}, finish: func() {
		harness.Change(w, resource, func() { resource.Spec.ForProvider.RevokeAt = harness.Now() })
		w.Eventually("the next revokeAt ends the session", func() error { return errors.Join(db.Refuses(session), db.Refuses(token)) })
	}}
}

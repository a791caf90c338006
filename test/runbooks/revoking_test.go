package runbooks

import (
	"errors"
	"slices"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// The stories of the pages about a token that should be gone.

func leakedToken(w *harness.World, r *runbook.Reader) {
	const find, revoke, check = "Find it", "Revoke it", "Check"
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	cp, resource := w.Plane(), w.Token("ci", withUser(w.User()+"-ci"))
	planeToken, replaced := w.AwaitPlane(cp, db, ""), w.AwaitToken(resource, "")
	current := rotate(w, resource, replaced)
	session := db.AddOtherKey(w.User())
	r.Type("unset NAMESPACE")
	r.Set("DATABASE_URL", db.URL)

	// The page asks for the ID, and someone in a hurry pastes the whole token.
	r.Set("TOKEN_ID", planeToken)
	r.Paste(find, w.Namespace, "controlplane/"+harness.PlaneName)
	r.Paste(check, "still there")
	r.PasteAndAgree(revoke)
	w.Must(errors.Join(db.Refuses(planeToken), db.Refuses(session), db.Accepts(replaced), db.Accepts(current)))
	r.Paste(check, "gone")
	w.Must(db.Accepts(w.AwaitPlane(cp, db, planeToken)))

	// A replaced token is in no published Secret, and is still valid.
	r.Set("TOKEN_ID", harness.ID(replaced))
	r.Paste(find, "operatortoken/ci", "replaced")
	r.PasteAndAgree(revoke)
	w.Must(errors.Join(db.Refuses(replaced), db.Refuses(current)))

	current = w.AwaitToken(resource, current)
	r.Set("TOKEN_ID", current)
	r.Paste("Without the provider", "DELETE 1")
	w.Must(db.Refuses(current))
	current = w.AwaitToken(resource, current)

	planted := db.AddOtherKey(w.User())
	r.Paste("What revoking does not undo", harness.ID(planted), harness.ID(current))
}

func stuckHold(w *harness.World, r *runbook.Reader) {
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	resource := w.Token("ci", withShortOverlap)
	old := w.AwaitToken(resource, "")
	consumer := consume(w, resource, "app")
	w.AwaitApplied(consumer, old)
	app := harness.Get[appsv1.Deployment](w, "app")
	harness.Change(w, app, func() { app.Spec.Paused = true })
	w.Hold(resource.Name, old)
	copied := &corev1.Secret{ObjectMeta: w.Meta("copy")}
	copied.Labels = map[string]string{v1alpha1.LabelTokenID: harness.ID(old)}
	w.Create(copied)
	token := rotate(w, resource, old)
	w.AwaitOverlapEnd(resource, old)
	w.Eventually("the consumer waits for the rollout", func() error {
		return errors.Join(harness.Refresh(w, consumer), harness.HasReason(consumer.Status.GetCondition("Ready"), v1alpha1.ReasonRollingOut))
	})

	r.Set("RESOURCE", "operatortokens/ci")
	r.Paste("A stuck hold", harness.ID(old), "held by tokenconsumer.app", "held by Secret/copy", "held by test", "! RollingOut")
	r.Set("COPY", "copy")
	r.Paste("A copy")
	r.Set("HOLDER", "tes")
	r.PasteAndFail("A finalizer", "No token's Secret has the finalizer")
	r.Set("HOLDER", "test")
	r.Paste("A finalizer")
	finalizers := w.TokenSecret(resource.Name, old).Finalizers
	w.Must(errors.Join(db.Accepts(old), harness.Expect(slices.Contains(finalizers, v1alpha1.HoldPrefix+"tokenconsumer.app"), "the finalizers are %v, want the hold of tokenconsumer.app among them", finalizers)))

	harness.Change(w, app, func() { app.Spec.Paused = false })
	w.Eventually("the old token is revoked", func() error { return errors.Join(db.HasOnly(token), lacks(r.Paste("A stuck hold"), harness.ID(old))) })
}

func deadDatabase(w *harness.World, r *runbook.Reader) {
	const giveUp, forget = "Give up on a deletion", "Give up on the keys"
	db := w.Database()
	w.PointAt(db.URL)
	config, resource := w.Config(), w.Token("ci")
	token := w.AwaitToken(resource, "")
	r.Set("OPERATOR_TOKEN", resource.Name)
	r.Set("CROSSPLANE_NAMESPACE", harness.ProviderNamespace)
	awaitConfig := func(want xpv2.ConditionReason) {
		w.Eventually("the config's Healthy has the reason "+string(want), func() error {
			return errors.Join(harness.Refresh(w, config), harness.HasReason(config.Status.GetCondition(v1alpha1.TypeHealthy), want))
		})
	}

	generation := resource.Generation
	r.PasteAndFail(giveUp, "is not being deleted")
	w.Must(harness.Refresh(w, resource))
	w.Must(harness.Equal("generation", resource.Generation, generation))

	db.Drop()
	w.Delete(resource)
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonRevocationPending)
	r.Paste("A dead database", harness.ID(token), db.Name)
	r.PasteAndFail(forget, "still exists")
	r.Paste(giveUp)
	w.Must(errors.Join(w.Gone(resource), harness.Equal("records while the token is owed", len(w.Records()), 1)))
	awaitConfig(v1alpha1.ReasonRevocationPending)

	r.Paste(forget)
	w.Must(harness.Equal("records after giving up", len(w.Records()), 0))
	awaitConfig(xpv2.ReasonAvailable)
}

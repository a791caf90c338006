package runbooks

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// The end-to-end tests cover each order of a restore, and what a restored resource inherits.
func restoring(w *harness.World, r *runbook.Reader) {
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	saved, lost := w.Token("saved"), w.Token("lost")
	token, leftOver := w.AwaitToken(saved, ""), w.AwaitToken(lost, "")
	backup := w.TokenSecret(saved.Name, token)
	abandon(w, saved, token)
	abandon(w, lost, leftOver)

	restored := &corev1.Secret{ObjectMeta: w.Meta(backup.Name), Immutable: backup.Immutable, Data: backup.Data}
	restored.Labels, restored.Annotations = backup.Labels, backup.Annotations
	w.Create(restored)
	w.Token(saved.Name)
	awaitEvent(w, "Adopted")
	r.Set("RESOURCE", "operatortokens/saved")
	r.Paste("The cluster", "Adopted", harness.ID(token))
	w.Must(harness.SameToken(w.Published(saved.Name), token))

	r.PasteUntil("Tokens that nobody manages", harness.ID(leftOver)+"   Kept", harness.ID(token)+"   Wanted")
	r.Set("TOKEN_ID", harness.ID(leftOver))
	r.PasteAndAgree("Revoke one of them")
	w.Must(db.HasOnly(token))
}

func rebuildingFromGit(w *harness.World, r *runbook.Reader) {
	const revoke, check = "3. Revoke the old tokens", "4. Check"
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	cp, resource := w.Plane(), w.Token("ci")
	r.Paste("1. Apply the manifests")
	planeToken, token := w.AwaitPlane(cp, db, ""), w.AwaitToken(resource, "")
	// This is all that a lost cluster leaves.
	first, second, session := db.AddUnmanagedToken(w.User()), db.AddUnmanagedToken(w.User()), db.AddOtherKey(w.User())

	r.PasteUntil("2. See what the lost cluster has left", harness.ID(first)+"   Unmanaged", harness.ID(second)+"   Unmanaged")
	r.PasteAndFail(check, w.Namespace+"/"+harness.ConfigName)
	r.PasteAndAgree(revoke)
	w.Must(errors.Join(db.Refuses(first), db.Refuses(second), db.Accepts(session), db.Accepts(token), db.Accepts(planeToken)))
	r.PasteUntil(check, "No token of the lost cluster is valid")
	r.Paste(revoke, "No token is unmanaged")
}

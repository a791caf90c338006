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
	config := w.Config()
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

	r.Set("CONFIG_RESOURCE", "providerconfigs.coder.m.crossplane.io/"+config.Name)
	w.Eventually("the config lists only the token left over", func() error {
		listed := r.Paste("Tokens that nobody manages")
		return errors.Join(harness.Contains("the list", listed, harness.ID(leftOver)+" Kept"), lacks(listed, harness.ID(token)))
	})

	r.Set("TOKEN_ID", harness.ID(leftOver))
	r.Paste("Revoke one of them")
	w.Must(db.HasOnly(token))
}

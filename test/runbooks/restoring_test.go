package runbooks

import (
	"errors"
	"strings"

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

	r.Set("DATABASE_URL", db.URL)
	lists := r.Paste("Tokens that nobody manages")
	w.Must(errors.Join(
		harness.Equal("lists that have the adopted token", strings.Count(lists, " "+harness.ID(token)), 2),
		harness.Equal("lists that have the token left over", strings.Count(lists, " "+harness.ID(leftOver)), 1)))

	linked := runbook.Open(w, "leaked-token.md")
	linked.Set("DATABASE_URL", db.URL)
	linked.Set("TOKEN_ID", harness.ID(leftOver))
	linked.Paste("Without the provider")
	w.Must(db.HasOnly(token))
}

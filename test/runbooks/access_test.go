package runbooks

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// The stories of the pages about who has access.

func asUser(user *v1alpha1.User) func(*v1alpha1.OperatorToken) {
	return func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = *user }
}

func offboarding(w *harness.World, r *runbook.Reader) {
	const withdraw, check = "2. Withdraw the grant", "3. Check"
	db := w.Database()
	w.PointAt(db.URL)
	team, neighbour := harness.Owner(w.User()), harness.Owner(w.User()+"-stays")
	config := w.ClusterConfig(harness.AnyUser("platform"), grantTo(w, team), grantTo(w, neighbour), v1alpha1.Grant{Namespaces: []string{"staging"}, User: team})
	token := w.AwaitToken(w.Token("team", harness.Using(config)), "")
	stays := w.AwaitToken(w.Token("neighbour", harness.Using(config), asUser(neighbour)), "")
	session := db.AddOtherKey(w.User())
	r.Set("CONFIG", config.Name)
	r.Set("CODER_USER", w.User())

	w.Must(lacks(r.PasteUntil("1. See what the team has", harness.ID(token), harness.ID(session)), harness.ID(stays)))
	r.PasteAndFail(check, "Still valid")
	r.Paste(withdraw)
	r.PasteUntil(check, "has no valid key")
	w.Must(errors.Join(db.Refuses(token), db.Refuses(session), db.Accepts(stays), harness.Refresh(w, config), harness.Equal("grants", len(config.Spec.Grants), 2)))
	w.Eventually("the user has no role", func() error { return harness.Equal("roles", db.Roles(w.User()), nil) })
	r.PasteAndFail(withdraw, "No grant names")
}

func accessReview(w *harness.World, r *runbook.Reader) {
	const export, check = "1. Export the keys", "4. Check"
	db := w.Database()
	w.PointAt(db.URL)
	token := w.AwaitToken(w.Token("ci", harness.Using(lonelyClusterConfig(w, grantTo(w, harness.Owner(w.User()))))), "")
	r.Set("DATABASE_URL", db.URL)
	has := func(file, text string) error {
		content, err := os.ReadFile(filepath.Join(r.Dir, file))
		return errors.Join(err, harness.Contains(file, string(content), text))
	}

	r.PasteUntil(export)
	r.Paste("2. List who may get one", w.Namespace, w.User())
	r.Paste("3. Export what has changed")
	w.Must(errors.Join(has("keys.csv", harness.ID(token)+",Wanted,"+w.User()+",owner,"), has("changes.jsonl", `"key_id": "`+harness.ID(token))))
	r.Paste(check, "has every valid key")

	session := db.AddOtherKey(w.User())
	r.PasteAndFail(check, harness.ID(session))
	w.Eventually("the export has the session", func() error {
		r.Paste(export)
		return has("keys.csv", harness.ID(session)+",Other,")
	})
	r.Paste(check, "has every valid key")
}

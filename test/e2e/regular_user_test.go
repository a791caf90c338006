package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func (s *subject) awaitOtherKeys(want int64) {
	s.Helper()
	s.Eventually("status counts the other keys", func() error { return harness.Equal("otherKeys", s.resource().Status.AtProvider.OtherKeys, &want) })
}

// It has a Coder of its own, since a Regular user closes the set-up page.
func TestARegularUserWithRealCoder(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.Cleanup(db.Serve(harness.FreeAddress()))
	s := newPlane(w, db, db.NewLogin().Grant().URL(), func(t *settings) { t.Overlap, t.User.Type = shortOverlap, v1alpha1.UserTypeRegular })
	token := s.await("")
	s.awaitOtherKeys(0)
	answers := func(what string, want int, method, path, body string) string {
		t.Helper()
		status, answer, err := db.Call(method, "/api/v2"+path, token, body)
		w.Must(errors.Join(err, harness.Expect(status == want, "%s: Coder answers %d, want %d: %s", what, status, want, answer)))
		return answer
	}

	dir := t.TempDir()
	_, err := w.Run("", "env", "CODER_USE_KEYRING=false", "CODER_CONFIG_DIR="+dir, "coder", "login", db.CoderURL, "--token", token)
	w.Must(err)
	session, err := os.ReadFile(filepath.Join(dir, "session"))
	w.Must(errors.Join(err, db.Accepts(string(session))))
	s.awaitOtherKeys(1)

	owners := answers("the list of owners", http.StatusOK, http.MethodGet, "/users?q=role:owner", "")
	w.Must(harness.Expect(strings.Contains(owners, w.User()), "the user is not among the owners: %s", owners))
	answers("the Git SSH key", http.StatusOK, http.MethodGet, "/users/me/gitsshkey", "")
	answers("the first user", http.StatusOK, http.MethodGet, "/users/first", "")
	// Coder accepts the first of these for a user whose hash is empty.
	for _, password := range []string{"hunter2", "password", token} {
		login := fmt.Sprintf(`{"email": "%s@provider-coder.invalid", "password": %q}`, w.User(), password)
		answers("a login by password", http.StatusUnauthorized, http.MethodPost, "/users/login", login)
	}

	lookAlike, organization := w.User()+"-fake", harness.Value[string](db, `SELECT id::text FROM organizations`)
	answers("a look-alike", http.StatusCreated, http.MethodPost, "/users", fmt.Sprintf(
		`{"username": %q, "email": "%[1]s@provider-coder.invalid", "name": "Managed by provider-coder", "password": "Long-enough-for-Coder-1", "organization_ids": [%q]}`,
		lookAlike, organization))
	fooled := w.Token("fooled", func(t *v1alpha1.OperatorToken) {
		t.Spec.ProviderConfigRef.Name = harness.PlaneName
		t.Spec.ForProvider.User = v1alpha1.User{Name: lookAlike, Type: v1alpha1.UserTypeRegular, Roles: []string{}}
	})
	w.Must(harness.Contains("the message about the look-alike", w.AwaitReason(fooled, xpv2.TypeReady, v1alpha1.ReasonUserConflict), "did not create it"))
	w.Delete(fooled)
	w.Eventually("that resource is gone", func() error { return w.Gone(fooled) })

	at := harness.Now()
	s.change(func(t *settings) { t.RevokeAt, t.OtherKeys = at, v1alpha1.OtherKeysKeep })
	token = s.await(token)
	w.Eventually("status confirms it", func() error { return harness.Equal("revokedThrough", s.revokedThrough(), at) })
	w.Must(db.Accepts(string(session)))

	s.change(func(t *settings) { t.RevokeAt, t.OtherKeys = harness.Now(), "" })
	token = s.await(token)
	s.awaitOtherKeys(0)
	w.Must(errors.Join(db.Refuses(string(session)), db.Accepts(token)))
}

func TestOtherKeysGoWithTheUsersLastResource(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	revoking := func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.OtherKeys = v1alpha1.OtherKeysRevoke }
	first, last := w.Token("first", revoking), w.Token("last", revoking)
	firsts, lasts := w.AwaitToken(first, ""), w.AwaitToken(last, "")

	early := db.AddOtherKey(w.User())
	at := harness.Now()
	harness.Change(w, first, func() { first.Spec.ForProvider.RevokeAt = at })
	w.AwaitToken(first, firsts)
	w.Eventually("status confirms it", func() error {
		return errors.Join(harness.Refresh(w, first), harness.Expect(first.Status.AtProvider.RevokedThrough != nil, "revokedThrough is not set, want a time; the conditions are %+v", first.Status.Conditions))
	})
	w.Must(errors.Join(db.Refuses(early), db.Accepts(lasts)))

	late := db.AddOtherKey(w.User())
	w.Delete(first)
	w.Eventually("the first resource is gone", func() error { return w.Gone(first) })
	w.Must(errors.Join(db.Accepts(late), db.Accepts(lasts)))
	w.Eventually("an event says why the key stays", func() error { return harness.Equal("events", len(w.Events("OtherKeysKept")), 1) })
	w.Delete(last)
	w.Eventually("the last resource is gone", func() error { return w.Gone(last) })
	w.Must(db.Refuses(late))
}

func TestAGrantNamesTheTypeOfItsUser(t *testing.T) {
	w := parallelWorld(t)
	w.PointAt(w.Database().URL)
	config := w.ClusterConfig(grantsFor(w, harness.Owner(w.User())))
	resource := w.Token(tokenName, harness.Using(config), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Type = v1alpha1.UserTypeRegular })
	w.AwaitReason(resource, xpv2.TypeReady, v1alpha1.ReasonNotGranted)
	grantsSet(w, config, grantsFor(w, &v1alpha1.User{Name: w.User(), Type: v1alpha1.UserTypeRegular, Roles: []string{"owner"}}))
	w.AwaitToken(resource, "")
}

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func withRoles(roles ...string) func(*v1alpha1.OperatorToken) {
	return func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Roles = roles }
}

func awaitRoles(w *harness.World, db *harness.Database, user string, want ...string) {
	w.Helper()
	w.Eventually("the user has its roles", func() error { return harness.Equal("roles", db.Roles(user), want) })
}

func awaitEvent(w *harness.World, reason, saying string) {
	w.Helper()
	w.Eventually("there is an event "+reason, func() error {
		messages := w.Events(reason)
		return harness.Expect(slices.ContainsFunc(messages, func(m string) bool { return strings.Contains(m, saying) }), "got %q, want %q in one", messages, saying)
	})
}

func TestEditingRolesChangesTheUser(t *testing.T) {
	forBothKinds(t, func(t *settings) { t.Overlap, t.User.Roles = shortOverlap, []string{} }, func(s *subject) {
		token := s.await("")
		s.db.AddOtherKey(s.User())
		readsSettings := func(want int) {
			s.Helper()
			status, _, err := s.db.Call(http.MethodGet, "/api/v2/deployment/config", token, "")
			s.Must(errors.Join(err, harness.Equal("Coder's answer", status, want)))
		}
		readsSettings(http.StatusForbidden)

		s.change(func(t *settings) { t.User.Roles = []string{"auditor"} })
		awaitRoles(s.World, s.db, s.User(), "auditor")
		readsSettings(http.StatusOK)
		awaitEvent(s.World, "UserChanged", "its 1 other keys")
		s.Must(s.db.HasOnly(token))

		// A typing mistake is reported, and does not stop the next token.
		s.change(func(t *settings) { t.User.Roles = []string{"auditer"} })
		s.awaitHealthy(v1alpha1.ReasonUnknownRole, `"auditer"`)
		token = s.rotate(token)
		s.settlesOn(token)
		awaitEvent(s.World, "Minted", harness.ID(token)+" for user "+s.User()+" with the roles [auditor]")

		s.change(func(t *settings) { t.User.Roles = []string{} })
		s.awaitHealthy(xpv2.ReasonAvailable, "")
		awaitRoles(s.World, s.db, s.User())
		readsSettings(http.StatusForbidden)
	})
}

func TestAChangeMadeInCoderIsNeverUndone(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	s.await("")
	db.Exec(`UPDATE users SET rbac_roles = '{auditor}' WHERE username = $1`, w.User())
	s.awaitHealthy(v1alpha1.ReasonUserConflict, "has the roles [auditor]")

	s.change(func(t *settings) { t.User.Roles = []string{"user-admin"} })
	s.awaitHealthy(v1alpha1.ReasonUserConflict, "asks for [user-admin]")
	w.Must(harness.Equal("roles", db.Roles(w.User()), []string{"auditor"}))

	s.change(func(t *settings) { t.User.Roles = []string{"auditor"} })
	s.awaitHealthy(xpv2.ReasonAvailable, "")
}

func TestAChangeThatARestoreUndoesIsMadeAgain(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token, asOwner := s.await(""), db.Dump("--clean")
	s.change(func(t *settings) { t.User.Roles = []string{"auditor"} })
	awaitRoles(w, db, w.User(), "auditor")
	s.awaitHealthy(xpv2.ReasonAvailable, "")

	db.Load(asOwner)
	w.Within(configPollWait, "the user has its roles again", func() error { return harness.Equal("roles", db.Roles(w.User()), []string{"auditor"}) })
	s.awaitHealthy(xpv2.ReasonAvailable, "")
	w.Must(db.Accepts(token))
}

func TestASharedUserChangesOnlyWhenEveryNamespaceAsksAndIsGranted(t *testing.T) {
	mine, theirs := parallelWorld(t), harness.New(t)
	db, user := mine.A(), mine.User()
	mine.PointAt(db.URL)
	asAuditor, asOwner := grantsFor(theirs, &v1alpha1.User{Name: user, Roles: []string{"auditor"}}), grantsFor(theirs, harness.Owner(user))
	config := mine.ClusterConfig(harness.AnyUser(mine.Namespace), asAuditor)
	edited := mine.Token("edited", harness.Using(config), withRoles("auditor"))
	other := theirs.Token("private", harness.Using(config), withRoles("auditor"), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Name = user })
	old := mine.AwaitToken(edited, "")
	theirs.AwaitToken(other, "")
	staysAuditor := func() {
		t.Helper()
		mine.AwaitReconcile(edited)
		message := mine.AwaitReason(edited, v1alpha1.TypeHealthy, v1alpha1.ReasonUserShared)
		mine.Must(errors.Join(harness.Equal("roles", db.Roles(user), []string{"auditor"}),
			harness.Expect(!strings.Contains(message, other.Name) && !strings.Contains(message, theirs.Namespace), "the message names the other: %s", message)))
	}

	harness.Change(mine, edited, func() {
		edited.Spec.ForProvider.User.Roles, edited.Spec.ForProvider.RotateAt = []string{"owner"}, harness.Now()
	})
	mine.Must(db.Accepts(mine.AwaitToken(edited, old)))
	staysAuditor()

	harness.Change(theirs, other, func() { other.Spec.ForProvider.User.Roles = []string{"owner"} })
	theirs.AwaitReason(other, v1alpha1.TypeHealthy, v1alpha1.ReasonNotGranted)
	staysAuditor()

	grantsSet(mine, config, harness.AnyUser(mine.Namespace), asAuditor, asOwner)
	awaitRoles(mine, db, user, "owner")
	mine.AwaitReason(edited, v1alpha1.TypeHealthy, xpv2.ReasonAvailable)
	theirs.AwaitReason(other, v1alpha1.TypeHealthy, xpv2.ReasonAvailable)
}

// The steps are those of docs/runbooks/changing-roles.md.
func TestChangingATeamsRolesFailsNoRequest(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	w.PointAt(db.URL)
	grantOf := func(role string) v1alpha1.Grant {
		return grantsFor(w, &v1alpha1.User{Name: w.User(), Roles: []string{role}})
	}
	config := w.ClusterConfig(grantOf("auditor"))
	resource := w.Token(tokenName, harness.Using(config), withRoles("auditor"))
	token := w.AwaitToken(resource, "")
	stop := w.KeepCalling(func() error { return db.Accepts(token) })

	grantsSet(w, config, grantOf("auditor"), grantOf("template-admin"))
	harness.Change(w, resource, func() { resource.Spec.ForProvider.User.Roles = []string{"template-admin"} })
	w.Eventually("status has the new roles", func() error {
		return errors.Join(harness.Refresh(w, resource), harness.Equal("roles", resource.Status.AtProvider.User.Roles, []string{"template-admin"}))
	})
	limited := grantOf("template-admin")
	limited.MaxDuration = "1h"
	grantsSet(w, config, limited)
	w.Eventually("the provider has seen the last grant", func() error {
		return errors.Join(harness.Refresh(w, resource), harness.Equal("the duration in effect", resource.Status.AtProvider.Duration, "1h"))
	})
	w.Must(errors.Join(harness.AtLeast("requests", stop(), 1), db.HasOnly(token), db.Accepts(token)))

	harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
	w.AwaitToken(resource, token)
	at := resource.Status.AtProvider
	w.Must(harness.Equal("the life of the next token", at.ExpiresAt.Sub(at.CreatedAt.Time), time.Hour))
}

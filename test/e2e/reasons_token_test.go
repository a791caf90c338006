package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestReasonsThatTheSpecFixes(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	trio := newConnectionTrio(w, func(s *v1alpha1.TokenSettings) {
		s.Scopes, s.AllowList, s.User.Roles = []string{"template:fly"}, []string{"spaceship:*"}, []string{"emperor"}
	})
	for _, step := range []struct {
		want   xpv2.ConditionReason
		phrase string
		fix    func(*v1alpha1.TokenSettings)
	}{
		{v1alpha1.ReasonUnknownScope, `"template:fly"`, func(s *v1alpha1.TokenSettings) { s.Scopes = nil }},
		{v1alpha1.ReasonUnknownResourceType, `"spaceship"`, func(s *v1alpha1.TokenSettings) { s.AllowList = nil }},
		{v1alpha1.ReasonUnknownRole, `"emperor"`, func(s *v1alpha1.TokenSettings) { s.User.Roles = []string{"owner"} }},
	} {
		trio.tokensSay(step.want, step.phrase)
		w.Must(errors.Join(db.HasOnly(), harness.Equal("records", len(w.Records()), 0)))
		harness.Change(w, trio.token, func() { step.fix(&trio.token.Spec.ForProvider.TokenSettings) })
		harness.Change(w, trio.plane, func() { step.fix(&trio.plane.Spec.OperatorAccess.Token) })
	}
	trio.allWork(db)
}

func TestReasonsThatCoderFixes(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	person := db.AddPerson(w.User())
	w.PointAt(db.URL)
	trio := newConnectionTrio(w, func(s *v1alpha1.TokenSettings) { s.User.Organizations = []v1alpha1.Membership{{Name: "second"}} })
	trio.tokensSay(v1alpha1.ReasonUserConflict, "choose another user.name")
	db.Exec(`UPDATE users SET username = 'renamed' WHERE id = $1`, person)
	trio.tokensSay(v1alpha1.ReasonUnknownOrganization, `"second"; create it`)
	db.AddOrganization("second")
	trio.allWork(db)
}

func TestSecretConflictClearsWhenTheSecretGoes(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	w.PointAt(db.URL)
	names := []string{"lone", harness.PlaneSecret}
	for _, name := range names {
		w.PutSecret(name, map[string]string{v1alpha1.KeyToken: "theirs"})
	}
	trio := newConnectionTrio(w)
	trio.tokensSay(v1alpha1.ReasonSecretConflict, "delete it, or publish under another name")
	for _, name := range names {
		w.Must(harness.Equal("Secret "+name, w.Published(name), "theirs"))
		w.Delete(&corev1.Secret{ObjectMeta: w.Meta(name)})
	}
	trio.allWork(db)
}

func TestReasonsAboutAnotherDeployment(t *testing.T) {
	w := parallelWorld(t)
	a, b := w.A(), w.B()
	pinned := w.Token("pinned", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.DeploymentID = b.DeploymentID })
	connectionAwaitToken(w, pinned, v1alpha1.ReasonConfigNotFound, "create it")

	trio := newConnectionTrio(w)
	verifyAt := func(url string) {
		harness.Change(w, trio.config, func() { trio.config.Spec.VerifyURL = v1alpha1.URL(url) })
		harness.Change(w, trio.plane, func() { trio.plane.Spec.VerifyURL = v1alpha1.URL(url) })
	}
	verifyAt("http://" + harness.FreeAddress())
	w.PointAt(a.URL)
	trio.allSay(v1alpha1.ReasonCoderUnreachable, "correct verifyURL")
	verifyAt(b.CoderURL)
	trio.allSay(v1alpha1.ReasonCoderMismatch, a.DeploymentID)
	connectionAwaitToken(w, pinned, v1alpha1.ReasonDeploymentMismatch, a.DeploymentID+", but this token is for "+b.DeploymentID)
	w.Must(a.HasOnly())

	w.PointAt(b.URL)
	trio.allWork(b)
	w.Must(b.Accepts(w.AwaitToken(pinned, "")))
}

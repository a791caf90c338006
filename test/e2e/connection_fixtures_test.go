package e2e

import (
	"errors"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func connectionSays(c xpv2.Condition, want xpv2.ConditionReason, phrase string) error {
	return errors.Join(harness.HasReason(c, want), harness.Expect(strings.Contains(c.Message, phrase), "the message is %q, want %q in it", c.Message, phrase))
}

func connectionAwaitConfig(w *harness.World, pc *v1alpha1.ProviderConfig, want xpv2.ConditionReason, phrase string) {
	w.Helper()
	w.Eventually("ProviderConfig "+pc.Name+" gives its reason", func() error {
		return errors.Join(harness.Refresh(w, pc), connectionSays(pc.Status.GetCondition(xpv2.TypeReady), want, phrase))
	})
}

func connectionAwaitToken(w *harness.World, token *v1alpha1.OperatorToken, want xpv2.ConditionReason, phrase string) {
	w.Helper()
	w.Eventually("OperatorToken "+token.Name+" gives its reason", func() error {
		return errors.Join(harness.Refresh(w, token), connectionSays(token.GetCondition(xpv2.TypeReady), want, phrase))
	})
}

func connectionAwaitPlane(w *harness.World, cp *controlplane.ControlPlane, want xpv2.ConditionReason, phrase string) {
	w.Helper()
	w.Eventually("the ControlPlane gives its reason", func() error {
		return errors.Join(harness.Refresh(w, cp), connectionSays(cp.Status.GetCondition(controlplane.TypeOperatorAccess), want, phrase),
			harness.Equal("operatorAccessReady", cp.Status.OperatorAccessReady, want == xpv2.ReasonAvailable))
	})
}

// connectionRotate replaces a token, and waits until only its successor works.
func connectionRotate(w *harness.World, db *harness.Database, token *v1alpha1.OperatorToken, old string) string {
	w.Helper()
	harness.Change(w, token, func() { token.Spec.ForProvider.RotateAt, token.Spec.ForProvider.Overlap = harness.Now(), "0s" })
	next := w.AwaitToken(token, old)
	w.Eventually("only the new token works", func() error { return errors.Join(db.Refuses(old), db.Accepts(next)) })
	return next
}

// connectionDelete deletes a resource, and checks that its token went with it.
func connectionDelete(w *harness.World, db *harness.Database, token *v1alpha1.OperatorToken, value string) {
	w.Helper()
	w.Delete(token)
	w.Eventually("the OperatorToken is gone", func() error { return w.Gone(token) })
	w.Must(db.Refuses(value))
}

// A connectionTrio is one resource of each kind that reports on a database, all
// for the same Secret.
type connectionTrio struct {
	*harness.World

	config *v1alpha1.ProviderConfig
	token  *v1alpha1.OperatorToken
	plane  *controlplane.ControlPlane
}

func newConnectionTrio(w *harness.World, edits ...func(*v1alpha1.TokenSettings)) connectionTrio {
	edit := func(s *v1alpha1.TokenSettings) {
		for _, edit := range edits {
			edit(s)
		}
	}
	return connectionTrio{
		World: w, config: w.Config(),
		token: w.Token("lone", func(t *v1alpha1.OperatorToken) { edit(&t.Spec.ForProvider.TokenSettings) }),
		plane: w.Plane(func(cp *controlplane.ControlPlane) { edit(&cp.Spec.OperatorAccess.Token) }),
	}
}

func (c connectionTrio) allSay(want xpv2.ConditionReason, phrase string) {
	c.Helper()
	connectionAwaitConfig(c.World, c.config, want, phrase)
	c.tokensSay(want, phrase)
}

func (c connectionTrio) tokensSay(want xpv2.ConditionReason, phrase string) {
	c.Helper()
	connectionAwaitToken(c.World, c.token, want, phrase)
	connectionAwaitPlane(c.World, c.plane, want, phrase)
}

// allWork returns the OperatorToken's token, once both are valid and all three ready.
func (c connectionTrio) allWork(db *harness.Database) string {
	c.Helper()
	c.allSay(xpv2.ReasonAvailable, "")
	token := c.AwaitToken(c.token, "")
	c.Must(errors.Join(db.Accepts(token), db.Accepts(c.AwaitPlane(c.plane, db, ""))))
	return token
}

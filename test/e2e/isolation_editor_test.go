package e2e

import (
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// isolationClaim creates an OperatorToken that names someone else's token in every
// way that an editor can: its external name, a token Secret and a published one.
func isolationClaim(w *harness.World, db *harness.Database, name, value string, edits ...func(*v1alpha1.OperatorToken)) *v1alpha1.OperatorToken {
	w.Helper()
	key, ok := coder.ParseKey([]byte(value))
	w.Must(harness.Expect(ok, "the claimed value of %d characters is malformed, want a token", len(value)))
	owner := publish.OwnerOf(v1alpha1.OperatorTokenKind, new(w.Meta(name)), name)
	own := owner.RenderToken(secrets.TokenSecret{Key: key, DeploymentID: db.DeploymentID, IssuedAt: time.Now()}, v1alpha1.SecretTemplate{})
	own.OwnerReferences = nil
	published := own.DeepCopy()
	published.Name, published.Immutable, published.Labels[v1alpha1.LabelRole] = name, nil, v1alpha1.RolePublished
	for _, s := range []*corev1.Secret{own, published} {
		w.Create(s)
		// A resource that never has a token does not take these over.
		w.Cleanup(func() { w.Must(client.IgnoreNotFound(harness.Kube().Delete(w.Context(), s))) })
	}
	return w.Token(name, append(edits, func(t *v1alpha1.OperatorToken) {
		meta.SetExternalName(t, key.ID())
		t.Spec.ForProvider.RevokeAt = v1alpha1.NewTime(time.Now().Add(-time.Second))
	})...)
}

func isolationObserve(w *harness.World, name, id string, edits ...func(*v1alpha1.OperatorToken)) *v1alpha1.OperatorToken {
	return w.Token(name, append(edits, func(t *v1alpha1.OperatorToken) {
		meta.SetExternalName(t, id)
		t.Spec.ManagementPolicies, t.Spec.WriteConnectionSecretToRef = v1alpha1.ManagementPolicies{"Observe"}, nil
	})...)
}

func TestAnEditorCannotReachAnotherNamespacesToken(t *testing.T) {
	theirs, mine := parallelWorld(t), harness.New(t)
	db := theirs.Database()
	theirs.PointAt(db.URL)
	config := theirs.ClusterConfig(harness.AnyUser("*"))
	resource := theirs.Token("token", harness.Using(config))
	value := theirs.AwaitToken(resource, "")
	// Both namespaces may ask for the same user, which is the hardest case.
	sameUser := func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Name = theirs.User() }

	// A record outside the provider's namespace counts for nothing.
	forged := theirs.Records()[0]
	forged.Namespace, forged.UID, forged.Endpoints = mine.Namespace, "forged", nil
	fake := recordstore.ToSecret(mine.Namespace, forged)
	mine.Create(fake)
	defer mine.Delete(fake)

	claims := []*v1alpha1.OperatorToken{
		isolationClaim(mine, db, "guessed", harness.ID(value)+"-"+rand.Text()[:22], harness.Using(config), sameUser),
		isolationClaim(mine, db, resource.Name, value, harness.Using(config), sameUser),
	}
	for _, claim := range claims {
		own := mine.AwaitToken(claim, value)
		mine.Must(errors.Join(db.Accepts(own), harness.Equal("retiring", claim.Status.AtProvider.Retiring, nil)))
		connectionDelete(mine, db, claim, own)
	}
	theirs.Must(errors.Join(db.Accepts(value), db.HasOnly(value)))

	// A labelled Secret holds a token only in its own namespace.
	copied := &corev1.Secret{ObjectMeta: mine.Meta("copy")}
	copied.Labels = map[string]string{v1alpha1.LabelTokenID: harness.ID(value)}
	mine.Create(copied)
	connectionRotate(theirs, db, resource, value)
}

func TestAGrantForOneUserHidesTheTokensOfOthers(t *testing.T) {
	theirs, mine := parallelWorld(t), harness.New(t)
	db := theirs.B()
	theirs.PointAt(db.URL)
	config := theirs.ClusterConfig(harness.AnyUser(theirs.Namespace), grantsFor(mine, harness.Owner(mine.User())))
	id := harness.ID(theirs.AwaitToken(theirs.Token("token", harness.Using(config)), ""))

	allowed, hidden := isolationObserve(theirs, "observer", id, harness.Using(config)), isolationObserve(mine, "observer", id, harness.Using(config))
	connectionAwaitToken(theirs, allowed, "Available", "")
	connectionAwaitToken(mine, hidden, v1alpha1.ReasonTokenNotFound, "")
	at := hidden.Status.AtProvider
	mine.Must(errors.Join(harness.Equal("IDs", at.ID+at.UserID, ""), harness.Equal("user", at.User, nil)))
}

func TestAnEditorCannotChangeAPersonsAccount(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	key := coder.GenerateKey()
	personal := string(key.Reveal())
	db.AddPersonalToken(db.AddPerson("alice"), "laptop", key.ID(), key.Hash())
	account := func() string {
		return harness.Value[string](db, `
SELECT concat(u, ARRAY(SELECT k FROM api_keys k WHERE user_id = u.id), ARRAY(SELECT m FROM organization_members m WHERE user_id = u.id))
FROM users u WHERE username = 'alice'`)
	}
	before := account()
	w.PointAt(db.URL)
	w.Config()

	asAlice := isolationClaim(w, db, "as-alice", personal, func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User.Name = "Alice" })
	asSelf := isolationClaim(w, db, "as-self", personal)
	connectionAwaitToken(w, asAlice, v1alpha1.ReasonUserConflict, "did not create it")
	connectionDelete(w, db, asSelf, w.AwaitToken(asSelf, personal))
	w.Delete(asAlice)
	w.Eventually("the other resource is gone", func() error { return w.Gone(asAlice) })
	w.Must(errors.Join(db.Accepts(personal), harness.Equal("the account", account(), before)))
}

func TestAnEditorCannotBorrowAnotherNamespacesConnection(t *testing.T) {
	theirs, mine := parallelWorld(t), harness.New(t)
	db := theirs.Database()
	login := db.NewLogin().Grant()
	theirs.PointAt(login.URL())
	theirConfig := theirs.Config()
	resource := theirs.Token("token")
	value := theirs.AwaitToken(resource, "")

	// Every name is the same as theirs, and so are the address and the role.
	token := mine.Token(resource.Name, func(t *v1alpha1.OperatorToken) {
		t.Annotations, t.Spec.ForProvider.DeploymentID = resource.Annotations, db.DeploymentID
	})
	connectionAwaitToken(mine, token, v1alpha1.ReasonConfigNotFound, "")
	config := mine.Config()
	connectionAwaitToken(mine, token, v1alpha1.ReasonSecretNotFound, mine.Namespace+"/")
	guess, err := url.Parse(login.URL())
	mine.Must(err)
	guess.User = url.UserPassword(login.Name, strings.ToLower(login.Password))
	mine.PointAt(guess.String())
	connectionAwaitToken(mine, token, v1alpha1.ReasonAuthenticationFailed, "")
	connectionAwaitConfig(mine, config, v1alpha1.ReasonAuthenticationFailed, "")
	mine.Must(errors.Join(harness.Equal("deployment", config.Status.DeploymentID, ""), harness.Equal("records", len(mine.Records()), 0)))

	// Nor does the failure rub off on them.
	connectionAwaitConfig(theirs, theirConfig, "Available", "")
	connectionRotate(theirs, db, resource, value)
}

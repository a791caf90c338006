package plan

import (
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
)

func TestWhenATokenIsMinted(t *testing.T) {
	limited := outcome{Unhealthy: v1alpha1.ReasonMintLimited}
	runCases(t, map[string]planCase{
		"First":          {"A new resource mints.", "", func(*world) {}, outcome{Mint: CauseInitial, NotReady: xpv2.ReasonCreating}},
		"Quiet":          {"A live token is left alone.", "a", func(*world) {}, outcome{}},
		"Renewal":        {"It is renewed after two thirds.", "a", func(w *world) { w.Now = epoch.Add(lifetime * 2 / 3) }, outcome{Mint: CauseRenewal}},
		"RotateAt":       {"rotateAt replaces older tokens.", "a", func(w *world) { w.Spec.RotateAt = epoch }, outcome{Mint: CauseRotateAt}},
		"RotateAtBefore": {"It leaves later ones.", "a", func(w *world) { w.Spec.RotateAt = epoch.Add(-time.Second) }, outcome{}},
		"Scopes":         {"Other scopes rotate.", "a", func(w *world) { w.Spec.Scopes = list("user:read") }, outcome{Mint: CauseSpecChanged}},
		"ScopesRepeated": {"Their order and number do not.", "a", func(w *world) { w.Spec.Scopes = list("coder:all", "coder:all") }, outcome{}},
		"Roles": {
			"Other roles are a conflict, and the token works on.", "a",
			func(w *world) { w.Spec.User.Roles = list("auditor") }, outcome{Unhealthy: v1alpha1.ReasonUserConflict},
		},
		"RowLost": {
			"A lost token is replaced, and the one before it does not stand in.", "a b",
			func(w *world) { w.deleteRow("b") }, outcome{Mint: CauseLost, DeleteSecrets: list("b"), NotReady: xpv2.ReasonCreating},
		},
		"OwnSecretDeleted": {"Deleting the token's Secret rotates.", "a", func(w *world) { w.deleteSecret("a") }, outcome{Mint: CauseSecretDeleted}},
		"PublishedDeleted": {
			"Deleting the published Secret does not.", "a",
			func(w *world) { w.Published = nil }, outcome{Publish: list("a as published"), NotReady: xpv2.ReasonCreating},
		},
		"PublishedDeletedWhileDown": {
			"Mending it needs no database.", "a", func(w *world) { w.Published = nil; w.takeDown() },
			outcome{Publish: list("a as published"), NotReady: v1alpha1.ReasonUnreachable, Unhealthy: v1alpha1.ReasonUnreachable},
		},
		"Renamed": {
			"A new name gets the same token.", "a",
			func(w *world) { w.Spec.SecretName = "new" }, outcome{Publish: list("a as new"), NotReady: xpv2.ReasonCreating},
		},
		"Conflict": {
			"Nothing is minted that could not be published.", "",
			func(w *world) { w.SecretConflict = true }, outcome{NotReady: v1alpha1.ReasonSecretConflict, Unhealthy: v1alpha1.ReasonSecretConflict},
		},
		"TooOften": {"Mints are paid for by waiting.", "a", func(w *world) { w.Spec.RotateAt, w.Record.MintDebt = epoch, w.Now.Add(MintCredit) }, limited},
		"ClockWentBack": {
			"A debt from the future is forgiven.", "a",
			func(w *world) { w.Spec.RotateAt, w.Record.MintDebt = epoch, w.Now.Add(time.Hour) }, outcome{Mint: CauseRotateAt},
		},
		"TooMany": {
			"Live rows are capped.", "a b c d e f g h i j k l m n o p q r s t u v w x y z A B C D E F",
			func(w *world) { w.Spec.RotateAt, w.secret("a").Holds = w.Now.Add(-time.Second), list("x") }, limited,
		},
	})
}

func TestWhenATokenIsAdopted(t *testing.T) {
	mints := outcome{Mint: CauseInitial, DeleteSecrets: list("a"), NotReady: xpv2.ReasonCreating}
	later := func(w *world) { w.restored(); w.pass(restoreWait) }
	runCases(t, map[string]planCase{
		"Restored": {"Its Secrets prove possession.", "a b", (*world).restored, outcome{}},
		"OnlyPublished": {
			"The published Secret is proof too.", "a",
			func(w *world) { w.restored(); w.Tokens = nil }, outcome{WriteTokens: list("a"), NotReady: xpv2.ReasonCreating},
		},
		"SecretsToCome": {
			"A restored resource waits a moment for them.", "a", func(w *world) { w.restored(); w.Tokens, w.Published = nil, nil },
			outcome{NotReady: v1alpha1.ReasonAwaitingSecret, Unhealthy: v1alpha1.ReasonAwaitingSecret},
		},
		"NoProof": {
			"An ID alone is none.", "a",
			func(w *world) { later(w); w.Tokens, w.Published = nil, nil }, outcome{Mint: CauseInitial, NotReady: xpv2.ReasonCreating},
		},
		"WrongHash": {"Nor is a Secret that does not hash to the row.", "a", func(w *world) { later(w); w.Configured.Rows[0].Hash = "other" }, mints},
		"Claimed":   {"A copy of another resource's token stays that one's.", "a", func(w *world) { later(w); w.Claimed = list(id("a")) }, mints},
		"APerson": {
			"A person's token is never adopted.", "a",
			func(w *world) { later(w); w.Configured.Rows[0].User = &coder.Account{User: operator.User} }, mints,
		},
	})
}

func TestANewTokenIsNewestWhateverTheClockSays(t *testing.T) {
	w := newWorld("a")
	w.Now, w.Spec.Scopes = epoch.Add(-time.Hour), list("user:read")
	p := Decide(&w.Facts)
	if token, _ := p.Mint.Enter(p.Record, key("b")); !token.IssuedAt.After(epoch) || !token.CreatedAt.Equal(w.Now) {
		t.Errorf("issued at %s and created at %s", token.IssuedAt, token.CreatedAt)
	}
}

// Without its external name, a restored resource would neither wait for its
// Secrets nor be kept by its ControlPlane.
func TestARestoredResourceKeepsItsExternalNameWhileItsSecretsMayCome(t *testing.T) {
	w := newWorld("a")
	w.restored()
	w.Tokens, w.Published, w.Spec.Retire = nil, nil, true

	p := Decide(&w.Facts)
	if p.ExternalName != id("a") || !p.Wake.Equal(w.Now.Add(restoreWait)) {
		t.Errorf("during the wait, the external name is %q and the timer is at %s", p.ExternalName, p.Wake)
	}
	w.pass(restoreWait)
	if p := Decide(&w.Facts); p.ExternalName != "" {
		t.Errorf("after the wait, the external name is %q", p.ExternalName)
	}
}

package plan

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

func TestWhenATokenIsMinted(t *testing.T) {
	limited := outcome{Unhealthy: problem.MintLimited}
	runCases(t, map[string]planCase{
		"First":          {"A new resource mints.", "", func(*world) {}, outcome{Mint: record.CauseInitial, NotReady: problem.Creating}},
		"Quiet":          {"A live token is left alone.", "a", func(*world) {}, outcome{}},
		"Renewal":        {"It is renewed after two thirds.", "a", func(w *world) { w.Now = epoch.Add(lifetime * 2 / 3) }, outcome{Mint: record.CauseRenewal}},
		"RotateAt":       {"rotateAt replaces older tokens.", "a", func(w *world) { w.Spec.RotateAt = epoch }, outcome{Mint: record.CauseRotateAt}},
		"RotateAtBefore": {"It leaves later ones.", "a", func(w *world) { w.Spec.RotateAt = epoch.Add(-time.Second) }, outcome{}},
		"Scopes":         {"Other scopes rotate.", "a", func(w *world) { w.Spec.Scopes = list("user:read") }, outcome{Mint: record.CauseSpecChanged}},
		"ScopesRepeated": {"Their order and number do not.", "a", func(w *world) { w.Spec.Scopes = list("coder:all", "coder:all") }, outcome{}},
		"Roles": {
			"Other roles change the user, and the token stays.", "a",
			func(w *world) { w.Spec.User.Roles = list("auditor") }, outcome{},
		},
		"RowLost": {
			"A lost token is replaced, and the one before it does not stand in.", "a b",
			func(w *world) { w.deleteRow("b") }, outcome{Mint: record.CauseLost, DeleteSecrets: list("b"), NotReady: problem.Creating},
		},
		"OwnSecretDeleted": {"Deleting the token's Secret rotates.", "a", func(w *world) { w.deleteSecret("a") }, outcome{Mint: record.CauseSecretDeleted}},
		"PublishedDeleted": {
			"Deleting the published Secret does not.", "a",
			func(w *world) { w.Published.Existing = nil }, outcome{Publish: list("a as published"), NotReady: problem.Creating},
		},
		"PublishedDeletedWhileDown": {
			"Repairing it needs no database.", "a", func(w *world) { w.Published.Existing = nil; w.takeDown() },
			outcome{Publish: list("a as published"), NotReady: problem.Unreachable, Unhealthy: problem.Unreachable},
		},
		"Renamed": {
			"A new name gets the same token.", "a",
			func(w *world) { w.Published.WantedName = "new" }, outcome{Publish: list("a as new"), NotReady: problem.Creating},
		},
		"OldNameInItsOverlap": {
			"An earlier name stays for the overlap.", "a",
			func(w *world) { w.renamedAt(w.Now) }, outcome{},
		},
		"OldNameAfterItsOverlap": {
			"Then it goes.", "a",
			func(w *world) { w.renamedAt(w.Now); w.pass(overlap) }, outcome{Unpublish: list("old")},
		},
		"RotateAtScheduled": {"A later rotateAt waits.", "a", func(w *world) { w.Spec.RotateAt = w.Now.Add(time.Hour) }, outcome{}},
		"NoSecretWanted": {
			"A resource that only TokenPublications publish is ready without a Secret of its own.", "a",
			func(w *world) { w.Published = naming.Secrets{} }, outcome{},
		},
		"BadTemplate": {
			"A bad template is reported, and holds no renewal up.", "a",
			func(w *world) {
				w.TemplateProblem = problem.New(problem.InvalidTemplate, "no")
				w.Spec.RotateAt = epoch
			},
			outcome{Mint: record.CauseRotateAt, Unhealthy: problem.InvalidTemplate},
		},
		"Conflict": {
			"Nothing is minted that could not be published.", "",
			func(w *world) { w.Published.Conflict = true }, outcome{NotReady: problem.SecretConflict, Unhealthy: problem.SecretConflict},
		},
		"TooOften": {"Mints are rate limited.", "a", func(w *world) { w.Spec.RotateAt, w.Record.RateLimitResetsAt = epoch, w.Now.Add(burstWindow) }, limited},
		"ClockWentBack": {
			"A rate limit from before the clock went back is ignored.", "a",
			func(w *world) { w.Spec.RotateAt, w.Record.RateLimitResetsAt = epoch, w.Now.Add(time.Hour) }, outcome{Mint: record.CauseRotateAt},
		},
		"TooMany": {
			"Live rows are capped.", "a b c d e f g h i j k l m n o p q r s t u v w x y z A B C D E F",
			func(w *world) { w.Spec.RotateAt, w.secret("a").Holders = w.Now.Add(-time.Second), list("x") }, limited,
		},
	})
}

func TestWhenATokenIsAdopted(t *testing.T) {
	mints := outcome{Mint: record.CauseInitial, DeleteSecrets: list("a"), NotReady: problem.Creating}
	later := func(w *world) { w.restored(); w.pass(RestoreWait) }
	runCases(t, map[string]planCase{
		"Restored": {"Its Secrets prove possession.", "a b", (*world).restored, outcome{}},
		"OnlyPublished": {
			"The published Secret is proof too.", "a",
			func(w *world) { w.restored(); w.TokenSecrets = nil }, outcome{WriteTokens: list("a"), NotReady: problem.Creating},
		},
		"SecretsToCome": {
			"A restored resource waits a moment for them.", "a", func(w *world) { w.restored(); w.TokenSecrets, w.Published.Existing = nil, nil },
			outcome{NotReady: problem.AwaitingSecret, Unhealthy: problem.AwaitingSecret},
		},
		"NoProof": {
			"An ID alone is no proof.", "a",
			func(w *world) { later(w); w.TokenSecrets, w.Published.Existing = nil, nil }, outcome{Mint: record.CauseInitial, NotReady: problem.Creating},
		},
		"WrongHash": {"Nor is a Secret that does not hash to the row.", "a", func(w *world) { later(w); w.Configured.Rows[0].Hash = "other" }, mints},
		"Claimed": {"A copy of another resource's token stays with that resource.", "a", func(w *world) {
			later(w)
			w.OtherRecords = []keys.OtherRecord{{Record: record.Record{Resource: record.Resource{UID: testUID}}, ResourceExists: true}}
		}, mints},
		"APerson": {
			"A person's token is never adopted.", "a",
			func(w *world) { later(w); w.Configured.Rows[0].User = &coder.Account{User: operator.User} }, mints,
		},
	})
}

func TestANewTokenIsNewestWhateverTheClockSays(t *testing.T) {
	w := newWorld("a")
	w.Now, w.Spec.Scopes = epoch.Add(-time.Hour), list("user:read")
	if steps := w.decide().Mint.Steps(key("b")); !steps.Secret.IssuedAt.After(epoch) || !steps.Row.CreatedAt.Equal(w.Now) {
		t.Errorf("issued at %s and created at %s", steps.Secret.IssuedAt, steps.Row.CreatedAt)
	}
}

// Without its external name, a restored resource would neither wait for its
// Secrets nor be kept by its ControlPlane.
func TestARestoredResourceKeepsItsExternalNameWhileItsSecretsMayCome(t *testing.T) {
	w := newWorld("a")
	w.restored()
	w.TokenSecrets, w.Published.Existing, w.Spec.Retire = nil, nil, true

	p := w.decide()
	if p.ExternalName != id("a") || !p.Wake.Equal(w.Now.Add(RestoreWait)) {
		t.Errorf("during the wait, the external name is %q and the timer is at %s", p.ExternalName, p.Wake)
	}
	w.pass(RestoreWait)
	if p := w.decide(); p.ExternalName != "" {
		t.Errorf("after the wait, the external name is %q", p.ExternalName)
	}
}

func TestTheSpecIsCheckedBeforeAnythingIsSaved(t *testing.T) {
	w := newWorld()
	w.AccessCheck = nil
	if p := Decide(w.Facts); !p.CheckAccess || p.Mint != nil || p.SaveRecord {
		t.Errorf("before the check: %+v", p)
	}
	w.AccessCheck = &Check{Problem: problem.New(problem.UnknownScope, "no")}
	if p := Decide(w.Facts); hasWork(p) || !p.Report.Unhealthy.Has(problem.UnknownScope) {
		t.Errorf("after a refusal: %+v", p)
	}
}

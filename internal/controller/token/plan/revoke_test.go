package plan

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Package keys has the tests of when a token is revoked. These are about what the plan does beside that.

func TestWhatIsMintedAndPublishedBesideARevocation(t *testing.T) {
	runCases(t, map[string]planCase{
		"CurrentSecretDeleted": {
			"Deleting the current token's Secret only rotates.", "a b",
			func(w *world) { w.deleteSecret("b") }, outcome{Mint: record.CauseSecretDeleted},
		},
		"SuccessorNotPublished": {
			"The switch comes before the overlap.", "a b",
			func(w *world) {
				w.Spec.Overlap, w.Record.Tokens[0].ReplacedAt, w.Published.Existing[0].Key = 0, time.Time{}, key("a")
			}, outcome{Publish: list("b as published")},
		},
		"Expiry": {
			"An earlier token's expiry holds no renewal up.", "a b",
			func(w *world) { w.Now = epoch.Add(lifetime) }, outcome{Mint: record.CauseRenewal, Revoke: list("a at here: Expired"), DeleteSecrets: list("a")},
		},
		"RevokeAtPending": {"Nothing is minted until revokeAt's second is over.", "a", func(w *world) { w.Spec.RevokeAt = w.Now }, outcome{}},
		"RevokeAt": {
			"Then the current token is replaced.", "a b",
			func(w *world) { w.Spec.RevokeAt = w.Now; w.pass(time.Second) },
			outcome{Mint: record.CauseRevokeAt, Revoke: list("a at here: RevokeAt", "b at here: RevokeAt"), DeleteSecrets: list("a", "b"), NotReady: problem.Creating},
		},
		"RevokeAtWhilePaused": {
			"A paused resource gets no new one.", "a",
			func(w *world) { w.Standing, w.Spec.RevokeAt = keys.Unattended, epoch }, outcome{Revoke: list("a at here: RevokeAt"), NotReady: problem.Paused},
		},
		"MintInFlight": {"A row without a Secret is neither published nor replaced.", "a", func(w *world) { w.addRow("b", testUID, w.Now) }, outcome{}},
		"Stray": {
			"Nor is it once it is revoked.", "a",
			func(w *world) { w.addRow("b", testUID, w.Now); w.pass(keys.Grace) }, outcome{Revoke: list("b at here: Stray")},
		},
		"ForeignRow": {
			"Another resource's token in the external name changes nothing.", "a",
			func(w *world) { w.addRow("b", "another", epoch); w.Spec.ExternalName = id("b") }, outcome{},
		},
		"AnotherDeployment": {
			"Nothing is minted in another deployment.", "a",
			func(w *world) {
				w.Configured.DeploymentID = "another"
				w.Recorded = []keys.EndpointView{w.Configured}
			}, outcome{NotReady: problem.DeploymentMismatch, Unhealthy: problem.DeploymentMismatch},
		},
		"GrantWithdrawn": {
			"Nor after a withdrawal.", "a",
			func(w *world) {
				w.grantedBy(coder.Grants{})
				w.Configured = keys.EndpointView{View: coder.View{Problem: problem.New(problem.NotGranted, "no")}}
			}, outcome{Revoke: list("a at here: GrantWithdrawn"), DeleteSecrets: list("a"), NotReady: problem.NotGranted, Unhealthy: problem.NotGranted},
		},
		"Retiring": {
			"The last token of a retiring resource stays published for its overlap.", "a",
			func(w *world) { w.moveTo("another"); w.Spec.Retire, w.Record.RetiredAt = true, w.Now }, outcome{NotReady: problem.Retiring},
		},
		"Retired": {
			"Then the published Secret goes with it.", "a",
			func(w *world) {
				w.moveTo("another")
				w.Spec.Retire, w.Record.RetiredAt, w.Record.Tokens[0].Delivered = true, w.Now, true
				w.pass(overlap)
				w.deleteSecret("a")
			}, outcome{Revoke: list("a at here: Replaced"), Unpublish: list(testSecret), NotReady: problem.Retiring},
		},
	})
}

func TestARevocationThatAwaitsTheCopiesNeedsTheDatabase(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"Secret": func(*world) {},
		"Row":    func(w *world) { w.deleteSecret("a") },
	} {
		w := newWorld("a", "b")
		w.pass(overlap)
		w.CopiesConfirmed = false
		edit(w)
		if p := w.decide(); !p.ConfirmCopies || !p.NeedsDatabase() {
			t.Errorf("%s: confirms the copies: %t; needs the database: %t; want both", name, p.ConfirmCopies, p.NeedsDatabase())
		}
	}
}

func TestNoOverlapStartsBeforeTheCopiesAreConfirmed(t *testing.T) {
	replaced, retiring := newWorld("a", "b"), newWorld("a")
	replaced.Record.Tokens[0].ReplacedAt = time.Time{}
	retiring.Spec.Retire = true
	for name, w := range map[string]*world{"Replaced": replaced, "Retiring": retiring} {
		for _, confirmed := range []bool{false, true} {
			w.CopiesConfirmed = confirmed
			p := Decide(w.Facts)
			started := !p.Record.Tokens[0].ReplacedAt.IsZero() || !p.Record.RetiredAt.IsZero()
			if started != confirmed || p.ConfirmCopies == confirmed || p.NeedsDatabase() {
				t.Errorf("%s, with confirmed copies %t: %+v", name, confirmed, p)
			}
		}
	}
}

func TestAnOverlapWaitsForAControlPlanesSecret(t *testing.T) {
	w := newWorld("a", "b")
	w.Copies = []keys.Copy{{Name: "plane", TokenID: id("a"), Follows: true}}
	w.decide()
	w.pass(5 * overlap)
	w.Copies[0].TokenID = id("b")

	if retiring := w.decide().Report.Retiring; len(retiring) != 1 || retiring[0].ID != id("a") || !retiring[0].RevokeAfter.Equal(w.Now.Add(overlap)) {
		t.Errorf("the retiring tokens are %+v, want the first, with an overlap from the switch of that Secret at %s", retiring, w.Now)
	}
}

func TestRevokedThroughWaitsForEveryAddress(t *testing.T) {
	w := newWorld("a")
	w.moveTo(testDeployment)
	w.Spec.RevokeAt, w.Spec.OtherKeys, w.Recorded[0].View = epoch, record.KeepOtherKeys, coder.View{Problem: down}
	if p := w.decide(); !p.Report.RevokedThrough.IsZero() || p.Report.Measures.PendingRevocations != 1 || !p.Pending.Problem(nil).Has(problem.RevocationPending) {
		t.Errorf("with an earlier address down: got %+v and %v, want no confirmation, and one revocation pending", p.Report, p.Pending.Problem(nil))
	}
	w.Recorded[0] = database("here")
	if r := w.decide().Report; !r.RevokedThrough.Equal(epoch) || r.Measures.PendingRevocations != 0 {
		t.Errorf("once that has confirmed: got %+v, want a confirmation, and nothing pending", r)
	}
}

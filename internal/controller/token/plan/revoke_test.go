package plan

import (
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestWhenATokenIsRevoked(t *testing.T) {
	runCases(t, map[string]planCase{
		"DuringOverlap": {"A replaced token stays for its overlap.", "a b", func(*world) {}, outcome{}},
		"SecretFirst": {
			"After the overlap its Secret goes, and its row not yet.", "a b",
			func(w *world) { w.pass(overlap) }, outcome{DeleteSecrets: list("a")},
		},
		"ThenRow": {
			"The row goes once the Secret is gone.", "a b",
			func(w *world) { w.pass(overlap); w.deleteSecret("a") }, outcome{Revoke: list("a at here: Replaced")},
		},
		"SecretDeletedEarly": {"Deleting its Secret does not cut the overlap short.", "a b", func(w *world) { w.deleteSecret("a") }, outcome{}},
		"CurrentSecretDeleted": {
			"Nor does deleting the current one's, which only rotates.", "a b",
			func(w *world) { w.deleteSecret("b") }, outcome{Mint: CauseSecretDeleted},
		},
		"LateHold": {
			"A hold that came just before the Secret's deletion counts.", "a b",
			func(w *world) { w.pass(overlap); w.secret("a").Terminating, w.secret("a").Holders = true, list("x") }, outcome{},
		},
		"OtherFinalizer": {
			"A finalizer that is no hold keeps no token alive.", "a b",
			func(w *world) { w.pass(overlap); w.secret("a").Terminating = true }, outcome{Revoke: list("a at here: Replaced")},
		},
		"HoldCoversLater": {
			"A hold covers later tokens, and no earlier one.", "a b c d",
			func(w *world) { w.pass(overlap); w.secret("b").Holders = list("x") }, outcome{DeleteSecrets: list("a")},
		},
		"CopyHolds": {
			"A Secret labelled with its ID is a hold.", "a b",
			func(w *world) { w.pass(overlap); w.Copies = []Copy{{Name: "copy", TokenID: id("a")}} }, outcome{},
		},
		"MissingTime": {
			"An overlap whose start was not stored starts now.", "a b",
			func(w *world) { w.pass(2 * overlap); w.Record.Tokens[0].ReplacedAt = time.Time{} }, outcome{},
		},
		"SuccessorNotPublished": {
			"No overlap starts before the switch.", "a b",
			func(w *world) {
				w.Spec.Overlap, w.Record.Tokens[0].ReplacedAt, w.Published.Existing[0].Key = 0, time.Time{}, key("a")
			}, outcome{Publish: list("b as published")},
		},
		"Expiry": {
			"No hold outlasts the expiry.", "a b",
			func(w *world) {
				w.Now, w.secret("a").Holders = epoch.Add(lifetime), list("x")
			}, outcome{Mint: CauseRenewal, Revoke: list("a at here: Expired"), DeleteSecrets: list("a")},
		},
		"RevokeAtPending": {"revokeAt waits until its second is over.", "a", func(w *world) { w.Spec.RevokeAt = w.Now }, outcome{}},
		"RevokeAt": {
			"revokeAt takes held and current tokens alike.", "a b",
			func(w *world) { w.Spec.RevokeAt, w.secret("a").Holders = w.Now, list("x"); w.pass(time.Second) },
			outcome{Mint: CauseRevokeAt, Revoke: list("a at here: RevokeAt", "b at here: RevokeAt"), DeleteSecrets: list("a", "b"), NotReady: problem.Creating},
		},
		"RevokeAtRemoved": {
			"The record remembers a revokeAt that the spec has lost.", "a b",
			func(w *world) { w.Record.RevokeAt = epoch }, outcome{Revoke: list("a at here: RevokeAt"), DeleteSecrets: list("a")},
		},
		"MintInFlight": {"A row without a Secret may be about to get one.", "a", func(w *world) { w.addRow("b", testUID, w.Now) }, outcome{}},
		"Stray": {
			"After the grace it is a stray, and needs no overlap.", "a",
			func(w *world) { w.addRow("b", testUID, w.Now); w.pass(Grace) }, outcome{Revoke: list("b at here: Stray")},
		},
		"ForeignRow": {
			"An external name is no claim to a row.", "a",
			func(w *world) { w.addRow("b", "another", epoch); w.Spec.ExternalName = id("b"); w.pass(overlap) }, outcome{},
		},
		"RevivedRow": {
			"A token that was seen dead is revoked when a restore brings it back.", "a b",
			func(w *world) { w.Record.Tokens[0].Revoked, w.secret("a").Holders = true, list("x") },
			outcome{Revoke: list("a at here: Replaced"), DeleteSecrets: list("a")},
		},
		"AnotherDeployment": {
			"Rows of another deployment are not ours, whatever their names.", "a b",
			func(w *world) {
				w.pass(overlap)
				w.deleteSecret("a")
				w.Configured.DeploymentID = "another"
				w.Recorded = []EndpointView{w.Configured}
			}, outcome{NotReady: problem.DeploymentMismatch, Unhealthy: problem.DeploymentMismatch},
		},
		"EveryAddress": {
			"A token dies in each copy.", "a b",
			func(w *world) {
				rows := w.Configured.Rows
				w.moveTo(testDeployment)
				w.Configured.Rows = rows
				w.pass(overlap)
				w.deleteSecret("a")
			}, outcome{Revoke: list("a at here: Replaced", "a at there: Replaced")},
		},
		"GrantWithdrawn": {
			"A withdrawn grant revokes through the record.", "a",
			func(w *world) {
				w.grantedBy(coder.Grants{})
				w.Configured = EndpointView{View: coder.View{Problem: problem.New(problem.NotGranted, "no")}}
			}, outcome{Revoke: list("a at here: GrantWithdrawn"), DeleteSecrets: list("a"), NotReady: problem.NotGranted, Unhealthy: problem.NotGranted},
		},
		"Undeliverable": {
			"A token whose Secret could not be written goes at once, with no need to confirm copies.", "a",
			func(w *world) {
				w.addRow("b", testUID, w.Now)
				w.Undeliverable, w.CopiesConfirmed = list(id("b")), false
			},
			outcome{Revoke: list("b at here: Stray")},
		},
		"Retiring": {
			"The last token of a retiring resource has its overlap too.", "a",
			func(w *world) { w.moveTo("another"); w.Spec.Retire, w.Record.RetiredAt = true, w.Now }, outcome{NotReady: problem.Retiring},
		},
		"Retired": {
			"Then it goes, through the record.", "a",
			func(w *world) {
				w.moveTo("another")
				w.Spec.Retire, w.Record.RetiredAt, w.Record.Tokens[0].Delivered = true, w.Now, true
				w.pass(overlap)
				w.deleteSecret("a")
			}, outcome{Revoke: list("a at here: Replaced"), Unpublish: list(testSecret), NotReady: problem.Retiring},
		},
	})
}

func TestNothingIsDeletedBeforeTheCopiesAreConfirmed(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"Secret": func(*world) {},
		"Row":    func(w *world) { w.deleteSecret("a") },
	} {
		w := newWorld("a", "b")
		w.pass(overlap)
		w.CopiesConfirmed = false
		edit(w)
		if p := w.decide(); !p.ConfirmCopies || !p.NeedsDatabase() || len(p.DeleteTokenSecrets)+len(p.Revocations) > 0 {
			t.Errorf("%s: %+v", name, p)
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

func TestAnAdoptedTokensSecretStaysUntilTheRecordIsSaved(t *testing.T) {
	w := newWorld("a")
	w.restored()
	w.Spec.RevokeAt = epoch
	if p := Decide(w.Facts); !p.SaveRecord || len(p.DeleteTokenSecrets) > 0 {
		t.Errorf("before the record is saved: %+v", p)
	}
	if p := w.decide(); !slices.Equal(p.DeleteTokenSecrets, list(id("a"))) {
		t.Errorf("after the record is saved: %+v", p)
	}
}

func TestAnUnattendedRecordLosesOnlyWithdrawnTokens(t *testing.T) {
	team := []string{"team"}
	cases := map[string]struct {
		grants coder.Grants
		want   []string
	}{
		"StillGranted":  {coder.Grants{{Namespaces: team}}, nil},
		"Withdrawn":     {coder.Grants{}, list("a at here: GrantWithdrawn")},
		"Narrowed":      {coder.Grants{{Namespaces: team, User: &coder.User{Name: "other"}}}, list("a at here: GrantWithdrawn")},
		"ConfigDeleted": {nil, nil},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.grantedBy(tc.grants)
			var revocations []Revocation
			for _, u := range RevokeUnattended(w.Record, w.Grants, nil) {
				revocations = append(revocations, u.Revocation)
			}
			if diff := gocmp.Diff(tc.want, describe(revocations)); diff != "" {
				t.Errorf("-want, +got:\n%s", diff)
			}
		})
	}
}

func TestNoRevocationDeletesARowOfAnotherResource(t *testing.T) {
	w := newWorld("a")
	w.addRow("b", "another", epoch)
	revocation := DecideDeletion(w.Facts, Reported{}).Revocations[0]
	if own, foreign := w.Configured.Rows[0], w.Configured.Rows[1]; !revocation.Deletes(own) || revocation.Deletes(foreign) {
		t.Errorf("deletes its own row: %t; deletes the other: %t", revocation.Deletes(own), revocation.Deletes(foreign))
	}
}

func TestAnOverlapWaitsForAControlPlanesSecret(t *testing.T) {
	w := newWorld("a", "b")
	w.Copies = []Copy{{Name: "plane", TokenID: id("a"), Follows: true}}
	w.decide()
	w.pass(5 * overlap)
	w.Copies[0].TokenID = id("b")

	p := w.decide()
	if diff := gocmp.Diff([]Retiring{{ID: id("a"), RevokeAfter: w.Now.Add(overlap)}}, p.Report.Retiring); diff != "" {
		t.Errorf("the overlap should run from the switch of that Secret:\n%s", diff)
	}
}

func TestRevokedThroughWaitsForEveryAddress(t *testing.T) {
	w := newWorld("a")
	w.moveTo(testDeployment)
	w.Spec.RevokeAt, w.Recorded[0].View = epoch, coder.View{Problem: down}
	if r := w.decide().Report; !r.RevokedThrough.IsZero() || r.Measures.PendingRevocations != 1 || !r.Unhealthy.Has(problem.RevocationPending) {
		t.Errorf("with an earlier address down: %+v", r)
	}
	w.Recorded[0] = database("here")
	if r := w.decide().Report; !r.RevokedThrough.Equal(epoch) || r.Measures.PendingRevocations != 0 {
		t.Errorf("once that has confirmed: %+v", r)
	}
}

func TestADeletionWaitsOnlyForItsOwnDatabase(t *testing.T) {
	type result struct {
		Databases, Abandoned int
		Pending              bool
	}
	cases := map[string]struct {
		edit func(*world)
		want result
	}{
		"Reachable":       {func(*world) {}, result{Databases: 1}},
		"Down":            {(*world).takeDown, result{Pending: true}},
		"DownButExpired":  {func(w *world) { w.takeDown(); w.pass(lifetime) }, result{}},
		"PointsElsewhere": {func(w *world) { w.moveTo("another") }, result{Databases: 1}},
		"EarlierAddressDown": {func(w *world) {
			w.moveTo(testDeployment)
			w.Recorded[0].View = coder.View{Problem: down}
		}, result{Databases: 1, Abandoned: 1}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			tc.edit(w)
			d := DecideDeletion(w.Facts, Reported{})
			if diff := gocmp.Diff(tc.want, result{len(d.Revocations), len(d.Abandoned), d.Pending != nil}); diff != "" {
				t.Errorf("-want, +got:\n%s", diff)
			}
		})
	}
}

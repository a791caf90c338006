package keys

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An outcome is what a verdict does to tokens, with a letter for each.
type outcome struct {
	Revoke        []string
	DeleteSecrets string
}

func outcomeOf(v Verdict) outcome {
	return outcome{Revoke: revocationsOf(v), DeleteSecrets: lettersOf(v.DeleteTokenSecrets)}
}

type tokenCase struct {
	why    string
	tokens string
	edit   edit
	want   outcome
}

func runTokenCases(t *testing.T, cases map[string]tokenCase) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.tokens)
			tc.edit(w)
			v := w.judge()
			expect(t, tc.why, outcomeOf(v), tc.want)
			// Nothing but the timer makes the provider look again in time.
			if !v.ChangesDatabase() && len(v.DeleteTokenSecrets) == 0 && !v.Close {
				w.Now = cmp.Or(v.Wake, w.Now.Add(10*lifetime)).Add(-time.Microsecond)
				expect(t, fmt.Sprint("just before the timer at ", v.Wake), outcomeOf(w.judge()), outcomeOf(v))
			}
		})
	}
}

func held(letter string) edit { return func(w *world) { w.secret(letter).Holders = list("x") } }

func secretIsGone(letter string) edit { return func(w *world) { w.deleteSecret(letter) } }

func secretIsTerminating(letter string) edit {
	return func(w *world) { w.secret(letter).Terminating = true }
}

// strayRow adds a row "z" of the resource's, which no Secret has.
func strayRow(w *world) { w.here.add(operator, tokenRow("z", testUID, w.Now)) }

func retire(w *world) { w.Spec.Retire = true }

func TestWhenATokenIsRevoked(t *testing.T) {
	replaced := outcome{Revoke: list("a at here: Replaced")}
	runTokenCases(t, map[string]tokenCase{
		"DuringOverlap":        {"A replaced token stays for its overlap.", "a b", all(), outcome{}},
		"SecretFirst":          {"After the overlap its Secret goes, and its row not yet.", "a b", after(overlap), outcome{DeleteSecrets: "a"}},
		"ThenRow":              {"The row goes once the Secret is gone.", "a b", all(after(overlap), secretIsGone("a")), replaced},
		"SecretDeletedEarly":   {"Deleting its Secret does not cut the overlap short.", "a b", secretIsGone("a"), outcome{}},
		"CurrentSecretDeleted": {"Nor does deleting the current one's.", "a b", secretIsGone("b"), outcome{}},
		"LateHold":             {"A hold that came just before the Secret's deletion counts.", "a b", all(after(overlap), secretIsTerminating("a"), held("a")), outcome{}},
		"OtherFinalizer":       {"A finalizer that is no hold keeps no token alive.", "a b", all(after(overlap), secretIsTerminating("a")), replaced},
		"HoldCoversLater":      {"A hold covers later tokens, and no earlier one.", "a b c d", all(after(overlap), held("b")), outcome{DeleteSecrets: "a"}},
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
			}, outcome{},
		},
		"Expiry": {
			"No hold outlasts the expiry.", "a b",
			all(held("a"), func(w *world) { w.Now = epoch.Add(lifetime) }), outcome{list("a at here: Expired"), "a"},
		},
		"RevokeAtPending": {"revokeAt waits until its second is over.", "a", func(w *world) { w.Spec.RevokeAt = w.Now }, outcome{}},
		"RevokeAt": {
			"revokeAt takes held and current tokens alike.", "a b",
			all(held("a"), revokeNow), outcome{list("a at here: RevokeAt", "b at here: RevokeAt"), "a b"},
		},
		"RevokeAtRemoved": {
			"The record remembers a revokeAt that the spec has lost.", "a b",
			func(w *world) { w.Record.RevokeAt = epoch }, outcome{list("a at here: RevokeAt"), "a"},
		},
		"MintInFlight": {"A row without a Secret may be about to get one.", "a", strayRow, outcome{}},
		"Stray":        {"After the grace it is a stray, and needs no overlap.", "a", all(strayRow, after(Grace)), outcome{Revoke: list("z at here: Stray")}},
		"Undeliverable": {
			"A token whose Secret could not be written goes at once, with no need to confirm copies.", "a",
			all(strayRow, func(w *world) { w.Undeliverable, w.CopiesConfirmed = list(id("z")), false }), outcome{Revoke: list("z at here: Stray")},
		},
		"ForeignRow": {
			"An external name is no claim to a row.", "a",
			func(w *world) {
				w.here.add(operator, tokenRow("b", "another", epoch))
				w.Spec.ExternalName = id("b")
				w.pass(overlap)
			}, outcome{},
		},
		"RevivedRow": {
			"A token that was seen dead is revoked when a restore brings it back.", "a b",
			func(w *world) {
				dump := w.here.rows
				w.here.delete(id("a"))
				w.judge()
				w.here.rows, w.secret("a").Holders = dump, list("x")
			}, outcome{list("a at here: Replaced"), "a"},
		},
		"AnotherDeployment": {
			"Rows of another deployment are not ours, whatever their names.", "a b",
			all(after(overlap), secretIsGone("a"), func(w *world) { w.here.deploymentID = "another" }), outcome{},
		},
		"EveryAddress": {
			"A token dies in each copy.", "a b",
			all(moveToACopy, after(overlap), secretIsGone("a")), outcome{Revoke: list("a at here: Replaced", "a at there: Replaced")},
		},
		"RevokedInCoder": {
			"A token that someone revoked in Coder dies in an earlier copy too.", "a",
			all(moveToACopy, judged, func(w *world) { w.there.delete(id("a")) }), outcome{list("a at here: Lost"), "a"},
		},
		"AnOlderCopy": {
			"A token that a copy never had was not revoked there.", "a",
			all(moveToACopy, func(w *world) { w.there.delete(id("a")) }), outcome{},
		},
		"GrantWithdrawn": {"A withdrawn grant revokes through the record.", "a", all(granted, withdraw), outcome{list("a at here: GrantWithdrawn"), "a"}},
		"Retiring":       {"The last token of a retiring resource has its overlap too.", "a", all(moveToAnotherCoder, retire), outcome{}},
		"Retired":        {"Then it goes, through the record.", "a", all(moveToAnotherCoder, retire, judged, after(overlap), secretIsGone("a")), replaced},
	})
}

func TestWhatIsOwedStaysOwed(t *testing.T) {
	// Each makes token "a" owed, and then takes its own reason away again.
	causes := map[record.Cause]edit{
		record.CauseReplaced:       all(after(overlap), secretIsGone("a"), judged, func(w *world) { w.Spec.Overlap = lifetime }),
		record.CauseRevokeAt:       all(func(w *world) { w.Spec.RevokeAt = epoch }, judged, func(w *world) { w.Spec.RevokeAt = time.Time{} }),
		record.CauseGrantWithdrawn: all(granted, withdraw, judged, regrant(plainUser)),
		record.CauseDeleted:        all(standing(Deleted), judged, standing(Attended)),
		record.CauseExpired: func(w *world) {
			w.Now = epoch.Add(lifetime)
			w.judge()
			w.here.rows[0].ExpiresAt = w.Now.Add(lifetime)
			w.judge()
		},
		record.CauseLost: func(w *world) {
			w.Record.Tokens[0].ReplacedAt, w.Published.Existing[0].Key = time.Time{}, key("a")
			dump := w.here.rows
			w.here.delete(id("a"))
			w.judge()
			w.here.rows = dump
		},
		record.CauseStray: func(w *world) {
			secret := *w.secret("a")
			w.deleteSecret("a")
			w.Record.Tokens[0].Delivered, w.Record.Tokens[0].ReplacedAt = false, time.Time{}
			w.judge()
			w.TokenSecrets = append(w.TokenSecrets, secret)
		},
		record.CauseVanished: func(w *world) {
			spec := w.Spec
			all(gone, judged, after(overlap), judged)(w)
			w.Spec, w.Standing = spec, Attended
		},
	}
	later := map[string]edit{
		"Nothing":       all(),
		"AHold":         func(w *world) { w.Copies = []Copy{{Name: "copy", TokenID: id("a"), Follows: true}} },
		"AnotherUser":   func(w *world) { w.Spec.User = coder.User{Name: "second"} },
		"AnotherConfig": func(w *world) { w.Spec.ConfigName, w.grantor = "second", "" },
		"NoConfig":      func(w *world) { w.configProblem, w.Grants = errNoConfig, nil },
		"AMove":         all(moveToAnotherCoder, retire),
		"AnOutage":      all(hereIsDown, judged, after(time.Minute), hereIsUp),
		"APause":        standing(Unattended),
		"ADeletion":     all(standing(Deleted), judged, gone),
		"NoDelete":      all(func(w *world) { w.Spec.SparedOnDeletion = true }, standing(Left), judged, gone),
		"NoFinalizer":   gone,
		"ANewCluster":   onlyTheRecordIsRestored,
	}
	for cause, becomeOwed := range causes {
		for name, change := range later {
			t.Run(string(cause)+"/"+name, func(t *testing.T) {
				w := newWorld(t, "a b")
				all(becomeOwed, change)(w)
				v := w.judge()
				if want := "a at here: " + string(cause); !slices.Contains(revocationsOf(v), want) || v.Close || v.Pending.Count == 0 {
					t.Errorf("revokes %q, closes: %t, pending: %d; want %q, an open record and something pending", revocationsOf(v), v.Close, v.Pending.Count, want)
				}
			})
		}
	}
}

func TestNothingIsDeletedBeforeTheCopiesAreConfirmed(t *testing.T) {
	for name, change := range map[string]edit{"Secret": all(), "Row": secretIsGone("a")} {
		w := newWorld(t, "a b")
		w.CopiesConfirmed = false
		all(after(overlap), change)(w)
		v := w.judge()
		expect(t, name+": what is deleted", outcomeOf(v), outcome{})
		expect(t, name+": asks for the copies", v.ConfirmCopies, true)
		expect(t, name+": owed already", w.Record.Tokens[0].Owed, "")
	}
}

func TestAnAdoptedTokensSecretStaysUntilTheRecordIsSaved(t *testing.T) {
	w := newWorld(t, "a")
	recreated(w)
	w.Spec.RevokeAt = epoch
	v, _ := Judge(w.facts())
	expect(t, "saves the record", v.SaveRecord, true)
	expect(t, "Secrets deleted before that", v.DeleteTokenSecrets, nil)
	expect(t, "Secrets deleted after that", w.judge().DeleteTokenSecrets, list(id("a")))
}

func TestARevocationPicksOnlyTheResourcesOwedRows(t *testing.T) {
	r := Revocation{
		Record: record.Record{Resource: testResource, Ceded: list(id("c")), Tokens: []record.TokenEntry{
			{ID: id("e"), Hash: key("e").Hash(), Adopted: true}, {ID: id("f"), Hash: "of another row", Adopted: true},
		}},
		Causes: map[string]record.Cause{},
	}
	for _, letter := range list("a", "c", "d", "e", "f") {
		r.Causes[id(letter)] = record.CauseDeleted
	}
	rows := []coder.Row{
		tokenRow("a", testUID, epoch), tokenRow("b", testUID, epoch), tokenRow("c", testUID, epoch),
		tokenRow("d", "another", epoch), tokenRow("e", "predecessor", epoch), tokenRow("f", "predecessor", epoch),
	}
	expect(t, "picked", lettersOf(coder.IDsOf(r.Pick(coder.Listing{Rows: rows}))), "a e")
	expect(t, "the query", r.Query(), coder.Query{Owner: testUID, IDs: list(id("a"), id("c"), id("d"), id("e"), id("f"))})
}

func TestATokenInRevokeKeysIsOwedAtEveryAddress(t *testing.T) {
	w := newWorld(t, "a")
	moveToACopy(w)
	w.judge()
	w.RevokedEarlier = list(id("a"))
	expect(t, "the revocations", revocationsOf(w.judge()), list("a at here: RevokeKeys", "a at there: RevokeKeys"))
}

func TestADeletionDoesNotOutrunARevokeAtOfTheSameSecond(t *testing.T) {
	w := newWorld(t, "a")
	w.Spec.RevokeAt, w.Standing = w.Now, Deleted
	expect(t, "the revocations", revocationsOf(w.judge()), list("a at here: RevokeAt"))
}

func TestARestoredRecordRemembersWhatItRevokes(t *testing.T) {
	w := newWorld(t, "a b")
	all(hereIsDown, func(w *world) { w.Record.Tokens[0].Owed = record.CauseReplaced }, onlyTheRecordIsRestored, hereIsUp, collected)(w)
	w.here.delete(id("b"))
	var remembered []string
	for _, m := range w.judge().Memories {
		remembered = append(remembered, m.Name)
	}
	expect(t, "the ledger's entries", remembered, list(record.NameOfKey(id("a"))))
}

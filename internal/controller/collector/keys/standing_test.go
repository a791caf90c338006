package keys

import (
	"fmt"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestTheStandingOfARecordWithoutItsResource(t *testing.T) {
	spared := record.Settings{SparedOnDeletion: true}
	for name, tc := range map[string]struct {
		record record.Record
		want   Standing
	}{
		"Deleted":                 {record.Record{SecretUID: testRecordUID, End: record.Deleted}, Deleted},
		"DeletedAndThenSpared":    {record.Record{SecretUID: testRecordUID, End: record.Deleted, Settings: spared}, Deleted},
		"DeletedBeforeABackup":    {record.Record{SecretUID: "earlier", End: record.Deleted}, Deleted},
		"Left":                    {record.Record{SecretUID: testRecordUID, End: record.Left}, Left},
		"NoFinalizer":             {record.Record{SecretUID: testRecordUID}, Vanished},
		"NoFinalizerAndNoDelete":  {record.Record{SecretUID: testRecordUID, Settings: spared}, Left},
		"SeenToVanish":            {record.Record{SecretUID: testRecordUID, End: record.Vanished}, Vanished},
		"FromABackup":             {record.Record{SecretUID: "earlier"}, Restored},
		"VanishedBeforeTheBackup": {record.Record{SecretUID: "earlier", End: record.Vanished}, Restored},
		"OfAnEarlierRelease":      {record.Record{}, Left},
	} {
		expect(t, name, StandingWithoutResource(tc.record, testRecordUID), tc.want)
	}
}

func TestWhatEachStandingRevokes(t *testing.T) {
	paused := standing(Unattended)
	both := func(cause string) outcome { return outcome{Revoke: list("a at here: "+cause, "b at here: "+cause)} }
	runTokenCases(t, map[string]tokenCase{
		"PausedPastTheOverlap": {"A pause keeps a replaced token.", "a b", all(paused, after(2*overlap), secretIsGone("a")), outcome{}},
		"PausedAndRevokeAt":    {"revokeAt needs no attention, and leaves the Secrets.", "a b", all(paused, revokeNow), both("RevokeAt")},
		"PausedAndWithdrawn":   {"Nor does a withdrawal.", "a b", all(granted, paused, withdraw), both("GrantWithdrawn")},
		"PausedAndExpired":     {"Nor does an expiry.", "a", all(paused, after(lifetime)), outcome{Revoke: list("a at here: Expired")}},
		"Deleted":              {"A deletion waits for no overlap and no hold.", "a b", all(held("a"), standing(Deleted)), both("Deleted")},
		"DeletedInMidMint": {
			"It takes a row that the record lacks.", "a",
			all(strayRow, standing(Deleted)), outcome{Revoke: list("a at here: Deleted", "z at here: Deleted")},
		},
		"DeletedWithItsConfig": {"The record has a connection.", "a b", all(configIsGone, standing(Deleted)), both("Deleted")},
		"Left":                 {"Without Delete the tokens stay.", "a b", all(granted, standing(Left), judged, gone, after(2*overlap)), outcome{}},
		"LeftAndWithdrawn":     {"They stay under their grant.", "a b", all(granted, standing(Left), judged, gone, withdraw), both("GrantWithdrawn")},
		"LeftAtRevokeAt":       {"revokeAt spares none.", "a b", all(revokeNow, standing(Left)), both("RevokeAt")},
		"JustVanished":         {"A successor gets time to adopt.", "a b", gone, outcome{}},
		"VanishedUnseen":       {"That time starts when the provider notices.", "a b", all(gone, after(5*overlap)), outcome{}},
		"Vanished":             {"Then the tokens go.", "a b", all(gone, judged, after(overlap)), both("Vanished")},
		"Restored":             {"A record from a backup proves no vanishing.", "a b", all(onlyTheRecordIsRestored, judged, after(5*overlap)), outcome{}},
		"RestoredBeforeGrants": {"Nor does it prove a withdrawal.", "a b", all(granted, onlyTheRecordIsRestored, withdraw), outcome{}},
		"RestoredBeforeAMint":  {"A row that it lacks may be the first cluster's.", "a", all(onlyTheRecordIsRestored, strayRow, after(overlap)), outcome{}},
	})
}

func TestTheRecordRemembersTheSpecAndTheEnd(t *testing.T) {
	for standing, end := range map[Standing]record.End{Attended: "", Unattended: "", Deleted: record.Deleted, Left: record.Left} {
		w := newWorld(t, "a")
		granted(w)
		w.Standing, w.Spec.OtherKeys, w.Spec.SparedOnDeletion = standing, record.KeepOtherKeys, true
		w.judge()
		var wantEndedAt time.Time
		if end != "" {
			wantEndedAt = w.Now
		}
		w.pass(time.Minute)
		r := w.judge().Record

		when := fmt.Sprint("with standing ", standing)
		expect(t, when+", the end", r.End, end)
		expect(t, when+", its time", r.EndedAt, wantEndedAt)
		expect(t, when+", the spec", SpecWithoutResource(r), Spec{
			Access: coder.Access{User: plainUser}, Timings: coder.Timings{Overlap: overlap},
			ConfigKind: "ProviderConfig", ConfigName: "default", OtherKeys: record.KeepOtherKeys, SparedOnDeletion: true,
		})
	}
}

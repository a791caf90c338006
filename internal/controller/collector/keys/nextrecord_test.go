package keys

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestWhenARecordIsClosedAndWhatTheLedgerKeeps(t *testing.T) {
	deleted, left := standing(Deleted), standing(Left)
	type closing struct {
		Closes bool
		// Revoked and Kept are the tokens that the ledger would know as such, if a dump brought them back.
		Revoked, Kept string
	}
	rotated := all(after(overlap), collected)
	for name, tc := range map[string]struct {
		edit edit
		want closing
	}{
		"Attended":               {revokeNow, closing{}},
		"PausedPastTheExpiry":    {all(standing(Unattended), after(lifetime)), closing{}},
		"Deleted":                {deleted, closing{Closes: true, Revoked: "a b"}},
		"DeletedAfterARotation":  {all(rotated, deleted), closing{Closes: true, Revoked: "a b"}},
		"DeletedAfterAnAdoption": {all(recreated, judged, deleted), closing{Closes: true, Revoked: "a b"}},
		"DeletedWithoutARecord":  {all(loseRecord, deleted), closing{Closes: true, Revoked: "a b"}},
		"DeletedPastTheExpiry":   {all(after(lifetime), deleted), closing{Closes: true}},
		"AnEarlierAddressIsDown": {all(moveToACopy, hereIsDown, deleted, collected, gone), closing{}},
		"ThatAddressHasAnswered": {all(moveToACopy, hereIsDown, deleted, collected, gone, hereIsUp), closing{Closes: true, Revoked: "a b"}},
		"ItsTokensHaveExpired":   {all(moveToACopy, hereIsDown, deleted, collected, gone, after(lifetime)), closing{Closes: true}},
		"ItsDatabaseIsDropped":   {all(deleted, judged, gone, configIsGone, hereIsDropped), closing{Closes: true, Revoked: "a b"}},
		"ItsAddressIsRetired": {
			all(hereIsDown, deleted, judged, gone, func(w *world) { w.RetiredAddresses = list(address("here")) }), closing{Closes: true, Revoked: "a b"},
		},
		"Left":                {left, closing{Closes: true, Kept: "a b"}},
		"LeftAfterARotation":  {all(rotated, left), closing{Closes: true, Revoked: "a", Kept: "b"}},
		"LeftAfterAnAdoption": {all(recreated, judged, rotated, left), closing{Closes: true, Revoked: "a", Kept: "b"}},
		"LeftWithATokenOwed":  {all(hereIsDown, rotated, left), closing{}},
		"LeftUnderAGrant":     {all(granted, left), closing{}},
		"JustVanished":        {gone, closing{}},
		"Vanished":            {all(gone, judged, after(overlap)), closing{Closes: true, Revoked: "a b"}},
		"Restored":            {onlyTheRecordIsRestored, closing{}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a b")
			dump := w.here.rows
			tc.edit(w)
			v := w.collect()
			byState := map[State][]string{}
			for _, row := range dump {
				state := Classify(row, Knowledge{Memories: v.Memories}).State
				byState[state] = append(byState[state], row.ID)
			}
			expect(t, "the closing", closing{v.Close, lettersOf(byState[Owed]), lettersOf(byState[Kept])}, tc.want)
		})
	}
}

func TestADeletionLeavesOneEntryUntilTheLastExpiryAndOneForAGrantedUser(t *testing.T) {
	w := newWorld(t, "a b c")
	all(granted, standing(Deleted))(w)
	expect(t, "the memories", w.collect().Memories, []record.Memory{
		record.MemoryOfResource(testResource, epoch.Add(2*time.Hour+lifetime), nil),
		record.MemoryOfGrantedUser(record.GrantedUser{Grantor: "grantor", Name: operator}, testDeployment, w.Now).Of(testResource),
	})
}

func TestARestoredRecordIsClosedWithoutCondemningAToken(t *testing.T) {
	w := newWorld(t, "a")
	all(granted, onlyTheRecordIsRestored)(w)
	// The first cluster has gone on, and has replaced the token.
	w.here.add(operator, tokenRow("b", testUID, w.Now))
	replaced, current := w.here.rows[0], w.here.rows[1]
	w.here.delete(replaced.ID)

	v := w.collect()
	expect(t, "closes", v.Close, true)
	expect(t, "the state of its own token", Classify(replaced, Knowledge{Memories: v.Memories}).State, Unmanaged)
	expect(t, "the state of the later token", Classify(current, Knowledge{Memories: v.Memories}).State, Unmanaged)
	expect(t, "the keys left", w.here.letters(), "b")
}

func TestNoPasswordIsStoredBeforeThereIsAToken(t *testing.T) {
	for _, s := range []Standing{Attended, Unattended, Deleted, Left} {
		w := newWorld(t, "")
		all(revokeNow, standing(s))(w)
		if v, _ := Judge(w.facts()); v.SaveRecord || v.Close || v.ChangesDatabase() {
			t.Errorf("with standing %d: got %+v, want nothing to do", s, v)
		}
	}
}

func TestARecordDoesNotGrowWithRotations(t *testing.T) {
	w := newWorld(t, "a")
	granted(w)
	var sizes []int
	for _, letter := range list("b", "c", "d", "e") {
		all(revokeNow, collected)(w)
		w.mint(letter)
		w.pass(time.Hour)
		sizes = append(sizes, len(record.Encode(w.collect().Record)))
	}
	expect(t, "the record's size after each", sizes, slices.Repeat(sizes[:1], len(sizes)))
}

func TestAVerdictChangesNoFact(t *testing.T) {
	build := func() *world {
		w := withOtherKeys(t)
		all(granted, switchToOther, moveToACopy, hereIsDown, revokeNow, judged, withdraw, standing(Deleted))(w)
		return w
	}
	f := build().facts()
	Judge(f)
	expect(t, "the facts", fmt.Sprintf("%+v", f.Record), fmt.Sprintf("%+v", build().Record))
}

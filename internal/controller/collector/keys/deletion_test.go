package keys

import (
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A deletion is how things stand once all has been revoked that can be.
type deletion struct {
	// Waits is set if the resource stays, and Owes if something is pending.
	Waits, Owes, Abandons bool
}

// deleteResource goes by the status if nothing else knows the tokens, as the controller does.
func (w *world) deleteResource(reported Reported) deletion {
	w.t.Helper()
	w.Standing = Deleted
	v := w.collect()
	if _, inv := Judge(w.facts()); !inv.KnowsAllTokens() {
		v = JudgeWithoutRecord(w.facts(), reported)
		w.abandoned = v.Abandoned
	}
	return deletion{Waits: v.Pending.IsAtCurrentAddress, Owes: v.Pending.Count > 0, Abandons: len(w.abandoned) > 0}
}

var (
	waits       = deletion{Waits: true, Owes: true}
	reportedIsA = Reported{IDs: list(id("a")), ExpiresAt: epoch.Add(lifetime)}
)

func hereIsReinstalled(w *world) { w.here.deploymentID = "another" }

func TestWhichAddressesADeletionWaitsFor(t *testing.T) {
	moved := all(moveToACopy, judged)
	back := func(w *world) { w.host = "here" }
	for name, tc := range map[string]struct {
		edit edit
		want deletion
	}{
		"Reachable":                  {all(), deletion{}},
		"Down":                       {hereIsDown, waits},
		"DownButExpired":             {all(hereIsDown, after(lifetime)), deletion{}},
		"PointsElsewhere":            {moveToAnotherCoder, deletion{}},
		"ConfigGone":                 {configIsGone, deletion{}},
		"EarlierAddressDown":         {all(moved, hereIsDown), deletion{Owes: true}},
		"ConfiguredAgain":            {all(moved, hereIsDown, back), waits},
		"ConfiguredAgainButReplaced": {all(moved, hereIsReinstalled, back), deletion{Owes: true}},
		"ANewAddressIsConnecting": {all(moveToACopy, func(w *world) {
			w.there.problem = problem.New(problem.Connecting, "connecting")
		}), deletion{Waits: true}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			tc.edit(w)
			expect(t, "the deletion", w.deleteResource(reportedIsA), tc.want)
			for host, s := range map[string]*server{"here": w.here, "there": w.there} {
				if s != nil && s.problem == nil && s.deploymentID == testDeployment {
					expect(t, "the keys left "+host, s.letters(), "")
				}
			}
		})
	}
}

func TestADeletionWaitsForOtherKeysOnlyWhereThatCanHelp(t *testing.T) {
	for name, tc := range map[string]struct {
		edit  edit
		want  deletion
		valid string
	}{
		"Reachable":      {all(), deletion{}, ""},
		"Down":           {hereIsDown, waits, "a s"},
		"DownByDefault":  {all(hereIsDown, otherKeys("")), deletion{Owes: true}, "a s"},
		"DownUnderKeep":  {all(hereIsDown, otherKeys(record.KeepOtherKeys)), deletion{}, "a s"},
		"Dropped":        {hereIsDropped, deletion{Owes: true}, "a s"},
		"Reinstalled":    {hereIsReinstalled, deletion{Abandons: true}, "a s"},
		"UserRenamed":    {func(w *world) { w.here.account(operator).Name = "renamed" }, deletion{}, ""},
		"GrantWithdrawn": {all(withdraw, func(w *world) { w.StillNamed = list(operator) }), deletion{}, "s"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			w.here.add(operator, sessionRow("s", epoch))
			all(otherKeys(record.RevokeOtherKeys), granted, after(lifetime), tc.edit)(w)
			expect(t, "the deletion", w.deleteResource(reportedIsA), tc.want)
			expect(t, "the keys left", w.here.letters(), tc.valid)
		})
	}
}

func TestADeletionWithoutARecordGoesByStatus(t *testing.T) {
	for name, tc := range map[string]struct {
		edit edit
		want deletion
	}{
		"Reachable":       {all(), deletion{}},
		"Down":            {hereIsDown, waits},
		"DownButExpired":  {all(hereIsDown, after(lifetime)), deletion{}},
		"ConfigGone":      {configIsGone, deletion{Abandons: true}},
		"PointsElsewhere": {moveToAnotherCoder, deletion{Abandons: true}},
	} {
		w := newWorld(t, "a")
		all(tc.edit, loseRecord)(w)
		expect(t, name, w.deleteResource(reportedIsA), tc.want)
	}
}

func TestTokensThatADeletionAbandonsAreRememberedAsRevoked(t *testing.T) {
	w := newWorld(t, "a")
	all(configIsGone, loseRecord, standing(Deleted))(w)
	v := JudgeWithoutRecord(w.facts(), reportedIsA)
	expect(t, "closes", v.Close, true)
	expect(t, "the token counts as revoked", record.IsRevoked(w.here.rows[0], v.Memories), true)
}

func TestADeletionWithoutARecordWaitsForOtherKeys(t *testing.T) {
	for name, tc := range map[string]struct {
		edit  edit
		want  deletion
		valid string
	}{
		"WithTheTokens":    {all(), deletion{}, ""},
		"AfterTheTokens":   {func(w *world) { w.here.delete(id("a")) }, deletion{}, ""},
		"DownPastExpiry":   {all(hereIsDown, after(lifetime)), waits, "a s"},
		"ElsewhereExpired": {all(moveToAnotherCoder, after(lifetime)), deletion{Abandons: true}, "a s"},
	} {
		t.Run(name, func(t *testing.T) {
			build := func() *world {
				w := newWorld(t, "a")
				w.here.add(operator, sessionRow("s", epoch))
				all(otherKeys(record.RevokeOtherKeys), tc.edit, loseRecord)(w)
				return w
			}
			w := build()
			expect(t, "the deletion", w.deleteResource(reportedIsA), tc.want)
			expect(t, "the keys left", w.here.letters(), tc.valid)

			w = build()
			w.here.delete(id("a"))
			w.TokenSecrets, w.Published.Existing, w.Spec.ExternalName = nil, nil, ""
			expect(t, "the deletion with no trace of a token", w.deleteResource(Reported{}), deletion{})
			expect(t, "the keys that it leaves", w.here.letters(), "s")
		})
	}
}

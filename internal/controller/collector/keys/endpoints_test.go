package keys

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestWhichAddressesRevokeAtWaitsFor(t *testing.T) {
	retired := all(hereIsDown, func(w *world) { w.RetiredAddresses = list(address("here")) })
	ownConfig := func(w *world) { w.grantor = "" }
	for name, tc := range map[string]struct {
		edit                 edit
		confirmed, abandoned bool
	}{
		"BothAnswer":               {edit: moveToACopy, confirmed: true},
		"DownAfterAMove":           {edit: all(hereIsDown, moveToACopy)},
		"DroppedAfterAMove":        {edit: all(hereIsDropped, moveToACopy), confirmed: true},
		"DroppedAfterRetiring":     {edit: all(hereIsDropped, moveToAnotherCoder, retire), confirmed: true},
		"DroppedWhereCoderRuns":    {edit: hereIsDropped},
		"DroppedWithTheConfigGone": {edit: all(hereIsDropped, configIsGone)},
		"RetiredAfterAMove":        {edit: all(retired, moveToACopy), confirmed: true, abandoned: true},
		"RetiredAfterRetiring":     {edit: all(retired, moveToAnotherCoder, retire), confirmed: true, abandoned: true},
		"RetiredWhereCoderRuns":    {edit: retired},
		"RetiredByTheGrantee":      {edit: all(granted, retired, moveToACopy, ownConfig)},
		"RetiredByTheGrantor": {confirmed: true, abandoned: true, edit: all(granted, retired, moveToACopy, ownConfig, func(w *world) {
			w.RetiredByGrantor = map[string][]string{"grantor": w.RetiredAddresses}
		})},
		"RetiredButAnswering": {edit: all(retired, hereIsUp, moveToACopy), confirmed: true},
		"RetiredButConnecting": {edit: all(retired, moveToACopy, func(w *world) {
			w.here.problem = problem.New(problem.Connecting, "connecting")
		})},
		"UnknownToAPoolerAfterAMove": {edit: all(moveToACopy, func(w *world) {
			w.here.problem = problem.New(problem.DatabaseNotFound, "says the pooler")
		})},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			all(tc.edit, revokeNow)(w)
			if v := w.judge(); v.ChangesDatabase() {
				expect(t, "revokedThrough while there is more to delete", v.Record.RevokedThrough, time.Time{})
			}
			v := w.collect()
			expect(t, "revokeAt is confirmed", v.Record.RevokedThrough.Equal(w.Spec.RevokeAt), tc.confirmed)
			expect(t, "something is pending", v.Pending.Count > 0, !tc.confirmed)
			expect(t, "a token is abandoned", len(w.abandoned) > 0, tc.abandoned)
			if w.here.problem == nil {
				expect(t, "the keys left at the first address", w.here.letters(), "")
			}
		})
	}
}

func TestAnEarlierAddressKeepsItsPasswordUntilItHasConfirmed(t *testing.T) {
	addresses := func(v Verdict) []string {
		var all []string
		for _, e := range v.Record.Endpoints {
			all = append(all, e.Address())
		}
		return all
	}
	w := newWorld(t, "a")
	all(moveToACopy, hereIsDown, revokeNow)(w)
	v := w.collect()
	expect(t, "the addresses while one is down", addresses(v), list(address("here"), address("there")))
	expect(t, "revokedThrough while one is down", v.Record.RevokedThrough, time.Time{})

	hereIsUp(w)
	v = w.collect()
	expect(t, "the addresses once it has confirmed", addresses(v), list(address("there")))
	expect(t, "revokedThrough once it has confirmed", v.Record.RevokedThrough, w.Spec.RevokeAt)
}

func TestAPoolerThatKnowsNoSuchDatabaseForgivesNothing(t *testing.T) {
	for name, end := range map[string]edit{
		"Deleted":    all(standing(Deleted), judged),
		"Gone":       all(standing(Deleted), judged, gone, configIsGone),
		"Vanished":   all(gone, configIsGone, judged, after(overlap)),
		"Withdrawn":  all(granted, withdraw),
		"AfterAMove": all(moveToAnotherCoder, retire, judged, after(overlap), secretIsGone("a")),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			end(w)
			w.here.problem = problem.New(problem.DatabaseNotFound, "says the pooler")
			v := w.collect()
			expect(t, "closes the record", v.Close, false)
			expect(t, "something is pending", v.Pending.Count > 0, true)
			all(hereIsUp, collected)(w)
			expect(t, "the keys left once the pooler knows it again", w.here.letters(), "")
		})
	}
}

func TestATokenOutlivesAnAddressThatGoesBeforeItsDumpIsLoaded(t *testing.T) {
	w := newWorld(t, "a b")
	moveToACopy(w)
	hereIsDown(w)
	w.there.problem, w.RetiredAddresses = errDown, list(connectionTo("here").Address())
	w.collect()

	w.there.problem = nil
	w.collect()
	_, inventory := Judge(w.facts())
	expect(t, "the keys in the copy", w.there.letters(), "a b")
	expect(t, "the current token", inventory.Current.ID, id("b"))
}

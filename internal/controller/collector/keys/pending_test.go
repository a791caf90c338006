package keys

import (
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestWhatIsSaidOfPendingKeys(t *testing.T) {
	const (
		token     = "token aaaaaaaaaa"
		others    = `the other keys of user "operator"`
		untilThen = ", and will keep trying until it expires at 2030-01-04T18:00:00Z: it is down"
	)
	refusal := problem.New(problem.ReadOnly, "it is read-only")
	pending := func(message string) *problem.Problem { return problem.New(problem.RevocationPending, "%s", message) }
	session := all(func(w *world) { w.here.add(operator, sessionRow("s", epoch)) }, judged)
	retireIt := `; if that server is gone for good, add "here:0/" to database.retiredAddresses`

	for name, tc := range map[string]struct {
		edit    edit
		failure *problem.Problem
		count   int
		want    *problem.Problem
	}{
		"NothingIsOwed":                 {edit: hereIsDown},
		"OnlyAFailure":                  {edit: all(), failure: refusal, want: refusal},
		"NotTriedYet":                   {edit: all(keep, revokeNow), count: 1},
		"TheRevocationFailed":           {all(keep, revokeNow), refusal, 1, pending("cannot revoke " + token + ": it is read-only")},
		"Down":                          {all(keep, hereIsDown, revokeNow), nil, 1, pending("cannot revoke " + token + untilThen)},
		"DownWithNoOtherKeySeen":        {all(hereIsDown, revokeNow), nil, 2, pending("cannot revoke " + token + untilThen)},
		"DownWithOtherKeys":             {all(session, hereIsDown, revokeNow), nil, 2, pending("cannot revoke " + token + " and " + others + untilThen)},
		"DownPastTheExpiry":             {edit: all(keep, hereIsDown, revokeNow, judged, after(lifetime))},
		"KeysThatNoPollHasSeen":         {all(hereIsDown, revokeNow, judged, after(lifetime)), nil, 1, pending("cannot revoke " + others + ", and will keep trying: it is down")},
		"AnEarlierAddressPastTheExpiry": {edit: all(moveToACopy, hereIsDown, revokeNow, collected, after(lifetime))},
		"OnlyOtherKeysAreLeft": {
			all(session, hereIsDown, revokeNow, judged, after(lifetime)), nil, 1, pending("cannot revoke " + others + ", and will keep trying: it is down"),
		},
		"WithdrawnWhileDown": {all(granted, hereIsDown, withdraw), nil, 2, pending("cannot revoke " + token + untilThen)},
		"WhilePaused":        {all(keep, standing(Unattended), hereIsDown, revokeNow), nil, 1, pending("cannot revoke " + token + untilThen)},
		"AfterItIsGone":      {all(keep, standing(Deleted), hereIsDown, judged, gone), nil, 1, pending("cannot revoke " + token + untilThen)},
		"AtAnEarlierAddress": {all(keep, moveToACopy, hereIsDown, revokeNow, collected), nil, 1, pending("cannot revoke " + token + untilThen + retireIt)},
		"AFailureHidesNoAddress": {
			all(keep, moveToACopy, hereIsDown, revokeNow), refusal, 1,
			pending("cannot revoke " + token + ": it is read-only; also, cannot revoke " + token + untilThen + retireIt),
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			tc.edit(w)
			p := w.judge().Pending
			expect(t, "the count", p.Count, tc.count)
			expect(t, "the problem", p.Problem(tc.failure), tc.want)
		})
	}
}

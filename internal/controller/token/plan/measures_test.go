package plan

import (
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestMeasuresFollowWhatReadersHave(t *testing.T) {
	// Token a is minted at the epoch, and b an hour later.
	expiryOfA, expiryOfB := epoch.Add(lifetime), epoch.Add(time.Hour+lifetime)
	dueA := epoch.Add(time.Hour + overlap)
	cases := map[string]struct {
		edit func(*world)
		want Measures
	}{
		"InTheOverlap": {func(*world) {}, Measures{ExpiresAt: expiryOfB}},
		"APublicationLagsBehind": {
			func(w *world) { w.Copies = []keys.Copy{{Name: "p", TokenID: id("a"), Follows: true}} },
			Measures{ExpiresAt: expiryOfA, HeldSince: dueA},
		},
		"TheOwnSecretLagsBehind": {func(w *world) { w.Published.Existing[0].Key = key("a") }, Measures{ExpiresAt: expiryOfA}},
		"ACopyHolds": {
			func(w *world) { w.Copies = []keys.Copy{{Name: "copy", TokenID: id("a")}} },
			Measures{ExpiresAt: expiryOfB, HeldSince: dueA},
		},
		"ThePublishedTokenIsRevoked": {func(w *world) { w.deleteRow("b") }, Measures{ExpiresAt: expiryOfB, PublishesDeadToken: true}},
		"RevokeAtWithoutRecordOrDatabase": {
			func(w *world) { w.takeDown(); w.loseRecord(); w.Spec.RevokeAt = epoch },
			Measures{PendingRevocations: 1},
		},
		"RetiringWithoutRecord": {
			func(w *world) { w.moveTo("another"); w.loseRecord(); w.Spec.Retire = true },
			Measures{PendingRevocations: 2},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a", "b")
			tc.edit(w)
			if diff := gocmp.Diff(tc.want, w.decide().Report.Measures, cmpopts.IgnoreFields(Measures{}, "RenewsAt")); diff != "" {
				t.Errorf("-want, +got:\n%s", diff)
			}
		})
	}
}

func TestTheRenewalTimeHeedsWhatIsScheduled(t *testing.T) {
	soon, late := epoch.Add(time.Hour), epoch.Add(lifetime)
	renewal := newWorld("a").decide().Report.Current.RenewsAt
	cases := map[string]struct{ rotateAt, revokeAt, want time.Time }{
		"RotateAt":          {rotateAt: soon, want: soon},
		"RevokeAt":          {rotateAt: late, revokeAt: soon, want: soon},
		"AfterTheRenewal":   {rotateAt: late, want: renewal},
		"BeforeItsCreation": {rotateAt: epoch.Add(-time.Hour), want: renewal},
	}
	for name, tc := range cases {
		w := newWorld("a")
		w.Spec.RotateAt, w.Spec.RevokeAt = tc.rotateAt, tc.revokeAt
		if got := w.decide().Report.Current.RenewsAt; !got.Equal(tc.want) {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestTimingsThatRenewAllTheTimeAreReported(t *testing.T) {
	cases := []struct {
		duration, renewBefore, overlap time.Duration
		tooOften                       bool
	}{
		{168 * time.Hour, 56 * time.Hour, 24 * time.Hour, false},
		{168 * time.Hour, 144 * time.Hour, 168 * time.Hour, false},
		{30 * time.Second, 10 * time.Second, 5 * time.Second, false},
		{168 * time.Hour, 167 * time.Hour, time.Second, true},
		{30 * time.Second, 27 * time.Second, time.Second, true},
	}
	for _, tc := range cases {
		w := newWorld("a")
		w.Spec.Timings = coder.Timings{Duration: tc.duration, RenewBefore: tc.renewBefore, Overlap: tc.overlap}
		if p := w.decide().Report.Unhealthy; p.Has(problem.RenewsTooOften) != tc.tooOften {
			t.Errorf("%+v: got %v", tc, p)
		}
	}
}

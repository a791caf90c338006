package plan

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
)

// newReplacement has token a, which b replaces at the returned time, with the default overlap of a day.
func newReplacement() (*world, time.Time) {
	w := newWorld("a", "b")
	w.Spec.Overlap = 24 * time.Hour
	return w, w.Record.Tokens[0].ReplacedAt
}

func TestWhenAReplacedTokenIsStillInUse(t *testing.T) {
	for name, tc := range map[string]struct {
		// The times count from the replacement.
		usedAt, now time.Duration
		edit        func(*world)
		want        bool
	}{
		"UsedInTheSecondHalf":         {usedAt: 13 * time.Hour, now: 13 * time.Hour, want: true},
		"TheRecordIsAnHourBehind":     {usedAt: 11 * time.Hour, now: 12 * time.Hour, want: true},
		"StillInTheFirstHalf":         {usedAt: 11 * time.Hour, now: 11 * time.Hour},
		"TheReaderHasBeenFixed":       {usedAt: 13 * time.Hour, now: 15 * time.Hour},
		"UsedOnlyBeforeItWasReplaced": {usedAt: -time.Minute, now: 12 * time.Hour},
		"Held":                        {usedAt: 13 * time.Hour, now: 13 * time.Hour, edit: func(w *world) { w.secret("a").Holders = []string{"app"} }},
		"Paused":                      {usedAt: 13 * time.Hour, now: 13 * time.Hour, edit: func(w *world) { w.Standing = keys.Unattended }},
		"AShortOverlap":               {usedAt: 5 * time.Minute, now: 30 * time.Minute, edit: func(w *world) { w.Spec.Overlap = time.Hour }, want: true},
		"AReaderThatWasSwitching":     {usedAt: time.Minute, now: 30 * time.Minute, edit: func(w *world) { w.Spec.Overlap = time.Hour }},
		"ItExpiresBeforeTheOverlapEnds": {
			usedAt: 3 * time.Hour, now: 3 * time.Hour, want: true,
			edit: func(w *world) { w.Configured.Rows[0].ExpiresAt = w.Record.Tokens[0].ReplacedAt.Add(4 * time.Hour) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, replacedAt := newReplacement()
			w.Configured.Rows[0].LastUsedAt, w.Now = replacedAt.Add(tc.usedAt), replacedAt.Add(tc.now)
			if tc.edit != nil {
				tc.edit(w)
			}
			if got := w.decide().Report.Retiring[0]; got.FailsAt.IsZero() == tc.want {
				t.Errorf("got %+v, want it still in use: %t", got, tc.want)
			}
		})
	}
}

func TestThePlanWakesWhenAUseBeginsAndCeasesToCount(t *testing.T) {
	w, replacedAt := newReplacement()
	w.Configured.Rows[0].LastUsedAt = replacedAt.Add(11 * time.Hour)
	w.Now = w.Configured.Rows[0].LastUsedAt
	for _, want := range []time.Duration{12 * time.Hour, 13 * time.Hour, 24 * time.Hour} {
		if w.Now = w.decide().Wake; !w.Now.Equal(replacedAt.Add(want)) {
			t.Fatalf("it wakes %s after the replacement, want %s", w.Now.Sub(replacedAt), want)
		}
	}
}

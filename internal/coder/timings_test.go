package coder

import (
	"strconv"
	"testing"
	"time"
)

func TestRenewalTime(t *testing.T) {
	start := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	cases := map[string]struct {
		timings                Timings
		life, earliest, latest time.Duration
	}{
		"EarlyByATwentieth":    {Timings{Duration: 30 * time.Minute, RenewBefore: 10 * time.Minute}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"EarlyByTenMinutes":    {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour}, 168 * time.Hour, 112*time.Hour - 10*time.Minute, 112 * time.Hour},
		"ShorterDuration":      {Timings{Duration: 30 * time.Minute, RenewBefore: 10 * time.Minute}, 168 * time.Hour, 19 * time.Minute, 20 * time.Minute},
		"LongerDuration":       {Timings{Duration: 168 * time.Hour, RenewBefore: 10 * time.Minute}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"LongerByThirds":       {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour, RenewBeforeIsDefault: true}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"RenewBeforeAboveLife": {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour}, time.Hour, 0, 0},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			first, last := tc.latest, tc.earliest
			for id := range 200 {
				after := tc.timings.RenewalTime(strconv.Itoa(id), start, start.Add(tc.life)).Sub(start)
				first, last = min(first, after), max(last, after)
			}
			if first < tc.earliest || last > tc.latest || last-first < (tc.latest-tc.earliest)/2 {
				t.Errorf("renewals are from %v to %v, want them spread from %v to %v", first, last, tc.earliest, tc.latest)
			}
		})
	}
}

func TestAGrantsLimitLeavesReadersAMargin(t *testing.T) {
	const day = 24 * time.Hour
	for name, tc := range map[string]struct {
		timings              Timings
		renewBefore, overlap time.Duration
	}{
		"Defaults":        {Timings{Duration: 7 * day, RenewBefore: 56 * time.Hour, Overlap: day, MaxDuration: 30 * time.Second}, 10 * time.Second, 10 * time.Second},
		"ASmallShare":     {Timings{Duration: 365 * day, RenewBefore: day, Overlap: day / 2, MaxDuration: 30 * time.Second}, 10 * time.Second, 10 * time.Second},
		"AMarginThatFits": {Timings{Duration: 365 * day, RenewBefore: time.Hour, Overlap: time.Minute, MaxDuration: day}, time.Hour, time.Minute},
		"ALargeShare":     {Timings{Duration: 4 * day, RenewBefore: 3 * day, Overlap: 2 * day, MaxDuration: day}, 18 * time.Hour, 18 * time.Hour},
	} {
		got := tc.timings.ForNewTokens()
		if got.RenewBefore != tc.renewBefore || got.Overlap != tc.overlap {
			t.Errorf("%s: renewBefore is %s and overlap %s, want %s and %s", name, got.RenewBefore, got.Overlap, tc.renewBefore, tc.overlap)
		}
		created := time.Unix(0, 0)
		expiry := created.Add(got.Duration)
		if margin := expiry.Sub(tc.timings.RenewalTime("id", created, expiry)); margin < tc.renewBefore {
			t.Errorf("%s: the token is renewed %s before its expiry, want at least %s", name, margin, tc.renewBefore)
		}
	}
}

func TestTheUpgradeMakesNoTokenDue(t *testing.T) {
	const day = 24 * time.Hour
	created := time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, life := range []time.Duration{30 * time.Second, time.Hour, 30 * day} {
		timings := Timings{Duration: 365 * day, RenewBefore: 30 * day, MaxDuration: life}
		// A release kept renewBefore at the same share of the life.
		released := Timings{Duration: life, RenewBefore: (life / 365 * 30).Round(time.Millisecond)}
		for percent := range 100 {
			id, expiry := strconv.Itoa(percent), created.Add(life)
			timings.UpgradedAt = created.Add(life / 100 * time.Duration(percent))
			before, after := released.RenewalTime(id, created, expiry), timings.RenewalTime(id, created, expiry)
			if before.After(timings.UpgradedAt) && !after.After(timings.UpgradedAt) || after.After(before) {
				t.Errorf("a token of %s is renewed at %s, want a time after the upgrade at %s, and not after %s", life, after, timings.UpgradedAt, before)
			}
		}
	}
}

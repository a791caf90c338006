package timing

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

var start = time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)

func TestOf(t *testing.T) {
	cases := map[string]struct {
		in   v1alpha1.TokenSettings
		want Timings
	}{
		"Defaults":    {want: Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour, Overlap: 24 * time.Hour}},
		"ShortLife":   {v1alpha1.TokenSettings{Duration: "30s"}, Timings{Duration: 30 * time.Second, RenewBefore: 10 * time.Second, Overlap: 5 * time.Second}},
		"LateRenewal": {v1alpha1.TokenSettings{Duration: "30d", RenewBefore: "1h"}, Timings{Duration: 720 * time.Hour, RenewBefore: time.Hour, Overlap: 30 * time.Minute}},
		"NoOverlap": {
			v1alpha1.TokenSettings{Duration: "3h", Overlap: "0s", RotateAt: "2027-01-31T09:00:00Z", RevokeAt: "2027-01-31T10:00:00Z"},
			Timings{Duration: 3 * time.Hour, RenewBefore: time.Hour, RotateAt: start, RevokeAt: start.Add(time.Hour)},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			got, err := Of(tc.in)
			if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreUnexported(Timings{})); err != nil || diff != "" {
				t.Errorf("Of: %v, -want +got:\n%s", err, diff)
			}
		})
	}
	for _, in := range []v1alpha1.TokenSettings{{Duration: "x"}, {RenewBefore: "x"}, {Overlap: "x"}, {RotateAt: "x"}, {RevokeAt: "x"}} {
		if _, err := Of(in); err == nil {
			t.Errorf("Of(%+v): got no error", in)
		}
	}
}

func TestRenewal(t *testing.T) {
	cases := map[string]struct {
		timings                Timings
		life, earliest, latest time.Duration
	}{
		"EarlyByATwentieth":    {Timings{Duration: 30 * time.Minute, RenewBefore: 10 * time.Minute}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"EarlyByTenMinutes":    {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour}, 168 * time.Hour, 112*time.Hour - 10*time.Minute, 112 * time.Hour},
		"ShorterDuration":      {Timings{Duration: 30 * time.Minute, RenewBefore: 10 * time.Minute}, 168 * time.Hour, 19 * time.Minute, 20 * time.Minute},
		"LongerDuration":       {Timings{Duration: 168 * time.Hour, RenewBefore: 10 * time.Minute}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"LongerByThirds":       {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour, byThirds: true}, 30 * time.Minute, 19 * time.Minute, 20 * time.Minute},
		"RenewBeforeAboveLife": {Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour}, time.Hour, 0, 0},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			first, last := tc.latest, tc.earliest
			for id := range 200 {
				after := tc.timings.Renewal(strconv.Itoa(id), start, start.Add(tc.life)).Sub(start)
				first, last = min(first, after), max(last, after)
			}
			if first < tc.earliest || last > tc.latest || last-first < (tc.latest-tc.earliest)/2 {
				t.Errorf("renewals are from %v to %v, want them spread from %v to %v", first, last, tc.earliest, tc.latest)
			}
		})
	}
}

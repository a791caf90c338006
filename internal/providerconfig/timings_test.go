package providerconfig

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

var start = time.Date(2027, 1, 31, 9, 0, 0, 0, time.UTC)

func TestOf(t *testing.T) {
	cases := map[string]struct {
		in   v1alpha1.TokenSettings
		want coder.Timings
	}{
		"Defaults":    {want: coder.Timings{Duration: 168 * time.Hour, RenewBefore: 56 * time.Hour, Overlap: 24 * time.Hour}},
		"ShortLife":   {v1alpha1.TokenSettings{Duration: "30s"}, coder.Timings{Duration: 30 * time.Second, RenewBefore: 10 * time.Second, Overlap: 5 * time.Second}},
		"LateRenewal": {v1alpha1.TokenSettings{Duration: "30d", RenewBefore: "1h"}, coder.Timings{Duration: 720 * time.Hour, RenewBefore: time.Hour, Overlap: 30 * time.Minute}},
		"NoOverlap": {
			v1alpha1.TokenSettings{Duration: "3h", Overlap: "0s", RotateAt: "2027-01-31T09:00:00Z", RevokeAt: "2027-01-31T10:00:00Z"},
			coder.Timings{Duration: 3 * time.Hour, RenewBefore: time.Hour, RotateAt: start, RevokeAt: start.Add(time.Hour)},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			got, err := Timings(tc.in)
			if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreFields(coder.Timings{}, "RenewBeforeIsDefault")); err != nil || diff != "" {
				t.Errorf("Timings: %v, -want +got:\n%s", err, diff)
			}
		})
	}
	for _, in := range []v1alpha1.TokenSettings{{Duration: "x"}, {RenewBefore: "x"}, {Overlap: "x"}, {RotateAt: "x"}, {RevokeAt: "x"}} {
		if _, err := Timings(in); err == nil {
			t.Errorf("Timings(%+v): got no error", in)
		}
	}
}

package backoff

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestDelays(t *testing.T) {
	const s = time.Second
	short, long, late := Policy{First: s, Max: 3 * s}, Policy{First: s, Max: time.Hour}, Policy{First: time.Minute}.Or(Database)
	cases := map[string]struct {
		policies []Policy
		want     []time.Duration
	}{
		"DoublesUpToMax":         {[]Policy{short, short, short, short}, []time.Duration{s, 2 * s, 3 * s, 3 * s}},
		"AnotherMaxKeepsCount":   {[]Policy{short, short, short, long, short}, []time.Duration{s, 2 * s, 3 * s, 8 * s, 3 * s}},
		"AnotherFirstStartsOver": {[]Policy{late, late, long, long}, []time.Duration{time.Minute, time.Minute, s, 2 * s}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var b Backoff
			var got []time.Duration
			for _, p := range tc.policies {
				got = append(got, b.Next(p))
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestALongStreakStaysAtItsMaxUntilItIsForgotten(t *testing.T) {
	var backoffs ByKey[string]
	for range 5000 {
		backoffs.Next("a", Database)
	}
	got := []time.Duration{backoffs.Next("a", Database), backoffs.Next("b", Database)}
	backoffs.Forget("a")
	got = append(got, backoffs.Next("a", Database))
	if diff := cmp.Diff([]time.Duration{Database.Max, Database.First, Database.First}, got); diff != "" {
		t.Errorf("the long streak, another key, and the forgotten streak: -want +got:\n%s", diff)
	}
}

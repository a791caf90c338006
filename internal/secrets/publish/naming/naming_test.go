package naming

import (
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

func TestPublish(t *testing.T) {
	const overlap = time.Hour
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	current, earlier := coder.GenerateKey(), coder.GenerateKey()
	wanted := Secret{Name: "new", Key: current, UpToDate: true}
	oldSince := func(d time.Duration) Secret {
		return Secret{Name: "old", Key: current, UpToDate: true, ReplacedAt: now.Add(-d)}
	}
	old := Secret{Name: "old", Key: current, UpToDate: true}
	write := func(name string, replacedAt time.Time) Changes {
		return Changes{Write: []Write{{Name: name, Key: current, ReplacedAt: replacedAt}}}
	}

	cases := map[string]struct {
		secrets Secrets
		want    Changes
		allHave bool
	}{
		"Missing":       {Secrets{WantedName: "new"}, write("new", time.Time{}), false},
		"Intact":        {Secrets{WantedName: "new", Existing: []Secret{wanted}}, Changes{}, true},
		"Edited":        {Secrets{WantedName: "new", Existing: []Secret{{Name: "new", Key: current}}}, write("new", time.Time{}), true},
		"EarlierToken":  {Secrets{WantedName: "new", Existing: []Secret{{Name: "new", Key: earlier, UpToDate: true}}}, write("new", time.Time{}), false},
		"Conflict":      {Secrets{WantedName: "new", Conflict: true}, Changes{}, true},
		"NewNameFirst":  {Secrets{WantedName: "new", Existing: []Secret{old}}, write("new", time.Time{}), false},
		"OverlapStarts": {Secrets{WantedName: "new", Existing: []Secret{wanted, old}}, write("old", now), true},
		"InOverlap":     {Secrets{WantedName: "new", Existing: []Secret{wanted, oldSince(overlap - 1)}}, Changes{}, true},
		"OverlapOver":   {Secrets{WantedName: "new", Existing: []Secret{wanted, oldSince(overlap)}}, Changes{Delete: []string{"old"}}, true},
		"RenamedBack":   {Secrets{WantedName: "old", Existing: []Secret{oldSince(overlap)}}, write("old", time.Time{}), true},
		"NoneWanted":    {Secrets{}, Changes{}, true},
		"NoLongerAny":   {Secrets{Existing: []Secret{old}}, write("old", now), true},

		"OldNameServesDuringAConflict": {Secrets{WantedName: "new", Conflict: true, Existing: []Secret{oldSince(overlap)}}, Changes{}, true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if diff := gocmp.Diff(tc.want, tc.secrets.Publish(current, now, overlap), cmpopts.EquateComparable(coder.Key{})); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			if got := tc.secrets.AllHave(current); got != tc.allHave {
				t.Errorf("AllHave() = %t, want %t", got, tc.allHave)
			}
		})
	}
}

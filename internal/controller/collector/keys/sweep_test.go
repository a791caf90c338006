package keys

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestWhatASweepChooses(t *testing.T) {
	before, at, later := epoch.Add(-time.Hour), epoch, epoch.Add(time.Hour)
	sweep := func(cause record.Cause) Sweep { return Sweep{Cutoff: record.Cutoff{Cause: cause, Time: at}} }
	revokeAt, deleted, offboarded := sweep(record.CauseRevokeAt), sweep(record.CauseDeleted), sweep(record.CauseOffboarded)
	unconfirmed, sparing := revokeAt, deleted
	unconfirmed.IncludesUnmanaged, sparing.SparesWorkspaces = true, true

	managed := func(createdAt time.Time) coder.Row { return tokenRow("m", "known", createdAt) }
	unmanaged := func(createdAt time.Time) coder.Row { return tokenRow("u", "unknown", createdAt) }
	type choice struct {
		Revoke, Unmanaged string
		InUse             bool
		Spared            int
	}
	for name, tc := range map[string]struct {
		sweep Sweep
		// rows come on top of a session s and a workspace's key w, both from before the cutoff.
		rows []coder.Row
		want choice
	}{
		"RevokeAt":                    {revokeAt, nil, choice{Revoke: "s w", InUse: true}},
		"RevokeAtToTheEndOfItsSecond": {revokeAt, []coder.Row{sessionRow("x", at.Add(-time.Microsecond)), sessionRow("y", at)}, choice{Revoke: "s w x", InUse: true}},
		"RevokeAtBesideTokens":        {unconfirmed, []coder.Row{managed(before), unmanaged(before)}, choice{Revoke: "s u w", InUse: true}},
		"RevokeAtBeforeAToken":        {unconfirmed, []coder.Row{unmanaged(at)}, choice{Revoke: "s w", InUse: true}},
		"RevokeAtOnceConfirmed":       {revokeAt, []coder.Row{unmanaged(before)}, choice{Revoke: "s w", InUse: true}},
		"Deleted":                     {deleted, []coder.Row{sessionRow("x", later)}, choice{Revoke: "s w x"}},
		"DeletedByDefault":            {sparing, nil, choice{Revoke: "s"}},
		"NamedLikeAToken":             {deleted, []coder.Row{keyRow("x", coder.RowName("known", id("m")), before)}, choice{Revoke: "s w x"}},
		"NotTheLastResource":          {deleted, []coder.Row{managed(before)}, choice{InUse: true, Spared: 2}},
		"InUseElsewhere":              {deleted, []coder.Row{unmanaged(before)}, choice{InUse: true, Spared: 2, Unmanaged: "u"}},
		"InUseHereAndElsewhere":       {deleted, []coder.Row{managed(later), unmanaged(before)}, choice{InUse: true, Spared: 2}},
		"Offboarded":                  {offboarded, []coder.Row{sessionRow("x", later)}, choice{Revoke: "s w x"}},
		"OffboardedButInUse":          {offboarded, []coder.Row{unmanaged(before)}, choice{InUse: true, Spared: 2, Unmanaged: "u"}},
		"OffboardedAndTakenUpAgain": {
			offboarded, []coder.Row{sessionRow("x", at.Add(time.Minute)), managed(later), sessionRow("y", later.Add(time.Minute))},
			choice{Revoke: "s w x", InUse: true},
		},
	} {
		valid := append([]coder.Row{sessionRow("s", before), workspaceRow("w", before)}, tc.rows...)
		got := tc.sweep.Choose(valid, func(row coder.Row) bool { return row.Owner() == "known" })
		expect(t, name, choice{lettersOf(coder.IDsOf(got.Revoke)), lettersOf(got.Unmanaged), got.InUse, got.Spared}, tc.want)
	}
}

package keys

import (
	"fmt"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// storedAs replaces the record with one that an earlier release wrote, after it had confirmed a
// revokeAt at the epoch and minted token b an hour later.
func storedAs(format int, grantor string) edit {
	const stored = `{
		"version": %d, "namespace": "team", "name": "token", "uid": "uid", "deploymentID": "deployment",
		"revokeAt": "2030-01-01T00:00:00Z", "revokedThrough": "2030-01-01T00:00:00Z",
		"places": [{"connection": {"hosts": [{"name": "here"}]}, "grantor": %q}],
		"tokens": [{
			"id": %q, "hash": %q, "user": {"name": "operator"}, "at": ["here:0/"], %s
			"issuedAt": "2030-01-01T01:00:00Z", "createdAt": "2030-01-01T01:00:00Z", "expiresAt": "2030-01-04T19:00:00Z"}]}`
	return func(w *world) {
		var grantors string
		if format > 1 && grantor != "" {
			grantors = fmt.Sprintf(`"grantors": [%q],`, grantor)
		}
		var err error
		if w.Record, err = record.Decode(fmt.Appendf(nil, stored, format, grantor, id("b"), key("b").Hash(), grantors)); err != nil {
			w.t.Fatalf("the record %v", err)
		}
		w.here.delete(id("a"))
		w.deleteSecret("a")
		w.Spec.RevokeAt = epoch
	}
}

func TestAnUpgradeTakesNoKeyThatIsInUse(t *testing.T) {
	for _, format := range []int{1, 2} {
		stored := storedAs(format, "")
		for name, tc := range map[string]keysCase{
			"AConfirmedRevokeAt":       {stored, "b s u"},
			"WhilePaused":              {all(stored, standing(Unattended)), "b s u"},
			"WhileTheDatabaseIsDown":   {all(stored, hereIsDown, collected, hereIsUp), "b s u"},
			"ARestoreBringsATokenBack": {all(stored, collected, func(w *world) { w.here.add(operator, tokenRow("a", testUID, epoch)) }), "b s u"},
			"TheResourceIsGone":        {all(stored, gone, collected, after(2*overlap)), "b s u"},
			"AGrantWithdrawnLongAgo": {all(storedAs(format, "grantor"), func(w *world) {
				w.grantor, w.Grants = "grantor", map[string]coder.Grants{}
				w.here.delete(id("u"))
			}, withdraw), "s"},
			"ARevokeAtThatWasNotConfirmed": {all(stored, func(w *world) {
				w.Record.RevokedThrough = time.Time{}
				w.here.add(operator, tokenRow("a", testUID, epoch))
			}), "b"},
			"ANewRevokeAt": {all(stored, collected, revokeNow), ""},
		} {
			t.Run(fmt.Sprintf("Format%d/%s", format, name), func(t *testing.T) {
				w := newWorld(t, "a b")
				w.here.add(operator, sessionRow("s", epoch.Add(-time.Hour)), tokenRow("u", "elsewhere", epoch.Add(-time.Hour)))
				tc.edit(w)
				v := w.collect()
				expect(t, "the keys left", w.here.letters(), tc.valid)
				expect(t, "revokedThrough", v.Record.RevokedThrough, v.Record.RevokeAt)
			})
		}
	}
}

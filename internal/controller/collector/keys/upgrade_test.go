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

// withASession has the tokens a and b, and an older session s of their user.
func withASession(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, "a b")
	w.here.add(operator, sessionRow("s", epoch.Add(-time.Hour)))
	return w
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
				w := withASession(t)
				w.here.add(operator, tokenRow("u", "elsewhere", epoch.Add(-time.Hour)))
				tc.edit(w)
				v := w.collect()
				expect(t, "the keys left", w.here.letters(), tc.valid)
				expect(t, "revokedThrough", v.Record.RevokedThrough, v.Record.RevokeAt)
			})
		}
	}
}

// storedWithoutAToken leaves a record of format 2 whose token has expired, as the last release
// kept it while it waited for other keys.
func storedWithoutAToken(grantor string) edit {
	const stored = `{
		"version": 2, "namespace": "team", "name": "token", "uid": "uid", "deploymentID": "deployment",
		"user": {"name": "operator"}, "places": [{"connection": {"hosts": [{"name": "here"}]}, "grantor": %q}]}`
	return func(w *world) {
		var err error
		if w.Record, err = record.Decode(fmt.Appendf(nil, stored, grantor)); err != nil {
			w.t.Fatalf("the record %v", err)
		}
		if w.grantor = grantor; grantor != "" {
			w.Grants = map[string]coder.Grants{grantor: grantsOf(plainUser)}
		}
		w.here.delete(id("a"), id("b"))
		w.TokenSecrets, w.Published.Existing = nil, nil
	}
}

func unconfirmedRevokeAt(w *world) { w.Spec.RevokeAt, w.Record.RevokeAt = epoch, epoch }

func TestAnUpgradeGoesOnWaitingForOtherKeys(t *testing.T) {
	for name, request := range map[string]edit{
		"ARevokeAt":                unconfirmedRevokeAt,
		"ARevokeAtInAnEarlierCopy": all(unconfirmedRevokeAt, moveToACopy),
		"ADeletion":                standing(Deleted),
		"ADeletionAfterAMove":      all(moveToAnotherCoder, standing(Deleted)),
		"ADeletionAfterTheUpgrade": all(judged, standing(Deleted)),
		"ARevokeAtAfterTheUpgrade": all(judged, revokeNow),
	} {
		for kind, grantor := range map[string]string{"OwnConfig": "", "UnderAGrant": "grantor"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				w := withASession(t)
				all(storedWithoutAToken(grantor), revoke, hereIsDown, request)(w)
				v := w.collect()
				expect(t, "pending while the database is down", v.Pending.Count, 1)
				expect(t, "revokedThrough while it is down", v.Record.RevokedThrough, time.Time{})

				hereIsUp(w)
				v = w.collect()
				expect(t, "the keys left", w.here.letters(), "")
				expect(t, "revokedThrough", v.Record.RevokedThrough, v.Record.RevokeAt)
			})
		}
	}
}

// The last release was not asked to end the token of another cluster.
func TestARevokeAtThatWasWaitedForLeavesUnmanagedTokens(t *testing.T) {
	w := withASession(t)
	all(storedWithoutAToken(""), revoke, unconfirmedRevokeAt, unmanagedToken, collected)(w)
	expect(t, "the keys left", w.here.letters(), "u")
	all(revokeNow, collected)(w)
	expect(t, "the keys left by a new revokeAt", w.here.letters(), "")
}

func TestAnUpgradeGivesARightOnlyToAUserThatAGrantStillNames(t *testing.T) {
	givenUp := []Abandoned{{Address: address("here"), OtherKeysOf: operator}}
	grantorIsGone := all(configIsGone, func(w *world) { w.Grants = nil })
	for name, tc := range map[string]struct {
		edit      edit
		valid     string
		abandoned []Abandoned
	}{
		"OtherRolesAreGranted":   {all(regrant(auditor), revoke, unconfirmedRevokeAt), "", nil},
		"Withdrawn":              {all(withdraw, revoke, unconfirmedRevokeAt), "s", givenUp},
		"TheConfigIsGone":        {all(grantorIsGone, revoke, unconfirmedRevokeAt), "s", givenUp},
		"ADeletionWithoutConfig": {all(grantorIsGone, revoke, standing(Deleted)), "s", givenUp},
		"ALaterRevokeAt":         {all(grantorIsGone, collected, revokeNow), "s", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := withASession(t)
			all(storedWithoutAToken("grantor"), tc.edit, collected)(w)
			expect(t, "the keys left", w.here.letters(), tc.valid)
			expect(t, "abandoned", w.abandoned, tc.abandoned)
		})
	}
}

func TestOnlyAWithdrawalAfterTheUpgradeOffboardsAUserWithNoValidToken(t *testing.T) {
	withARevokedToken := all(storedAs(1, "grantor"), func(w *world) {
		w.grantor, w.Grants = "grantor", map[string]coder.Grants{"grantor": grantsOf(plainUser)}
		w.Record.Tokens[0].Owed = record.CauseLost
	})
	for name, tc := range map[string]keysCase{
		"NoToken/Before":       {all(storedWithoutAToken("grantor"), withdraw), "s"},
		"NoToken/After":        {all(storedWithoutAToken("grantor"), collected, withdraw), ""},
		"ARevokedToken/Before": {all(withARevokedToken, withdraw), "s"},
		"ARevokedToken/After":  {all(withARevokedToken, collected, withdraw), ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := withASession(t)
			all(tc.edit, collected)(w)
			expect(t, "the keys left", w.here.letters(), tc.valid)
		})
	}
}

package keys

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// withOtherKeys has token a, a session s and a workspace's key w. Another user has the session o.
func withOtherKeys(t *testing.T) *world {
	t.Helper()
	w := newWorld(t, "a")
	w.here.add(operator, sessionRow("s", epoch), workspaceRow("w", epoch))
	w.here.add("other", sessionRow("o", epoch))
	w.judge()
	return w
}

// unmanagedToken adds a token u of the same user, which another cluster has minted.
func unmanagedToken(w *world) { w.here.add(operator, tokenRow("u", "elsewhere", epoch)) }

// laterSession adds a session x, a second from now.
func laterSession(w *world) {
	w.pass(time.Second)
	w.here.add(operator, sessionRow("x", w.Now))
}

func askFor(user string) edit { return func(w *world) { w.Spec.User = coder.User{Name: user} } }

// switchToOther has the resource mint token b for the user "other".
func switchToOther(w *world) {
	askFor("other")(w)
	w.mint("b")
}

type keysCase struct {
	edit edit
	// valid are the keys that are left at the first address.
	valid string
}

func runKeysCases(t *testing.T, cases map[string]keysCase) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := withOtherKeys(t)
			tc.edit(w)
			v := w.collect()
			expect(t, "the keys left", w.here.letters(), tc.valid)
			expect(t, "pending", v.Pending.Count, 0)
			expect(t, "revokedThrough", v.Record.RevokedThrough, v.Record.RevokeAt)
			expect(t, "abandoned", w.abandoned, nil)
		})
	}
}

var (
	keep   = otherKeys(record.KeepOtherKeys)
	revoke = otherKeys(record.RevokeOtherKeys)
)

func TestWhichOtherKeysRevokeAtEnds(t *testing.T) {
	restoreAfter := func(change edit) edit {
		return func(w *world) {
			dump := w.here.rows
			all(change, collected)(w)
			w.here.rows = dump
		}
	}
	runKeysCases(t, map[string]keysCase{
		"NoRevokeAt":              {all(), "a o s w"},
		"ARotation":               {all(func(w *world) { w.mint("b") }, after(overlap)), "b o s w"},
		"ByDefault":               {revokeNow, "o"},
		"UnderRevoke":             {all(revoke, revokeNow), "o"},
		"UnderKeep":               {all(keep, unmanagedToken, revokeNow), "o s u w"},
		"CreatedLater":            {all(revokeNow, laterSession), "o x"},
		"AnUnmanagedToken":        {all(unmanagedToken, revokeNow), "o"},
		"WhilePaused":             {all(standing(Unattended), revokeNow), "o"},
		"UnderAGrant":             {all(granted, revokeNow), "o"},
		"InAnEarlierCopy":         {all(moveToACopy, revokeNow), "o"},
		"WithNoTokenLeft":         {all(func(w *world) { w.here.delete(id("a")) }, collected, revokeNow), "o"},
		"OfARenamedUser":          {all(func(w *world) { w.here.account(operator).Name = "renamed" }, revokeNow), "o"},
		"WithANewUser":            {all(askFor("new"), revokeNow), "o"},
		"OfEachUserWithAToken":    {all(switchToOther, revokeNow), ""},
		"OfAUserWhoseTokenIsOwed": {all(switchToOther, hereIsDown, after(overlap), collected, revokeNow, collected, hereIsUp), ""},
		// The provider was down from before the revokeAt.
		"OfAUserWhoseTokenHasExpiredSince":  {all(switchToOther, revokeNow, after(lifetime)), ""},
		"OfSuchAUserWhileItsDatabaseIsDown": {all(switchToOther, hereIsDown, revokeNow, after(lifetime), collected, hereIsUp), ""},
		"WithNoTokenWhileASwitchToAGrantWaits": {
			all(hereIsDown, granted, after(lifetime), collected, revokeNow, collected, hereIsUp), "o",
		},
		"NotOfAUserThatIsOnlyNamed": {all(askFor("other"), func(w *world) {
			w.here.account("other").Roles = list("owner")
		}, revokeNow), "o"},
		"NotOfAUserThatIsNamedAsItIs": {all(loseRecord, func(w *world) {
			w.here.delete(id("a"))
			w.TokenSecrets = nil
		}, askFor("other"), revokeNow), "o s w"},
		"NotOfAUserWhoseGrantIsLost": {all(granted, withdraw, func(w *world) { w.StillNamed = list(operator) }, collected, revokeNow), "o s w"},
		"FromBeforeTheResource":      {all(unmanagedToken, revokeNow, recreated), "o s u w"},
		"RevokeIsSetLater":           {all(keep, revokeNow, collected, laterSession, revoke), "o x"},
		"KeepIsSetTooLate":           {all(hereIsDown, revokeNow, collected, keep, hereIsUp), "o"},
		"RevokeAtIsRemoved":          {all(hereIsDown, revokeNow, collected, func(w *world) { w.Spec.RevokeAt = time.Time{} }, hereIsUp), "o"},
		"TheResourceIsLeft":          {all(hereIsDown, revokeNow, collected, standing(Left), collected, gone, hereIsUp), "o"},
		"PastTheTokensExpiry":        {all(hereIsDown, revokeNow, collected, after(lifetime), collected, hereIsUp), "o"},
		"ARestoreBringsThemBack":     {restoreAfter(revokeNow), "o"},
		// It may only look unmanaged because the cluster is being restored.
		"NoUnmanagedTokenOnceConfirmed": {all(restoreAfter(revokeNow), unmanagedToken), "o u"},
	})
}

func TestWhichOtherKeysADeletionEnds(t *testing.T) {
	deleted := standing(Deleted)
	runKeysCases(t, map[string]keysCase{
		"ByDefault":        {deleted, "o w"},
		"UnderRevoke":      {all(revoke, deleted), "o"},
		"UnderKeep":        {all(keep, deleted), "o s w"},
		"UnderAGrant":      {all(granted, deleted), "o w"},
		"WithoutDelete":    {all(revoke, standing(Left)), "a o s w"},
		"AnUnmanagedToken": {all(revoke, unmanagedToken, deleted), "o s u w"},
		"OfEachUser":       {all(switchToOther, deleted), "w"},
		"OfAUserWhoseTokenIsOwed": {
			all(switchToOther, hereIsDown, after(overlap), collected, deleted, collected, hereIsUp), "w",
		},
		"MadeDuringTheWait":  {all(hereIsDown, deleted, collected, laterSession, hereIsUp), "o w"},
		"KeepIsSetTooLate":   {all(hereIsDown, deleted, collected, keep, hereIsUp), "o w"},
		"AfterItIsGone":      {all(moveToACopy, hereIsDown, deleted, collected, gone, after(lifetime), collected, hereIsUp), "o w"},
		"JustVanished":       {gone, "a o s w"},
		"Vanished":           {all(gone, judged, after(overlap)), "o w"},
		"VanishedUnderKeep":  {all(keep, judged, gone, judged, after(overlap)), "o s w"},
		"OfARestoredRecord":  {all(onlyTheRecordIsRestored, judged, after(overlap)), "a o s w"},
		"BeforeItsFirstMint": {all(recreated, func(w *world) { w.TokenSecrets, w.Published.Existing = nil, nil; w.here.delete(id("a")) }, deleted), "o s w"},
	})
}

func TestWhenAWithdrawalOffboards(t *testing.T) {
	runKeysCases(t, map[string]keysCase{
		"ByDefault":            {all(granted, withdraw), "o"},
		"UnderKeep":            {all(keep, granted, withdraw), "o"},
		"WhilePaused":          {all(granted, standing(Unattended), withdraw), "o"},
		"AfterItWasLeft":       {all(granted, standing(Left), judged, gone, withdraw), "o"},
		"AfterItsTokenExpired": {all(granted, standing(Unattended), after(lifetime), collected, withdraw), "o"},
		"AnotherUserIsGranted": {all(granted, regrant(coder.User{Name: "other"})), "o"},
		"GrantedAgainTooLate":  {all(granted, hereIsDown, withdraw, collected, regrant(plainUser), hereIsUp), "o"},
		"OtherRolesAreGranted": {all(granted, regrant(auditor)), "o s w"},
		"AnotherGrantNamesIt":  {all(granted, withdraw, func(w *world) { w.StillNamed = list(operator) }), "o s w"},
		"ThatGrantGoesToo": {
			all(granted, withdraw, func(w *world) { w.StillNamed = list(operator) }, collected, func(w *world) { w.StillNamed = nil }), "o",
		},
		"AnUnmanagedToken":  {all(granted, unmanagedToken, withdraw), "o s u w"},
		"TheConfigIsGone":   {all(granted, configIsGone, func(w *world) { w.Grants = nil }), "a o s w"},
		"OfARestoredRecord": {all(granted, onlyTheRecordIsRestored, withdraw), "a o s w"},
		"OnlyOnce":          {all(granted, withdraw, collected, laterSession), "o x"},
	})
}

func TestOtherKeysAreSweptOnlyAfterTheTokensThatCouldMakeMore(t *testing.T) {
	w := withOtherKeys(t)
	all(granted, withdraw)(w)
	v := w.judge()
	expect(t, "sweeps beside the revocation", v.Sweeps, nil)
	w.carryOut(v)

	want := record.Cutoff{Cause: record.CauseOffboarded, User: operator, Time: w.Now, Addresses: list(address("here")), Insists: true}
	expect(t, "sweeps after it", w.judge().Sweeps, []Sweep{{Cutoff: want, Connection: connectionTo("here"), Grantor: "grantor"}})
}

func TestRevokeAtIsNotConfirmedBeforeTheSweep(t *testing.T) {
	w := withOtherKeys(t)
	revokeNow(w)
	w.carryOut(w.judge())
	v := w.judge()
	expect(t, "revokedThrough with only the token gone", v.Record.RevokedThrough, time.Time{})
	w.carryOut(v)
	expect(t, "revokedThrough after the sweep", w.judge().Record.RevokedThrough, w.Spec.RevokeAt)
}

// The ControlPlane has moved away and back, and the session is newer than the last poll.
func TestARetiringResourceConfirmsNoRevokeAtWhileItsConfigsDatabaseIsDown(t *testing.T) {
	w := newWorld(t, "a")
	w.Spec.Retire = true
	all(hereIsDown, laterSession, revokeNow, judged, after(lifetime))(w)
	expect(t, "revokedThrough after the token's expiry", w.judge().Record.RevokedThrough, time.Time{})

	all(hereIsUp, collected)(w)
	expect(t, "the keys left", w.here.letters(), "")
	expect(t, "revokedThrough", w.Record.RevokedThrough, w.Spec.RevokeAt)
}

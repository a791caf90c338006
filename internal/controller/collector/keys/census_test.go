package keys

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestEachKeyHasOneState(t *testing.T) {
	token, session := tokenRow("a", testUID, epoch), sessionRow("s", epoch)
	owner := func(s Standing, exists bool, edits ...func(*Owner)) Knowledge {
		o := &Owner{Standing: s, Exists: exists, Record: record.Record{
			Resource: testResource, Tokens: []record.TokenEntry{{ID: token.ID, User: plainUser, Grantors: list("grantor")}},
		}}
		for _, edit := range edits {
			edit(o)
		}
		return Knowledge{Owner: o}
	}
	owed := func(o *Owner) { o.Record.Tokens[0].Owed = record.CauseRevokeAt }
	withdrawn := func(o *Owner) { o.Grants = map[string]coder.Grants{"grantor": nil} }
	remembers := func(memories ...record.Memory) Knowledge { return Knowledge{Memories: memories} }
	ofKey := func(row coder.Row, kept bool) record.Memory {
		return record.MemoryOfKey(row.ID, row.Hash, row.ExpiresAt, kept).Of(testResource)
	}
	ofResource := func(spared ...string) record.Memory {
		return record.MemoryOfResource(testResource, token.ExpiresAt, spared)
	}
	live := owner(Attended, true).Owner
	returned := Finding{State: Owed, Cause: record.CauseReturned, Resource: testResource, IsRemembered: true}
	shown := func(s State, cause record.Cause) Finding {
		return Finding{State: s, Cause: cause, Resource: testResource, IsShown: true}
	}

	for name, tc := range map[string]struct {
		row   coder.Row
		known Knowledge
		want  Finding
	}{
		"ASession":          {session, Knowledge{}, Finding{State: Other}},
		"NamedLikeAToken":   {keyRow("s", token.Name, epoch), Knowledge{}, Finding{State: Other}},
		"OfNobodyHere":      {token, Knowledge{}, Finding{State: Unmanaged}},
		"OfARestoredRecord": {token, owner(Restored, false, withdrawn), Finding{State: Unmanaged}},
		"Current":           {token, owner(Attended, true), shown(Wanted, "")},
		"NotInItsStatus":    {token, owner(Attended, true, func(o *Owner) { o.Overlooks = true }), Finding{State: Wanted, Resource: testResource}},
		"JustMinted":        {tokenRow("b", testUID, epoch), owner(Attended, true), shown(Wanted, "")},
		"JustVanished":      {token, owner(Vanished, false), Finding{State: Wanted, Resource: testResource}},
		"Paused":            {token, owner(Unattended, true), shown(Kept, "")},
		"Left":              {token, owner(Left, false), Finding{State: Kept, Resource: testResource}},
		"OwedWhilePaused":   {token, owner(Unattended, true, owed), shown(Owed, record.CauseRevokeAt)},
		"OwedInABackup":     {token, owner(Restored, false, owed), Finding{State: Owed, Cause: record.CauseRevokeAt, Resource: testResource}},
		"DeletedOnRecord": {
			tokenRow("b", testUID, epoch), owner(Deleted, false, func(o *Owner) { o.Record.End = record.Deleted }),
			Finding{State: Owed, Cause: record.CauseDeleted, Resource: testResource},
		},
		// A cache alone is no cause to revoke.
		"DeletedInTheCache":   {token, owner(Deleted, true), shown(Owed, "")},
		"WithdrawnInTheCache": {token, owner(Unattended, true, withdrawn), shown(Owed, "")},

		"ListedSession":   {session, Knowledge{IsListed: true}, Finding{State: Owed, Cause: record.CauseRevokeKeys}},
		"ListedUnmanaged": {token, Knowledge{IsListed: true}, Finding{State: Owed, Cause: record.CauseRevokeKeys}},
		"ListedCurrent":   {token, Knowledge{IsListed: true, Owner: live}, shown(Owed, record.CauseRevokeKeys)},

		"BackAfterARotation":   {token, Knowledge{Owner: live, IsForgotten: true}, shown(Owed, record.CauseReturned)},
		"BackAfterADeletion":   {token, remembers(ofResource()), returned},
		"ASessionIsBack":       {session, remembers(ofKey(session, false)), returned},
		"SparedByADeletion":    {token, remembers(ofResource(token.ID)), Finding{State: Kept, Resource: testResource}},
		"AdoptedAndLeft":       {token, remembers(ofKey(token, true)), Finding{State: Kept, Resource: testResource}},
		"SparedAndThenRevoked": {token, remembers(ofResource(token.ID), ofKey(token, false)), returned},
		"SparedAndThenAdopted": {token, Knowledge{Owner: live, Memories: []record.Memory{ofResource(token.ID)}}, shown(Wanted, "")},
		"OnlyTheSameID":        {token, remembers(ofKey(coder.Row{ID: token.ID, Hash: session.Hash}, false)), Finding{State: Unmanaged}},
	} {
		expect(t, name, Classify(tc.row, tc.known), tc.want)
	}
}

func TestOneOwnerHasTheAuthority(t *testing.T) {
	with := func(exists bool, entry record.TokenEntry) Owner {
		entry.ID = id("a")
		return Owner{Exists: exists, Record: record.Record{Tokens: []record.TokenEntry{entry}}}
	}
	minted := record.TokenEntry{}
	early, late := record.TokenEntry{Adopted: true, AdoptedAt: epoch}, record.TokenEntry{Adopted: true, AdoptedAt: epoch.Add(time.Hour)}
	for name, tc := range map[string]struct{ winner, loser Owner }{
		"OneThatExists":      {with(true, minted), with(false, late)},
		"EvenWithoutARecord": {Owner{Exists: true}, with(false, late)},
		"AnAdopter":          {with(false, early), with(false, minted)},
		"TheLaterAdopter":    {with(false, late), with(false, early)},
	} {
		expect(t, name+": outranks", tc.winner.Outranks(tc.loser, id("a")), true)
		expect(t, name+": is outranked", tc.loser.Outranks(tc.winner, id("a")), false)
	}
}

func TestOnlyATokenThatARecordHasDroppedAllowsOtherRoles(t *testing.T) {
	w := newWorld(t, "a")
	k := Knowledge{Owner: &Owner{Record: w.Record, Exists: true}}
	expect(t, "an earlier token", k.AllowsRolesOf(tokenRow("b", testUID, epoch.Add(-time.Hour)), auditor), true)
	expect(t, "a token that the cache does not have yet", k.AllowsRolesOf(tokenRow("b", testUID, w.Now), auditor), false)

	shorter := tokenRow("b", testUID, w.Now)
	shorter.ExpiresAt = w.Record.LastExpiry.Add(-time.Minute)
	expect(t, "one that also has a shorter duration", k.AllowsRolesOf(shorter, auditor), false)
}

// Someone has lowered the user in Coder, and another team's token would give it its roles back.
func TestATokenWhoseGrantIsWithdrawnAllowsNotEvenItsOwnRoles(t *testing.T) {
	row := tokenRow("a", testUID, epoch)
	owner := &Owner{Exists: true, Record: record.Record{Resource: testResource, Tokens: []record.TokenEntry{{ID: row.ID, User: auditor, Grantors: list("grantor")}}}}
	owner.Grants = map[string]coder.Grants{"grantor": {{Namespaces: []string{testResource.Namespace}, User: &auditor}}}
	expect(t, "with its grant", Knowledge{Owner: owner}.AllowsRolesOf(row, auditor), true)
	owner.Grants["grantor"] = nil
	expect(t, "without it", Knowledge{Owner: owner}.AllowsRolesOf(row, auditor), false)
}

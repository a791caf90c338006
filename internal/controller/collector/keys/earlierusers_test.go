package keys

import (
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// switchToGrant has the resource ask for the user "other", under a ClusterProviderConfig that grants only that user.
func switchToGrant(w *world) {
	askFor("other")(w)
	if w.Grants == nil {
		w.Grants = map[string]coder.Grants{}
	}
	w.grantor, w.Grants["second"] = "second", grantsOf(w.Spec.User)
}

func TestAnEarlierUsersOtherKeysEndAfterASwitchOfConfigs(t *testing.T) {
	revokedInCoder := func(w *world) { w.here.delete(id("a")) }
	runKeysCases(t, map[string]keysCase{
		"RevokeAtInTheSameEdit": {all(switchToGrant, revokeNow), "o"},
		"RevokeAtLater":         {all(switchToGrant, judged, revokeNow), "o"},
		"Deleted":               {all(switchToGrant, judged, standing(Deleted)), "o w"},
		"FromAnotherGrant":      {all(granted, switchToGrant, judged, revokeNow), "o"},
		"WhileItIsDown":         {all(switchToGrant, judged, hereIsDown, revokeNow, judged, hereIsUp), "o"},
		"WithItsRowGone":        {all(revokedInCoder, switchToGrant, revokeNow), "o"},
		"OwedBeforeTheSwitch":   {all(hereIsDown, revokeNow, judged, hereIsUp, switchToGrant), "o"},
		"UnderKeep":             {all(keep, switchToGrant, revokeNow), "o s w"},
	})
}

func TestAnEarlierUsersOtherKeysEndInTheCopyThatAGrantLeadsTo(t *testing.T) {
	w := withOtherKeys(t)
	all(moveToACopy, switchToGrant, judged, revokeNow, collected)(w)
	expect(t, "the keys left in the copy", w.there.letters(), "o")
}

func TestAnEarlierUserIsForgottenWithItsLastToken(t *testing.T) {
	w := withOtherKeys(t)
	switchToGrant(w)
	w.mint("b")
	expect(t, "during the overlap", w.Record.EarlierUsers, []record.GrantedUser{{Grantor: "second", Name: operator}})

	all(after(2*overlap), collected, revokeNow, collected)(w)
	expect(t, "afterwards", w.Record.EarlierUsers, nil)
	expect(t, "the keys left", w.here.letters(), "s w")
}

// The namespace's own server, "here", says that token a is the operator's. The real operator is "there".
func TestANamespacesOwnServerGivesNoRightToAUser(t *testing.T) {
	theRealDatabase := func(w *world) {
		w.host, w.there = "there", &server{deploymentID: testDeployment, accounts: map[string]*coder.Account{}}
		w.there.add(operator, sessionRow("s", epoch))
	}
	for name, addRow := range map[string]edit{
		"WithNoSuchRow":          func(*world) {},
		"WithARowOfAnotherUser":  func(w *world) { w.there.add("other", tokenRow("a", testUID, epoch)) },
		"WithAnotherOwnersToken": func(w *world) { w.there.add(operator, tokenRow("a", "elsewhere", epoch)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			all(theRealDatabase, addRow, switchToGrant, judged, revokeNow)(w)
			cutoffs := w.judge().Record.Cutoffs
			expect(t, "whose keys are owed", cutoffs[0].User, operator)
			expect(t, "where they are owed", cutoffs[0].Addresses, list(address("here")))
		})
	}
}

// The namespace has had a login to the real database, "here". Its own server, "there", says that token b is the victim's.
func TestALoginThatWasTakenAwayGivesNoRightToALaterUser(t *testing.T) {
	w := withOtherKeys(t)
	w.here.add("victim", sessionRow("v", epoch))
	all(moveToACopy, hereIsDown, askFor("victim"))(w)
	w.mint("b")

	w.host = "here"
	all(hereIsUp, switchToGrant, judged, revokeNow, collected)(w)
	expect(t, "the keys left", w.here.letters(), "o v")
}

func TestAnAdoptedTokenGivesNoRightToItsUserInAnotherDatabase(t *testing.T) {
	w := withOtherKeys(t)
	all(recreated, judged, moveToACopy, switchToGrant, judged, revokeNow, collected)(w)
	expect(t, "the keys left in the copy", w.there.letters(), "o s w")
	expect(t, "abandoned", w.abandoned[0], Abandoned{Address: address("there"), OtherKeysOf: operator})
}

func TestADeletionGivesUpOnlyOnOtherKeysThatMayExist(t *testing.T) {
	for name, tc := range map[string]struct {
		keys  edit
		warns bool
	}{
		"WithKeys":   {func(*world) {}, true},
		"WithNoKeys": {func(w *world) { w.there.delete(id("s"), id("w")) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := withOtherKeys(t)
			all(recreated, judged, moveToACopy, tc.keys, switchToGrant, judged, standing(Deleted), collected)(w)
			expect(t, "warns", len(w.abandoned) > 0, tc.warns)
		})
	}
}

// A name such as db.coder is first looked up in the namespace of its Secret.
func TestKeysThatAreOwedAtANamespacesOwnServerAreOwedAtItsNamesakeOnlyUnderAGrant(t *testing.T) {
	for name, tc := range map[string]struct {
		switchConfig edit
		valid        string
		abandoned    []Abandoned
	}{
		"OfAnotherUser": {switchToGrant, "o s w", []Abandoned{{Address: address("here"), OtherKeysOf: operator}}},
		"OfTheSameUser": {granted, "o", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w := withOtherKeys(t)
			all(hereIsDown, revokeNow, judged)(w)
			w.Record.Endpoints[0].Connection.SearchNamespace = testResource.Namespace

			w.here.delete(id("a"))
			all(hereIsUp, tc.switchConfig, collected)(w)
			expect(t, "the keys left", w.here.letters(), tc.valid)
			expect(t, "abandoned", w.abandoned, tc.abandoned)
		})
	}
}

package keys

import (
	"slices"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// adoptedIn names the tokens that a record has as adopted.
func adoptedIn(r record.Record) string {
	r.Tokens = slices.DeleteFunc(slices.Clone(r.Tokens), func(t record.TokenEntry) bool { return !t.Adopted })
	return lettersOf(r.TokenIDs())
}

// succeed puts a new resource in the place of the first, whose record stays. change edits that record.
func succeed(change func(*OtherRecord)) edit {
	return func(w *world) {
		predecessor := OtherRecord{Record: w.Record}
		change(&predecessor)
		recreated(w)
		w.OtherRecords = []OtherRecord{predecessor}
	}
}

func asItIs(*OtherRecord) {}

func TestWhichTokensAreAdopted(t *testing.T) {
	for name, tc := range map[string]struct {
		edit edit
		want string
	}{
		"WithoutAPredecessor":  {recreated, "a b"},
		"OfAVanishedResource":  {succeed(asItIs), "a b"},
		"OfOneThatWasLeft":     {succeed(func(o *OtherRecord) { o.End = record.Left }), "a b"},
		"OnlyWithTheValue":     {all(recreated, secretIsGone("a")), "b"},
		"OnlyWithTheRightHash": {all(recreated, func(w *world) { w.here.rows[0].Hash = "other" }), "b"},
		"NotOnceExpired":       {all(func(w *world) { w.Now = epoch.Add(lifetime) }, recreated), "b"},
		"NotOfAnotherUser":     {all(recreated, askFor("other")), ""},
		"NotOfAPerson":         {all(recreated, func(w *world) { w.here.account(operator).CreatedAs = "" }), ""},
		"NotOfALiveResource":   {succeed(func(o *OtherRecord) { o.ResourceExists = true }), ""},
		"NotOfADeletedOne":     {succeed(func(o *OtherRecord) { o.End = record.Deleted }), ""},
		"NotOnceOwed":          {succeed(func(o *OtherRecord) { o.Tokens[0].Owed = record.CauseRevokeAt }), "b"},
		"NotOnceRevoked":       {all(recreated, func(w *world) { w.RevokedEarlier = list(id("a")) }), "b"},
		"NotWhilePaused":       {all(recreated, standing(Unattended)), ""},
		"ToBeDeleted":          {all(recreated, standing(Deleted)), "a b"},
	} {
		w := newWorld(t, "a b")
		tc.edit(w)
		expect(t, name, adoptedIn(w.judge().Record), tc.want)
	}
}

func TestASuccessorTakesOverGrantsAndItsNamespacesAddresses(t *testing.T) {
	for namespace, want := range map[string][]string{
		"team":  list("a at here: GrantWithdrawn", "a at there: GrantWithdrawn"),
		"other": list("a at there: GrantWithdrawn"),
	} {
		w := newWorld(t, "a")
		all(granted, moveToACopy, succeed(func(o *OtherRecord) { o.Namespace = namespace }))(w)
		w.grantor = ""
		all(judged, withdraw)(w)
		expect(t, "with a predecessor in the namespace "+namespace, revocationsOf(w.judge()), want)
	}
}

func TestWhenAPredecessorCedesAToken(t *testing.T) {
	elsewhere := func(o *OtherRecord) { o.Namespace, o.Tokens[0].Addresses = "other", list(address("there")) }
	adoptedAt := func(at time.Time) edit {
		return func(w *world) { w.Record.Tokens[0].Adopted, w.Record.Tokens[0].AdoptedAt = true, at }
	}
	isGone := func(o *OtherRecord) { o.ResourceExists = false }
	for name, tc := range map[string]struct {
		predecessor edit
		successor   func(*OtherRecord)
		cedes       bool
	}{
		"ToASuccessor":            {gone, asItIs, true},
		"FromABackup":             {onlyTheRecordIsRestored, asItIs, true},
		"ToOneThatIsGoneToo":      {gone, isGone, true},
		"ToALaterAdoption":        {all(adoptedAt(epoch.Add(-time.Hour)), gone), isGone, true},
		"NotToAnEarlierAdoption":  {all(adoptedAt(epoch.Add(time.Hour)), gone), isGone, false},
		"AcrossNamespaces":        {gone, func(o *OtherRecord) { o.Namespace = "other" }, true},
		"NotToAnotherDatabase":    {gone, elsewhere, false},
		"NotToAnotherDeployment":  {gone, func(o *OtherRecord) { o.DeploymentID = "another" }, false},
		"NotForAnotherHash":       {gone, func(o *OtherRecord) { o.Tokens[0].Hash = "other" }, false},
		"NotToTheOneThatMintedIt": {gone, func(o *OtherRecord) { o.Tokens[0].Adopted = false }, false},
		"NotWithoutItsGrants":     {all(granted, gone), asItIs, false},
		"WithItsGrants":           {all(granted, gone), func(o *OtherRecord) { o.Tokens[0].Grantors = list("grantor") }, true},
		"NotOnceOwed":             {all(revokeNow, judged, gone), asItIs, false},
		"NotWhileItExists":        {standing(Unattended), asItIs, false},
	} {
		t.Run(name, func(t *testing.T) {
			next := newWorld(t, "a")
			recreated(next)
			successor := OtherRecord{Record: next.judge().Record, ResourceExists: true}
			tc.successor(&successor)

			w := newWorld(t, "a")
			tc.predecessor(w)
			w.OtherRecords = []OtherRecord{successor}
			r := w.judge().Record
			expect(t, "ceded", slices.Contains(r.Ceded, id("a")), tc.cedes)
			expect(t, "still owns the row", r.Owns(w.here.rows[0]), !tc.cedes)
		})
	}
}

func TestAPredecessorRevokesNothingThatItHasCeded(t *testing.T) {
	next := withOtherKeys(t)
	all(granted, succeed(asItIs))(next)
	successor := OtherRecord{Record: next.judge().Record, ResourceExists: true}

	// The successor has other roles by now, which the stale record's token is not granted.
	w := withOtherKeys(t)
	all(granted, gone, judged, after(overlap), regrant(auditor))(w)
	w.here.account(operator).User, w.OtherRecords = auditor, []OtherRecord{successor}
	v := w.collect()
	expect(t, "the keys left", w.here.letters(), "a o s w")
	expect(t, "the user's roles", w.here.account(operator).Roles, auditor.Roles)
	expect(t, "closes", v.Close, true)
	expect(t, "the ledger has the token as revoked", record.IsRevoked(w.here.rows[0], v.Memories), false)
}

func TestWhatARestoredResourceInherits(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(w *world, earlier *record.Record)
		want string
	}{
		"TheTokensThatItHas":   {func(w *world, _ *record.Record) { w.deleteSecret("a") }, "b"},
		"NotWithAnotherHash":   {func(_ *world, r *record.Record) { r.Tokens[0].Hash = "other" }, "b"},
		"NotFromAnotherName":   {func(_ *world, r *record.Record) { r.Name = "other" }, ""},
		"NotAcrossNamespaces":  {func(_ *world, r *record.Record) { r.Namespace = "other" }, ""},
		"NotAcrossDeployments": {func(w *world, _ *record.Record) { w.Spec.DeploymentID = "other" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a b")
			earlier := w.Record
			earlier.End, earlier.EndedAt, earlier.Cutoffs = record.Vanished, w.Now, []record.Cutoff{{Cause: record.CauseDeleted}}
			recreated(w)
			w.Spec.DeploymentID = testDeployment
			tc.edit(w, &earlier)

			got := RecoverMissingRecord(w.facts(), []record.Record{earlier}).Record
			expect(t, "the tokens", lettersOf(got.TokenIDs()), tc.want)
			expect(t, "those that are adopted", adoptedIn(got), tc.want)
			own := record.Record{Resource: got.Resource, End: got.End, EndedAt: got.EndedAt, SecretUID: got.SecretUID, Cutoffs: got.Cutoffs}
			expect(t, "what must be its own", string(record.Encode(own)), string(record.Encode(w.Record)))
		})
	}
}

func TestASuccessorStartsItsOwnRetirement(t *testing.T) {
	w := newWorld(t, "a")
	w.Spec.Retire, w.Spec.DeploymentID = true, testDeployment
	w.judge()
	fromAnOldBackup := w.Record

	w.pass(2 * overlap)
	recreated(w)
	w.Facts = RecoverMissingRecord(w.Facts, []record.Record{fromAnOldBackup})
	w.collect()
	expect(t, "the keys right after the restore", w.here.letters(), "a")
	w.pass(overlap)
	w.collect()
	expect(t, "the keys after the overlap", w.here.letters(), "")
}

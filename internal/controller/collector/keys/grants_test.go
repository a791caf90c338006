package keys

import (
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

func TestEachTokenFollowsItsOwnGrants(t *testing.T) {
	second := coder.User{Name: "second"}
	// Token a was granted by "grantor". The resource now names the config "second", for the
	// same database, and its token b is of another user.
	underSecondConfig := all(granted, func(w *world) {
		w.Spec.User, w.grantor, w.Grants["second"] = second, "second", grantsOf(second)
		w.mint("b")
	})
	withdrawn := outcome{list("a at here: GrantWithdrawn"), "a"}
	runTokenCases(t, map[string]tokenCase{
		"BothGranted":    {"The second config does not grant a's user, and need not.", "a", underSecondConfig, outcome{}},
		"FirstWithdrawn": {"Naming another config does not save a token.", "a", all(underSecondConfig, withdraw), withdrawn},
		"KeptUnderASecondConfig": {
			"A token that was used under a second config's grant ends with that grant too.", "a",
			all(granted, func(w *world) {
				w.grantor, w.Grants["second"] = "second", grantsOf(plainUser)
				w.judge()
				w.Grants["second"], w.configProblem = nil, errNotGranted
			}), withdrawn,
		},
	})
}

func TestAnUnattendedRecordLosesOnlyWithdrawnTokens(t *testing.T) {
	withdrawn := list("a at here: GrantWithdrawn")
	for name, tc := range map[string]struct {
		edit edit
		want []string
	}{
		"StillGranted":  {func(w *world) { w.Grants["grantor"] = coder.Grants{{Namespaces: list("team")}} }, nil},
		"Withdrawn":     {withdraw, withdrawn},
		"Narrowed":      {regrant(coder.User{Name: "other"}), withdrawn},
		"ConfigDeleted": {func(w *world) { w.Grants, w.configProblem = nil, errNoConfig }, nil},
	} {
		w := newWorld(t, "a")
		all(granted, standing(Unattended), tc.edit)(w)
		expect(t, name, revocationsOf(w.judge()), tc.want)
	}
}

func TestATokenIsJudgedByItsNewRoles(t *testing.T) {
	w := newWorld(t, "a")
	all(granted, regrant(plainUser, auditor))(w)
	w.Spec.User, w.here.account(operator).User = auditor, auditor
	w.judge()

	regrant(auditor)(w)
	expect(t, "changes the database without the old grant", w.judge().ChangesDatabase(), false)
	regrant(plainUser)(w)
	expect(t, "revoked without the new grant", revocationsOf(w.judge()), list("a at here: GrantWithdrawn"))
}

func TestRolesBeyondAGrantAreTakenAway(t *testing.T) {
	raised := func(w *world) { w.here.account(operator).Roles = list("auditor", "owner") }
	grantedAsAuditor := all(func(w *world) { w.Spec.User, w.here.account(operator).User = auditor, auditor }, judged, func(w *world) {
		w.grantor, w.Grants = "grantor", map[string]coder.Grants{"grantor": grantsOf(auditor)}
	}, judged)
	renamed := func(w *world) { w.here.account(operator).Name = "renamed" }
	for name, tc := range map[string]struct {
		edit         edit
		roles, valid string
	}{
		"InCoder":             {all(granted, raised), "", "a b"},
		"OnlyWhatIsNotListed": {all(grantedAsAuditor, raised), "auditor", "a b"},
		"WhilePaused":         {all(granted, standing(Unattended), raised), "", "a b"},
		"AfterItWasLeft":      {all(granted, standing(Left), judged, gone, raised), "", "a b"},
		"InAnEarlierCopy":     {all(granted, moveToACopy, judged, raised), "", "a b"},
		"UnderItsOwnConfig":   {raised, "auditor owner", "a b"},
		"UnderAnyUser":        {all(granted, func(w *world) { w.Grants["grantor"][0].User = nil }, raised), "auditor owner", "a b"},
		"WithinASecondGrant":  {all(granted, regrant(plainUser, coder.User{Name: operator, Roles: list("owner", "auditor")}), raised), "auditor owner", "a b"},
		"OfARestoredRecord":   {all(granted, onlyTheRecordIsRestored, raised), "auditor owner", "a b"},
		"WithoutThePrivilege": {all(granted, raised, func(w *world) { w.CannotDemote = list(operator) }), "auditor owner", ""},
		"OfARenamedUser":      {all(granted, raised, renamed), "auditor owner", ""},
		"RenamedAlone":        {all(granted, renamed), "", "a b"},
		"GivenByAMigration": {all(granted, func(w *world) {
			account := w.here.account(operator)
			account.Roles, account.SchemaVersion = list(coder.AgentsAccess), coder.AgentsAccessAdded
		}), coder.AgentsAccess, "a b"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a b")
			all(tc.edit, collected)(w)
			expect(t, "the user's roles", strings.Join(w.here.account(operator).SiteRoles(), " "), tc.roles)
			expect(t, "the keys left", w.here.letters(), tc.valid)
		})
	}
}

func TestOrganizationsBeyondAGrantAreLeft(t *testing.T) {
	in := func(names ...string) (memberships []coder.Membership) {
		for _, name := range names {
			memberships = append(memberships, coder.Membership{Name: name})
		}
		return memberships
	}
	member, owner := coder.User{Name: operator, Organizations: in("first")}, coder.User{Name: operator, Roles: list("owner"), Organizations: in("first")}
	for name, tc := range map[string]struct {
		granted coder.User
		// known are the organizations that Coder has. The user is in has, as an administrator of the last.
		known     []string
		has, want []coder.Membership
	}{
		"AddedInCoder":          {member, list("first", "second"), in("first", "second"), in("first")},
		"BroughtBackByARestore": {member, list("first", "second"), in("second"), nil},
		"CreatedByAnOwner":      {owner, list("first", "second"), in("first", "second"), in("first", "second")},
		"Renamed":               {member, list("renamed"), in("renamed"), in("renamed")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a")
			account := w.here.account(operator)
			w.Spec.User, account.User = tc.granted, tc.granted
			w.grantor, w.Grants = "grantor", map[string]coder.Grants{"grantor": grantsOf(tc.granted)}
			w.judge()

			account.Organizations, account.KnownOrganizations = tc.has, tc.known
			account.Organizations[len(tc.has)-1].Roles = list("organization-admin")
			w.collect()
			expect(t, "the organizations", account.Organizations, tc.want)
			expect(t, "the keys", w.here.letters(), "a")
		})
	}
}

func TestAnOrganizationThatAGrantDropsIsLeftAtOnce(t *testing.T) {
	plain := coder.User{Name: operator, FollowsGrant: true}
	member := plain
	member.Organizations = []coder.Membership{{Name: "first"}}
	w := newWorld(t, "a")
	w.Spec.User, w.here.account(operator).User = member, member
	w.grantor, w.Grants = "grantor", map[string]coder.Grants{"grantor": grantsOf(member)}
	w.judge()

	w.Spec.User, w.Grants = plain, map[string]coder.Grants{"grantor": grantsOf(plain)}
	w.collect()
	expect(t, "the keys", w.here.letters(), "a")
	expect(t, "the organizations", len(w.here.account(operator).Organizations), 0)
}

// The grant calls the organization "default", and the database has its name.
func TestATokenOfALostRecordKeepsTheGrantOfItsUser(t *testing.T) {
	w := newWorld(t, "a")
	member, next := coder.User{Name: operator, Organizations: []coder.Membership{{Name: coder.DefaultOrganization}}}, coder.User{Name: "next"}
	w.here.account(operator).Organizations = []coder.Membership{{Name: "coder", Default: true}}
	w.Spec.User, w.grantor, w.Grants = next, "grantor", map[string]coder.Grants{"grantor": grantsOf(member, next)}
	all(loseRecord, collected)(w)
	expect(t, "the keys", w.here.letters(), "a")
}

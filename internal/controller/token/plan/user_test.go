package plan

import (
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

var auditor = coder.User{Name: operator.Name, Roles: []string{"auditor"}}

// giveRoles changes the account, as the provider or someone in Coder would.
func (w *world) giveRoles(u coder.User) {
	w.Configured.View = w.Configured.WithUser(&coder.Account{ID: operator.ID, CreatedAs: operator.Name, User: u})
}

var chatter = coder.User{Name: operator.Name, Roles: []string{coder.AgentsAccess}}

// upgradeCoder has a migration give the user agents-access.
func (w *world) upgradeCoder() {
	w.Configured.View = w.Configured.WithUser(&coder.Account{ID: operator.ID, CreatedAs: operator.Name, User: chatter, SchemaVersion: coder.AgentsAccessAdded})
}

func TestWhenTheUserIsChanged(t *testing.T) {
	cases := map[string]struct {
		edit      func(*world)
		changes   bool
		unhealthy problem.Reason
	}{
		"Edited":          {edit: func(w *world) { w.Spec.User = auditor }, changes: true},
		"ChangedInCoder":  {edit: func(w *world) { w.giveRoles(auditor) }, unhealthy: problem.UserConflict},
		"AlreadyAsEdited": {edit: func(w *world) { w.Spec.User = auditor; w.giveRoles(auditor) }},
		"EditedAfterACoderChange": {edit: func(w *world) {
			w.giveRoles(coder.User{Name: operator.Name, Roles: []string{"owner"}})
			w.Spec.User = auditor
		}, unhealthy: problem.UserConflict},
		"EditedWithoutARecord": {edit: func(w *world) { w.loseRecord(); w.Spec.User = auditor }, unhealthy: problem.UserConflict},
		"EditedWithNoTokenLeft": {edit: func(w *world) {
			w.decide()
			w.Record.Tokens = nil
			w.deleteRow("a")
			w.Spec.User = auditor
		}, changes: true},
		"AMigrationGaveARole": {edit: func(w *world) { w.upgradeCoder() }},
		"SuchARoleIsDropped":  {edit: func(w *world) { w.upgradeCoder(); w.Record.User = chatter }, changes: true},
		"OtherType":           {edit: func(w *world) { w.Spec.User.Regular = true }, unhealthy: problem.UserConflict},
		"Retiring":            {edit: func(w *world) { w.Spec.User = auditor; w.Spec.Retire = true }},
		"APlainMembershipIsDropped": {edit: func(w *world) {
			member := coder.User{Name: operator.Name, Organizations: []coder.Membership{{Name: "second"}}}
			w.giveRoles(member)
			w.Record.User = member
		}, changes: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			tc.edit(w)
			if p := w.decide(); (p.ChangeUser != nil) != tc.changes || outcomeOf(p).Unhealthy != tc.unhealthy {
				t.Errorf("the change is %+v, and the problem %v; want a change: %t, and the reason %q", p.ChangeUser, p.Report.Unhealthy, tc.changes, tc.unhealthy)
			}
		})
	}
}

func TestARefusedEditRenewsAsTheUnchangedUser(t *testing.T) {
	w := newWorld("a")
	w.Spec.User = auditor
	w.RefusedUserChange = problem.New(problem.UserShared, "no")
	w.pass(lifetime * 3 / 4)
	p := w.decide()
	if p.Mint == nil || !p.Mint.Steps(key("b")).Row.User.Equal(operator.User) || !p.Report.Unhealthy.Has(problem.UserShared) {
		t.Errorf("the mint is %+v, and the problem %v", p.Mint, p.Report.Unhealthy)
	}
}

// The record of an earlier release has no scopes, and with the token gone nothing else has them.
func TestAnEditThatWaitsLendsItsScopesToNoEarlierUser(t *testing.T) {
	for reason, edit := range map[problem.Reason]func(*world, *problem.Problem){
		problem.NotGranted: func(w *world, refusal *problem.Problem) { w.Spec.Scopes, w.RefusedEdit = nil, refusal },
		problem.UserShared: func(w *world, refusal *problem.Problem) { w.Spec.User, w.RefusedUserChange = auditor, refusal },
	} {
		w := newWorld("a")
		w.Record.User = operator.User
		w.deleteRow("a")
		edit(w, problem.New(reason, "no"))
		if p := w.decide(); p.Mint != nil || !p.Report.Unhealthy.Has(reason) {
			t.Errorf("%s: the mint is %+v, and the problem %v", reason, p.Mint, p.Report.Unhealthy)
		}

		w.Spec.Scopes, w.RefusedEdit, w.RefusedUserChange = []string{"coder:all"}, nil, nil
		w.giveRoles(w.Spec.User)
		if p := w.decide(); p.Mint == nil {
			t.Errorf("%s: nothing is minted once the edit is through: %v", reason, p.Report.Unhealthy)
		}
	}
}

func TestWhichTokensStandInTheWayOfAChange(t *testing.T) {
	change := keys.UserChange{UserChange: coder.UserChange{From: operator.User, To: auditor}, Namespace: "team"}
	theirs := &record.Record{Resource: record.Resource{Namespace: "other", Name: "private"}, Tokens: []record.TokenEntry{{ID: "id", Grantors: []string{"grantor"}}}}
	granted := func(u coder.User) map[string]coder.Grants {
		return map[string]coder.Grants{"grantor": {{Namespaces: []string{"other"}, User: &u}}}
	}
	cases := map[string]struct {
		claim  keys.Claim
		blocks bool
	}{
		"Agrees":                   {keys.Claim{Record: theirs, Asks: &auditor, Grants: granted(auditor)}, false},
		"Disagrees":                {keys.Claim{Record: theirs, Asks: &operator.User, Grants: granted(auditor)}, true},
		"IsNotGranted":             {keys.Claim{Record: theirs, Grants: granted(auditor)}, true},
		"WasMintedUnderOtherRoles": {keys.Claim{Record: theirs, Asks: &auditor, Grants: granted(operator.User)}, true},
		"IsNoToken":                {keys.Claim{IsOtherKey: true}, false},
		"HasNoResource":            {keys.Claim{}, true},
	}
	for name, tc := range cases {
		tc.claim.TokenID = "id"
		if p := change.Approve(tc.claim); (p != nil) != tc.blocks || p != nil && strings.Contains(p.Message, theirs.Name) {
			t.Errorf("%s: got %v, want a problem: %t, and no name from another namespace", name, p, tc.blocks)
		}
	}
}

// The namespace points its own config at a server that claims the same Coder deployment.
func TestWhatANamespacesOwnServerSaysCountsForNoGrant(t *testing.T) {
	grantOf := func(u coder.User) coder.Grant { return coder.Grant{Namespaces: []string{"team"}, User: &u} }
	w := newWorld("a")
	w.grantedBy(coder.Grants{grantOf(operator.User), grantOf(auditor)})
	w.Configured.Grantor = "grantor"
	shared := w.Configured
	w.moveTo(testDeployment)
	w.Configured.Rows = shared.Rows
	w.Spec.User = auditor
	w.giveRoles(auditor)
	w.decide()
	if got := w.Record.Tokens[0].User; !got.Equal(operator.User) {
		t.Errorf("the granted token now counts as one of %s", got.Describe())
	}

	// Someone lowers the real user to those roles, and the namespace asks for the first ones again.
	w.Recorded, w.Configured = []keys.EndpointView{shared, w.Configured}, shared
	w.giveRoles(auditor)
	w.Spec.User = operator.User
	for range 2 {
		if p := w.decide(); p.ChangeUser != nil {
			t.Fatal("the change that was made in Coder is undone")
		}
	}
}

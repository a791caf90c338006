package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

var auditor = coder.User{Name: operator.Name, Roles: []string{"auditor"}}

// giveRoles changes the account, as the provider or someone in Coder would.
func (w *world) giveRoles(u coder.User) {
	w.Configured.View = w.Configured.WithUser(&coder.Account{ID: operator.ID, CreatedByProvider: true, User: u})
}

var chatter = coder.User{Name: operator.Name, Roles: []string{coder.AgentsAccess}}

// upgradeCoder has a migration give the user agents-access.
func (w *world) upgradeCoder() {
	w.Configured.View = w.Configured.WithUser(&coder.Account{ID: operator.ID, CreatedByProvider: true, User: chatter, SchemaVersion: coder.AgentsAccessAdded})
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
				t.Errorf("the change is %+v, and the problem %v", p.ChangeUser, p.Report.Unhealthy)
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

func TestATokenIsJudgedByItsNewRoles(t *testing.T) {
	grantOf := func(u coder.User) coder.Grant { return coder.Grant{Namespaces: []string{"team"}, User: &u} }
	w := newWorld("a")
	w.grantedBy(coder.Grants{grantOf(operator.User), grantOf(auditor)})
	w.Configured.Grantor = "grantor"
	w.Spec.User = auditor
	w.giveRoles(auditor)
	w.decide()

	w.Grants["grantor"] = coder.Grants{grantOf(auditor)}
	if p := w.decide(); hasWork(p) {
		t.Errorf("without the old grant: %+v", outcomeOf(p))
	}
	w.Grants["grantor"] = coder.Grants{grantOf(operator.User)}
	if p := w.decide(); len(p.Revocations) == 0 {
		t.Error("the token outlived the grant for its roles")
	}
}

func TestWhichTokensStandInTheWayOfAChange(t *testing.T) {
	change := UserChange{UserChange: coder.UserChange{From: operator.User, To: auditor}, namespace: "team"}
	theirs := &record.Record{Resource: record.Resource{Namespace: "other", Name: "private"}, Tokens: []record.TokenEntry{{ID: "id", Grantors: []string{"grantor"}}}}
	granted := func(u coder.User) map[string]coder.Grants {
		return map[string]coder.Grants{"grantor": {{Namespaces: []string{"other"}, User: &u}}}
	}
	cases := map[string]struct {
		claim  Claim
		blocks bool
	}{
		"Agrees":                   {Claim{Record: theirs, Asks: &auditor, Grants: granted(auditor)}, false},
		"Disagrees":                {Claim{Record: theirs, Asks: &operator.User, Grants: granted(auditor)}, true},
		"IsNotGranted":             {Claim{Record: theirs, Grants: granted(auditor)}, true},
		"WasMintedUnderOtherRoles": {Claim{Record: theirs, Asks: &auditor, Grants: granted(operator.User)}, true},
		"HasNoResource":            {Claim{}, true},
	}
	for name, tc := range cases {
		tc.claim.TokenID = "id"
		if p := change.Approve(tc.claim); (p != nil) != tc.blocks || p != nil && strings.Contains(p.Message, theirs.Name) {
			t.Errorf("%s: got %v", name, p)
		}
	}
}

func TestAGrantLimitsOnlyNewTokens(t *testing.T) {
	w := newWorld("a")
	w.Spec.RenewBefore, w.Spec.RenewBeforeIsDefault = lifetime/2, false
	renewal := w.decide().Report.Current.RenewsAt
	w.Configured.Grantor = "grantor"
	w.grantedBy(coder.Grants{{Namespaces: []string{"*"}, MaxDuration: time.Hour}, {Namespaces: []string{"team"}, MaxDuration: 2 * time.Hour}})
	if p := w.decide(); hasWork(p) || !p.Report.Current.RenewsAt.Equal(renewal) {
		t.Errorf("the existing token: %+v, and it renews at %s", outcomeOf(p), p.Report.Current.RenewsAt)
	}

	w.Now = renewal
	p := w.decide()
	row := p.Mint.Steps(key("b")).Row
	if life := row.ExpiresAt.Sub(row.CreatedAt); life != 2*time.Hour || p.Report.Timings.RenewBefore != time.Hour {
		t.Errorf("the next token lives for %s, and is renewed %s before its end", life, p.Report.Timings.RenewBefore)
	}
}

func TestWhenOtherKeysAreRevoked(t *testing.T) {
	cases := map[string]struct {
		edit              func(*world)
		revokes, confirms bool
	}{
		"Covered":      {edit: func(*world) {}, revokes: true},
		"Kept":         {edit: func(w *world) { w.Spec.RevokeOtherKeys = false }, confirms: true},
		"CreatedLater": {edit: func(w *world) { w.Configured.User.OldestOtherKey = epoch }, confirms: true},
		"DatabaseDown": {edit: (*world).takeDown},
		"GrantWithdrawn": {edit: func(w *world) {
			w.Record.Tokens = nil
			w.grantedBy(coder.Grants{})
			w.Recorded[0].View = coder.View{Identity: w.Configured.Identity, User: w.Configured.User}
			w.Configured = EndpointView{View: coder.View{Problem: problem.New(problem.NotGranted, "no")}}
			w.Record.User = operator.User
		}},
		"UserRenamed": {edit: func(w *world) { w.Configured.User = nil }},
		"SomeoneElsesUser": {edit: func(w *world) {
			w.Spec.User = coder.User{Name: "victim"}
			w.Configured.User.User = coder.User{Name: "victim", Roles: []string{"owner"}}
		}, confirms: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.Spec.RevokeOtherKeys, w.Spec.RevokeAt = true, epoch.Add(-time.Hour)
			w.Configured.User = &coder.Account{User: operator.User, CreatedByProvider: true, OtherKeys: 1, OldestOtherKey: epoch.Add(-2 * time.Hour)}
			tc.edit(w)
			p := w.decide()
			revokes := slices.ContainsFunc(p.Revocations, func(r Revocation) bool { return r.OtherKeys != nil })
			if confirms := !p.Report.RevokedThrough.IsZero(); revokes != tc.revokes || confirms != tc.confirms {
				t.Errorf("revokes: %t; confirms revokeAt: %t", revokes, confirms)
			}
		})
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
	w.Recorded, w.Configured = []EndpointView{shared, w.Configured}, shared
	w.giveRoles(auditor)
	w.Spec.User = operator.User
	for range 2 {
		if p := w.decide(); p.ChangeUser != nil {
			t.Fatal("the change that was made in Coder is undone")
		}
	}
}

func TestADeletionWaitsForOtherKeysOnlyWhereThatCanHelp(t *testing.T) {
	cases := map[string]struct {
		edit               func(*world)
		pending, abandoned bool
	}{
		"Reachable":      {edit: func(*world) {}},
		"Down":           {edit: (*world).takeDown, pending: true},
		"Reinstalled":    {edit: func(w *world) { w.Configured.DeploymentID, w.Recorded[0].DeploymentID = "another", "another" }, abandoned: true},
		"UserRenamed":    {edit: func(w *world) { w.Configured.User = nil }, abandoned: true},
		"GrantWithdrawn": {edit: func(w *world) { w.grantedBy(coder.Grants{}); w.Configured.Grantor = "grantor" }, abandoned: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.Spec.RevokeOtherKeys = true
			w.pass(lifetime)
			tc.edit(w)
			if d := DecideDeletion(w.Facts, Reported{}); (d.Pending != nil) != tc.pending || (len(d.Abandoned) > 0) != tc.abandoned {
				t.Errorf("got %+v", d)
			}
		})
	}
}

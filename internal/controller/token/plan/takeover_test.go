package plan

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestWhenAResourceTakesAUserOver(t *testing.T) {
	// Each world's spec asks for the user without roles, and the database has it as an auditor.
	tokenIsGone := func(w *world) {
		w.decide()
		w.deleteRow("a")
		w.deleteSecret("a")
		w.Published.Existing = nil
		w.decide()
	}
	cases := map[string]struct {
		tokens    string
		edit      func(*world)
		account   func(*coder.Account)
		takesOver bool
	}{
		"ANewResource": {takesOver: true},
		"AfterAWithdrawal": {tokens: "a", takesOver: true, edit: func(w *world) {
			w.grantedBy(coder.Grants{})
			tokenIsGone(w)
			w.Configured.Grantor, w.Grants["grantor"] = "grantor", coder.Grants{{Namespaces: list("team"), User: &operator.User}}
		}},
		"AfterAnotherUser": {takesOver: true, edit: func(w *world) { w.Record.User, w.RecordUID = coder.User{Name: "earlier"}, testRecordUID }},

		"NotAfterAChangeInCoder": {tokens: "a", edit: tokenIsGone},
		"NotWithAValidToken":     {tokens: "a", edit: func(w *world) { w.Record.LostItsGrant = true; w.deleteSecret("a"); w.Published.Existing = nil }},
		"NotWithOtherKeys":       {account: func(a *coder.Account) { a.OtherKeys = 1 }},
		"NotWhenSuspended":       {account: func(a *coder.Account) { a.Suspended = true }},
		"NotAPerson":             {account: func(a *coder.Account) { a.CreatedAs = "" }},
		"NotARenamedUser":        {account: func(a *coder.Account) { a.CreatedAs = "earlier" }},
		"NotOfAnotherType":       {account: func(a *coder.Account) { a.Regular = true }},
		"NotIfItIsAsAsked":       {account: func(a *coder.Account) { a.Roles = nil }},
		"NotWhilePaused":         {edit: func(w *world) { w.Standing = keys.Unattended }},
		"NotWhileDeleted":        {edit: func(w *world) { w.Standing = keys.Deleted }},
		"NotWhileRetiring":       {edit: func(w *world) { w.Spec.Retire = true }},
		"NotInAnotherDeployment": {edit: func(w *world) { w.Spec.DeploymentID = "another" }},
		"NotBeforeVerifyURL":     {edit: func(w *world) { w.Unverified = problem.New(problem.CoderMismatch, "no") }},
		"NotTwiceInAReconcile":   {edit: func(w *world) { w.RefusedUserChange = problem.New(problem.UserConflict, "no") }},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(strings.Fields(tc.tokens)...)
			if tc.edit != nil {
				tc.edit(w)
			}
			account := &coder.Account{ID: operator.ID, CreatedAs: operator.Name, User: auditor}
			if tc.account != nil {
				tc.account(account)
			}
			w.Configured.View = w.Configured.WithUser(account)

			var want *keys.UserChange
			if tc.takesOver {
				want = &keys.UserChange{UserChange: coder.UserChange{From: auditor, To: operator.User}, IsTakeover: true, Namespace: "team"}
			}
			p := w.decide()
			if diff := gocmp.Diff(want, p.ChangeUser); diff != "" {
				t.Errorf("the change: -want +got:\n%s", diff)
			}
			if mints, matches := p.Mint != nil, account.Matches(operator.User); mints != matches {
				t.Errorf("mints: %t, want %t, since a token needs the user to be as asked", mints, matches)
			}
		})
	}
}

func TestAnyValidKeyStandsInTheWayOfATakeover(t *testing.T) {
	takeover := keys.UserChange{UserChange: coder.UserChange{From: operator.User, To: auditor}, IsTakeover: true, Namespace: "team"}
	agreeing := &record.Record{Resource: record.Resource{Namespace: "team"}, Tokens: []record.TokenEntry{{ID: "id"}}}
	for name, claim := range map[string]keys.Claim{
		"ASession":         {TokenID: "id", IsOtherKey: true},
		"AnUnmanagedToken": {TokenID: "id"},
		"OfOneThatAgrees":  {TokenID: "id", Record: agreeing, Asks: &auditor},
	} {
		if p := takeover.Approve(claim); !p.Has(problem.UserConflict) {
			t.Errorf("%s: got %#v, want the reason %s", name, p, problem.UserConflict)
		}
	}
}

func TestARivalIsNamedOnlyInItsOwnNamespace(t *testing.T) {
	takeover := keys.UserChange{UserChange: coder.UserChange{To: auditor}, IsTakeover: true, Namespace: "team"}
	for namespace, rival := range map[string]string{"team": `OperatorToken "rival"`, "other": "a resource in another namespace"} {
		want := problem.New(problem.UserConflict, `user "operator" keeps its roles, since it is asked for differently by %s`, rival)
		if diff := gocmp.Diff(want, takeover.RefuseFor(record.Resource{Namespace: namespace, Name: "rival"})); diff != "" {
			t.Errorf("in %s: -want +got:\n%s", namespace, diff)
		}
	}
}

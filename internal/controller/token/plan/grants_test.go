package plan

import (
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestEachTokenFollowsItsOwnGrants(t *testing.T) {
	grantOf := func(user string) coder.Grants {
		return coder.Grants{{Namespaces: []string{"team"}, User: &coder.User{Name: user}}}
	}
	// Token a was granted by "grantor". The resource now names the config "second", for the
	// same database, and its token b is of another user.
	underSecondConfig := func(w *world) {
		w.grantedBy(grantOf(operator.Name))
		second := &coder.Account{ID: "second", CreatedByProvider: true, User: coder.User{Name: "second"}}
		w.Spec.User, w.Configured.User, w.Configured.Rows[1].User = second.User, second, second
		w.Record.Tokens[1].User, w.Record.Tokens[1].Grantors = second.User, []string{"second"}
		w.Configured.Grantor = "second"
		w.Grants["second"] = grantOf(second.Name)
	}
	runCases(t, map[string]planCase{
		"BothGranted": {
			why: "The second config does not grant a's user, and need not.", tokens: "a b", edit: underSecondConfig,
		},
		"FirstWithdrawn": {
			why: "Naming another config does not save a token.", tokens: "a b",
			edit: func(w *world) {
				underSecondConfig(w)
				w.decide()
				w.Grants["grantor"] = nil
			},
			want: outcome{Revoke: list("a at here: GrantWithdrawn"), DeleteSecrets: list("a")},
		},
		"KeptUnderASecondConfig": {
			why: "A token that was used under a second config's grant ends with that grant too.", tokens: "a",
			edit: func(w *world) {
				w.grantedBy(grantOf(operator.Name))
				w.Configured.Grantor = "second"
				w.decide()
				w.Grants["second"] = nil
				w.Recorded = []EndpointView{w.Configured}
				w.Configured = EndpointView{View: coder.View{Problem: problem.New(problem.NotGranted, "no")}}
			},
			want: outcome{Revoke: list("a at here: GrantWithdrawn"), DeleteSecrets: list("a"), NotReady: problem.NotGranted, Unhealthy: problem.NotGranted},
		},
	})
}

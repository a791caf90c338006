package plan

import (
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestWhichAddressesAreWaitedFor(t *testing.T) {
	here := database("here").Connection
	dropped := func(w *world) { w.Recorded[0].View = coder.View{Problem: here.NotFound()} }
	retired := func(w *world) {
		w.Recorded[0].View = coder.View{Problem: down}
		w.RetiredAddresses = list(here.Address())
	}
	stays := func(w *world) { w.Configured.View = w.Recorded[0].View }
	movesByDump := func(w *world) {
		earlier := w.Recorded
		w.moveTo(testDeployment)
		w.Recorded = earlier
	}
	movesAndRetires := func(w *world) {
		movesByDump(w)
		w.Configured.DeploymentID = "another"
		w.Spec.Retire = true
	}
	type edits []func(*world)
	cases := map[string]struct {
		edits                edits
		confirmed, abandoned bool
	}{
		"DroppedAfterAMove":        {edits: edits{dropped, movesByDump}, confirmed: true},
		"DroppedAfterRetiring":     {edits: edits{dropped, movesAndRetires}, confirmed: true},
		"DroppedWhereCoderRuns":    {edits: edits{dropped, stays}},
		"DroppedWithTheConfigGone": {edits: edits{dropped, func(w *world) { w.Configured = EndpointView{View: coder.View{Problem: down}} }}},
		"RetiredAfterAMove":        {edits: edits{retired, movesByDump}, confirmed: true, abandoned: true},
		"RetiredAfterRetiring":     {edits: edits{retired, movesAndRetires}, confirmed: true, abandoned: true},
		"RetiredWhereCoderRuns":    {edits: edits{retired, stays}},
		"RetiredByTheGrantee":      {edits: edits{retired, movesByDump, func(w *world) { w.grantedBy(nil) }}},
		"RetiredByTheGrantor": {confirmed: true, abandoned: true, edits: edits{retired, movesByDump, func(w *world) {
			w.grantedBy(nil)
			w.RetiredByGrantor = map[string][]string{"grantor": w.RetiredAddresses}
		}}},
		"RetiredButAnswering":        {edits: edits{movesByDump, func(w *world) { w.RetiredAddresses = list(here.Address()) }}},
		"UnknownToAPoolerAfterAMove": {edits: edits{movesByDump, func(w *world) { w.Recorded[0].Problem = problem.New(problem.DatabaseNotFound, "says the pooler") }}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.Spec.RevokeAt = epoch
			for _, edit := range tc.edits {
				edit(w)
			}
			p := Decide(w.Facts)
			if confirmed, abandoned := p.Report.RevokedThrough.Equal(epoch), len(p.Abandoned) > 0; confirmed != tc.confirmed || abandoned != tc.abandoned {
				t.Errorf("revokeAt is confirmed: %t; a token is abandoned: %t", confirmed, abandoned)
			}
		})
	}
}

func TestADeletionWithoutARecordGoesByStatus(t *testing.T) {
	reported := Reported{IDs: list(id("a")), ExpiresAt: epoch.Add(lifetime)}
	cases := map[string]struct {
		edit               func(*world)
		pending, abandoned bool
	}{
		"Reachable":       {edit: func(*world) {}},
		"Down":            {edit: (*world).takeDown, pending: true},
		"DownButExpired":  {edit: func(w *world) { w.takeDown(); w.pass(lifetime) }},
		"ConfigGone":      {edit: func(w *world) { w.Configured = EndpointView{View: coder.View{Problem: down}} }, abandoned: true},
		"PointsElsewhere": {edit: func(w *world) { w.moveTo("another") }, abandoned: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			tc.edit(w)
			w.loseRecord()
			d := DecideDeletion(w.Facts, reported)
			if (d.Pending != nil) != tc.pending || (len(d.Abandoned) > 0) != tc.abandoned || tc.pending && (d.LiveTokens != 1 || !d.HasKeysToRevoke()) {
				t.Errorf("got %+v", d)
			}
		})
	}
}

func TestADeletionWithoutARecordWaitsForOtherKeys(t *testing.T) {
	tokenIsGone := func(w *world) { w.Configured.Rows = nil }
	cases := map[string]struct {
		edit             func(*world)
		waits, abandoned bool
	}{
		"AfterTheTokens":   {edit: tokenIsGone, waits: true},
		"NoneAreLeft":      {edit: func(w *world) { tokenIsGone(w); w.Configured.User.OtherKeys = 0 }},
		"ChangedInCoder":   {edit: func(w *world) { tokenIsGone(w); w.Configured.User.Roles = list("auditor") }, abandoned: true},
		"DownPastExpiry":   {edit: func(w *world) { w.takeDown(); w.pass(lifetime) }, waits: true},
		"ElsewhereExpired": {edit: func(w *world) { w.moveTo("another"); w.pass(lifetime) }, abandoned: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.Spec.RevokeOtherKeys = true
			w.Configured.User = &coder.Account{User: operator.User, CreatedByProvider: true, OtherKeys: 1}
			tc.edit(w)
			w.loseRecord()
			d := DecideDeletion(w.Facts, Reported{IDs: list(id("a")), ExpiresAt: epoch.Add(lifetime)})
			if d.HasKeysToRevoke() != tc.waits || (len(d.Abandoned) > 0) != tc.abandoned {
				t.Errorf("got %+v", d)
			}
			if d := DecideDeletion(w.Facts, Reported{}); d.HasKeysToRevoke() {
				t.Errorf("a resource with no trace of a token waits: %+v", d)
			}
		})
	}
}

func TestWhichAddressesADeletionWaitsFor(t *testing.T) {
	isDown := coder.View{Problem: down}
	cases := map[string]struct {
		// first is what the first address shows. The database has been copied from there.
		first             coder.View
		isConfiguredAgain bool
		waits, abandoned  bool
	}{
		"Earlier":                    {first: isDown, abandoned: true},
		"ConfiguredAgain":            {first: isDown, isConfiguredAgain: true, waits: true},
		"ConfiguredAgainButReplaced": {first: coder.View{Identity: coder.Identity{DeploymentID: "another"}}, isConfiguredAgain: true, abandoned: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld("a")
			w.moveTo(testDeployment)
			w.addRow("a", testUID, epoch)
			w.decide()
			w.Recorded[0].View = tc.first
			w.Recorded = append(w.Recorded, w.Configured)
			if tc.isConfiguredAgain {
				w.Configured = w.Recorded[0]
			}
			d := DecideDeletion(w.Facts, Reported{})
			if (d.Pending != nil) != tc.waits || (len(d.Abandoned) > 0) != tc.abandoned || len(d.Revocations) != 1 {
				t.Errorf("got %+v", d)
			}
		})
	}
}

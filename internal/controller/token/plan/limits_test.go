package plan

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A grant's maxDuration shortens new tokens, and their margin and overlap with them.

// limitedByAGrant has the spec ask for ten times the life that its grant allows, with a margin of half that life.
// The same share is a twentieth of the life, and a new token's margin a third.
func (w *world) limitedByAGrant() {
	w.Spec.Timings = coder.Timings{Duration: 10 * lifetime, RenewBefore: lifetime / 2, Overlap: lifetime / 2}
	w.Configured.Grantor = "grantor"
	w.grantedBy(coder.Grants{{Namespaces: []string{"team"}, MaxDuration: lifetime}})
}

// storedByARelease leaves out of the record what tells it from one of format 2.
func (w *world) storedByARelease() { w.Record.LastMint, w.Record.LastExpiry = time.Time{}, time.Time{} }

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

func TestTheUpgradeReplacesNoTokenUnderAGrantsLimit(t *testing.T) {
	runCases(t, map[string]planCase{
		"ANewToken": {
			"A third of its life is its margin.", "a",
			func(w *world) { w.limitedByAGrant(); w.pass(lifetime * 5 / 6) }, outcome{Mint: record.CauseRenewal},
		},
		"AStoredToken": {
			"The release would have kept it.", "a",
			func(w *world) { w.limitedByAGrant(); w.storedByARelease(); w.pass(lifetime * 5 / 6) }, outcome{},
		},
		"AStoredTokenLater": {
			"A third of what it had left is its margin.", "a",
			func(w *world) {
				w.limitedByAGrant()
				w.storedByARelease()
				w.pass(lifetime / 2)
				w.decide()
				w.pass(lifetime / 3)
			},
			outcome{Mint: record.CauseRenewal},
		},
		"AStoredTokenThatIsDue": {
			"The release would have renewed it too.", "a",
			func(w *world) { w.limitedByAGrant(); w.storedByARelease(); w.pass(lifetime * 19 / 20) }, outcome{Mint: record.CauseRenewal},
		},
	})
}

func TestWhichOverlapsAGrantsLimitShortens(t *testing.T) {
	// The overlap is fitted to a third of the life, and the spec asks for half.
	const between = lifetime * 2 / 5
	runCases(t, map[string]planCase{
		"ANewToken": {
			"Status reports the fitted overlap.", "a b",
			func(w *world) { w.limitedByAGrant(); w.pass(between) }, outcome{DeleteSecrets: list("a")},
		},
		"AStoredToken": {
			"Its readers were promised the spec's.", "a b",
			func(w *world) { w.limitedByAGrant(); w.storedByARelease(); w.pass(between) }, outcome{},
		},
		"ASecretsEarlierName": {
			"That Secret gets each new token, so no token's life limits it.", "a",
			func(w *world) { w.limitedByAGrant(); w.renamedAt(w.Now); w.pass(between) }, outcome{},
		},
	})
}

// Package plan holds the rules about what an OperatorToken wants: a token, its user and its
// Secrets. It does no I/O and has no clock: Decide turns Facts into a Plan.
//
//   - mint.go: when a token is minted, and what blocks a mint
//   - refusededit.go: how a token renews after an edit that Coder cannot meet
//   - publish.go: which Secrets are written and deleted
//   - report.go, measures.go: what status and the metrics say
//   - lastuse.go: when a replaced token counts as still in use
//
// Each has a type with only the facts that it needs. What is revoked, and when the user is changed, is up to
// package keys, whose verdict is part of the plan.
package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// Facts are everything that a plan rests on.
type Facts struct {
	keys.Facts
	Attempts

	// TemplateProblem says why some key of secretTemplate.data cannot be rendered, if so.
	TemplateProblem *problem.Problem
}

// Attempts are what is known from trying, or from asking whether something would work.
type Attempts struct {
	// AccessCheck is nil until the configured database has been asked whether it
	// knows the scopes, roles and organizations in the spec.
	AccessCheck *Check
	// RefusedUserChange is nil unless this reconcile has tried to change the user, and could not.
	RefusedUserChange *problem.Problem
	// FailedMint is nil unless the last mint failed.
	FailedMint *FailedMint
	// SecretCheck is nil until Kubernetes has been asked whether it would accept a
	// new token's Secret.
	SecretCheck *Check
}

// A Check is the answer to a question that is asked before a mint.
type Check struct {
	// Problem is nil if the mint can go ahead.
	Problem *problem.Problem
	// Removed has the scopes and the entries of the allow list that the token must go without.
	Removed []string
}

// A FailedMint is a mint that failed after its first write. That write wakes the
// resource, so the back-off of a failed reconcile would not delay the next try.
type FailedMint struct {
	Problem *problem.Problem
	// RetryAt is when the next mint may be tried.
	RetryAt time.Time
	// LostItsSecret is set if the row was inserted, and the Secret could not be written.
	LostItsSecret bool
}

// A Plan is what to do now. Each action rests on the facts alone, so any action
// may fail without making another one wrong. An action that must come after
// another is not in the plan until the facts show that the other is done.
type Plan struct {
	// Verdict has the record and the revocations. Its Wake is that of the whole plan.
	keys.Verdict

	// CheckSecret asks for Attempts.SecretCheck, and CheckAccess for Attempts.AccessCheck.
	CheckSecret bool
	CheckAccess bool
	// Access is what CheckAccess is to ask about. Home is the database to ask, and to mint in.
	Access coder.Access
	Home   coder.Connection

	ChangeUser *keys.UserChange
	Mint       *Mint
	// WriteTokenSecrets are token Secrets to create or repair.
	WriteTokenSecrets []keys.TokenSecret
	// Published are the changes to the published Secrets.
	Published naming.Changes
	// ExternalName is what the resource's external name should be.
	ExternalName string

	Report Report
}

// NeedsDatabase reports whether the plan is on its way to a write in a database.
func (p Plan) NeedsDatabase() bool {
	return p.CheckAccess || p.ChangeUser != nil || p.Mint != nil || p.AwaitsCopies || len(p.DeleteTokenSecrets) > 0 || p.ChangesDatabase()
}

// Decide returns what to do about a resource. One that is not attended mints and publishes nothing.
func Decide(f Facts) Plan {
	verdict, tokens := keys.Judge(f.Facts)
	spec := f.Spec
	spec.MaxDuration, spec.UpgradedAt = tokens.Home.MaxDuration, tokens.UpgradedAt
	restore := restoreWait{tokens: tokens, externalName: spec.ExternalName, deadline: spec.CreatedAt.Add(RestoreWait), now: f.Now}

	minter := minter{tokens: tokens, spec: spec, now: f.Now, home: tokens.Home, record: verdict.Record, published: f.Published, attempts: f.Attempts, restore: restore}
	minter, refusal := minter.withoutRefusedEdit()
	f.RefusedEdit = problem.Join(f.RefusedEdit, refusal)
	publisher := publisher{tokens: tokens, spec: spec, now: f.Now, published: f.Published, restore: restore}

	p := Plan{Verdict: verdict, ExternalName: spec.ExternalName, Home: tokens.Home.Connection}
	if f.Standing == keys.Attended {
		publisher.plan(&p)
		if !spec.Retire && f.RefusedUserChange == nil {
			p.ChangeUser = tokens.UserChange(verdict.Record)
		}
		minter.plan(&p)
	}
	// What would block a mint is reported in any standing.
	reporter := reporter{facts: f, tokens: tokens, verdict: verdict, minter: minter}
	p.Wake = keys.FirstAfter(f.Now, slices.Concat([]time.Time{verdict.Wake}, minter.times(), reporter.times(), f.Published.OverlapEnds(spec.Overlap))...)
	p.Report = reporter.report()
	return p
}

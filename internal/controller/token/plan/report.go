package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A Report says how things stand before the plan is carried out.
type Report struct {
	// NotReady is nil if the published Secret matches a live row of the intended database.
	NotReady *problem.Problem
	// Unhealthy is nil if nothing blocks a mint, or the writing of a Secret.
	Unhealthy *problem.Problem
	// Connecting is set while the first answer about the configured database is awaited.
	Connecting bool

	// Timings are those of the next token.
	Timings        coder.Timings
	DeploymentID   string
	Current        *Current
	Retiring       []Retiring
	RevokedThrough time.Time

	Measures Measures
}

// A Description is what is said of any token.
type Description struct {
	ID string
	// State is empty for a token that the resource only observes.
	State     keys.State
	CreatedAt time.Time
	ExpiresAt time.Time
	// LastUsedAt is zero if no database that can be read shows a use.
	LastUsedAt time.Time
	HeldBy     []string
	// Row is nil while the database cannot be read.
	Row *coder.Row
}

// Current describes the current token.
type Current struct {
	Description

	// RenewsAt is zero if the token will not be renewed.
	RenewsAt time.Time
}

// Retiring describes a token that is on its way out, and may still be valid.
type Retiring struct {
	Description

	// RevokeAfter is zero until the token's overlap has begun.
	RevokeAfter time.Time
	// FailsAt is zero unless the token is still in use, and then says when it stops working.
	FailsAt time.Time
}

// A reporter sums up. It is the one part of the plan that sees everything, and it changes nothing.
type reporter struct {
	facts   Facts
	tokens  *keys.Inventory
	verdict keys.Verdict
	minter  minter
}

func (r reporter) report() Report {
	return Report{
		Timings:        r.minter.spec.ForNewTokens(),
		NotReady:       r.whyNotReady(),
		Unhealthy:      r.whyUnhealthy(),
		Connecting:     r.tokens.ConfigProblem.Has(problem.Connecting),
		DeploymentID:   r.verdict.Record.DeploymentID,
		Current:        r.reportCurrent(),
		Retiring:       r.reportRetiring(),
		RevokedThrough: r.verdict.Record.RevokedThrough,
		Measures:       r.measure(),
	}
}

func (r reporter) describe(t *keys.Token) Description {
	d := Description{ID: t.ID, State: r.tokens.StateOf(t), CreatedAt: t.CreatedAt, ExpiresAt: t.Expiry(), LastUsedAt: t.LastUsedAt(), Row: t.Row}
	if t != r.tokens.Current {
		// It may be only in a database that the config has left.
		d.Row = r.tokens.LatestRowOf(t)
	}
	if t.Due == "" {
		d.HeldBy = t.HeldBy
	}
	return d
}

func (r reporter) reportCurrent() *Current {
	t := r.tokens.Current
	if t == nil || t.Due != "" {
		return nil
	}
	// Published Secrets normally have the current token, so leave them out of heldBy.
	isPublishedCopy := func(holder string) bool {
		return slices.ContainsFunc(r.facts.Copies, func(c keys.Copy) bool { return c.Follows && c.HolderName() == holder })
	}
	current := &Current{Description: r.describe(t)}
	current.HeldBy = slices.DeleteFunc(slices.Clone(t.HeldBy), isPublishedCopy)
	if !r.facts.Spec.Retire {
		current.RenewsAt = r.minter.replacementTime(t)
	}
	return current
}

func (r reporter) reportRetiring() []Retiring {
	var retiring []Retiring
	for _, t := range r.tokens.Tokens {
		isReplaced := t.Delivered && (t != r.tokens.Current || r.facts.Spec.Retire)
		if !t.MayExist() || t.Due == "" && !isReplaced {
			continue
		}
		described := Retiring{Description: r.describe(t), RevokeAfter: t.OverlapEnd}
		if r.periodStillInUse(t).includes(r.facts.Now) {
			described.FailsAt = endOf(t)
		}
		retiring = append(retiring, described)
	}
	return retiring
}

func (r reporter) whyNotReady() *problem.Problem {
	switch t := r.tokens.Current; {
	case r.facts.Spec.Retire:
		return problem.New(problem.Retiring, "this resource mints no more, and revokes its last token when the overlap has passed and nothing holds it")
	case r.tokens.ConfigProblem != nil:
		return r.tokens.ConfigProblem
	case (t == nil || t.Row == nil) && r.facts.Standing != keys.Attended:
		return problem.New(problem.Paused, "the resource has no valid token, and mints none while it is paused or only observes")
	case t == nil, t.Row == nil:
		return cmp.Or(r.minter.whyMintIsBlocked(), problem.New(problem.Creating, "a token is being minted"))
	case t.Row.User == nil:
		return problem.New(problem.UserConflict, "the user of token %s has been deleted", t.ID)
	case t.Row.User.Suspended:
		return t.Row.User.CheckMintable(t.User)
	case r.facts.Published.Conflict:
		return r.facts.Published.CheckConflict()
	case r.facts.Published.WantedName != "" && !r.wantedSecretHasLiveToken():
		return problem.New(problem.Creating, "token %s is being published", t.ID)
	}
	return nil
}

// wantedSecretHasLiveToken accepts a token from before the current one too.
// Readers lose nothing if the switch to the current token is late.
func (r reporter) wantedSecretHasLiveToken() bool {
	secret := r.facts.Published.Wanted()
	if secret == nil {
		return false
	}
	t := r.tokens.Token(secret.Key.ID())
	return t != nil && t.Owed == "" && t.Row != nil && t.Hash == secret.Key.Hash()
}

// whyUnhealthy leaves out the keys that are pending, which the verdict has.
func (r reporter) whyUnhealthy() *problem.Problem {
	if r.facts.Spec.Retire {
		return r.whyRetirementIsBlocked()
	}
	// A mismatch is how a move begins, and must not hide that the token cannot renew meanwhile.
	ofConfig, blocked := r.tokens.ConfigProblem, r.minter.whyMintIsBlocked()
	return problem.Join(ofConfig.Unless(problem.DeploymentMismatch), r.facts.RefusedUserChange, blocked.Unless(problem.Connecting), r.facts.RefusedEdit, ofConfig,
		r.facts.Published.CheckConflict(), r.minter.checkRemoved(), r.facts.TemplateProblem, r.minter.checkTimings())
}

// whyRetirementIsBlocked ignores the configured database. After a move it belongs
// to another Coder deployment, and that is as it should be.
func (r reporter) whyRetirementIsBlocked() *problem.Problem {
	if len(r.tokens.UnmatchedSecrets) > 0 && !r.tokens.KnowsAllTokens() {
		return problem.New(problem.RevocationPending,
			"the revocation record is lost, so there is no connection to Coder deployment %s; revoke the tokens there by hand, and delete this resource", r.tokens.DeploymentID)
	}
	return r.tokens.ActiveProblem()
}

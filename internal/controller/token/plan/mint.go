package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// MaxLiveTokens is the most tokens that one resource may have alive at once.
const MaxLiveTokens = 32

// Rate limit: a burst of 10 mints, then one every 5 seconds.
const (
	MintBurst    = 10
	MintInterval = 5 * time.Second
)

// A Mint asks for a new token in the configured database. It has three steps, in
// this order: save the record, insert the row, and write the token's Secret. A
// crash between them leaves at most a row that the record knows of, and whose
// value nobody has.
type Mint struct {
	Cause Cause

	access coder.Access
	record record.Record
	token  record.TokenEntry
}

// MintSteps has what each step of a mint writes.
type MintSteps struct {
	Record record.Record
	Row    coder.NewRow
	Secret TokenSecret
}

// Steps returns the steps that make key the new token. The caller generates the
// key, so that the plan depends on the facts alone.
func (m *Mint) Steps(key coder.Key) MintSteps {
	t := m.token
	t.ID = key.ID()
	t.Hash = key.Hash()
	r := m.record
	r.Tokens = append(slices.Clone(r.Tokens), t)
	return MintSteps{
		Record: r,
		Row:    coder.NewRow{Access: m.access, Owner: r.UID, ID: t.ID, Hash: t.Hash, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt},
		Secret: TokenSecret{Key: key, DeploymentID: r.DeploymentID, IssuedAt: t.IssuedAt},
	}
}

// whyMint says why a new token is needed, or returns "" if the current one will
// do. Editing a published Secret is not among the causes, nor is losing status.
func (s *state) whyMint() Cause {
	t := s.newestDelivered
	switch {
	case t == nil:
		return CauseInitial
	case t.deadCause != "":
		return t.deadCause
	case s.current == nil, t.secret == nil, t.secret.Terminating, t.secret.Key != *t.key:
		return CauseSecretDeleted
	case s.configProblem != nil:
		// The remaining causes need the token's row, and nothing could be minted anyway.
		return ""
	case t.row == nil:
		// The config now points to a copy of the database from before this token.
		return CauseLost
	case !s.hasAccessOfSpec(t.row):
		return CauseSpecChanged
	case t.isCoveredBy(s.Spec.RotateAt) && s.isDue(s.Spec.RotateAt):
		return CauseRotateAt
	case s.reached(s.renewalTime(t)):
		return CauseRenewal
	}
	return ""
}

func (s *state) hasAccessOfSpec(row *coder.Row) bool {
	sameSet := func(a, b []string) bool { return slices.Equal(coder.SortedSet(a), coder.SortedSet(b)) }
	return row.User.IsProviderUser(s.Spec.User.Name) && sameSet(row.Scopes, s.Spec.Scopes) && sameSet(row.AllowList, s.Spec.AllowList)
}

func (s *state) renewalTime(t *token) time.Time {
	return s.Spec.RenewalTime(t.ID, t.CreatedAt, t.expiry())
}

// replacementTime is the renewal time, or an earlier rotateAt or revokeAt.
func (s *state) replacementTime(t *token) time.Time {
	at := s.renewalTime(t)
	for _, second := range []time.Time{s.Spec.RotateAt, s.Spec.RevokeAt} {
		if t.isCoveredBy(second) {
			at = earlier(at, second)
		}
	}
	return at
}

// needsMint reports whether minting is the way to a current token now.
func (s *state) needsMint() bool {
	return !s.Spec.Retire && s.whyMint() != "" && s.recoverableToken() == nil
}

func (s *state) planMint(p *Plan) {
	if !s.needsMint() || s.whyMintIsBlocked() != nil {
		return
	}
	// A quota or a policy that refused the last token's Secret may do so for days. Ask
	// with a dry run, so that no token is minted only to be revoked.
	if s.FailedMint != nil && s.FailedMint.LostItsSecret && s.SecretCheck == nil {
		p.CheckSecret = true
		return
	}
	// Ask the database about the spec before the record is saved, so that a spec
	// that cannot be met changes nothing.
	access := s.Spec.Access
	access.User = s.userToMintFor()
	if s.AccessCheck == nil {
		p.CheckAccess = true
		p.Access = access
		return
	}

	cause := s.whyMint()
	next := p.Record
	next.User = access.User
	next.RateLimitResetsAt = s.rateLimitAfterMint(cause)
	p.Mint = &Mint{Cause: cause, access: access, record: next, token: s.newToken()}
}

func (s *state) newToken() record.TokenEntry {
	// PostgreSQL keeps whole microseconds.
	now := s.Now.Truncate(time.Microsecond)
	t := record.TokenEntry{
		User:      s.userToMintFor(),
		IssuedAt:  now,
		CreatedAt: now,
		ExpiresAt: now.Add(s.Spec.ForNewTokens().Duration).Truncate(time.Microsecond),
		Addresses: []string{s.activeEndpoint().address},
		Grantors:  withGrantor(nil, s.Configured.Grantor),
	}
	// The clock may have gone back. The new token must still sort last.
	if n := len(s.tokens); n > 0 {
		t.IssuedAt = later(now, s.tokens[n-1].IssuedAt.Add(time.Microsecond))
	}
	return t
}

// whyMintIsBlocked says what blocks a mint, or returns nil. A problem with the
// database or the user is returned even when no mint is needed yet, because it
// will block the renewal.
func (s *state) whyMintIsBlocked() *problem.Problem {
	db := s.Configured
	if p := cmp.Or(s.configProblem, db.CheckPrivileges(), db.CheckWritable(db.Connection), db.User.CheckMintable(s.userToMintFor())); p != nil {
		return p
	}
	switch {
	case !s.needsMint():
		return nil
	case s.Published.Conflict && len(s.Published.Existing) == 0:
		// If a Secret is published under an earlier name, its readers still need renewals.
		return s.Published.CheckConflict()
	case s.FailedMint != nil && !s.reached(s.FailedMint.RetryAt):
		return s.FailedMint.Problem
	case s.SecretCheck != nil && s.SecretCheck.Problem != nil:
		return s.SecretCheck.Problem
	case s.AccessCheck != nil && s.AccessCheck.Problem != nil:
		return s.AccessCheck.Problem
	case s.awaitsRestoredSecret():
		return problem.New(problem.AwaitingSecret, "waiting until %s for a Secret with token %s, in case this resource is being restored",
			s.restoreDeadline().UTC().Format(time.RFC3339), s.Spec.ExternalName)
	case len(s.tokensWhere(func(t *token) bool { return t.row != nil && t.deadCause == "" })) >= MaxLiveTokens:
		return cmp.Or(s.checkTimings(),
			problem.New(problem.MintLimited, "%d tokens are live, which is the limit; release their holds, shorten overlap, or set revokeAt", MaxLiveTokens))
	case !s.reached(s.mintAllowedAt(s.whyMint())):
		return cmp.Or(s.checkTimings(),
			problem.New(problem.MintLimited, "too many tokens were minted in the last minute, so the next mint waits a few seconds; see the events for their causes"))
	}
	return nil
}

// checkTimings returns a problem if the timings make the resource renew all the time:
// before a twentieth of a token's life has passed, or faster than the rate limit allows.
// An overlap is no longer than a life, so other timings never reach MaxLiveTokens.
func (s *state) checkTimings() *problem.Problem {
	timings := s.Spec.ForNewTokens()
	period := timings.Duration - timings.RenewBefore
	if period >= max(timings.Duration/20, MintInterval) {
		return nil
	}
	return problem.New(problem.RenewsTooOften, "a token lives for %s, and renewBefore has it replaced every %s; lower renewBefore, which counts back from the expiry",
		timings.Duration, period)
}

// The record has the time at which the rate limit allows a full burst again. Each
// mint moves that time on, and must wait if it would move it more than a burst ahead.
const burstWindow = MintBurst * MintInterval

func (s *state) mintAllowedAt(cause Cause) time.Time {
	return s.rateLimitAfterMint(cause).Add(-burstWindow)
}

func (s *state) rateLimitAfterMint(cause Cause) time.Time {
	cost := MintInterval
	if cause == CauseLost || cause == CauseSecretDeleted {
		// Someone else is deleting tokens, and may never stop. Count these mints
		// double, so that the limit slows the loop sooner.
		cost *= 2
	}
	resetsAt := s.Record.RateLimitResetsAt
	// No mint can have put the time this far ahead, so the clock has gone back.
	clockWentBack := resetsAt.Sub(s.Now) >= 2*burstWindow
	if clockWentBack || s.reached(resetsAt) {
		return s.Now.Add(cost)
	}
	return resetsAt.Add(cost)
}

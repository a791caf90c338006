package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// MaxLiveTokens is the most tokens that one resource may have alive at once.
const MaxLiveTokens = 32

// Rate limit: a burst of 10 mints, then one every 5 seconds.
const (
	MintBurst    = 10
	MintInterval = 5 * time.Second
)

// A Mint asks for a new token. It has three steps, in
// this order: save the record, insert the row, and write the token's Secret. A
// crash between them leaves at most a row that the record knows of, and whose
// value nobody has.
type Mint struct {
	Cause record.Cause

	access coder.Access
	record record.Record
	token  record.TokenEntry
}

// MintSteps has what each step of a mint writes.
type MintSteps struct {
	Record record.Record
	Row    coder.NewRow
	Secret keys.TokenSecret
}

// Steps returns the steps that make key the new token. The caller generates the
// key, so that the plan depends on the facts alone.
func (mint *Mint) Steps(key coder.Key) MintSteps {
	t := mint.token
	t.ID = key.ID()
	t.Hash = key.Hash()
	r := mint.record
	r.Tokens = append(slices.Clone(r.Tokens), t)
	r = keys.WithTimesOf(r.WithGrantedUserOf(t), t)
	return MintSteps{
		Record: r,
		Row:    coder.NewRow{Access: mint.access, Owner: r.UID, ID: t.ID, Hash: t.Hash, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt},
		Secret: keys.TokenSecret{Key: key, DeploymentID: r.DeploymentID, IssuedAt: t.IssuedAt},
	}
}

// A minter decides when a token is minted.
type minter struct {
	tokens *keys.Inventory
	spec   keys.Spec
	now    time.Time
	home   keys.Home
	// record is as it should be before the mint.
	record    record.Record
	published naming.Secrets
	attempts  Attempts
	restore   restoreWait
}

// reached reports whether a time has come. A rule that asks about a time must
// also list it in times, or nothing makes the provider decide again then.
func (m minter) reached(t time.Time) bool { return !t.After(m.now) }

// times returns those at which a rule may give another answer.
func (m minter) times() []time.Time {
	times := []time.Time{keys.EndOfSecond(m.spec.RotateAt)}
	if current := m.tokens.Current; current != nil {
		times = append(times, m.renewalTime(current))
	}
	if m.restore.isOn() {
		times = append(times, m.restore.deadline)
	}
	if cause := m.whyMint(); cause != "" {
		times = append(times, m.mintAllowedAt(cause))
	}
	if failed := m.attempts.FailedMint; failed != nil {
		times = append(times, failed.RetryAt)
	}
	return times
}

// whyMint says why a new token is needed, or returns "" if the current one will
// do. Editing a published Secret is not among the causes, nor is losing status.
func (m minter) whyMint() record.Cause {
	t := m.tokens.NewestDelivered
	switch {
	case t == nil:
		return record.CauseInitial
	case t.Owed != "":
		return t.Owed
	case m.tokens.Current == nil, t.Secret == nil, t.Secret.Terminating, t.Secret.Key != *t.Key:
		return record.CauseSecretDeleted
	case m.home.Unusable != nil:
		// The remaining causes need the token's row, and nothing could be minted anyway.
		return ""
	case t.Row == nil:
		// The config now points to a copy of the database from before this token.
		return record.CauseLost
	case m.home.MayBeLeft && !m.reached(m.renewalTime(t)):
		return ""
	case !m.hasAccessOfSpec(t.Row):
		return record.CauseSpecChanged
	case t.IsCoveredBy(m.spec.RotateAt) && m.reached(keys.EndOfSecond(m.spec.RotateAt)):
		return record.CauseRotateAt
	case m.reached(m.renewalTime(t)):
		return record.CauseRenewal
	}
	return ""
}

func (m minter) hasAccessOfSpec(row *coder.Row) bool {
	sameSet := func(a, b []string) bool { return slices.Equal(coder.SortedSet(a), coder.SortedSet(b)) }
	possible := m.home.Access().Without(m.removedFrom(row))
	return row.User.IsProviderUser(possible.User.Name) && sameSet(row.Scopes, possible.Scopes) && sameSet(row.AllowList, possible.AllowList)
}

// removedFrom returns what the resource's tokens have had, and a row lacks. Coder has removed that.
// Each renewal asks for it again.
func (m minter) removedFrom(row *coder.Row) []string {
	return slices.DeleteFunc(m.home.Access().MissingFrom(row), func(entry string) bool { return !slices.Contains(m.home.Proven, entry) })
}

// checkRemoved returns a problem if the current token is narrower than the spec.
func (m minter) checkRemoved() *problem.Problem {
	t := m.tokens.Current
	if t == nil || t.Row == nil {
		return nil
	}
	removed := m.removedFrom(t.Row)
	if len(removed) == 0 {
		return nil
	}
	return problem.New(problem.UnknownScope,
		"the token has lost %s, and renews without that while Coder does not know it; take it out of scopes or allowList, or set rotateAt if Coder has it again",
		strings.Join(removed, ", "))
}

func (m minter) renewalTime(t *keys.Token) time.Time {
	at := m.spec.RenewalTime(t.ID, t.CreatedAt, t.Expiry())
	if m.home.MayBeLeft {
		// This token works in both databases, and the next one may be of no use. So it serves for as long as it can.
		return t.Expiry().Add(-t.Expiry().Sub(at) / 4)
	}
	return at
}

// replacementTime is the renewal time, or an earlier rotateAt or revokeAt.
func (m minter) replacementTime(t *keys.Token) time.Time {
	at := m.renewalTime(t)
	for _, second := range []time.Time{m.spec.RotateAt, m.spec.RevokeAt} {
		if t.IsCoveredBy(second) {
			at = earlier(at, second)
		}
	}
	return at
}

// needsMint reports whether minting is the way to a current token now.
func (m minter) needsMint() bool {
	return !m.spec.Retire && m.whyMint() != "" && m.tokens.RecoverableToken() == nil
}

func (m minter) plan(p *Plan) {
	if !m.needsMint() || m.whyMintIsBlocked() != nil {
		return
	}
	// A quota or a policy that refused the last token's Secret may do so for days. Ask
	// with a dry run, so that no token is minted only to be revoked.
	if m.attempts.FailedMint != nil && m.attempts.FailedMint.LostItsSecret && m.attempts.SecretCheck == nil {
		p.CheckSecret = true
		return
	}
	// Ask the database about the spec before the record is saved, so that a spec
	// that cannot be met changes nothing.
	access := m.home.Access()
	if m.attempts.AccessCheck == nil {
		p.CheckAccess = true
		p.Access = access
		return
	}

	cause := m.whyMint()
	next := m.record
	next.User, next.Scopes, next.AllowList = access.User, access.Scopes, access.AllowList
	next.RateLimitResetsAt = m.rateLimitAfterMint(cause)
	p.Mint = &Mint{Cause: cause, access: access.Without(m.attempts.AccessCheck.Removed), record: next, token: m.newToken()}
}

func (m minter) newToken() record.TokenEntry {
	// PostgreSQL keeps whole microseconds.
	now := m.now.Truncate(time.Microsecond)
	t := record.TokenEntry{
		User:      m.home.MintFor,
		IssuedAt:  now,
		CreatedAt: now,
		ExpiresAt: now.Add(m.spec.ForNewTokens().Duration).Truncate(time.Microsecond),
		Addresses: []string{m.home.Address()},
		Grantors:  keys.WithGrantor(nil, m.home.Grantor),
	}
	// The clock may have gone back. The new token must still sort last.
	if all := m.tokens.Tokens; len(all) > 0 {
		t.IssuedAt = keys.Later(now, all[len(all)-1].IssuedAt.Add(time.Microsecond))
	}
	return t
}

// awaitsRestoredSecret reports whether a Secret may yet come that would let the
// resource adopt the token in its external name.
func (m minter) awaitsRestoredSecret() bool {
	row := m.home.Row(m.spec.ExternalName)
	return m.restore.isOn() && row != nil && m.tokens.IsAdoptable(row)
}

// whyMintIsBlocked says what blocks a mint, or returns nil. A problem with the
// database or the user is returned even when no mint is needed yet, because it
// will block the renewal.
func (m minter) whyMintIsBlocked() *problem.Problem {
	if p := m.home.CheckMintable(); p != nil {
		return p
	}
	switch {
	case !m.needsMint():
		return nil
	case m.published.Conflict && len(m.published.Existing) == 0 && m.tokens.NewestDelivered == nil:
		// A token that exists may have readers, under an earlier name or through a TokenPublication.
		return m.published.CheckConflict()
	case m.attempts.FailedMint != nil && !m.reached(m.attempts.FailedMint.RetryAt):
		return m.attempts.FailedMint.Problem
	case m.attempts.SecretCheck != nil && m.attempts.SecretCheck.Problem != nil:
		return m.attempts.SecretCheck.Problem
	case m.attempts.AccessCheck != nil && m.attempts.AccessCheck.Problem != nil:
		return m.attempts.AccessCheck.Problem
	case m.awaitsRestoredSecret():
		return problem.New(problem.AwaitingSecret, "waiting until %s for a Secret with token %s, in case this resource is being restored",
			m.restore.deadline.UTC().Format(time.RFC3339), m.spec.ExternalName)
	case len(m.tokens.TokensWhere(func(t *keys.Token) bool { return t.Row != nil && t.Owed == "" })) >= MaxLiveTokens:
		return cmp.Or(m.checkTimings(),
			problem.New(problem.MintLimited, "%d tokens are live, which is the limit; release their holds, shorten overlap, or set revokeAt", MaxLiveTokens))
	case !m.reached(m.mintAllowedAt(m.whyMint())):
		return cmp.Or(m.checkTimings(),
			problem.New(problem.MintLimited, "too many tokens were minted in the last minute, so the next mint waits a few seconds; see the events for their causes"))
	}
	return nil
}

// checkTimings returns a problem if the timings make the resource renew all the time:
// before a twentieth of a token's life has passed, or faster than the rate limit allows.
// An overlap is no longer than a life, so other timings never reach MaxLiveTokens.
func (m minter) checkTimings() *problem.Problem {
	timings := m.spec.ForNewTokens()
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

func (m minter) mintAllowedAt(cause record.Cause) time.Time {
	return m.rateLimitAfterMint(cause).Add(-burstWindow)
}

func (m minter) rateLimitAfterMint(cause record.Cause) time.Time {
	cost := MintInterval
	if cause == record.CauseLost || cause == record.CauseSecretDeleted {
		// Someone else is deleting tokens, and may never stop. Count these mints
		// double, so that the limit slows the loop sooner.
		cost *= 2
	}
	resetsAt := m.record.RateLimitResetsAt
	// No mint can have put the time this far ahead, so the clock has gone back.
	clockWentBack := resetsAt.Sub(m.now) >= 2*burstWindow
	if clockWentBack || m.reached(resetsAt) {
		return m.now.Add(cost)
	}
	return resetsAt.Add(cost)
}

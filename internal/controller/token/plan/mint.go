package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The limits on minting. Each mint costs MintCost of waiting, of which up to
// MintCredit may be owed. Healing costs double, because someone else sets its pace.
const (
	MaxLiveTokens = 32
	MintCost      = 5 * time.Second
	MintCredit    = 10 * MintCost
)

// A Mint asks for a new token in the configured database.
type Mint struct {
	Cause Cause

	token record.Token
	debt  time.Time
}

// Enter returns the token that key becomes, and the record to save before its
// row is inserted.
func (m *Mint) Enter(r record.Record, key apikey.Key) (record.Token, record.Record) {
	t := m.token
	t.ID, t.Hash = key.ID(), key.Hash()
	r.Tokens, r.MintDebt = append(slices.Clone(r.Tokens), t), m.debt
	return t, r
}

// whyMint says why a new token is needed, or "" if the current one will do. No
// edit of a published Secret, and no loss of status, is among the causes.
func (s *state) whyMint() Cause {
	h := s.head
	switch {
	case h == nil:
		return CauseInitial
	case h.dead != "":
		return h.dead
	case s.current == nil, h.secret == nil, h.secret.Terminating, h.secret.Key != *h.key:
		return CauseSecretDeleted
	case s.unusable != nil:
		// Nothing more can be known, and nothing could be minted.
		return ""
	case h.row == nil:
		// The database is a copy from before the token.
		return CauseLost
	case !h.row.User.Is(s.Spec.User.Name), !sameSet(h.row.Scopes, s.Spec.Scopes), !sameSet(h.row.AllowList, s.Spec.AllowList):
		return CauseSpecChanged
	case h.createdUpTo(s.Spec.RotateAt) && s.secondIsOver(s.Spec.RotateAt):
		return CauseRotateAt
	case s.reached(s.renewal(h)):
		return CauseRenewal
	}
	return ""
}

// obstacle says what would stop a mint, whether or not one is needed now.
func (s *state) obstacle() *problem.Problem {
	if s.unusable != nil {
		return s.unusable
	}
	if p := s.Configured.Unprivileged(); p != nil {
		return p
	}
	return s.Configured.User.Refuses(s.Spec.User)
}

func (s *state) planMint(p *Plan) {
	cause := s.whyMint()
	// What shows that a token was delivered can be deleted. The record takes over
	// before the token's overlap depends on it.
	for _, t := range s.tokens {
		if t != s.current || cause != "" || s.Spec.Retire {
			t.Delivered = s.delivered(t)
		}
	}
	if cause == "" || s.Spec.Retire {
		return
	}
	if t, ok := s.recoverable(); ok {
		p.WriteTokens = append(p.WriteTokens, t)
		return
	}

	debt := s.debtAfter(cause)
	if s.blocked = s.whyNot(debt); s.blocked != nil {
		return
	}
	now := s.Now.Truncate(time.Microsecond)
	t := record.Token{User: s.Spec.User, IssuedAt: now, CreatedAt: now, ExpiresAt: now.Add(s.Spec.Duration).Truncate(time.Microsecond), At: []string{s.home().address}}
	if n := len(s.tokens); n > 0 && !now.After(s.tokens[n-1].IssuedAt) {
		t.IssuedAt = s.tokens[n-1].IssuedAt.Add(time.Microsecond)
	}
	p.Mint = &Mint{Cause: cause, token: t, debt: debt}
}

func (s *state) whyNot(debt time.Time) *problem.Problem {
	live := 0
	for _, t := range s.tokens {
		if t.row != nil && t.dead == "" {
			live++
		}
	}
	switch obstacle := s.obstacle(); {
	case obstacle != nil:
		return obstacle
	case s.SecretConflict && len(s.Published) == 0:
		// Under an earlier name there would still be readers to serve.
		return secrets.Conflict(s.Spec.SecretName)
	case s.Refusal != nil:
		return s.Refusal
	case s.awaitsSecret():
		return problem.New(v1alpha1.ReasonAwaitingSecret, "waiting up to %s for a Secret with token %s, in case this resource is being restored", restoreWait, s.Spec.ExternalName)
	case live >= MaxLiveTokens:
		return problem.New(v1alpha1.ReasonMintLimited, "%d tokens are live, which is the limit; release their holds, shorten overlap, or set revokeAt", MaxLiveTokens)
	case !s.reached(debt.Add(-MintCredit)):
		return problem.New(v1alpha1.ReasonMintLimited, "too many tokens were minted in the last minute, so the next waits a few seconds; see the events for what causes them")
	}
	return nil
}

func (s *state) debtAfter(cause Cause) time.Time {
	cost := MintCost
	if cause == CauseLost || cause == CauseSecretDeleted {
		cost *= 2
	}
	// More than the credit can be owed only by a clock that has since gone back.
	if owed := s.Record.MintDebt.Sub(s.Now); owed > 0 && owed < 2*MintCredit {
		return s.Record.MintDebt.Add(cost)
	}
	return s.Now.Add(cost)
}

func (s *state) renewal(t *token) time.Time {
	return s.Spec.Renewal(t.ID, t.CreatedAt, t.expiry())
}

func (t *token) expiry() time.Time {
	if t.row != nil {
		return t.row.ExpiresAt
	}
	return t.ExpiresAt
}

func sameSet(a, b []string) bool { return slices.Equal(coder.Set(a), coder.Set(b)) }

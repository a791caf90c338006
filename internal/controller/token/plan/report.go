package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A Report says how things stand before the plan is carried out.
type Report struct {
	// NotReady is nil if the published Secret matches a live row of the intended database.
	NotReady *problem.Problem
	// Unhealthy is nil if nothing blocks a mint or a revocation.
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

// Current describes the current token.
type Current struct {
	ID        string
	CreatedAt time.Time
	ExpiresAt time.Time
	// RenewsAt is zero if the token will not be renewed.
	RenewsAt time.Time
	HeldBy   []string
	// Row is nil while the database cannot be read.
	Row *coder.Row
}

// Retiring describes a token that is on its way out, and may still be valid.
type Retiring struct {
	ID string
	// RevokeAfter is zero until the token's overlap has begun.
	RevokeAfter time.Time
	HeldBy      []string
}

func (s *state) report(next record.Record) Report {
	pending := s.tokensWhere(func(t *token) bool { return t.revokeCause != "" && t.mayExist() })
	return Report{
		Timings:        s.Spec.ForNewTokens(),
		NotReady:       s.whyNotReady(),
		Unhealthy:      s.whyUnhealthy(pending),
		Connecting:     s.configProblem.Has(problem.Connecting),
		DeploymentID:   next.DeploymentID,
		Current:        s.reportCurrent(),
		Retiring:       s.reportRetiring(),
		RevokedThrough: next.RevokedThrough,
		Measures:       s.measure(pending),
	}
}

func (s *state) reportCurrent() *Current {
	t := s.current
	if t == nil || t.revokeCause != "" {
		return nil
	}
	// Published Secrets normally have the current token, so leave them out of heldBy.
	isPublishedCopy := func(holder string) bool {
		return slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.Follows && c.holderName() == holder })
	}
	current := &Current{ID: t.ID, CreatedAt: t.CreatedAt, ExpiresAt: t.expiry(), HeldBy: slices.DeleteFunc(slices.Clone(t.heldBy), isPublishedCopy), Row: t.row}
	if !s.Spec.Retire {
		current.RenewsAt = s.replacementTime(t)
	}
	return current
}

func (s *state) reportRetiring() []Retiring {
	var retiring []Retiring
	for _, t := range s.tokens {
		switch {
		case !t.mayExist():
		case t.revokeCause != "":
			retiring = append(retiring, Retiring{ID: t.ID, RevokeAfter: s.overlapEnd(t)})
		case t == s.current && !s.Spec.Retire:
		case s.isDelivered(t):
			retiring = append(retiring, Retiring{ID: t.ID, RevokeAfter: s.overlapEnd(t), HeldBy: t.heldBy})
		}
	}
	return retiring
}

func (s *state) whyNotReady() *problem.Problem {
	switch t := s.current; {
	case s.Spec.Retire:
		return problem.New(problem.Retiring, "this resource mints no more, and revokes its last token when the overlap has passed and nothing holds it")
	case s.configProblem != nil:
		return s.configProblem
	case t == nil, t.row == nil:
		return cmp.Or(s.whyMintIsBlocked(), problem.New(problem.Creating, "a token is being minted"))
	case t.row.User == nil:
		return problem.New(problem.UserConflict, "the user of token %s has been deleted", t.ID)
	case t.row.User.Suspended:
		return t.row.User.CheckMintable(t.User)
	case s.Published.Conflict:
		return s.Published.CheckConflict()
	case s.Published.WantedName != "" && !s.wantedSecretHasLiveToken():
		return problem.New(problem.Creating, "token %s is being published", t.ID)
	}
	return nil
}

// wantedSecretHasLiveToken accepts a token from before the current one too.
// Readers lose nothing if the switch to the current token is late.
func (s *state) wantedSecretHasLiveToken() bool {
	secret := s.Published.Wanted()
	if secret == nil {
		return false
	}
	t := s.token(secret.Key.ID())
	return t != nil && t.deadCause == "" && t.row != nil && t.Hash == secret.Key.Hash()
}

func (s *state) whyUnhealthy(pending []*token) *problem.Problem {
	var revocationPending *problem.Problem
	for _, e := range s.endpoints {
		revocationPending = cmp.Or(revocationPending, s.whyRevocationIsPending(e, pending), s.whyOtherKeysArePending(e))
	}
	if s.Spec.Retire {
		return cmp.Or(revocationPending, s.whyRetirementIsBlocked())
	}
	return cmp.Or(s.RefusedUserChange, s.whyMintIsBlocked(), s.Published.CheckConflict(), revocationPending, s.TemplateProblem, s.checkTimings())
}

// whyRetirementIsBlocked ignores the configured database. After a move it belongs
// to another Coder deployment, and that is as it should be.
func (s *state) whyRetirementIsBlocked() *problem.Problem {
	if active := s.activeEndpoint(); active != nil {
		return active.unavailable
	}
	if len(s.unmatchedSecrets) > 0 && !s.knowsAllTokens() {
		return problem.New(problem.RevocationPending,
			"the revocation record is lost, so there is no connection to Coder deployment %s; revoke the tokens there by hand, and delete this resource", s.deploymentID)
	}
	return nil
}

// whyRevocationIsPending returns a problem if an endpoint is unavailable, and may
// have some of the tokens.
func (s *state) whyRevocationIsPending(e *endpoint, tokens []*token) *problem.Problem {
	stuck := tokensAt(e, tokens)
	if e.unavailable == nil || len(stuck) == 0 {
		return nil
	}
	var lastExpiry time.Time
	for _, t := range stuck {
		lastExpiry = later(lastExpiry, t.ExpiresAt)
	}
	p := cannotRevoke(idsOf(stuck), lastExpiry, e.unavailable)
	if s.Configured.Problem == nil && e.address != s.Configured.Address() {
		p.Message += fmt.Sprintf("; if that server is gone for good, add %q to database.retiredAddresses", e.address)
	}
	return p
}

func cannotRevoke(ids []string, lastExpiry time.Time, cause *problem.Problem) *problem.Problem {
	return problem.New(problem.RevocationPending, "cannot revoke token %s, and will keep trying until it expires at %s: %s",
		strings.Join(ids, ", "), lastExpiry.UTC().Format(time.RFC3339), cause.Message)
}

// tokensAt returns those of the tokens that may have a row at an endpoint.
func tokensAt(e *endpoint, tokens []*token) []*token {
	return slices.DeleteFunc(slices.Clone(tokens), func(t *token) bool { return !slices.Contains(t.Addresses, e.address) })
}

func idsOf(tokens []*token) []string {
	ids := make([]string, len(tokens))
	for i, t := range tokens {
		ids[i] = t.ID
	}
	return ids
}

package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A Report says how things stand before the plan is carried out.
type Report struct {
	// NotReady is nil if the published Secret matches a live row of the intended
	// database. Unhealthy is nil if nothing is in the way of a mint or a revocation.
	NotReady, Unhealthy *problem.Problem

	DeploymentID   string
	Current        *Current
	Retiring       []Retiring
	RevokedThrough time.Time
	// Pending counts the tokens that are due and not confirmed to be gone.
	Pending int
}

// Current describes the current token.
type Current struct {
	ID                             string
	CreatedAt, ExpiresAt, RenewsAt time.Time
	HeldBy                         []string
	// Row is nil while the database cannot be seen.
	Row *coder.Row
}

// Retiring describes a token that is not current and may still be valid.
type Retiring struct {
	ID string
	// RevokeAfter is zero until the token's overlap has begun.
	RevokeAfter time.Time
	HeldBy      []string
}

func (s *state) report() Report {
	r := Report{NotReady: s.whyNotReady(), DeploymentID: s.next.DeploymentID, RevokedThrough: s.next.RevokedThrough}
	var pending []*token
	for _, t := range s.tokens {
		if t == s.current && t.due == "" {
			r.Current = &Current{ID: t.ID, CreatedAt: t.CreatedAt, ExpiresAt: t.expiry(), HeldBy: s.withoutFollowers(t.heldBy), Row: t.row}
			if !s.Spec.Retire {
				r.Current.RenewsAt = s.renewal(t)
				continue
			}
		}
		switch {
		case !t.mayExist():
		case t.due != "":
			pending = append(pending, t)
			r.Retiring = append(r.Retiring, Retiring{ID: t.ID, RevokeAfter: s.overlapEnd(t)})
		case s.delivered(t):
			r.Retiring = append(r.Retiring, Retiring{ID: t.ID, RevokeAfter: s.overlapEnd(t), HeldBy: t.heldBy})
		}
	}
	r.Pending = len(pending)
	r.Unhealthy = s.whyUnhealthy(pending)
	return r
}

// withoutFollowers leaves out published Secrets. That they have the current token is no news.
func (s *state) withoutFollowers(heldBy []string) []string {
	return slices.DeleteFunc(slices.Clone(heldBy), func(holder string) bool {
		return slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.Follows && c.holder() == holder })
	})
}

func (s *state) whyNotReady() *problem.Problem {
	switch t := s.current; {
	case s.Spec.Retire:
		return problem.New(v1alpha1.ReasonRetiring, "this resource mints no more, and revokes its last token when the overlap has passed and nothing holds it")
	case s.unusable != nil:
		return s.unusable
	case t == nil, t.row == nil:
		return cmp.Or(s.blocked, problem.New(xpv2.ReasonCreating, "a token is being minted"))
	case t.row.User == nil:
		return problem.New(v1alpha1.ReasonUserConflict, "the user of token %s has been deleted", t.ID)
	case t.row.User.Suspended:
		return t.row.User.Refuses(t.User)
	case s.SecretConflict:
		return secrets.Conflict(s.Spec.SecretName)
	case !s.publishedAsWanted():
		return problem.New(xpv2.ReasonCreating, "token %s is being published", t.ID)
	}
	return nil
}

// publishedAsWanted also accepts the token before the current one, while that is
// live: readers lose nothing by a switch that is late.
func (s *state) publishedAsWanted() bool {
	return slices.ContainsFunc(s.Published, func(secret PublishedSecret) bool {
		t := s.token(secret.Key.ID())
		return secret.Name == s.Spec.SecretName && t != nil && t.dead == "" && t.row != nil && t.Hash == secret.Key.Hash()
	})
}

func (s *state) whyUnhealthy(pending []*token) *problem.Problem {
	revocation := s.whyPending(pending, s.places...)
	if s.Spec.Retire {
		if home := s.home(); home != nil {
			return cmp.Or(revocation, home.silent)
		}
		if len(s.strangers) > 0 {
			return problem.New(v1alpha1.ReasonRevocationPending, "the revocation record is lost, and with it the way to deployment %s; revoke the tokens there by hand and delete this resource", s.next.DeploymentID)
		}
		return nil
	}
	var conflict *problem.Problem
	if s.SecretConflict {
		conflict = secrets.Conflict(s.Spec.SecretName)
	}
	return cmp.Or(s.obstacle(), s.blocked, conflict, revocation)
}

// whyPending names the first of the places that is silent about some of the tokens.
func (s *state) whyPending(tokens []*token, places ...*place) *problem.Problem {
	for _, p := range places {
		var ids []string
		var last time.Time
		for _, t := range tokens {
			if p.silent != nil && slices.Contains(t.At, p.address) {
				ids, last = append(ids, t.ID), later(last, t.ExpiresAt)
			}
		}
		if len(ids) > 0 {
			return problem.New(v1alpha1.ReasonRevocationPending, "cannot revoke token %s, and will try until its expiry at %s: %s",
				strings.Join(ids, ", "), last.Format(time.RFC3339), p.silent.Message)
		}
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

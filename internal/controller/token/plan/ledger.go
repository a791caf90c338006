package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
)

// Grace is longer than a reconcile can last. Until it has passed, a mint may
// still be on its way from the record to the row, or from the row to the Secret.
const Grace = 25 * time.Second

// delivered reports whether anyone may have the token.
func (s *state) delivered(t *token) bool {
	return t.Delivered || t.ID == s.Spec.ExternalName || s.inSecret(t)
}

func (s *state) inSecret(t *token) bool {
	return t.secret != nil || t.key != nil || slices.ContainsFunc(s.Copies, func(c Copy) bool { return c.TokenID == t.ID })
}

func (s *state) inFlight(t *token) bool {
	return !t.Revoked && !t.Adopted && !s.delivered(t) && !s.reached(t.CreatedAt.Add(Grace))
}

// track brings up to date where a token may be, and whether it was seen to die.
func (s *state) track(t *token) {
	if home := s.home(); home != nil && home.silent == nil {
		wasHere := slices.Contains(t.At, home.address)
		switch {
		case t.row == nil:
			t.Revoked = t.Revoked || wasHere && !s.inFlight(t)
		case t.row.Hash != t.Hash, s.reached(t.row.ExpiresAt):
			t.Revoked = true
		}
		// Only home gains tokens. An earlier address that shows a new token is
		// the same database under another name, and need not be remembered for it.
		if t.row != nil && !wasHere {
			t.At = append(t.At, home.address)
		}
	}
	t.At = slices.DeleteFunc(t.At, func(address string) bool {
		p := find(s.places, func(p *place) bool { return p.address == address })
		if p == nil || p.silent != nil {
			return p == nil || s.reached(t.ExpiresAt)
		}
		return !slices.Contains(t.seen, p) && !s.inFlight(t)
	})
}

// mayExist reports whether some place has the token's row, or might have.
func (t *token) mayExist() bool { return len(t.At)+len(t.seen) > 0 }

func (s *state) nextRecord() record.Record {
	if !slices.ContainsFunc(s.tokens, func(t *token) bool { return t.mayExist() && t.createdUpTo(s.next.RevokeAt) }) && s.informed() {
		s.next.RevokedThrough = s.next.RevokeAt
	}
	r := s.next
	r.Tokens, r.Places = nil, nil
	for _, t := range s.tokens {
		// A restore can bring back a row that is gone. An adopted one would have
		// a stranger's name, and one that is still in a Secret would look wanted.
		if t.mayExist() || (t.Adopted || s.inSecret(t)) && !s.reached(t.ExpiresAt) {
			r.Tokens = append(r.Tokens, t.Token)
		}
	}
	for _, p := range s.places {
		if p == s.home() || slices.ContainsFunc(r.Tokens, func(t record.Token) bool { return slices.Contains(t.At, p.address) }) {
			r.Places = append(r.Places, p.Place)
		}
	}
	return r
}

// informed reports whether a token that is in neither the record nor the
// database can be taken not to exist.
func (s *state) informed() bool { return s.unusable == nil || len(s.Record.Places) > 0 }

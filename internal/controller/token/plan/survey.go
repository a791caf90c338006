package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A state is the facts sorted by token, and what has been decided so far.
type state struct {
	*Facts

	// next is the record to be, without its places and tokens.
	next record.Record
	// places has each address once. The last is home: the configured database if
	// that has the deployment, and otherwise the last one that had.
	places []*place
	// unusable says why the configured database is not the deployment's, if so.
	unusable *problem.Problem

	// tokens are oldest first. The head is the newest that anyone may have, and
	// it is current if it is alive and a Secret still has its value.
	tokens        []*token
	head, current *token
	// strangers are token Secrets that no row or record bears out.
	strangers []*TokenSecret

	// published is set once the wanted Secret has the current token.
	published bool
	// blocked says why a token that is needed is not minted.
	blocked *problem.Problem
	wake    time.Time
}

type place struct {
	*Database

	address string
	// silent says why the place cannot be taken to show the deployment's rows.
	silent *problem.Problem
}

type token struct {
	record.Token

	// row is the token's row at home, and seen are the places that show a row.
	row  *coder.Row
	seen []*place

	secret *TokenSecret
	// key is the token's value, if one of the resource's Secrets has it.
	key *apikey.Key

	// dead says why the token is of no more use, if it is not.
	dead Cause
	// due says why it is to be revoked now, if it is.
	due    Cause
	heldBy []string
}

func survey(f *Facts) *state {
	s := &state{Facts: f, next: f.Record}
	s.findPlaces()
	for _, t := range f.Record.Tokens {
		t.At = slices.Clone(t.At)
		s.tokens = append(s.tokens, &token{Token: t})
	}
	s.findRows()
	s.findSecrets()
	slices.SortStableFunc(s.tokens, func(a, b *token) int { return a.IssuedAt.Compare(b.IssuedAt) })

	if f.Spec.RevokeAt.After(s.next.RevokeAt) && s.secondIsOver(f.Spec.RevokeAt) {
		s.next.RevokeAt = f.Spec.RevokeAt
	}
	for _, t := range s.tokens {
		s.track(t)
		t.dead = s.whyDead(t)
		if s.delivered(t) {
			s.head = t
		}
	}
	// The published Secret only moves forward, so an older token never stands in.
	if h := s.head; h != nil && h.dead == "" && h.key != nil && h.ReplacedAt.IsZero() {
		s.current = h
	}
	return s
}

func (s *state) findPlaces() {
	s.next.DeploymentID = cmp.Or(s.Record.DeploymentID, s.Spec.DeploymentID)
	s.unusable = s.Configured.Check(s.next.DeploymentID)
	var configured *place
	if s.unusable == nil {
		s.next.DeploymentID = s.Configured.DeploymentID
		configured = &place{Database: &s.Configured, address: s.Configured.Address()}
	}
	for i := range s.Remembered {
		d := &s.Remembered[i]
		if address := d.Address(); configured == nil || address != configured.address {
			s.places = append(s.places, &place{Database: d, address: address, silent: d.Check(s.next.DeploymentID)})
		}
	}
	if configured != nil {
		s.places = append(s.places, configured)
	}
}

// Check says why the database cannot be taken for this deployment's, if so.
func (d *Database) Check(deploymentID string) *problem.Problem {
	if d.Problem != nil {
		return d.Problem
	}
	return d.Expect(deploymentID, d.Connection)
}

func (s *state) home() *place {
	if len(s.places) == 0 {
		return nil
	}
	return s.places[len(s.places)-1]
}

// findRows gives each row that the resource owns, or can adopt, to its token.
func (s *state) findRows() {
	for _, p := range s.places {
		if p.silent != nil {
			continue
		}
		for i := range p.Rows {
			row := &p.Rows[i]
			t, owned := s.token(row.ID), s.Record.Owns(*row)
			switch {
			case t == nil && (owned || p.Database == &s.Configured && s.adopts(row)):
				t = s.enter(row, p, !owned)
			case t == nil, !owned && t.Hash != row.Hash:
				continue
			}
			t.seen = append(t.seen, p)
			if p == s.home() {
				t.row = row
			}
			if row.ExpiresAt.After(t.ExpiresAt) {
				t.ExpiresAt = row.ExpiresAt
			}
		}
	}
}

// enter adds a token that the record does not have.
func (s *state) enter(row *coder.Row, p *place, adopted bool) *token {
	t := &token{Token: record.Token{
		ID: row.ID, Hash: row.Hash, User: s.Spec.User, Adopted: adopted,
		IssuedAt: row.CreatedAt, CreatedAt: row.CreatedAt, At: []string{p.address},
	}}
	if row.User != nil && !row.User.Is(s.Spec.User.Name) {
		t.User = row.User.User
	}
	if secret := s.tokenSecret(row.ID); secret != nil && secret.IssuedAt.After(t.IssuedAt) && secret.IssuedAt.Before(row.ExpiresAt) {
		t.IssuedAt = secret.IssuedAt
	}
	s.tokens = append(s.tokens, t)
	return t
}

func (s *state) findSecrets() {
	for i := range s.Tokens {
		secret := &s.Tokens[i]
		t := s.token(secret.Key.ID())
		if t == nil {
			s.strangers = append(s.strangers, secret)
			continue
		}
		t.secret = secret
		if secret.Key.Hash() == t.Hash {
			t.key = &secret.Key
		}
	}
	for i := range s.Published {
		key := &s.Published[i].Key
		if t := s.token(key.ID()); t != nil && key.Hash() == t.Hash {
			t.key = key
		}
	}
}

func (s *state) token(id string) *token {
	return find(s.tokens, func(t *token) bool { return t.ID == id })
}

func (s *state) tokenSecret(id string) *TokenSecret {
	if i := slices.IndexFunc(s.Tokens, func(t TokenSecret) bool { return t.Key.ID() == id }); i >= 0 {
		return &s.Tokens[i]
	}
	return nil
}

// reached reports whether a time has come. If not, the resource is woken then.
func (s *state) reached(t time.Time) bool {
	if !t.After(s.Now) {
		return true
	}
	if s.wake.IsZero() || t.Before(s.wake) {
		s.wake = t
	}
	return false
}

// A rotateAt or revokeAt names a second. Acting only when that is over keeps the
// successor, which is created later, out of its reach.
func (s *state) secondIsOver(t time.Time) bool { return !t.IsZero() && s.reached(t.Add(time.Second)) }

func (t *token) createdUpTo(second time.Time) bool {
	return !second.IsZero() && t.CreatedAt.Before(second.Add(time.Second))
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

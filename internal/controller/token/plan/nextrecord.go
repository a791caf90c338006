package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// addressesOf returns the addresses at which a token may still have a row.
func (s *state) addressesOf(t *token) []string {
	addresses := slices.Clone(t.Addresses)
	// Only the active endpoint is added. An earlier address that shows a new token
	// is the same database under another name, and need not be kept for it.
	if t.row != nil && !slices.Contains(addresses, s.activeEndpoint().address) {
		addresses = append(addresses, s.activeEndpoint().address)
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return s.isGoneFrom(address, t) })
}

// isGoneFrom reports whether nothing is left to do about a token at an address.
func (s *state) isGoneFrom(address string, t *token) bool {
	e := find(s.endpoints, func(e *endpoint) bool { return e.address == address })
	switch {
	case e == nil:
		return true
	case e.unavailable != nil:
		return s.reached(t.ExpiresAt)
	}
	return !slices.Contains(t.seenAt, e) && !s.isBeingMinted(t)
}

// rememberDeliveries notes in the record which tokens have been delivered.
//
// We infer "delivered" from Secrets, which users can delete. Save it in the
// record before replacing the token, or losing its Secret would revoke it with
// no overlap. A current token that is staying is left out, which saves a write.
func (s *state) rememberDeliveries() {
	currentIsStaying := s.whyMint() == "" && !s.Spec.Retire
	for _, t := range s.tokens {
		if t != s.current || !currentIsStaying {
			t.Delivered = s.isDelivered(t)
		}
	}
}

// nextRecord returns what the record should say now.
func (s *state) nextRecord() record.Record {
	r := record.Record{
		Resource:          s.Record.Resource,
		DeploymentID:      s.deploymentID,
		User:              s.user,
		RevokeAt:          s.revokeAt,
		RevokedThrough:    s.revokedThrough(),
		RetiredAt:         s.retiredAt,
		RateLimitResetsAt: s.Record.RateLimitResetsAt,
	}
	for _, t := range s.tokens {
		if s.mustRemember(t) {
			r.Tokens = append(r.Tokens, t.TokenEntry)
		}
	}
	for _, e := range s.endpoints {
		mayHaveToken := slices.ContainsFunc(r.Tokens, func(t record.TokenEntry) bool { return slices.Contains(t.Addresses, e.address) })
		if mayHaveToken || s.owesOtherKeys(e) || e == s.activeEndpoint() {
			stored := e.Endpoint
			stored.Connection = e.Connection.WithoutLargeBundle(e.Authority)
			r.Endpoints = append(r.Endpoints, stored)
		}
	}
	return r
}

// mustRemember reports whether a token stays in the record.
//
// A database restore can bring back a row that is gone. Usually the row's name
// shows that it is ours, and having no Secret shows that it is unwanted. But an
// adopted row has another resource's name, and a token that is still in a Secret
// would look wanted. Those two are remembered until they expire.
func (s *state) mustRemember(t *token) bool {
	return t.mayExist() || (t.Adopted || s.isInASecret(t)) && !s.reached(t.ExpiresAt)
}

// revokedThrough returns the latest revokeAt that has left no token anywhere.
func (s *state) revokedThrough() time.Time {
	pending := slices.ContainsFunc(s.tokens, func(t *token) bool { return t.mayExist() && t.isCoveredBy(s.revokeAt) })
	if pending || slices.ContainsFunc(s.endpoints, s.owesOtherKeys) || !s.knowsAllTokens() {
		return s.Record.RevokedThrough
	}
	return s.revokeAt
}

// knowsAllTokens reports whether s.tokens is complete. It may not be if there is no
// record, and the database cannot be read.
func (s *state) knowsAllTokens() bool {
	return s.configProblem == nil || s.RecordIsSaved || len(s.Record.Endpoints) > 0
}

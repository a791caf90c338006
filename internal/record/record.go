// Package record defines the revocation record: what an OperatorToken needs to
// revoke its tokens when its config, its Secrets and its status are all gone.
//
// This package does no I/O. Package recordstore keeps records in the provider's
// namespace, where the resource's editors cannot reach them.
package record

import (
	"bytes"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// A Record is saved before a token's row is inserted, so no crash can leave a
// row that the record does not know of.
type Record struct {
	Resource

	// DeploymentID is the Coder deployment that all the tokens belong to.
	DeploymentID string
	// User is what the spec last asked for while the database agreed. If the database
	// still has that, a different spec is an edit, and not a change made in Coder. It is
	// zero in a record that was migrated from format 1.
	User coder.User
	// Endpoints are where the tokens may be, the most recently verified last.
	// Their connections are used to revoke, and never to mint.
	Endpoints []Endpoint
	// Tokens are oldest first.
	Tokens []TokenEntry

	// RevokeAt is the latest revokeAt that has come due. It is kept here so that
	// removing the field from the spec undoes nothing.
	RevokeAt time.Time
	// RevokedThrough is the latest revokeAt that every endpoint has confirmed.
	RevokedThrough time.Time
	// RetiredAt is when the overlap of a retiring resource's last token began.
	RetiredAt time.Time
	// RateLimitResetsAt is when the limit on mints allows a full burst again.
	RateLimitResetsAt time.Time
}

// A Resource identifies the OperatorToken that a record is for.
type Resource struct {
	Namespace string
	Name      string
	UID       string
}

// An Endpoint is one address of the deployment's database, with credentials for
// it. There are several after the database has been copied, or reached under
// another host name.
type Endpoint struct {
	Connection coder.Connection
	// Grantor is the ClusterProviderConfig that the connection came from, if any.
	Grantor string
	// Source says which Secrets the connection came from, so that a changed password
	// can be found there. It is zero in a record that was migrated from format 1.
	Source coder.ConnectionSource
}

// Address names the endpoint's hosts, ports and database.
func (e Endpoint) Address() string { return e.Connection.Address() }

// A TokenEntry is what a record knows of one token. It does not have the token's value.
type TokenEntry struct {
	ID   string
	Hash string
	User coder.User

	// IssuedAt orders tokens. It equals CreatedAt, unless a clock has gone back.
	IssuedAt  time.Time
	CreatedAt time.Time
	// ExpiresAt is the latest expiry that the token has at any endpoint.
	ExpiresAt time.Time
	// ReplacedAt is when the token's overlap began.
	ReplacedAt time.Time

	// Addresses are the endpoints that have not confirmed that the token is gone.
	Addresses []string
	// Grantors are the ClusterProviderConfigs under whose grants the token has been
	// used. It is revoked when any of them no longer allows it.
	Grantors []string

	// Adopted is set if another resource minted the token.
	Adopted bool
	// Delivered is set if someone may have the token's value. To save a write, it
	// is set only when the token is about to be replaced. Until then the token's
	// Secrets show that it was delivered.
	Delivered bool
	// Revoked is set once the token's row was seen to be gone or dead, or its grant
	// to be withdrawn. If a database restore brings the row back, it is deleted again.
	Revoked bool
}

// Owns reports whether the resource minted or adopted a row. Any server can
// claim any ID, so an adopted row must also have the hash that was adopted.
func (r Record) Owns(row coder.Row) bool {
	adopted := func(t TokenEntry) bool { return t.Adopted && t.ID == row.ID && t.Hash == row.Hash }
	return row.Owner() == r.UID || slices.ContainsFunc(r.Tokens, adopted)
}

// TokenIDs returns the IDs of the tokens.
func (r Record) TokenIDs() []string {
	ids := make([]string, len(r.Tokens))
	for i, t := range r.Tokens {
		ids[i] = t.ID
	}
	return ids
}

// Grantors returns the ClusterProviderConfigs that granted the tokens.
func (r Record) Grantors() []string {
	var names []string
	for _, t := range r.Tokens {
		names = append(names, t.Grantors...)
	}
	return coder.SortedSet(names)
}

// LastExpiry returns when the last of the tokens expires.
func (r Record) LastExpiry() time.Time {
	var last time.Time
	for _, t := range r.Tokens {
		if t.ExpiresAt.After(last) {
			last = t.ExpiresAt
		}
	}
	return last
}

// Equal reports whether two records would be stored alike.
func (r Record) Equal(other Record) bool { return bytes.Equal(Encode(r), Encode(other)) }

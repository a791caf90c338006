// Package record defines the revocation record: what the collector needs to revoke an
// OperatorToken's keys when the resource, its config and its Secrets are all gone. It also
// defines the ledger, which remembers those keys after the record.
//
// This package does no I/O. Package recordstore keeps records in the provider's
// namespace, where the resource's editors cannot reach them.
package record

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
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
	// UserVersions has what User was before its last few changes, oldest first. UserSeenIn is then the
	// copy of the database that was last seen to agree with User, or "" if someone has changed the user since.
	UserVersions []coder.User
	UserSeenIn   string
	// Scopes and AllowList are what the spec last asked for together with a user that it could have.
	Scopes, AllowList []string
	// Proven has those of both that a token has had.
	Proven []string
	// Endpoints are where the tokens may be, the most recently verified last.
	// Their connections are used to revoke. The last one also renews while a move waits.
	Endpoints []Endpoint
	// Tokens are oldest first.
	Tokens []TokenEntry

	// RevokeAt is the latest revokeAt that has come due. It is kept here so that
	// removing the field from the spec undoes nothing.
	RevokeAt time.Time
	// RevokedThrough is the latest revokeAt that every endpoint has confirmed.
	RevokedThrough time.Time
	// RetiredAt is when the overlap of a retiring resource's last token began, or when a
	// TokenExchange moved on to another Coder deployment.
	RetiredAt time.Time
	// RateLimitResetsAt is when the limit on mints allows a full burst again.
	RateLimitResetsAt time.Time

	// SecretUID is the UID of the Secret that the record was written to while its resource
	// existed. A record that was restored from a backup is in another Secret. It is empty in a
	// record of format 1 or 2, and until the record's second write.
	SecretUID string
	// Settings are those of the resource, for when it is gone.
	Settings Settings
	// End says how the resource ended, and is empty while it lives. EndedAt is when that was seen.
	End     End
	EndedAt time.Time

	// Cutoffs are the other keys that are owed. One for revokeAt stays after it has been confirmed.
	Cutoffs []Cutoff
	// GrantedUsers are those that a withdrawal could offboard.
	GrantedUsers []GrantedUser
	// EarlierUsers are those that the resource has brought to a ClusterProviderConfig from another config.
	EarlierUsers []GrantedUser
	// Ceded has the IDs of tokens that the resource minted, and that a successor has adopted.
	Ceded []string
	// LastMint is the latest creation of any token that the resource has had, and LastExpiry the latest expiry.
	// Both are zero in a record of format 1 or 2.
	LastMint, LastExpiry time.Time
	// UpgradedAt is when a record of format 1 or 2 was migrated with tokens, and is otherwise zero.
	// Under a grant's limit, the tokens from before then were minted with other timings than later ones.
	UpgradedAt time.Time
	// SawOtherKeys is set if the resource's user had other keys when it was last seen.
	SawOtherKeys bool
	// LostItsGrant is set from a withdrawal until the resource has a token again.
	LostItsGrant bool
}

// Settings are the part of a resource's spec that matters after the resource is gone.
type Settings struct {
	ConfigKind, ConfigName string
	Overlap                time.Duration
	OtherKeys              OtherKeysPolicy
	// SparedOnDeletion is set under management policies without Delete.
	SparedOnDeletion bool
}

// An OtherKeysPolicy is the spec's otherKeys. It is empty for the default.
type OtherKeysPolicy string

// The policies that a spec can name.
const (
	KeepOtherKeys   OtherKeysPolicy = "Keep"
	RevokeOtherKeys OtherKeysPolicy = "Revoke"
)

// An End is how a resource ended.
type End string

const (
	// Deleted is a deletion that revokes.
	Deleted End = "Deleted"
	// Left is a deletion under management policies without Delete. It also ends the record of
	// a Coder deployment from which a TokenExchange has moved on.
	Left End = "Left"
	// Vanished is a resource that went without its finalizer having run.
	Vanished End = "Vanished"
)

// A Resource identifies the OperatorToken or the TokenExchange that a record is for.
type Resource struct {
	Namespace string
	Name      string
	// UID names the record and the rows.
	UID string
	// ExchangeUID is the UID of a TokenExchange, and is empty for an OperatorToken. A TokenExchange follows its config to other
	// Coder deployments, and has a record for each. So its UID is made from this one and the deployment's ID.
	ExchangeUID string
}

// IsExchange reports whether the resource is a TokenExchange.
func (r Resource) IsExchange() bool { return r.ExchangeUID != "" }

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
	// IsSeries is set if the entry stands for a whole series of a TokenExchange, as in package coder. ID is then that
	// of the series, there is no Hash, and ExpiresAt is zero for as long as the series can get more tokens.
	IsSeries bool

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
	// Delivered is set if someone may have the token's value. Before format 3 it was not set
	// for the current token.
	Delivered bool
	// AdoptedAt says which of two records has the authority over an adopted token: the later one.
	AdoptedAt time.Time
	// Owed is set once the token should be revoked, and is never unset. If a database restore
	// brings the row back, it is deleted again.
	Owed Cause
}

// A Cutoff ends keys of one user that are not the resource's own tokens.
type Cutoff struct {
	// Cause is RevokeAt, Deleted or Offboarded. It decides which keys end.
	Cause Cause
	// User is the name under which the provider created the user.
	User string
	// Time is the end of the second that revokeAt names, or when the deletion or the withdrawal was seen.
	Time time.Time
	// SparesWorkspaces is set if the keys of running workspaces stay.
	SparesWorkspaces bool
	// SparesUnmanaged is set for a revokeAt that an earlier release had begun to apply. That left unmanaged tokens alone.
	SparesUnmanaged bool

	// Addresses are the endpoints that have not confirmed that the keys are gone.
	Addresses []string
	// Insists is set if the user is known to have had such keys, or the spec asks for their
	// revocation. Only then is an address waited for after its tokens have expired.
	Insists bool
}

// A GrantedUser is a user that the resource has had tokens of in the database of a ClusterProviderConfig.
type GrantedUser struct {
	Grantor string
	// Name is in lower case.
	Name string
}

// Owns reports whether the resource minted or adopted a row, and has not ceded it. Any
// server can claim any ID, so an adopted row must also have the hash that was adopted.
func (r Record) Owns(row coder.Row) bool {
	entry := r.Token(row.ID)
	isAdopted := entry != nil && entry.Adopted && entry.Hash == row.Hash
	return isAdopted || row.Owner() == r.UID && !slices.Contains(r.Ceded, row.ID)
}

// Token returns the entry with this ID, or nil.
func (r Record) Token(id string) *TokenEntry {
	if i := slices.IndexFunc(r.Tokens, func(t TokenEntry) bool { return t.ID == id }); i >= 0 {
		return &r.Tokens[i]
	}
	return nil
}

// EntryOf returns the entry that is about a row, or nil.
func (r Record) EntryOf(row coder.Row) *TokenEntry { return r.Token(cmp.Or(row.Series(), row.ID)) }

// AwaitsMigration reports whether the record has been read from format 1 or 2, and has tokens or a user.
func (r Record) AwaitsMigration() bool {
	// Format 3 has a LastMint beside its tokens, and Settings beside its user.
	return r.LastMint.IsZero() && (len(r.Tokens) > 0 || r.User.Name != "" && r.Settings == Settings{})
}

// MayBeValid reports whether some address may have the token, and it has not expired.
func (t TokenEntry) MayBeValid(now time.Time) bool {
	return len(t.Addresses) > 0 && (t.ExpiresAt.After(now) || t.IsSeries && t.ExpiresAt.IsZero())
}

// TokenIDs returns the IDs of the tokens.
func (r Record) TokenIDs() []string {
	ids := make([]string, len(r.Tokens))
	for i, t := range r.Tokens {
		ids[i] = t.ID
	}
	return ids
}

// Grantors returns every ClusterProviderConfig that the record mentions.
func (r Record) Grantors() []string {
	var names []string
	for _, t := range r.Tokens {
		names = append(names, t.Grantors...)
	}
	for _, e := range r.Endpoints {
		names = append(names, e.Grantor)
	}
	for _, u := range r.GrantedUsers {
		names = append(names, u.Grantor)
	}
	return slices.DeleteFunc(coder.SortedSet(names), func(name string) bool { return name == "" })
}

// maxGrantedUsers bounds a record whose resource keeps changing its user.
const maxGrantedUsers = 32

// WithGrantedUserOf returns the record with a token's user among its granted users.
func (r Record) WithGrantedUserOf(t TokenEntry) Record {
	for _, grantor := range t.Grantors {
		granted := GrantedUser{Grantor: grantor, Name: strings.ToLower(t.User.Name)}
		if !slices.Contains(r.GrantedUsers, granted) {
			latest := r.GrantedUsers[max(0, len(r.GrantedUsers)+1-maxGrantedUsers):]
			r.GrantedUsers = append(slices.Clone(latest), granted)
		}
	}
	return r
}

// WasLastUnder reports whether the resource has had its user from a ClusterProviderConfig, or
// from a ProviderConfig if grantor is "", and has not lost it since.
func (r Record) WasLastUnder(grantor string) bool {
	return r.User.Name != "" && !r.LostItsGrant && len(r.Endpoints) > 0 && r.Endpoints[len(r.Endpoints)-1].Grantor == grantor
}

// LastPoolName returns the pool name of the last endpoint, or "" if there is none.
func (r Record) LastPoolName() string {
	if len(r.Endpoints) == 0 {
		return ""
	}
	return r.Endpoints[len(r.Endpoints)-1].Connection.PoolName()
}

// Equal reports whether two records would be stored alike.
func (r Record) Equal(other Record) bool { return bytes.Equal(Encode(r), Encode(other)) }

package coder

import (
	"strings"
	"time"
)

// RowNamePrefix starts the token_name of every row that the provider inserts.
const RowNamePrefix = "crossplane-"

// RowName returns the token_name of a row. owner is the UID of the OperatorToken
// that mints it. The name is how that resource finds its rows after a crash or a
// restore, and how it tells them from the rows of other resources.
func RowName(owner, id string) string { return RowNamePrefix + owner + "-" + id }

// A Row is a token as Coder's table api_keys has it.
type Row struct {
	ID   string
	Name string
	// Hash is the SHA-256 of the token's secret half, in hex.
	Hash      string
	CreatedAt time.Time
	ExpiresAt time.Time
	Scopes    []string
	AllowList []string
	// User is nil if the user has been deleted.
	User *Account
}

// Minted is the result of a mint.
type Minted struct {
	Row

	// LacksSSHKey is set if the user was created without a Git SSH key, because the
	// database role may not insert one.
	LacksSSHKey bool
}

// Owner returns the UID of the OperatorToken that minted the row, going by the
// row's name. It returns "" for a row that the provider did not insert.
func (r Row) Owner() string {
	rest, hasPrefix := strings.CutPrefix(r.Name, RowNamePrefix)
	owner, hasSuffix := strings.CutSuffix(rest, "-"+r.ID)
	if !hasPrefix || !hasSuffix {
		return ""
	}
	return owner
}

// A NewRow describes a row to insert. The database gets only the hash of the
// token's secret half.
type NewRow struct {
	Access

	// Owner is the UID of the OperatorToken that mints the token.
	Owner string
	ID    string
	Hash  string
	// The times are by the database's clock, in whole microseconds.
	CreatedAt time.Time
	ExpiresAt time.Time
}

// A Query says which rows and users to list.
type Query struct {
	// Owner asks for the rows that the OperatorToken with this UID minted.
	Owner string
	// AllOwners asks for the rows that any OperatorToken minted.
	AllOwners bool
	// IDs asks for these rows too, whoever minted them.
	IDs []string
	// Users asks for the accounts with these names.
	Users []string
}

// A Listing answers a Query. It may have more than was asked for.
type Listing struct {
	Identity

	// Skew is how far the database's clock is ahead of the provider's.
	Skew time.Duration
	Rows []Row
	// Accounts are keyed by lower-case name.
	Accounts map[string]*Account
}

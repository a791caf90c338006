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

// A Row is a key as Coder's table api_keys has it.
type Row struct {
	ID   string
	Name string
	// Hash is the SHA-256 of the token's secret half, in hex.
	Hash      string
	CreatedAt time.Time
	ExpiresAt time.Time
	// LastUsedAt is zero if the key has never been used.
	LastUsedAt time.Time
	Scopes     []string
	AllowList  []string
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

// Owner returns the UID in the record of the resource that minted the row, going by the
// row's name. It returns "" for a row that the provider did not insert.
func (r Row) Owner() string {
	owner, _ := r.ownerAndSeries()
	return owner
}

// Series returns the series of a token that a TokenExchange issued, and "" for any other row.
func (r Row) Series() string {
	_, series := r.ownerAndSeries()
	return series
}

func (r Row) ownerAndSeries() (owner, series string) {
	rest, hasPrefix := strings.CutPrefix(r.Name, RowNamePrefix)
	rest, hasSuffix := strings.CutSuffix(rest, "-"+r.ID)
	if !hasPrefix || !hasSuffix {
		return "", ""
	}
	owner, series, _ = strings.Cut(rest, seriesMark)
	return owner, series
}

// IsOfOurUser reports whether the provider created the row's user.
func (r Row) IsOfOurUser() bool { return r.User != nil && r.User.CreatedAs != "" }

// IsWorkspaceKey reports whether Coder made the key for a running workspace. Its API accepts
// no such name for a token, so a user cannot pass another key off as one.
func (r Row) IsWorkspaceKey() bool { return strings.HasSuffix(r.Name, "_session_token") }

// IDsOf returns the IDs of some rows.
func IDsOf(rows []Row) []string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = r.ID
	}
	return ids
}

// A Motive says for whom and why the provider changes a database. It goes into Coder's audit log.
type Motive struct {
	// Resource is a kind, and a name with its namespace, as in "OperatorToken team/ci".
	Resource string
	Cause    string
	// Caller is zero unless a job has traded its identity for a token.
	Caller Caller
}

// A Revocation asks for some rows to be deleted.
type Revocation struct {
	// Query lists the rows, and Pick chooses those to delete. Both run in the
	// transaction that deletes, so Pick sees exactly the rows that are deleted.
	Query Query
	Pick  func(Listing) []Row
	// MotiveOf is called for each row that has been deleted.
	MotiveOf func(Row) Motive
}

// Revoked is the result of a revocation.
type Revoked struct {
	// Rows are those that this revocation deleted, each with its last use until then.
	Rows []Row
	// Account is the user in Query.KeysOf as it is afterwards, or nil if there is none.
	Account *Account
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

	// Exchange is nil unless a TokenExchange issues the token.
	Exchange *Exchange

	Motive Motive
}

// Name returns the row's token_name.
func (m NewRow) Name() string {
	if m.Exchange == nil {
		return RowName(m.Owner, m.ID)
	}
	return RowName(m.Owner+seriesMark+m.Exchange.Series, m.ID)
}

// A Query says which rows and users to list.
type Query struct {
	// Owner asks for the rows that the OperatorToken with this UID minted.
	Owner string
	// AllOwners asks for the rows that any OperatorToken minted.
	AllOwners bool
	// OtherKeys asks for the valid keys of the provider's users that no OperatorToken minted.
	// Of each user, only the oldest MaxOtherKeysListed are listed.
	OtherKeys bool
	// KeysOf asks for every valid key of the user that the provider created under this name.
	KeysOf string
	// IDs asks for these rows too, whoever minted them.
	IDs []string
	// Users asks for the accounts with these names.
	Users []string
}

// MaxOtherKeysListed keeps a user that makes keys without end from slowing every poll.
const MaxOtherKeysListed = 1000

// A Listing answers a Query. It may have more than was asked for, and has every account
// that the provider created.
type Listing struct {
	Identity

	// Skew is how far the database's clock is ahead of the provider's.
	Skew time.Duration
	Rows []Row
	// Accounts are keyed by lower-case name.
	Accounts map[string]*Account
}

// AccountCreatedAs returns the account that the provider created under a name, or nil.
func (l Listing) AccountCreatedAs(name string) *Account {
	for _, a := range l.Accounts {
		if a.CreatedAs != "" && strings.EqualFold(a.CreatedAs, name) {
			return a
		}
	}
	return nil
}

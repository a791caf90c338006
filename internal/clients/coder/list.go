package coder

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const namePrefix = "crossplane-"

// RowName is the token_name of a token that owner minted. By it a resource finds
// its rows after a crash or a restore, and never meets another's.
func RowName(owner, id string) string { return namePrefix + owner + "-" + id }

// A Row is a token as the database has it.
type Row struct {
	ID, Name string
	// Hash is the SHA-256 of the token's secret half, in hex.
	Hash                 string
	CreatedAt, ExpiresAt time.Time
	Scopes, AllowList    []string
	// User is nil if the user has been deleted.
	User *Account
}

// Owner returns who minted the row, going by its name, or "" if no provider did.
func (r Row) Owner() string {
	rest, hasPrefix := strings.CutPrefix(r.Name, namePrefix)
	owner, hasSuffix := strings.CutSuffix(rest, "-"+r.ID)
	if !hasPrefix || !hasSuffix {
		return ""
	}
	return owner
}

// A Query says what to list.
type Query struct {
	// Owner asks for the rows that this resource minted, and AllOwners for those
	// that any did.
	Owner     string
	AllOwners bool
	// IDs asks for these rows too, whoever minted them.
	IDs []string
	// Users asks for the accounts with these names.
	Users []string
}

// A Listing answers a Query. It may have more than was asked for.
type Listing struct {
	Identity

	// Skew is how far the database's clock is ahead of ours.
	Skew time.Duration
	Rows []Row
	// Accounts are keyed by lower-case name.
	Accounts map[string]*Account
}

// List reads the database's identity, and what q asks for. It lists whichever
// deployment is there, for the caller to compare.
func (c *Client) List(ctx context.Context, conn Connection, q Query) (Listing, error) {
	var l Listing
	err := c.transact(ctx, conn, "", readOnly, func(ctx context.Context, t *tx) (err error) {
		l, err = t.list(ctx, q)
		return err
	})
	return l, err
}

// No index starts with token_name, so rows are found through the few system
// users. The times are clamped because Go has no infinity.
const rowsSQL = `
SELECT id, token_name, encode(hashed_secret, 'hex'), user_id::text,
       least(greatest(created_at, 'epoch'), '9000-01-01'), least(greatest(expires_at, 'epoch'), '9000-01-01'),
       scopes::text[], allow_list
FROM api_keys
WHERE (user_id = ANY (ARRAY(SELECT id FROM users WHERE is_system)) AND starts_with(token_name, $1))
   OR id = ANY ($2::text[])
ORDER BY created_at, id`

const accountsSQL = `
SELECT u.id::text, u.username, u.rbac_roles, u.status = 'suspended',
       u.is_system AND u.login_type = 'none' AND lower(u.email) = lower(u.username) || $1,
       coalesce((SELECT json_agg(json_build_object('name', o.name, 'default', o.is_default, 'roles', m.roles) ORDER BY o.name)
                 FROM organization_members m JOIN organizations o ON o.id = m.organization_id
                 WHERE m.user_id = u.id AND NOT o.deleted), '[]')
FROM users u
WHERE NOT u.deleted
  AND (u.is_system OR lower(u.username) = ANY ($2::text[]) OR u.id IN (SELECT user_id FROM api_keys WHERE id = ANY ($3::text[])))`

func (t *tx) list(ctx context.Context, q Query) (Listing, error) {
	l := Listing{Identity: t.Identity, Skew: t.skew, Accounts: map[string]*Account{}}
	byID := map[string]*Account{}
	users := make([]string, len(q.Users))
	for i, name := range q.Users {
		users[i] = strings.ToLower(name)
	}
	prefix := RowName(q.Owner, "")
	if q.AllOwners {
		prefix = namePrefix
	}

	batch := &pgx.Batch{}
	batch.Queue(accountsSQL, emailDomain, users, Set(q.IDs)).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			a := &Account{}
			if err := rows.Scan(&a.ID, &a.Name, &a.Roles, &a.Suspended, &a.Own, &a.Organizations); err != nil {
				return err
			}
			l.Accounts[strings.ToLower(a.Name)], byID[a.ID] = a, a
		}
		return rows.Err()
	})
	if q.AllOwners || q.Owner != "" || len(q.IDs) > 0 {
		batch.Queue(rowsSQL, prefix, Set(q.IDs)).Query(func(rows pgx.Rows) error {
			for rows.Next() {
				var r Row
				var userID string
				if err := rows.Scan(&r.ID, &r.Name, &r.Hash, &userID, &r.CreatedAt, &r.ExpiresAt, &r.Scopes, &r.AllowList); err != nil {
					return err
				}
				r.User, r.CreatedAt, r.ExpiresAt = byID[userID], r.CreatedAt.UTC(), r.ExpiresAt.UTC()
				l.Rows = append(l.Rows, r)
			}
			return rows.Err()
		})
	}
	err := t.SendBatch(ctx, batch).Close()
	return l, err
}

package coderdb

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// List reads the database's identity, and what q asks for. It reads whichever
// Coder deployment is there, so the caller must compare the deployment ID.
func (c *Client) List(ctx context.Context, conn coder.Connection, q coder.Query) (coder.Listing, error) {
	var l coder.Listing
	err := c.transact(ctx, conn, "", readOnly, func(ctx context.Context, t *tx) (err error) {
		l, err = t.list(ctx, &pgx.Batch{}, q, withCounts)
		return err
	})
	return l, err
}

// No index starts with token_name, so rows are found through the provider's few users. Coder's
// own system users are left out, since prebuilds can have very many keys.
//
// $1 starts the names of the tokens to list, $2 has IDs, and $3 is how many other keys of each
// user to list. $4 names a user whose valid keys are all listed. The times are clamped because Go has no infinity.
const rowsSQL = `
SELECT id, token_name, encode(hashed_secret, 'hex'), user_id::text,
       least(greatest(created_at, 'epoch'), '9000-01-01'), least(greatest(expires_at, 'epoch'), '9000-01-01'),
       ` + lastUsedSQL + `, scopes::text[], allow_list
FROM api_keys
WHERE (user_id = ANY (ARRAY(SELECT id FROM users u WHERE ` + hasOurMarksSQL + `)) AND starts_with(token_name, $1))
   OR id = ANY ($2::text[] || ARRAY(
        SELECT other.id
        FROM users u, LATERAL (SELECT k.id FROM api_keys k WHERE ` + isValidOtherKeySQL + ` ORDER BY k.created_at, k.id LIMIT $3::int) AS other
        WHERE $3::int > 0 AND ` + hasOurMarksSQL + `))
   OR (user_id = ANY (ARRAY(SELECT id FROM users u WHERE $4::text <> '' AND ` + hasOurMarksSQL + ` AND ` + createdAsSQL + ` = lower($4::text))) AND expires_at > now())
ORDER BY created_at, id`

const lastUsedSQL = `least(greatest(last_used, 'epoch'), '9000-01-01')`

// lastUseOf returns the zero time if lastUsedSQL says that a key has never been used.
func lastUseOf(stored time.Time) time.Time {
	if stored.Unix() <= 0 {
		return time.Time{}
	}
	return stored.UTC()
}

// isValidOtherKeySQL is about a row k of api_keys and a row u of users.
const isValidOtherKeySQL = `k.user_id = u.id AND k.expires_at > now() AND NOT ` + isOurRowSQL

// isOurRowSQL is about a row k of api_keys, and says what coder.Row.Owner does. Coder's API
// cannot make such a row, since it chooses a key's ID only after the key has been named.
const isOurRowSQL = `(starts_with(k.token_name, '` + coder.RowNamePrefix + `') AND right(k.token_name, length(k.id) + 1) = '-' || k.id)`

const accountsSQL = `
SELECT u.id::text, u.username, NOT u.is_system, u.rbac_roles, u.status = 'suspended', CASE WHEN ` + hasOurMarksSQL + ` THEN ` + createdAsSQL + ` ELSE '' END,
       coalesce((SELECT json_agg(json_build_object('name', o.name, 'default', o.is_default, 'roles', m.roles) ORDER BY o.name)
                 FROM organization_members m JOIN organizations o ON o.id = m.organization_id
                 WHERE m.user_id = u.id AND NOT o.deleted), '[]'),
       ARRAY(SELECT lower(name) FROM organizations WHERE NOT deleted ORDER BY 1),
       other.keys, least(greatest(other.oldest, 'epoch'), '9000-01-01')
FROM users u,
     LATERAL (SELECT count(*) AS keys, min(k.created_at) AS oldest FROM api_keys k
              WHERE $3::boolean AND ` + hasOurMarksSQL + ` AND ` + isValidOtherKeySQL + `) AS other
WHERE NOT u.deleted
  AND (` + hasOurMarksSQL + ` OR lower(u.username) = ANY ($1::text[])
       OR u.id IN (SELECT user_id FROM api_keys WHERE id = ANY ($2::text[])))`

// counting says whether the users' other keys are counted, which reads all their rows.
type counting bool

const (
	withCounts    counting = true
	withoutCounts counting = false
)

// list sends its queries after those in batch, which saves a round trip.
func (t *tx) list(ctx context.Context, batch *pgx.Batch, q coder.Query, count counting) (coder.Listing, error) {
	l := coder.Listing{Identity: t.Identity, Skew: t.skew, Accounts: map[string]*coder.Account{}}
	byID := map[string]*coder.Account{}
	users := make([]string, len(q.Users))
	for i, name := range q.Users {
		users[i] = strings.ToLower(name)
	}
	prefix := coder.RowName(q.Owner, "")
	if q.AllOwners {
		prefix = coder.RowNamePrefix
	}
	otherKeysOfEach := 0
	if q.OtherKeys {
		otherKeysOfEach = coder.MaxOtherKeysListed
	}

	batch.Queue(accountsSQL, users, coder.SortedSet(q.IDs), bool(count)).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			a := &coder.Account{SchemaVersion: t.SchemaVersion}
			if err := rows.Scan(&a.ID, &a.Name, &a.Regular, &a.Roles, &a.Suspended, &a.CreatedAs, &a.Organizations, &a.KnownOrganizations, &a.OtherKeys, &a.OldestOtherKey); err != nil {
				return err
			}
			a.OldestOtherKey = a.OldestOtherKey.UTC()
			l.Accounts[strings.ToLower(a.Name)] = a
			byID[a.ID] = a
		}
		return rows.Err()
	})
	if q.AllOwners || q.OtherKeys || q.Owner != "" || q.KeysOf != "" || len(q.IDs) > 0 {
		batch.Queue(rowsSQL, prefix, coder.SortedSet(q.IDs), otherKeysOfEach, q.KeysOf).Query(func(rows pgx.Rows) error {
			for rows.Next() {
				var r coder.Row
				var userID string
				var lastUsed time.Time
				if err := rows.Scan(&r.ID, &r.Name, &r.Hash, &userID, &r.CreatedAt, &r.ExpiresAt, &lastUsed, &r.Scopes, &r.AllowList); err != nil {
					return err
				}
				r.User = byID[userID]
				r.CreatedAt = r.CreatedAt.UTC()
				r.ExpiresAt = r.ExpiresAt.UTC()
				r.LastUsedAt = lastUseOf(lastUsed)
				l.Rows = append(l.Rows, r)
			}
			return rows.Err()
		})
	}
	err := t.SendBatch(ctx, batch).Close()
	return l, err
}

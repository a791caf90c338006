package coderdb

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Mint inserts a token, and its user if there is none. It does not count the user's other keys.
func (c *Client) Mint(ctx context.Context, conn coder.Connection, deploymentID string, m coder.NewRow) (coder.Minted, error) {
	var user coder.EnsuredUser
	row := coder.Row{
		ID: m.ID, Name: m.Name(), Hash: m.Hash, CreatedAt: m.CreatedAt, ExpiresAt: m.ExpiresAt,
		Scopes: coder.SortedSet(m.Scopes), AllowList: coder.SortedSet(m.AllowList),
	}
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) (err error) {
		if user, err = t.ensureUser(ctx, lockOwner(m.Owner), m.Access, m.Motive); err != nil {
			return err
		}
		row.User = user.Account
		batch := &pgx.Batch{}
		if m.Exchange != nil {
			if err := t.checkMarkers(ctx, conn, row.User, m.Exchange); err != nil {
				return err
			}
			// The service has not asked the database for its time, as the provider does before it mints.
			row.CreatedAt, row.ExpiresAt = m.CreatedAt.Add(t.skew).Truncate(time.Microsecond), m.ExpiresAt.Add(t.skew).Truncate(time.Microsecond)
			queueExchangeChecks(batch, m, row)
		}
		t.auditEntries = append(t.auditEntries, entryForMint(row, m.Motive))
		batch.Queue(insertKeySQL, row.ID, row.Hash, row.User.ID, row.Name, row.CreatedAt, row.ExpiresAt, row.Scopes, row.AllowList)
		return t.SendBatch(ctx, batch).Close()
	})
	return coder.Minted{Row: row, LacksSSHKey: user.LacksSSHKey}, err
}

// Coder pushes a token's expiry out whenever less than lifetime_seconds minus
// an hour is left. With 3599 that never happens, so the expiry is hard.
const insertKeySQL = `
INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, lifetime_seconds,
                      last_used, created_at, updated_at, expires_at, scopes, allow_list)
VALUES ($1, decode($2, 'hex'), $3::uuid, $4, 'token', 3599,
        '0001-01-01 00:00:00+00', $5, $5, $6, $7::text[]::api_key_scope[], $8::text[])`

// lockOwner starts a batch that waits for the other transactions of one OperatorToken.
// A process can die while its COMMIT is on the way to the server. Without the lock, the
// next process could list the rows, miss the new one, and leave it valid.
func lockOwner(owner string) *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue(`SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))`, ApplicationName, owner)
	return batch
}

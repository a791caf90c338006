package coderdb

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Revoke lists what q asks for, deletes by ID the rows that pick chooses, and
// returns them. Listing and deleting share a transaction, so pick sees exactly
// the rows that are deleted.
//
// It deletes a row rather than expiring it, because a request that Coder is
// serving at that moment can write the old expiry back.
func (c *Client) Revoke(ctx context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Row) bool) ([]coder.Row, error) {
	var picked []coder.Row
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) error {
		l, err := t.list(ctx, lockOwner(q.Owner), q, withoutCounts)
		if err != nil {
			return err
		}
		var ids []string
		for _, r := range l.Rows {
			if pick(r) {
				picked = append(picked, r)
				ids = append(ids, r.ID)
			}
		}
		if len(ids) == 0 {
			return nil
		}
		_, err = t.Exec(ctx, `DELETE FROM api_keys WHERE id = ANY ($1::text[])`, ids)
		return err
	})
	if err != nil {
		return nil, err
	}
	return picked, nil
}

const revokeOtherKeysSQL = `
DELETE FROM api_keys k
WHERE k.user_id = $1::uuid AND NOT ` + isOurRowSQL + ` AND ($2::timestamptz IS NULL OR k.created_at < $2)
RETURNING k.id`

// RevokeOtherKeys deletes keys of a user that the provider created. It never deletes a row
// that an OperatorToken minted. It returns the keys' IDs, and the account as it is
// afterwards, which is nil if the provider has no such user.
func (c *Client) RevokeOtherKeys(ctx context.Context, conn coder.Connection, deploymentID string, keys coder.OtherKeys) (ids []string, account *coder.Account, err error) {
	err = c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) (err error) {
		var tokens []coder.Row
		if account, tokens, err = t.lockOwnAccount(ctx, keys.User); err != nil || account == nil {
			return err
		}
		var before *time.Time
		if !keys.CreatedBefore.IsZero() {
			before = &keys.CreatedBefore
		} else if len(tokens) > 0 {
			return nil
		}

		// CollectRows returns the query's error too.
		rows, _ := t.Query(ctx, revokeOtherKeysSQL, account.ID, before)
		if ids, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil {
			return err
		}
		account, err = t.lockAccount(ctx, &pgx.Batch{}, keys.User, withCounts)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return ids, account, nil
}

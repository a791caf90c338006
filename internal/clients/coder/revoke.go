package coderdb

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// lockCreatedUserSQL keeps out new tokens of a user while its keys are judged. It goes by
// the email address, since whoever has a token of the user can rename it.
const lockCreatedUserSQL = `SELECT FROM users u WHERE ` + hasOurMarksSQL + ` AND ` + createdAsSQL + ` = lower($1) AND NOT u.deleted FOR NO KEY UPDATE`

// Revoke lists what q asks for, and deletes the rows that pick chooses from the listing.
// Listing and deleting share a transaction, so pick sees exactly the rows that are deleted.
//
// It deletes a row rather than expiring it, because a request that Coder is
// serving at that moment can write the old expiry back.
func (c *Client) Revoke(ctx context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Listing) []coder.Row) (coder.Revoked, error) {
	var revoked coder.Revoked
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) error {
		locks := lockOwner(q.Owner)
		if q.KeysOf != "" {
			locks.Queue(lockCreatedUserSQL, q.KeysOf)
		}
		l, err := t.list(ctx, locks, q, withoutCounts)
		if err != nil {
			return err
		}
		if revoked.Rows, err = t.deleteRows(ctx, conn, pick(l)); err != nil || q.KeysOf == "" {
			return err
		}
		after, err := t.list(ctx, &pgx.Batch{}, coder.Query{}, withCounts)
		revoked.Account = after.AccountCreatedAs(q.KeysOf)
		return err
	})
	if err != nil {
		return coder.Revoked{}, err
	}
	return revoked, nil
}

// deleteRows returns the rows, or nil if another transaction has just deleted them all. A resource
// and a config may both be at work on a token, and only one of them is to announce it.
//
// It looks for the rows again afterwards. A rule or a trigger can make a DELETE do nothing,
// without an error.
func (t *tx) deleteRows(ctx context.Context, conn coder.Connection, rows []coder.Row) ([]coder.Row, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	var left []string
	ids, batch := coder.IDsOf(rows), &pgx.Batch{}
	batch.Queue(`DELETE FROM api_keys WHERE id = ANY ($1::text[])`, ids).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() == 0 {
			rows = nil
		}
		return nil
	})
	batch.Queue(`SELECT ARRAY(SELECT id FROM api_keys WHERE id = ANY ($1::text[]) ORDER BY id LIMIT 10)`, ids).QueryRow(func(r pgx.Row) error {
		return r.Scan(&left)
	})
	if err := t.SendBatch(ctx, batch).Close(); err != nil || len(left) == 0 {
		return rows, err
	}
	return nil, problem.New(problem.DatabaseError, "the database at %s still has key %s after deleting it; look for a rule or a trigger on api_keys",
		conn, problem.Shorten(strings.Join(left, ", "), maxQuoteLength))
}

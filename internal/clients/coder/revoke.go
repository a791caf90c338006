package coderdb

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// lockCreatedUserSQL keeps out new tokens of a user while its keys are judged. It goes by
// the email address, since whoever has a token of the user can rename it.
const lockCreatedUserSQL = `SELECT FROM users u WHERE ` + hasOurMarksSQL + ` AND ` + createdAsSQL + ` = lower($1) AND NOT u.deleted FOR NO KEY UPDATE`

// Revoke deletes the rows that a revocation picks.
//
// It deletes a row rather than expiring it, because a request that Coder is
// serving at that moment can write the old expiry back.
func (c *Client) Revoke(ctx context.Context, conn coder.Connection, deploymentID string, r coder.Revocation) (coder.Revoked, error) {
	var revoked coder.Revoked
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) error {
		locks := lockOwner(r.Query.Owner)
		if r.Query.KeysOf != "" {
			locks.Queue(lockCreatedUserSQL, r.Query.KeysOf)
		}
		l, err := t.list(ctx, locks, r.Query, withoutCounts)
		if err != nil {
			return err
		}
		if revoked.Rows, err = t.deleteRows(ctx, conn, r.Pick(l)); err != nil {
			return err
		}
		for _, row := range revoked.Rows {
			t.auditEntries = append(t.auditEntries, entryForRevocation(row, r.MotiveOf(row)))
		}
		if err := t.forgetSpentIdentities(ctx, revoked.Rows); err != nil || r.Query.KeysOf == "" {
			return err
		}
		after, err := t.list(ctx, &pgx.Batch{}, coder.Query{}, withCounts)
		revoked.Account = after.AccountCreatedAs(r.Query.KeysOf)
		return err
	})
	if err != nil {
		return coder.Revoked{}, err
	}
	return revoked, nil
}

const (
	deleteKeysSQL = `DELETE FROM api_keys WHERE id = ANY ($1::text[]) RETURNING id, ` + lastUsedSQL
	keysLeftSQL   = `SELECT ARRAY(SELECT id FROM api_keys WHERE id = ANY ($1::text[]) ORDER BY id LIMIT 10)`
)

// deleteRows returns those of the rows that no other transaction has just deleted. A resource
// and a config may both be at work on a token, and only one of them is to announce it.
//
// It looks for the rows again afterwards. A trigger can make a DELETE do nothing, without an error.
func (t *tx) deleteRows(ctx context.Context, conn coder.Connection, rows []coder.Row) ([]coder.Row, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	var left []string
	ids, lastUses, batch := coder.IDsOf(rows), map[string]time.Time{}, &pgx.Batch{}
	batch.Queue(deleteKeysSQL, ids).Query(func(deleted pgx.Rows) error {
		var id string
		var lastUsed time.Time
		_, err := pgx.ForEachRow(deleted, []any{&id, &lastUsed}, func() error {
			lastUses[id] = lastUseOf(lastUsed)
			return nil
		})
		return err
	})
	batch.Queue(keysLeftSQL, ids).QueryRow(func(r pgx.Row) error { return r.Scan(&left) })

	switch err := t.SendBatch(ctx, batch).Close(); {
	case isReplacedByRule(err):
		return nil, notDeleted(conn, ids)
	case err != nil:
		return nil, err
	case len(left) > 0:
		return nil, notDeleted(conn, left)
	}
	var deleted []coder.Row
	for _, row := range rows {
		if lastUse, isDeleted := lastUses[row.ID]; isDeleted {
			row.LastUsedAt = lastUse
			deleted = append(deleted, row)
		}
	}
	return deleted, nil
}

// isReplacedByRule reports whether PostgreSQL refuses RETURNING, because a rule does something else instead.
func isReplacedByRule(err error) bool {
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	return pgErr != nil && pgErr.Code == "0A000" && pgErr.Routine == "RewriteQuery"
}

func notDeleted(conn coder.Connection, ids []string) *problem.Problem {
	return problem.New(problem.DatabaseError, "the database at %s still has key %s after deleting it; look for a rule or a trigger on api_keys",
		conn, problem.Shorten(strings.Join(ids, ", "), maxQuoteLength))
}

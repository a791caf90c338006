package coderdb

import (
	"context"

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
		l, err := t.list(ctx, lockOwner(q.Owner), q)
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

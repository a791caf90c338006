package coder

import "context"

// Revoke lists what q asks for, deletes by ID the rows that pick chooses, and
// returns them. Listing and deleting share a transaction, so pick judges the
// very rows that go. Expiring a row would not do: a request in flight can write
// the old expiry back.
func (c *Client) Revoke(ctx context.Context, conn Connection, deploymentID string, q Query, pick func(Row) bool) ([]Row, error) {
	var picked []Row
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) error {
		if err := t.lockOwner(ctx, q.Owner); err != nil {
			return err
		}
		l, err := t.list(ctx, q)
		if err != nil {
			return err
		}
		var ids []string
		for _, r := range l.Rows {
			if pick(r) {
				picked, ids = append(picked, r), append(ids, r.ID)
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

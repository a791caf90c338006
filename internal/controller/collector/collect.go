package collector

import (
	"context"
	"errors"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Marking and revoking take one round, and noting the result another. A token whose
// roles cannot be taken away becomes owed in between.
const maxRounds = 3

// HasWork reports whether Collect would do anything about a verdict.
func HasWork(v keys.Verdict) bool {
	return v.SaveRecord || v.Close || v.ConfirmCopies || v.WithdrawPermit || v.ChangesDatabase()
}

// Collect carries out all of the verdict on a resource that is not attended. The dossier must
// have been read afresh, and have its copies confirmed unless the resource has ended. An attended
// resource takes the same steps one by one, between its mints and its writes of Secrets.
//
// It returns the dossier with whatever succeeded, also on an error. A record that cannot be
// saved keeps no key from being revoked.
func (c *Collector) Collect(ctx context.Context, d Dossier) (Dossier, error) {
	for range maxRounds {
		var saveErr, revokeErr, closeErr error
		if v := d.Verdict(); v.SaveRecord {
			d, saveErr = c.SaveRecord(ctx, d, v.Record, v.Abandoned)
		}
		d, revokeErr = c.Revoke(ctx, d)
		v := d.Verdict()
		if v.Close {
			d, closeErr = c.Close(ctx, d, v)
		}
		if (closeErr != nil || revokeErr != nil && !d.IsClosed) && d.Saved != nil && !d.Saved.Equal(v.Record) {
			// The record stays for now, and must not ask for the same work again.
			d, saveErr = c.SaveRecord(ctx, d, v.Record, v.Abandoned)
		}
		if err := errors.Join(revokeErr, saveErr, closeErr); err != nil || d.IsClosed || !HasWork(v) {
			return d, err
		}
	}
	return d, nil
}

// SaveRecord stores a record, which gives up on some keys.
func (c *Collector) SaveRecord(ctx context.Context, d Dossier, r record.Record, abandoned []keys.Abandoned) (Dossier, error) {
	// The warnings come first. After a crash or a lost answer, nothing else would know of them.
	c.Announce.abandoned(r.Resource, abandoned)
	if r.End == record.Vanished && d.Facts.Record.End != record.Vanished {
		c.Announce.vanished(r)
	}
	saved, err := c.Records.Save(ctx, d.Saved, r)
	if err != nil {
		return d, err
	}
	for _, t := range r.Tokens {
		if t.Adopted && (d.Saved == nil || d.Saved.Token(t.ID) == nil) {
			c.Announce.adopted(r.Resource, t.ID)
		}
	}
	return d.WithRecord(saved), nil
}

// Close gives up a record for the ledger.
func (c *Collector) Close(ctx context.Context, d Dossier, v keys.Verdict) (Dossier, error) {
	c.Announce.abandoned(v.Record.Resource, v.Abandoned)
	if err := c.Records.Remember(ctx, v.Record.Namespace, v.Memories...); err != nil {
		return d, err
	}
	if d.Saved != nil {
		if err := c.Records.Close(ctx, d.Saved, v.Record); err != nil {
			return d, err
		}
	}
	d.IsClosed = true
	return d, nil
}

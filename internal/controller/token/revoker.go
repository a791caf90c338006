package token

import (
	"context"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
)

// A revoker carries out revocations. It is the only code that deletes rows.
type revoker struct {
	database  DatabaseWriter
	announcer announcer
}

// revoke returns the user's account if it has revoked other keys, and otherwise nil.
func (r revoker) revoke(ctx context.Context, revocation plan.Revocation) (*coder.Account, error) {
	at, rec := revocation.Connection, revocation.Record
	deleted, err := r.database.Revoke(ctx, at, rec.DeploymentID, revocation.Query(), revocation.Deletes)
	for _, row := range deleted {
		r.announcer.revoked(rec.Resource, row.ID, at, revocation.CauseFor(row))
	}
	if err != nil || revocation.OtherKeys == nil {
		return nil, err
	}

	ids, account, err := r.database.RevokeOtherKeys(ctx, at, rec.DeploymentID, *revocation.OtherKeys)
	if len(ids) > 0 {
		r.announcer.revokedOtherKeys(rec.Resource, *revocation.OtherKeys, ids, at)
	}
	if isDeletion := revocation.OtherKeys.CreatedBefore.IsZero(); isDeletion && account != nil && account.OtherKeys > 0 {
		r.announcer.keptOtherKeys(rec.Resource, account)
	}
	return account, err
}

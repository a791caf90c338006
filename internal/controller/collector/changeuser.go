package collector

import (
	"cmp"
	"context"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// ChangeUser gives the user in the configured database what a resource asks for, if every valid token
// of that user agrees. Otherwise it returns the refusal. r is the record as the verdict has it.
func (c *Collector) ChangeUser(ctx context.Context, d Dossier, r record.Record, change keys.UserChange) (_ Dossier, refusal *problem.Problem, err error) {
	conn := d.Facts.Configured.Connection
	change.Motive = MotiveOf(r.Resource, record.CauseSpecChanged)
	approve := func(validKeys []coder.Row) *problem.Problem {
		for _, row := range validKeys {
			claim, err := c.claimOn(ctx, d.Facts.Record, row)
			if p := cmp.Or(conditions.Explain(err), change.Approve(claim)); p != nil {
				return p
			}
		}
		return nil
	}

	var account *coder.Account
	if change.IsTakeover {
		err = c.checkRivals(ctx, r, conn, change)
	} else {
		err = c.checkScopes(ctx, d.Facts, r, change)
	}
	if err == nil {
		account, err = c.Database.ChangeUser(ctx, conn, r.DeploymentID, change.UserChange, approve)
	}
	if refusal := problem.From(err); refusal != nil {
		return d, refusal, nil
	}
	if err != nil {
		return d, nil, err
	}
	c.Announce.ChangedUser(r.Resource, change.UserChange, account)
	return c.WithView(d, conn, func(v coder.View) coder.View { return v.WithUser(account) }), nil, nil
}

// checkScopes returns a problem if an edit gives roles, and Coder does not know its scopes. The
// current token would get those roles, and go on renewing with scopes that were not meant for them.
func (c *Collector) checkScopes(ctx context.Context, f keys.Facts, r record.Record, change keys.UserChange) error {
	isEdit, givesRoles := change.From.Equal(r.User), !change.To.Within(change.From).Equal(change.To)
	if !isEdit || !givesRoles {
		return nil
	}
	access := coder.Access{User: change.To, Scopes: f.Spec.Scopes, AllowList: f.Spec.AllowList, Proven: r.Proven}
	if _, err := c.Database.Check(ctx, f.Configured.Connection, r.DeploymentID, access); err != nil {
		return err
	}
	return c.checkScopesOfOthers(ctx, f.Configured.Connection, r, change)
}

// checkScopesOfOthers does the same for each other OperatorToken that has a valid token of the user.
// A TokenExchange needs no check, since an edit of its terms ends its tokens.
func (c *Collector) checkScopesOfOthers(ctx context.Context, conn coder.Connection, own record.Record, change keys.UserChange) error {
	valid, err := c.Database.List(ctx, conn, coder.Query{KeysOf: change.To.Name})
	if err != nil {
		return err
	}
	others, err := c.RecordsOfOthers(ctx, own.Resource, coder.IDsOf(valid.Rows))
	if err != nil {
		return err
	}
	for _, other := range others {
		t, _, err := ownerObjectOf(ctx, c.Cache, other.Resource)
		if t != nil && slices.ContainsFunc(valid.Rows, other.Owns) {
			access := coder.Access{User: change.To, Scopes: t.Spec.ForProvider.Scopes, AllowList: t.Spec.ForProvider.AllowList, Proven: other.Proven}
			_, err = c.Database.Check(ctx, conn, own.DeploymentID, access)
		}
		if problem.From(err).Has(problem.UnknownScope, problem.UnknownResourceType) {
			return change.RefuseForScopesOf(other.Resource)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRivals returns a problem if a takeover would give the user other roles than another resource
// asks for.
func (c *Collector) checkRivals(ctx context.Context, own record.Record, conn coder.Connection, change keys.UserChange) error {
	isRival := func(a asker) bool {
		return objectUID(a.Resource) != objectUID(own.Resource) && !a.user.Equal(change.To)
	}
	rival, found, err := c.findAsker(ctx, conn, own.DeploymentID, change.To.Name, isRival)
	if !found {
		return err
	}
	return change.RefuseFor(rival.Resource)
}

// claimOn finds out which resource owns a row, and what it asks for. It reads only the
// cache, since the user's row is locked meanwhile.
func (c *Collector) claimOn(ctx context.Context, own record.Record, row coder.Row) (keys.Claim, error) {
	claim := keys.Claim{TokenID: row.ID, Series: row.Series(), IsOtherKey: row.Owner() == ""}
	others, err := c.RecordsOfOthers(ctx, own.Resource, []string{cmp.Or(claim.Series, row.ID)})
	if err != nil || claim.IsOtherKey {
		return claim, err
	}
	for _, r := range append([]record.Record{own}, others...) {
		if !r.Owns(row) {
			continue
		}
		asks, exists, err := c.userAskedForBy(ctx, r)
		if err != nil {
			return claim, err
		}
		if exists {
			claim.Record, claim.Asks = &r, asks
			grantors, err := providerconfig.GetGrantors(ctx, c.Cache, r.Grantors())
			claim.Grants = grantors.Grants()
			return claim, err
		}
	}
	return claim, nil
}

// userAskedForBy returns the user that a record's resource asks for, or nil if its config does not grant that.
func (c *Collector) userAskedForBy(ctx context.Context, r record.Record) (asks *coder.User, exists bool, err error) {
	t, e, err := ownerObjectOf(ctx, c.Cache, r.Resource)
	var user coder.User
	var refusal error
	switch {
	case t != nil:
		_, user, refusal = providerconfig.ForToken(ctx, c.Cache, t, r.User)
	case e != nil:
		_, user, refusal = providerconfig.ForExchange(ctx, c.Cache, e, r.User)
	default:
		return nil, false, err
	}
	if refusal == nil {
		asks = &user
	}
	return asks, true, nil
}

package token

import (
	"cmp"
	"context"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// changeUser makes the plan's change of the user. A refusal is a fact and not an error,
// so that the token is still renewed.
func (e executor) changeUser(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	approve := func(tokens []coder.Row) *problem.Problem {
		for _, row := range tokens {
			claim, err := e.gatherer.claimOn(ctx, s, row)
			if p := cmp.Or(conditions.Explain(err), p.ChangeUser.Approve(claim)); p != nil {
				return p
			}
		}
		return nil
	}

	conn := s.base.Configured.Connection
	account, err := e.database.ChangeUser(ctx, conn, p.Record.DeploymentID, p.ChangeUser.UserChange, approve)
	if refusal := problem.From(err); refusal != nil {
		return s.withRefusedUserChange(refusal), nil
	}
	if err != nil {
		return s, err
	}
	e.announcer.changedUser(p.Record.Resource, p.ChangeUser.UserChange, account)
	return e.updateView(s, conn, s.base.Configured.WithUser(account)), nil
}

// claimOn finds out which resource owns a row, and what it asks for. It reads only the
// cache, since the user's row is locked meanwhile.
func (g gatherer) claimOn(ctx context.Context, s snapshot, row coder.Row) (plan.Claim, error) {
	claim := plan.Claim{TokenID: row.ID}
	others, err := g.recordsOfOthers(ctx, s, []string{row.ID})
	if err != nil {
		return claim, err
	}
	for _, r := range append([]record.Record{s.base.Record}, others...) {
		owner, err := resourceOf(ctx, g.cache, r.Resource)
		if err != nil {
			return claim, err
		}
		if owner == nil || !r.Owns(row) {
			continue
		}

		claim.Record = &r
		if _, err := providerconfig.ForToken(ctx, g.cache, owner); err == nil {
			claim.Asks = new(providerconfig.User(owner.Spec.ForProvider.User))
		}
		grantors, err := providerconfig.GetGrantors(ctx, g.cache, r.Grantors())
		claim.Grants = grantors.Grants()
		return claim, err
	}
	return claim, nil
}

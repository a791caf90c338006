package token

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// byUser is the index that finds OperatorTokens by the name of the user that they ask for.
const byUser = "user"

func userOf(o client.Object) []string {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // An index sees one kind.
	return []string{strings.ToLower(cmp.Or(providerconfig.AskedBy(t).Name, reportedUser(t).Name))}
}

// reportedUser has only the name of the user in a resource's status.
func reportedUser(t *v1alpha1.OperatorToken) coder.User {
	return coder.User{Name: ptr.Deref(t.Status.AtProvider.User, v1alpha1.ObservedUser{}).Name}
}

// changeUser makes the plan's change of the user. A refusal is a fact and not an error,
// so that the token is still renewed.
func (e executor) changeUser(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	change, conn := p.ChangeUser, s.Facts.Configured.Connection
	change.Motive = collector.MotiveOf(p.Record.Resource, record.CauseSpecChanged)
	approve := func(validKeys []coder.Row) *problem.Problem {
		for _, row := range validKeys {
			claim, err := e.gatherer.claimOn(ctx, s, row)
			if p := cmp.Or(conditions.Explain(err), change.Approve(claim)); p != nil {
				return p
			}
		}
		return nil
	}

	var account *coder.Account
	err := e.gatherer.checkRivals(ctx, s, change)
	if err == nil {
		account, err = e.collector.Database.ChangeUser(ctx, conn, p.Record.DeploymentID, change.UserChange, approve)
	}
	if refusal := problem.From(err); refusal != nil {
		s.attempts.RefusedUserChange = refusal
		return s, nil //nolint:nilerr // A refusal is a fact.
	}
	if err != nil {
		return s, err
	}
	e.collector.Announce.ChangedUser(p.Record.Resource, change.UserChange, account)
	s.Dossier = e.collector.WithView(s.Dossier, conn, func(v coder.View) coder.View { return v.WithUser(account) })
	return s, nil
}

// checkRivals returns a problem if a takeover would give the user other roles than another resource
// asks for. Only one at the same address counts, since any database can claim a deployment ID.
func (g gatherer) checkRivals(ctx context.Context, s snapshot, change *plan.UserChange) error {
	if !change.IsTakeover {
		return nil
	}
	var candidates []v1alpha1.OperatorToken
	// One that leaves its user to a grant, and has no status yet, is listed under no name.
	for _, name := range []string{strings.ToLower(change.To.Name), ""} {
		var list v1alpha1.OperatorTokenList
		if err := g.collector.Cache.List(ctx, &list, client.MatchingFields{byUser: name}, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("cannot list the OperatorTokens of the user: %w", err)
		}
		candidates = append(candidates, list.Items...)
	}
	var rivals []record.Resource
	for i := range candidates {
		t := &candidates[i]
		mayMint := !meta.WasDeleted(t) && collector.StandingOf(t, record.Record{}) == keys.Attended && t.Annotations[v1alpha1.AnnotationRetire] != "true"
		config, asks, err := providerconfig.ForToken(ctx, g.collector.Cache, t, reportedUser(t))
		isRival := mayMint && err == nil && t.UID != s.resource.UID && strings.EqualFold(asks.Name, change.To.Name) && !asks.Equal(change.To)
		if isRival && config.PoolName(ctx, g.collector.Secrets) == s.Facts.Configured.Connection.PoolName() {
			rivals = append(rivals, collector.IdentityOf(t))
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	// The cache lists in any order, and a message must stay the same.
	return change.RefuseFor(slices.MinFunc(rivals, func(a, b record.Resource) int { return strings.Compare(a.UID, b.UID) }))
}

// claimOn finds out which resource owns a row, and what it asks for. It reads only the
// cache, since the user's row is locked meanwhile.
func (g gatherer) claimOn(ctx context.Context, s snapshot, row coder.Row) (plan.Claim, error) {
	claim, cache := plan.Claim{TokenID: row.ID, IsOtherKey: row.Owner() == ""}, g.collector.Cache
	others, err := g.collector.RecordsOfOthers(ctx, s.Facts.Record.Resource, []string{row.ID})
	if err != nil || claim.IsOtherKey {
		return claim, err
	}
	for _, r := range append([]record.Record{s.Facts.Record}, others...) {
		owner, err := collector.ResourceOf(ctx, cache, r.Resource)
		if err != nil {
			return claim, err
		}
		if owner == nil || !r.Owns(row) {
			continue
		}

		claim.Record = &r
		if _, asks, err := providerconfig.ForToken(ctx, cache, owner, r.User); err == nil {
			claim.Asks = &asks
		}
		grantors, err := providerconfig.GetGrantors(ctx, cache, r.Grantors())
		claim.Grants = grantors.Grants()
		return claim, err
	}
	return claim, nil
}

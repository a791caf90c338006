package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// byUser is the index that finds OperatorTokens by the name of the user that they ask for.
const byUser = "user"

func userOf(o client.Object) []string {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // An index sees one kind.
	return []string{strings.ToLower(cmp.Or(providerconfig.AskedBy(t).Name, reportedUser(t.Status.AtProvider.User).Name))}
}

// reportedUser has only the name of the user in a resource's status, which may be nil.
func reportedUser(u *v1alpha1.ObservedUser) coder.User {
	return coder.User{Name: ptr.Deref(u, v1alpha1.ObservedUser{}).Name}
}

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
	if err = c.checkRivals(ctx, r.Resource, conn, change); err == nil {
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

// An asker is a resource that may mint, with the user that its config grants it.
type asker struct {
	record.Resource

	config *providerconfig.Config
	user   coder.User
}

// checkRivals returns a problem if a takeover would give the user other roles than another resource
// asks for.
func (c *Collector) checkRivals(ctx context.Context, own record.Resource, conn coder.Connection, change keys.UserChange) error {
	if !change.IsTakeover {
		return nil
	}
	askers, err := c.askersOf(ctx, change.To.Name, conn)
	rivals := slices.DeleteFunc(askers, func(a asker) bool { return objectUID(a.Resource) == objectUID(own) || a.user.Equal(change.To) })
	if err != nil || len(rivals) == 0 {
		return err
	}
	// The cache lists in any order, and a message must stay the same.
	return change.RefuseFor(slices.MinFunc(rivals, func(a, b asker) int { return strings.Compare(objectUID(a.Resource), objectUID(b.Resource)) }).Resource)
}

// askersOf returns those of a user. Only one at the same address counts, since any database can claim a deployment ID.
func (c *Collector) askersOf(ctx context.Context, user string, conn coder.Connection) ([]asker, error) {
	tokens, tokensErr := c.tokensThatMayAskFor(ctx, user)
	exchanges, exchangesErr := c.grantedExchanges(ctx)
	return slices.DeleteFunc(slices.Concat(tokens, exchanges), func(a asker) bool {
		return !strings.EqualFold(a.user.Name, user) || a.config.PoolName(ctx, c.Secrets) != conn.PoolName()
	}), errors.Join(tokensErr, exchangesErr)
}

func (c *Collector) tokensThatMayAskFor(ctx context.Context, user string) ([]asker, error) {
	var askers []asker
	// One that leaves its user to a grant, and has no status yet, is listed under no name.
	for _, name := range []string{strings.ToLower(user), ""} {
		var list v1alpha1.OperatorTokenList
		if err := c.Cache.List(ctx, &list, client.MatchingFields{byUser: name}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("cannot list the OperatorTokens of the user: %w", err)
		}
		for i := range list.Items {
			t := &list.Items[i]
			mayMint := !meta.WasDeleted(t) && StandingOf(t, record.Record{}) == keys.Attended && t.Annotations[v1alpha1.AnnotationRetire] != "true"
			if config, asks, err := providerconfig.ForToken(ctx, c.Cache, t, reportedUser(t.Status.AtProvider.User)); err == nil && mayMint {
				askers = append(askers, asker{Resource: IdentityOf(t), config: config, user: asks})
			}
		}
	}
	return askers, nil
}

func (c *Collector) grantedExchanges(ctx context.Context) ([]asker, error) {
	var list v1alpha1.TokenExchangeList
	if err := c.Cache.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list TokenExchanges: %w", err)
	}
	var askers []asker
	for i := range list.Items {
		e := &list.Items[i]
		if config, asks, err := providerconfig.ForExchange(ctx, c.Cache, e, reportedUser(e.Status.User)); err == nil && !meta.WasDeleted(e) {
			askers = append(askers, asker{Resource: IdentityOfExchange(e, ""), config: config, user: asks})
		}
	}
	return askers, nil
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

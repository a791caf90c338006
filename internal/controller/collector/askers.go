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
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A resource can need its user to stay as it is although it has no token just now. This file finds such resources.

// An asker is a resource that may mint, with the user that its config grants it.
type asker struct {
	record.Resource

	config *providerconfig.Config
	user   coder.User
}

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

// findAsker returns a resource that matches, and could get a token for a user in a database.
func (c *Collector) findAsker(ctx context.Context, conn coder.Connection, deploymentID, user string, matches func(asker) bool) (_ asker, found bool, _ error) {
	askers, err := c.askersFor(ctx, user)
	if err != nil {
		return asker{}, false, err
	}
	for _, a := range askers {
		if !matches(a) {
			continue
		}
		if works, err := c.canLogIn(ctx, a, conn, deploymentID); works || err != nil {
			return a, works, err
		}
	}
	return asker{}, false, nil
}

func (c *Collector) askersFor(ctx context.Context, user string) ([]asker, error) {
	tokens, tokensErr := c.tokensThatMayAskFor(ctx, user)
	exchanges, exchangesErr := c.grantedExchanges(ctx)
	askers := slices.DeleteFunc(slices.Concat(tokens, exchanges), func(a asker) bool { return !strings.EqualFold(a.user.Name, user) })
	// The cache lists in any order, and a message must stay the same.
	slices.SortFunc(askers, func(a, b asker) int { return strings.Compare(objectUID(a.Resource), objectUID(b.Resource)) })
	return askers, errors.Join(tokensErr, exchangesErr)
}

// canLogIn reports whether an asker's own config works at the address of conn. The error is for a failure that says nothing about that config.
//
// Safety: ask the database. Any database can claim a deployment ID, and any team can write a config with any address.
func (c *Collector) canLogIn(ctx context.Context, a asker, conn coder.Connection, deploymentID string) (bool, error) {
	own, _, err := a.config.Connection(ctx, c.Secrets)
	if err == nil && own.PoolName() != conn.PoolName() {
		return false, nil
	}
	if err == nil {
		_, err = c.Database.Check(ctx, own, deploymentID, coder.Access{User: a.user})
	}
	if p := problem.From(err); p != nil && !p.Has(problem.DatabaseBusy) {
		return false, nil
	}
	return err == nil, err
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

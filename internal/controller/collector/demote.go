package collector

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A record keeps the user of each of its tokens within the grant. This file has the users that have
// no token left: reducing a grant's roles revokes the tokens whose specs write the old ones out, and
// the sessions that were made with those must not keep the old roles either.

// demoteUsersWithoutTokens takes from such users the roles that the config no longer grants.
func (c *Collector) demoteUsersWithoutTokens(ctx context.Context, s Survey) error {
	var errs []error
	for _, account := range s.View.Accounts {
		allowed, isBeyond := s.Config.Grants().Limit(account)
		if !isBeyond || account.OtherKeys == 0 || !account.IsUnderItsOwnName() || s.hasValidToken(account.CreatedAs) {
			continue
		}
		// Naming a user in a grant gives no right to the roles that it has had from elsewhere.
		namespaces, err := c.namespacesThatHad(ctx, s.Config, account.CreatedAs)
		if err == nil && len(namespaces) > 0 && !slices.ContainsFunc(namespaces, s.Config.Grants().AllowAnyUser) {
			err = c.limitUser(ctx, s, account, allowed)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// namespacesThatHad returns those that a ClusterProviderConfig has let have tokens of a user.
func (c *Collector) namespacesThatHad(ctx context.Context, config *providerconfig.Config, user string) ([]string, error) {
	records, recordsErr := c.Records.OfConfig(ctx, client.ObjectKeyFromObject(config.Object))
	memories, ledgerErr := c.Records.RecallOfConfig(ctx, config.Grantor())
	var namespaces []string
	for _, saved := range records {
		if slices.Contains(saved.GrantedUsers, record.GrantedUser{Grantor: config.Grantor(), Name: user}) {
			namespaces = append(namespaces, saved.Namespace)
		}
	}
	for _, m := range memories {
		if m.User == user && !m.IsOfOffboarding() {
			namespaces = append(namespaces, m.Resource.Namespace)
		}
	}
	return namespaces, errors.Join(recordsErr, ledgerErr)
}

func (c *Collector) limitUser(ctx context.Context, s Survey, account *coder.Account, allowed coder.User) error {
	change := coder.UserChange{From: account.User, To: account.LimitedTo(allowed), Motive: motiveFor(refTo(s.Config), record.CauseGrantWithdrawn)}
	changed, err := c.Database.ChangeUser(ctx, s.Connection, s.View.DeploymentID, change, func(validKeys []coder.Row) *problem.Problem {
		if slices.ContainsFunc(validKeys, func(key coder.Row) bool { return key.Owner() != "" }) {
			return problem.New(problem.UserShared, "user %q has a token again", account.Name)
		}
		return nil
	})
	if problem.From(err).Has(problem.UserShared, problem.UserConflict) {
		// The survey is out of date, and the next poll brings another census.
		return nil
	}
	if err != nil {
		return problem.New(problem.RevocationPending,
			"the other keys of user %q have roles beyond its grant, which cannot be taken away; list those keys in revokeKeys: %v", account.Name, err)
	}
	c.Announce.changedUser(refTo(s.Config), change, changed)
	return nil
}

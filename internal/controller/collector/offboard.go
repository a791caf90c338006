package collector

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A record offboards the users of its own resource. This file has the users that only the ledger
// still knows: those of resources that are gone or have left the config, and those that had unmanaged tokens at the time.

// leaveToGrantor puts a user in the ledger that a resource has no connection to offboard.
func (c *Collector) leaveToGrantor(ctx context.Context, d Dossier, r record.Record, user record.GrantedUser) (Dossier, error) {
	if err := c.Records.Remember(ctx, r.Namespace, record.MemoryOfGrantedUser(user, r.DeploymentID, time.Now()).Of(r.Resource)); err != nil {
		return d, err
	}
	d.Facts.LeftToGrantors = append(slices.Clone(d.Facts.LeftToGrantors), user)
	return d, nil
}

// offboardFormerUsers offboards those that a ClusterProviderConfig has withdrawn. valid are the keys that its census has left.
func (c *Collector) offboardFormerUsers(ctx context.Context, s Survey, valid []CountedKey) error {
	withdrawn, err := c.withdrawnUsersOf(ctx, s.Config, s.View.DeploymentID)
	errs, now := []error{err}, time.Now().Add(s.View.Skew)
	for _, m := range withdrawn {
		// A token that is about to be revoked must not count as a reason to spare its user.
		isOwedToken := func(k CountedKey) bool { return k.State == keys.Owed && k.Owner() != "" && k.User.CreatedAs == m.User }
		if m.AwaitsTokens && s.hasValidToken(m.User) || slices.ContainsFunc(valid, isOwedToken) {
			continue
		}
		sweep := keys.Sweep{Cutoff: record.Cutoff{Cause: record.CauseOffboarded, User: m.User, Time: now}, Connection: s.Connection, Grantor: m.Config}
		_, choice, err := c.sweepUser(ctx, subject{resource: m.Resource, ref: refTo(s.Config)}, s.View.DeploymentID, sweep)
		switch {
		case err != nil:
			errs = append(errs, cannotOffboard(m, conditions.Explain(err)))
		case len(choice.Unmanaged) == 0:
			errs = append(errs, c.Records.Forget(ctx, m))
		}
	}
	return errors.Join(errs...)
}

func cannotOffboard(m record.Memory, why *problem.Problem) *problem.Problem {
	return problem.New(problem.RevocationPending, "cannot offboard user %q: %s", m.User, why.Message)
}

// usersToOffboard returns the withdrawn users that wait for nothing but the config's database.
func (c *Collector) usersToOffboard(ctx context.Context, config *providerconfig.Config, deploymentID string) ([]record.Memory, error) {
	withdrawn, err := c.withdrawnUsersOf(ctx, config, deploymentID)
	return slices.DeleteFunc(withdrawn, func(m record.Memory) bool { return m.AwaitsTokens }), err
}

// withdrawnUsersOf returns the ledger's entries for the users that a config has yet to offboard.
// deploymentID is empty while its database cannot be read.
func (c *Collector) withdrawnUsersOf(ctx context.Context, config *providerconfig.Config, deploymentID string) ([]record.Memory, error) {
	grantor := config.Grantor()
	if grantor == "" {
		return nil, nil
	}
	memories, err := c.Records.RecallOfConfig(ctx, grantor)
	if err != nil {
		return nil, err
	}
	var withdrawn []record.Memory
	for _, m := range memories {
		// Another config of this name, or another database, may have a user of the same name.
		isElsewhere := deploymentID != "" && m.DeploymentID != deploymentID
		if m.User == "" || isElsewhere || config.Grants().AllowName(m.Resource.Namespace, m.User) {
			continue
		}
		isNamed, err := providerconfig.IsNamedByAnyGrant(ctx, c.Cache, grantor, m.DeploymentID, m.User)
		if err != nil {
			return nil, err
		}
		if !isNamed {
			withdrawn = append(withdrawn, m)
		}
	}
	return withdrawn, nil
}

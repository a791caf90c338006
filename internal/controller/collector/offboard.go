package collector

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A record offboards the users of its own resource. This file has the users that only the ledger
// still knows: those of resources that are gone or have left the config, those that had other tokens
// at the time, and those that must stay offboarded.

// leaveToGrantor puts a user in the ledger that a resource has no connection to offboard.
func (c *Collector) leaveToGrantor(ctx context.Context, d Dossier, r record.Record, user record.GrantedUser) (Dossier, error) {
	if err := c.Records.Remember(ctx, r.Namespace, record.MemoryOfGrantedUser(user, r.DeploymentID, time.Now()).Of(r.Resource)); err != nil {
		return d, err
	}
	d.Facts.LeftToGrantors = append(slices.Clone(d.Facts.LeftToGrantors), user)
	return d, nil
}

// entriesAfterSweep returns what the ledger must know after a sweep that was to offboard a user. checkedCopy is as in record.Memory.
func entriesAfterSweep(s keys.Sweep, choice keys.Choice, of record.Resource, deploymentID, checkedCopy string) []record.Memory {
	user := record.GrantedUser{Grantor: s.Grantor, Name: s.User}
	switch {
	case choice.AwaitsTokens:
		// The config offboards the user when the last of those tokens has gone.
		waiting := record.MemoryOfGrantedUser(user, deploymentID, time.Now()).Of(of)
		waiting.AwaitsTokens = true
		return []record.Memory{waiting}
	case choice.InUse:
		return nil
	}
	done := record.MemoryOfOffboarding(user, deploymentID, time.Now()).Of(of)
	done.CheckedCopy = checkedCopy
	return []record.Memory{done}
}

// offboardFormerUsers offboards those that a ClusterProviderConfig has withdrawn. valid are the keys that its census has left.
func (c *Collector) offboardFormerUsers(ctx context.Context, s Survey, valid []CountedKey) error {
	withdrawn, granted, err := c.formerUsersOf(ctx, s.Config, s.View.DeploymentID)
	errs := []error{err, c.forgetUsersInUseAgain(ctx, s, granted)}
	// An earlier offboarding of a user comes first, since the next one overwrites its entry.
	slices.SortStableFunc(withdrawn, func(a, b record.Memory) int { return b.OffboardedAt.Compare(a.OffboardedAt) })
	for _, m := range withdrawn {
		// A token that is about to be revoked must not count as a reason to spare its user. One
		// from before an offboarding is back from a dump, even if it does not look owed yet.
		isOwedToken := func(k CountedKey) bool {
			isBack := m.IsOfOffboarding() && k.State != keys.Unmanaged && s.predates(k.Row, m)
			return (k.State == keys.Owed || isBack) && k.Owner() != "" && k.User.CreatedAs == m.User
		}
		switch {
		case m.AwaitsTokens && s.hasValidToken(m.User), slices.ContainsFunc(valid, isOwedToken):
		case m.IsOfOffboarding():
			errs = append(errs, c.keepOffboarded(ctx, s, m))
		default:
			errs = append(errs, c.offboard(ctx, s, m))
		}
	}
	return errors.Join(errs...)
}

// forgetUsersInUseAgain ends the offboarding of each granted user that has a new key. Otherwise the
// offboarding would take that key when the new grant goes without a withdrawal, as when its config is deleted.
func (c *Collector) forgetUsersInUseAgain(ctx context.Context, s Survey, granted []record.Memory) error {
	var errs []error
	for _, m := range granted {
		isNew := func(key coder.Row) bool { return !s.predates(key, m) }
		if m.IsOfOffboarding() && slices.ContainsFunc(s.validKeysOf(m.User), isNew) {
			errs = append(errs, c.Records.Forget(ctx, m))
		}
	}
	return errors.Join(errs...)
}

// keepOffboarded offboards a user again after a restore. That brings back its roles, and keys that no ledger
// knows: a session that had logged out, or one that was made with a token in the moment that it was back.
func (c *Collector) keepOffboarded(ctx context.Context, s Survey, m record.Memory) error {
	account, validKeys := s.View.AccountCreatedAs(m.User), s.validKeysOf(m.User)
	hasRoles := account != nil && account.HasRoles()
	isFromBefore := func(key coder.Row) bool { return s.predates(key, m) }
	mayBeRestored := m.CheckedCopy != s.View.CopyID() || slices.ContainsFunc(validKeys, isFromBefore)
	switch {
	case mayBeRestored && (hasRoles || len(validKeys) > 0):
		return c.offboard(ctx, s, m)
	case mayBeRestored:
		m.CheckedCopy = s.View.CopyID()
		return c.Records.Remember(ctx, m.Resource.Namespace, m)
	case len(validKeys) > 0:
		// Someone has taken the user up again.
		return c.Records.Forget(ctx, m)
	}
	return nil
}

func (s Survey) predates(key coder.Row, offboarding record.Memory) bool {
	return key.CreatedAt.Before(offboarding.OffboardedAt.Add(s.View.Skew))
}

// offboard sweeps the user of one of the ledger's entries, and replaces that entry with what is left to know.
func (c *Collector) offboard(ctx context.Context, s Survey, m record.Memory) error {
	cutoff := record.Cutoff{Cause: record.CauseOffboarded, User: m.User, Time: time.Now().Add(s.View.Skew)}
	sweep := keys.Sweep{Cutoff: cutoff, Connection: s.Connection, Grantor: m.Config}
	_, choice, err := c.sweepUser(ctx, subject{resource: m.Resource, ref: refTo(s.Config)}, s.View.DeploymentID, sweep)
	if err != nil {
		return cannotOffboard(m, conditions.Explain(err))
	}
	if choice.InUse && !s.hasValidToken(m.User) {
		// The survey is out of date. The next poll brings another census, which may find that token owed.
		return nil
	}
	entries := entriesAfterSweep(sweep, choice, m.Resource, m.DeploymentID, s.View.CopyID())
	isRewritten := slices.ContainsFunc(entries, func(next record.Memory) bool { return next.Name == m.Name })
	if err := c.Records.Remember(ctx, m.Resource.Namespace, entries...); err != nil || isRewritten {
		return err
	}
	return c.Records.Forget(ctx, m)
}

// hasOffboarded reports whether an offboarding explains that a view's user has no roles. A view
// can show that before the cache has the entry for it, so an offboarding that is waiting counts too.
func (c *Collector) hasOffboarded(ctx context.Context, v coder.View) (bool, error) {
	if v.User == nil || v.User.HasRoles() {
		return false, nil
	}
	memories, err := c.Records.RecallOfUser(ctx, v.DeploymentID, v.User.CreatedAs)
	return slices.ContainsFunc(memories, record.Memory.HasLostGrant), err
}

func cannotOffboard(m record.Memory, why *problem.Problem) *problem.Problem {
	return problem.New(problem.RevocationPending, "cannot offboard user %q: %s", m.User, why.Message)
}

// usersToOffboard returns the withdrawn users that wait for nothing but the config's database.
func (c *Collector) usersToOffboard(ctx context.Context, config *providerconfig.Config, deploymentID string) ([]record.Memory, error) {
	withdrawn, _, err := c.formerUsersOf(ctx, config, deploymentID)
	return slices.DeleteFunc(withdrawn, record.Memory.HasLostGrant), err
}

// formerUsersOf returns the ledger's entries for the users that a config has had. withdrawn are those that it has offboarded,
// or has yet to, and granted are those that still or again have a grant. deploymentID is empty while its database cannot be read.
func (c *Collector) formerUsersOf(ctx context.Context, config *providerconfig.Config, deploymentID string) (withdrawn, granted []record.Memory, _ error) {
	grantor := config.Grantor()
	if grantor == "" {
		return nil, nil, nil
	}
	memories, err := c.Records.RecallOfConfig(ctx, grantor)
	if err != nil {
		return nil, nil, err
	}
	for _, m := range memories {
		// Another config of this name, or another database, may have a user of the same name.
		if m.User == "" || deploymentID != "" && m.DeploymentID != deploymentID {
			continue
		}
		hasGrant := config.Grants().AllowName(m.Resource.Namespace, m.User)
		if !hasGrant {
			if hasGrant, err = providerconfig.IsNamedByAnyGrant(ctx, c.Cache, grantor, m.DeploymentID, m.User); err != nil {
				return nil, nil, err
			}
		}
		if hasGrant {
			granted = append(granted, m)
		} else {
			withdrawn = append(withdrawn, m)
		}
	}
	return withdrawn, granted, nil
}

package collector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Revoke makes the verdict's changes in the databases. One that fails does not stop the others.
// It returns the dossier with whatever succeeded, also on an error.
func (c *Collector) Revoke(ctx context.Context, d Dossier) (Dossier, error) {
	var errs []error
	note := func(next Dossier, err error) { d, errs = next, append(errs, err) }
	// Each kind of change can call for the next one, so the verdict is renewed after it.
	v := d.Verdict()
	if v.WithdrawPermit {
		note(c.WithdrawPermit(ctx, d))
	}
	for _, demotion := range v.Demotions {
		note(c.demote(ctx, d, v.Record, demotion))
	}
	if len(v.Demotions) > 0 {
		v = d.Verdict()
	}
	for _, revocation := range v.Revocations {
		note(c.revokeTokens(ctx, d, revocation))
	}
	if len(v.Revocations) > 0 {
		v = d.Verdict()
	}
	for _, sweep := range v.Sweeps {
		note(c.sweep(ctx, d, v.Record, sweep))
	}
	for _, user := range v.LeaveToGrantors {
		note(c.leaveToGrantor(ctx, d, v.Record, user))
	}
	return d, errors.Join(errs...)
}

func (c *Collector) demote(ctx context.Context, d Dossier, r record.Record, demotion keys.Demotion) (Dossier, error) {
	demotion.Motive = MotiveOf(r.Resource, record.CauseGrantWithdrawn)
	change := demotion.UserChange
	var account *coder.Account
	var err error
	if demotion.Agreed != nil {
		change.To = *demotion.Agreed
		account, err = c.Database.ChangeUser(ctx, demotion.Connection, r.DeploymentID, change, func(validKeys []coder.Row) *problem.Problem {
			return c.checkGrantedToAll(ctx, validKeys, change.To)
		})
	}
	// After a failure that may pass, taking the roles away alone would leave the resource unable to renew.
	if mayPass := problem.From(err).Has(problem.Unreachable, problem.DatabaseBusy); account == nil && !mayPass {
		change = demotion.UserChange
		account, err = c.Database.ChangeUser(ctx, demotion.Connection, r.DeploymentID, change, func([]coder.Row) *problem.Problem { return nil })
	}
	switch p := problem.From(err); {
	case p.Has(problem.MissingPrivilege):
		d.Facts.CannotDemote = append(slices.Clone(d.Facts.CannotDemote), demotion.Account.ID)
		return d, nil
	case err != nil:
		return d, problem.New(problem.RevocationPending, "user %q has roles beyond its grant, which cannot be taken away: %v", demotion.Account.Name, err)
	}
	c.Announce.ChangedUser(r.Resource, change, account)
	return c.WithView(d, demotion.Connection, func(v coder.View) coder.View { return v.WithUser(account) }), nil
}

// checkGrantedToAll returns a problem unless each of a user's tokens may have these roles.
func (c *Collector) checkGrantedToAll(ctx context.Context, validKeys []coder.Row, user coder.User) *problem.Problem {
	for _, row := range validKeys {
		if row.Owner() == "" {
			continue
		}
		if k, err := c.knowledgeOf(ctx, row); err != nil || !k.AllowsRolesOf(row, user) {
			return problem.New(problem.UserShared, "token %s is not granted the roles of %s", row.ID, user.Describe())
		}
	}
	return nil
}

func (c *Collector) revokeTokens(ctx context.Context, d Dossier, r keys.Revocation) (Dossier, error) {
	motiveOf := func(row coder.Row) coder.Motive { return MotiveOf(r.Record.Resource, r.CauseOf(row)) }
	revoked, err := c.Database.Revoke(ctx, r.Connection, r.Record.DeploymentID, coder.Revocation{Query: r.Query(), Pick: r.Pick, MotiveOf: motiveOf})
	if err != nil {
		return d, err
	}
	c.Announce.revokedTokens(revoked.Rows, r.Connection, func(row coder.Row) (*corev1.ObjectReference, record.Cause) {
		return about(r.Record.Resource), r.CauseOf(row)
	})
	d.Facts.RevokedAt = append(slices.Clone(d.Facts.RevokedAt), r.Connection.Address())
	causes := maps.Clone(r.Causes)
	maps.Copy(causes, d.Facts.RevokedFor)
	d.Facts.RevokedFor = causes
	// A row that the view had, and that the revocation did not find, is gone too.
	return c.WithView(d, r.Connection, func(v coder.View) coder.View { return v.WithoutRows(r.Pick(coder.Listing{Rows: v.Rows})) }), nil
}

func (c *Collector) sweep(ctx context.Context, d Dossier, r record.Record, s keys.Sweep) (Dossier, error) {
	account, choice, err := c.sweepUser(ctx, subject{resource: r.Resource, ref: about(r.Resource)}, r.DeploymentID, s)
	if err == nil && s.Cause == record.CauseOffboarded && s.Grantor != "" {
		err = c.Records.Remember(ctx, r.Namespace, entriesAfterSweep(s, choice, r.Resource, r.DeploymentID, "")...)
	}
	if account != nil {
		d = c.WithView(d, s.Connection, func(v coder.View) coder.View { return v.WithUser(account) })
	}
	if err == nil {
		d.Facts.Swept = append(slices.Clone(d.Facts.Swept), s.ID())
	}
	return d, err
}

// sweepUser applies a cutoff. It returns the account as it is afterwards, or nil, and what was chosen.
func (c *Collector) sweepUser(ctx context.Context, of subject, deploymentID string, s keys.Sweep) (*coder.Account, keys.Choice, error) {
	var choice keys.Choice
	var lookupErr error
	pick := func(l coder.Listing) []coder.Row {
		choice = s.Choose(l.Rows, func(token coder.Row) bool {
			k, err := c.knowledgeOf(ctx, token)
			lookupErr = errors.Join(lookupErr, err)
			return s.IsManaged(keys.Classify(token, k)) || err != nil
		})
		return choice.Revoke
	}
	motiveOf := func(coder.Row) coder.Motive { return motiveFor(of.ref, s.Cause) }
	revoked, err := c.Database.Revoke(ctx, s.Connection, deploymentID, coder.Revocation{Query: coder.Query{KeysOf: s.User}, Pick: pick, MotiveOf: motiveOf})
	if err != nil {
		return nil, choice, err
	}
	c.Announce.swept(of.ref, s, choice, revoked.Rows)

	account := revoked.Account
	err = errors.Join(lookupErr, c.rememberRevoked(ctx, of.resource, choice.Revoke))
	if s.Cause == record.CauseOffboarded && !choice.InUse && account.IsProviderUser(s.User) {
		var rolesErr error
		account, rolesErr = c.takeRoles(ctx, of, deploymentID, s, account)
		err = errors.Join(err, rolesErr)
	}
	return account, choice, err
}

// takeRoles takes every role from a user that has been offboarded. It returns the account as it is afterwards.
func (c *Collector) takeRoles(ctx context.Context, of subject, deploymentID string, s keys.Sweep, account *coder.Account) (*coder.Account, error) {
	if !account.HasRoles() {
		return account, nil
	}
	if areInUse, err := c.areRolesInUse(ctx, deploymentID, s, account); err != nil || areInUse {
		return account, err
	}
	change := coder.UserChange{From: account.User, To: account.WithoutRoles(), Motive: motiveFor(of.ref, record.CauseOffboarded)}
	changed, err := c.Database.ChangeUser(ctx, s.Connection, deploymentID, change, func(validKeys []coder.Row) *problem.Problem {
		if len(validKeys) > 0 {
			return problem.New(problem.UserShared, "user %q has a key again", account.Name)
		}
		return nil
	})
	switch p := problem.From(err); {
	case p.Has(problem.MissingPrivilege):
		// The user has no key left, so its roles are of no use to anyone until it is granted again.
		c.Announce.keptRoles(of.ref, account, p)
		return account, nil
	case err != nil:
		return account, err
	}
	c.Announce.changedUser(of.ref, change, changed)
	return changed, nil
}

// areRolesInUse reports whether a resource with no token just now needs the very roles that an offboarded user has.
//
// A TokenExchange has no token between two jobs. An OperatorToken counts only when the offboarding is repeated. It may
// have taken the user over since the first time, and the roles would flap for as long as it cannot mint.
func (c *Collector) areRolesInUse(ctx context.Context, deploymentID string, s keys.Sweep, account *coder.Account) (bool, error) {
	memories, err := c.Records.RecallOfUser(ctx, deploymentID, s.User)
	if err != nil {
		return false, err
	}
	isRepeat := slices.ContainsFunc(memories, record.Memory.IsOfOffboarding)
	needsRoles := func(a asker) bool { return (a.IsExchange() || isRepeat) && account.Matches(a.user) }
	_, found, err := c.findAsker(ctx, s.Connection, deploymentID, account.Name, needsRoles)
	return found, err
}

// rememberRevoked puts keys in the ledger that no record lists.
func (c *Collector) rememberRevoked(ctx context.Context, of record.Resource, rows []coder.Row) error {
	var memories []record.Memory
	for _, row := range rows {
		if row.ExpiresAt.After(time.Now()) {
			memories = append(memories, record.MemoryOfKey(row.ID, row.Hash, row.ExpiresAt, false).Of(of))
		}
	}
	return c.Records.Remember(ctx, of.Namespace, memories...)
}

package config

import (
	"context"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// A grantCheck is the last answer to whether a config's grants can work. One that has passed
// is not repeated, so an idle config costs its database nothing for it.
type grantCheck struct {
	of            occasion
	schemaVersion int64

	problem *problem.Problem
	// retryAt is zero once the check has passed.
	retryAt time.Time
	retries backoff.Backoff
}

// checkGrants returns a problem if the config's database could give no token to the user of some grant.
func (r *reconciler) checkGrants(ctx context.Context, waker wake.Waker, survey collector.Survey, fingerprint string) *problem.Problem {
	var users []coder.User
	var positions []int
	for i, grant := range survey.Config.Grants() {
		if grant.User != nil {
			users, positions = append(users, *grant.User), append(positions, i)
		}
	}
	if len(users) == 0 || survey.View.Problem != nil {
		return nil //nolint:nilerr // Ready has the problem of the database.
	}

	entry, _ := r.grantChecks.LoadOrStore(waker, &grantCheck{})
	check, o := entry.(*grantCheck), survey.Config.Object //nolint:forcetypeassert // The map has one type.
	now := occasion{uid: o.GetUID(), generation: o.GetGeneration(), fingerprint: fingerprint}
	switch {
	case check.of != now || check.schemaVersion != survey.View.SchemaVersion:
		*check = grantCheck{of: now, schemaVersion: survey.View.SchemaVersion}
	case check.retryAt.IsZero():
		return nil
	case time.Now().Before(check.retryAt):
		waker.After(time.Until(check.retryAt))
		return check.problem
	}

	// A database that fails is reported in Ready. What was last found stands until it answers.
	found, err := r.Database.CheckUsers(ctx, survey.Connection, survey.View.DeploymentID, users)
	if err == nil {
		for i, p := range found {
			if p != nil {
				found[i] = problem.New(p.Reason, "grants[%d] cannot work: %s", positions[i], p.Message)
			}
		}
		check.problem, check.retryAt = problem.Join(found...), time.Time{}
	}
	if err != nil || check.problem != nil {
		// Someone may yet create the role or the organization.
		delay := check.retries.Next(survey.Config.Backoff().Or(backoff.OperatorToken))
		check.retryAt = time.Now().Add(delay)
		waker.After(delay)
	}
	return check.problem
}

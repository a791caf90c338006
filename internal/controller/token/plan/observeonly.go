package plan

import (
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// ObserveOnly returns a plan that changes nothing, and reports on the token whose
// ID is the external name, whoever minted it.
//
// A namespace that is granted one user must not learn of other users' tokens. So
// unless anyUser is set, such a token is reported like one that does not exist.
func ObserveOnly(f Facts, anyUser bool) Plan {
	failed := func(p *problem.Problem) Plan {
		return Plan{Report: Report{Timings: f.Spec.Timings, NotReady: p, Unhealthy: p, Connecting: p.Has(problem.Connecting)}}
	}
	if p := f.Configured.WhyUnavailable(f.Spec.DeploymentID); p != nil {
		return failed(p)
	}
	row := f.Configured.Row(f.Spec.ExternalName)
	live := row != nil && row.User != nil && row.ExpiresAt.After(f.Now)
	if !live || !anyUser && !row.User.IsProviderUser(f.Spec.User.Name) {
		// The external name is not quoted: someone may have put a whole token there.
		return failed(problem.New(problem.TokenNotFound,
			"the database has no live token with the ID in the external name; set the external name to the ten characters before a token's hyphen"))
	}

	p := Plan{Wake: row.ExpiresAt, Report: Report{
		Timings:      f.Spec.Timings,
		DeploymentID: f.Configured.DeploymentID,
		Current:      &Current{ID: row.ID, CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt, Row: row},
	}}
	if row.User.Suspended {
		p.Report.NotReady = problem.New(problem.UserSuspended, "user %q is suspended, so Coder refuses its tokens", row.User.Name)
	}
	return p
}

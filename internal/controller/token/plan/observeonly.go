package plan

import (
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// ObserveOnly returns a plan that changes nothing, and reports on the token whose
// ID is the external name, whoever minted it.
//
// A namespace that is granted one user must not learn of other users' tokens. So
// unless anyUser is set, such a token is reported like one that does not exist.
//
// own is the plan for the tokens that the resource had before it only observed. It is empty if it had none.
func ObserveOnly(f Facts, anyUser bool, own Plan) Plan {
	p := Plan{Verdict: keys.Verdict{Pending: own.Pending, Wake: own.Wake}}
	p.Report = Report{Timings: f.Spec.Timings, Retiring: own.Report.Retiring, RevokedThrough: own.Report.RevokedThrough, Measures: own.Report.Measures}
	failed := func(why *problem.Problem) Plan {
		p.Report.NotReady, p.Report.Unhealthy, p.Report.Connecting = why, why, why.Has(problem.Connecting)
		return p
	}
	if why := f.Configured.WhyUnavailable(f.Spec.DeploymentID); why != nil {
		return failed(why)
	}
	row := f.Configured.Row(f.Spec.ExternalName)
	live := row != nil && row.User != nil && row.ExpiresAt.After(f.Now)
	if !live || !anyUser && !row.User.IsProviderUser(f.Spec.User.Name) {
		// The external name is not quoted: someone may have put a whole token there.
		return failed(problem.New(problem.TokenNotFound,
			"the database has no live token with the ID in the external name; set the external name to the ten characters before a token's hyphen"))
	}

	p.Wake = keys.FirstAfter(f.Now, p.Wake, row.ExpiresAt)
	p.Report.DeploymentID = f.Configured.DeploymentID
	p.Report.Current = &Current{Description: Description{ID: row.ID, CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt, LastUsedAt: row.LastUsedAt, Row: row}}
	if had := own.Report.Current; had != nil && had.ID == row.ID {
		p.Report.Current.State = had.State
	}
	if row.User.Suspended {
		p.Report.NotReady = problem.New(problem.UserSuspended, "user %q is suspended, so Coder refuses its tokens", row.User.Name)
	}
	return p
}

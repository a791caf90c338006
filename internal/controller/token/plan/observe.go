package plan

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Observe returns a plan that does nothing, and reports on the token in the
// external name. A row that is not visible is reported like one that is not there.
func Observe(f *Facts, visible func(coder.Row) bool) Plan {
	failed := func(p *problem.Problem) Plan { return Plan{Report: Report{NotReady: p, Unhealthy: p}} }
	if p := f.Configured.Check(f.Spec.DeploymentID); p != nil {
		return failed(p)
	}
	i := slices.IndexFunc(f.Configured.Rows, func(r coder.Row) bool {
		return r.ID == f.Spec.ExternalName && r.User != nil && r.ExpiresAt.After(f.Now) && visible(r)
	})
	if i < 0 {
		// The external name is not quoted: someone may have put a whole token there.
		return failed(problem.New(v1alpha1.ReasonTokenNotFound, "the database has no live token with the ID in the external name; set that to the ten characters before a token's hyphen"))
	}
	row := &f.Configured.Rows[i]
	p := Plan{Wake: row.ExpiresAt, Report: Report{
		DeploymentID: f.Configured.DeploymentID,
		Current:      &Current{ID: row.ID, CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt, Row: row},
	}}
	if row.User.Suspended {
		p.Report.NotReady = problem.New(v1alpha1.ReasonUserSuspended, "user %q is suspended, so Coder refuses its tokens", row.User.Name)
	}
	return p
}

package plan

import "github.com/crossplane-contrib/provider-coder/internal/problem"

// An edit may ask for what Coder cannot give, such as a misspelt scope or a person's name. Like an
// edit that is not granted, it is put aside as a whole, and the token goes on renewing as it was.

// withoutRefusedEdit returns a minter that renews in that way, with the refusal. Otherwise it returns m and nil.
func (m minter) withoutRefusedEdit() (minter, *problem.Problem) {
	t, refusal := m.tokens.NewestDelivered, m.whyAccessIsRefused()
	if refusal == nil || t == nil || t.Owed != "" || t.Row == nil || m.hasAccessOfSpec(t.Row) {
		return m, nil
	}
	home, isAllowed := m.tokens.HomeToRenew(t)
	if !isAllowed {
		return m, nil
	}
	// The token's own row shows that the database knows all of this.
	m.home, m.spec.MaxDuration, m.attempts.AccessCheck = home, home.MaxDuration, &Check{}
	return m, refusal
}

// whyAccessIsRefused leaves out the problems of the database, which may pass with no other edit.
func (m minter) whyAccessIsRefused() *problem.Problem {
	p := m.home.CheckMintable()
	if p == nil && m.attempts.AccessCheck != nil {
		p = m.attempts.AccessCheck.Problem
	}
	if p.Has(problem.UserConflict, problem.UserSuspended, problem.UnknownRole, problem.UnknownOrganization, problem.UnknownScope, problem.UnknownResourceType) {
		return p
	}
	return nil
}

package plan

import "github.com/crossplane-contrib/provider-coder/internal/problem"

// An edit may ask for what Coder cannot give, such as a misspelt scope or a person's name. Like an
// edit that is not granted, it is put aside, and the token goes on renewing as it was. Only the
// database can refuse such an edit, so this comes later than collector.putEditAside.

// withoutRefusedEdit returns a minter that renews in that way, with the refusal. Otherwise it returns m and nil.
func (m minter) withoutRefusedEdit() (minter, *problem.Problem) {
	t, refusal := m.tokens.NewestDelivered, m.whyAccessIsRefused()
	if refusal == nil || t == nil || t.Owed != "" || t.Row == nil {
		return m, nil
	}
	isEdited := !m.hasAccessOfSpec(t.Row) || !t.User.IsSameAccount(m.home.MintFor)
	home, isAllowed := m.tokens.HomeToRenew(t)
	if !isEdited || !isAllowed {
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

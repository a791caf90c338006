package simulation

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// This part of the judge fails if a restore, or a move to an older copy, undoes an edit of a user's roles for good.

// An agreement is that a resource was healthy, with a user that is as its spec says.
type agreement struct {
	generation int64
	// versions has what the user has been at any such time.
	versions map[identity]bool
}

// noteAgreement is called for a resource that is healthy, or has just minted. Under a grant, judgeRolesOf has the rule.
func (r *resource) noteAgreement(db *server) {
	if r.usesGrant() || db.identityOf(r.writtenUser().name) != r.writtenUser() {
		return
	}
	if r.agreement == nil {
		r.agreement = &agreement{versions: map[identity]bool{}}
	}
	r.agreement.generation, r.agreement.versions[r.writtenUser()] = r.Generation, true
}

// noteChangeOf notes that a user has been changed. by is as in an audit entry, and empty for a person.
// A resource must make only its own changes again.
func (s *simulation) noteChangeOf(user, by string) {
	for _, r := range s.resources {
		isItsOwn := r.cluster == s && by == v1alpha1.OperatorTokenKind+" "+r.Namespace+"/"+r.Name
		if !isItsOwn && r.writtenUser().name == user {
			r.agreement = nil
		}
	}
}

func (s *simulation) judgeEditsOfRoles() {
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		r := s.resources[t.UID]
		if r.agreement == nil || r.agreement.generation != r.Generation || !r.isAttended() || s.configOf(r) == nil {
			continue
		}
		want, db := r.writtenUser(), s.reachedBy(*s.configOf(r))
		if db == nil || db.identityOf(want.name) == want || !r.agreement.versions[db.identityOf(want.name)] {
			continue
		}
		isAnothers := func(k *key) bool { return isExchanged(k) || isToken(k) && k.owner != r }
		isItsDatabase := db.deploymentID == t.Status.AtProvider.DeploymentID && t.Annotations[v1alpha1.AnnotationRetire] != "true"
		canEdit := db.takesWrites() && !db.cannotEditUsers && s.canRemember() && !slices.ContainsFunc(s.validKeysOf(want.name, db), isAnothers)
		if isItsDatabase && canEdit {
			s.fail("user %s has the earlier roles [%s] at %s, and OperatorToken %s has not changed them again", want.name, db.identityOf(want.name).roles, db.host, r.Name)
		}
	}
}

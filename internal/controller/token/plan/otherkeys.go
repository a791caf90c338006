package plan

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A user's other keys are those that no OperatorToken minted. With otherKeys set to Revoke,
// they are deleted:
//
//   - by revokeAt, if they were created up to then
//   - all of them, when the resource is deleted and the user has no live token of ours left

// wantsOtherKeysRevoked requires that the resource has had the user. Naming a user in a
// spec gives no right to its keys.
func (s *state) wantsOtherKeysRevoked() bool {
	return s.Spec.RevokeOtherKeys && s.user.IsSameAccount(s.Spec.User)
}

// isStillGrantedAt reports whether the config that led to an endpoint still grants the user.
// Without that the resource revokes no other key there, since the user may be another team's by now.
func (s *state) isStillGrantedAt(e *endpoint) bool {
	return allAllow(s.Grants, []string{e.Grantor}, s.Record.Namespace, s.user)
}

// otherKeysCutOff returns the keys to revoke at an endpoint for revokeAt, or nil.
func (s *state) otherKeysCutOff(e *endpoint) *coder.OtherKeys {
	if !s.showsKeysBeforeRevokeAt(e) || !s.isStillGrantedAt(e) {
		return nil
	}
	return &coder.OtherKeys{User: s.user.Name, CreatedBefore: endOfSecond(s.revokeAt)}
}

func (s *state) showsKeysBeforeRevokeAt(e *endpoint) bool {
	return s.wantsOtherKeysRevoked() && e.unavailable == nil && e.User.IsProviderUser(s.user.Name) &&
		e.User.OtherKeys > 0 && e.User.OldestOtherKey.Before(endOfSecond(s.revokeAt))
}

// owesOtherKeys reports whether an endpoint has yet to confirm that those keys are gone.
func (s *state) owesOtherKeys(e *endpoint) bool {
	return s.showsKeysBeforeRevokeAt(e) || s.whyOtherKeysArePending(e) != nil
}

// whyOtherKeysArePending returns a problem if revokeAt cannot reach the keys at an endpoint.
func (s *state) whyOtherKeysArePending(e *endpoint) *problem.Problem {
	switch {
	case s.showsKeysBeforeRevokeAt(e) && !s.isStillGrantedAt(e):
		return cannotRevokeOtherKeys(s.user, "this namespace is no longer granted that user; suspend it in Coder")
	case !s.wantsOtherKeysRevoked(), !s.revokeAt.After(s.Record.RevokedThrough):
		return nil
	case e.unavailable != nil:
		return cannotRevokeOtherKeys(s.user, e.unavailable.Message)
	case e == s.activeEndpoint() && !e.User.IsProviderUser(s.user.Name):
		// Whoever has a leaked token can rename the user. A deleted one is created again.
		return cannotRevokeOtherKeys(s.user, "the database has no such user of the provider's; if it was renamed, give it its name back")
	}
	return nil
}

func cannotRevokeOtherKeys(user coder.User, cause string) *problem.Problem {
	return problem.New(problem.RevocationPending, "cannot revoke the other keys of user %q, and will keep trying while otherKeys is Revoke: %s", user.Name, cause)
}

// otherKeysAtDeletion returns the keys that go with the resource, or nil.
func (s *state) otherKeysAtDeletion(e *endpoint) *coder.OtherKeys {
	if !s.wantsOtherKeysRevoked() || !s.isStillGrantedAt(e) {
		return nil
	}
	return &coder.OtherKeys{User: s.user.Name}
}

// withOtherKeys makes a deletion wait for the other keys at the active endpoint. Those may
// never expire, so it gives up on them where waiting cannot help.
func (s *state) withOtherKeys(d Deletion) Deletion {
	e := s.activeEndpoint()
	// Without a record, only a user that matches the spec is known to have been the resource's.
	isForgotten := s.Spec.RevokeOtherKeys && !s.RecordIsSaved && s.user.Name == ""
	if e == nil || !s.wantsOtherKeysRevoked() && !isForgotten {
		return d
	}
	isReplaced := e.unavailable.Has(problem.DeploymentMismatch, problem.DatabaseNotFound)
	isRenamed := e.unavailable == nil && !e.User.IsProviderUser(s.user.Name)
	if isForgotten || isReplaced || isRenamed || !s.isStillGrantedAt(e) {
		d.Abandoned = append(slices.Clone(d.Abandoned), Abandoned{Address: e.address, OtherKeysOf: s.Spec.User.Name})
		return d
	}

	d.mustConfirmOtherKeys = e.address
	// A record keeps the resource by itself, until the revocations have succeeded.
	d.mayHaveOtherKeys = !s.RecordIsSaved && (e.unavailable != nil || e.User.OtherKeys > 0)
	if d.Pending == nil && e.unavailable != nil {
		d.Pending = cannotRevokeOtherKeys(s.user, e.unavailable.Message)
	}
	return d
}

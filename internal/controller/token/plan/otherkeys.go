package plan

import (
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// A user's other keys are those that no OperatorToken minted. With otherKeys set to Revoke,
// they are deleted:
//
//   - by revokeAt, if they were created up to then
//   - all of them, when the resource is deleted and the user has no live token of ours left

// controlsOtherKeys reports whether the resource may revoke other keys at an endpoint. It
// must have had the user, and still be granted it. Naming a user in a spec gives no right.
func (s *state) controlsOtherKeys(e *endpoint) bool {
	return s.Spec.RevokeOtherKeys && s.user.IsSameAccount(s.Spec.User) && allAllow(s.Grants, []string{e.Grantor}, s.Record.Namespace, s.user)
}

// otherKeysCutOff returns the keys at an endpoint that revokeAt covers, or nil if it shows none.
func (s *state) otherKeysCutOff(e *endpoint) *coder.OtherKeys {
	if e.unavailable != nil || !s.controlsOtherKeys(e) || !e.User.IsProviderUser(s.user.Name) {
		return nil
	}
	if before := endOfSecond(s.revokeAt); e.User.OtherKeys > 0 && e.User.OldestOtherKey.Before(before) {
		return &coder.OtherKeys{User: s.user.Name, CreatedBefore: before}
	}
	return nil
}

// owesOtherKeys reports whether an endpoint has yet to confirm that those keys are gone.
func (s *state) owesOtherKeys(e *endpoint) bool {
	isUnconfirmed := e.unavailable != nil && s.controlsOtherKeys(e) && s.revokeAt.After(s.Record.RevokedThrough)
	return isUnconfirmed || s.otherKeysCutOff(e) != nil
}

// otherKeysAtDeletion returns the keys that go with the resource, or nil.
func (s *state) otherKeysAtDeletion(e *endpoint) *coder.OtherKeys {
	if !s.controlsOtherKeys(e) {
		return nil
	}
	return &coder.OtherKeys{User: s.user.Name}
}

// whyOtherKeysArePending returns a problem if revokeAt cannot reach the keys at an endpoint.
func (s *state) whyOtherKeysArePending(e *endpoint) *problem.Problem {
	if e.unavailable == nil || !s.owesOtherKeys(e) {
		return nil
	}
	return s.cannotRevokeOtherKeys(e)
}

func (s *state) cannotRevokeOtherKeys(e *endpoint) *problem.Problem {
	return problem.New(reason.RevocationPending, "cannot revoke the other keys of user %q, and will keep trying while otherKeys is Revoke: %s", s.user.Name, e.unavailable.Message)
}

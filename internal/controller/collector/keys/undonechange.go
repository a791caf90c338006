package keys

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// The provider undoes no change that a person has made in Coder. But a restore, or a move to an older copy, can
// undo a change that the provider has made. That is taken to be so if the user is as an earlier spec had
// it, in a copy of the database that is seen for the first time. The change is then made again, like any edit.

// maxUserVersions bounds the record of a resource whose roles are edited again and again.
const maxUserVersions = 8

// followUndoneChange sets AgreedUser back to what the database has gone back to.
func (j *judge) followUndoneChange() {
	f := j.facts
	isNewCopy := f.Record.UserSeenIn != "" && f.Record.UserSeenIn != f.Configured.CopyID()
	if !j.canCompareUser() || !j.hasKeptItsUser() || !isNewCopy || f.Configured.User.Matches(j.AgreedUser) {
		return
	}
	if i := slices.IndexFunc(f.Record.UserVersions, f.Configured.User.Matches); i >= 0 {
		restored := f.Record.UserVersions[i]
		restored.FollowsGrant = j.AgreedUser.FollowsGrant
		j.AgreedUser = restored
	}
}

// noteUserVersions notes what followUndoneChange will need.
func (j *judge) noteUserVersions() {
	f := j.facts
	var versions []coder.User
	if j.hasKeptItsUser() {
		versions = append(slices.DeleteFunc(slices.Clone(f.Record.UserVersions), f.Record.User.Equal), f.Record.User)
		versions = slices.DeleteFunc(versions, j.AgreedUser.Equal)
	}
	j.next.UserVersions = versions[max(0, len(versions)-maxUserVersions):]

	switch {
	case len(versions) == 0, j.canCompareUser() && !f.Configured.User.Matches(j.AgreedUser):
		j.next.UserSeenIn = ""
	case j.canCompareUser():
		j.next.UserSeenIn = f.Configured.CopyID()
	}
}

// canCompareUser reports whether the configured database shows the user that the resource has had so far.
func (j *judge) canCompareUser() bool {
	return j.ConfigProblem == nil && j.facts.RefusedEdit == nil && j.AgreedUser.IsSameAccount(j.facts.Spec.User)
}

// hasKeptItsUser reports whether the record's versions are of the same user, under the same right. After a withdrawal
// the user may have been another team's, and what a namespace's own server has said counts for no grant.
func (j *judge) hasKeptItsUser() bool {
	active := j.activeEndpoint()
	return active != nil && j.facts.Record.WasLastUnder(active.Grantor) && j.facts.Record.User.IsSameAccount(j.AgreedUser)
}

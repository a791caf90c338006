package keys

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// The provider undoes no change that a person has made in Coder. But a restore, or a move to an older copy, can
// undo a change that the provider has made. That is taken to be so if the user is as an earlier spec had it, in
// another copy of the database than the one that last agreed. The change is then made again, like any edit.
//
// Nothing is minted until then, since the spec's scopes may be meant only for its weaker user.

// maxUserVersions bounds the record of a resource whose roles are edited again and again.
const maxUserVersions = 8

// restoredUser returns the earlier version that the user has gone back to in such a way, or nil.
func (inv *Inventory) restoredUser() *coder.User {
	f := inv.facts
	isAnotherCopy := f.Record.UserSeenIn != "" && f.Record.UserSeenIn != f.Configured.CopyID()
	if !isAnotherCopy || !inv.hasKeptItsUser() || !inv.showsItsUser() {
		return nil
	}
	return inv.earlierVersionOfUser()
}

// earlierVersionOfUser returns the version that the configured database has in the place of AgreedUser, or nil.
func (inv *Inventory) earlierVersionOfUser() *coder.User {
	account := inv.facts.Configured.User
	for _, version := range inv.facts.Record.UserVersions {
		if account.Matches(version) && account.IsChangedBy(coder.UserChange{From: version, To: inv.AgreedUser}) {
			return &version
		}
	}
	return nil
}

// noteUserVersions notes what restoredUser will need.
func (j *judge) noteUserVersions() {
	f := j.facts
	var versions []coder.User
	if j.hasKeptItsUser() {
		versions = append(slices.DeleteFunc(slices.Clone(f.Record.UserVersions), f.Record.User.Equal), f.Record.User)
		latest := j.AgreedUser
		if j.showsItsUser() && f.Configured.User == nil {
			// This copy lacks the user, and the next mint creates it as the spec says.
			latest = f.Spec.User
		}
		versions = slices.DeleteFunc(versions, latest.Equal)
	}
	j.next.UserVersions = versions[max(0, len(versions)-maxUserVersions):]

	switch {
	case len(versions) == 0:
		j.next.UserSeenIn = ""
	case !j.showsItsUser(), j.restoredUser() != nil:
		// It stays until the database agrees again.
	case f.Configured.User.Matches(j.AgreedUser) && j.earlierVersionOfUser() == nil:
		j.next.UserSeenIn = f.Configured.CopyID()
	default:
		// A person has changed the user. That must not pass for a restore when the server is next restarted.
		j.next.UserSeenIn = ""
	}
}

// showsItsUser reports whether the configured database has been asked about the user that the resource has had so far.
func (inv *Inventory) showsItsUser() bool {
	return inv.ConfigProblem == nil && inv.AgreedUser.IsSameAccount(inv.facts.Spec.User)
}

// hasKeptItsUser reports whether the record's versions are of the same user, under the same right. After a withdrawal
// the user may have been another team's, and what a namespace's own server has said counts for no grant.
func (inv *Inventory) hasKeptItsUser() bool {
	active := inv.activeEndpoint()
	return active != nil && inv.facts.Record.WasLastUnder(active.Grantor) && inv.facts.Record.User.IsSameAccount(inv.AgreedUser)
}

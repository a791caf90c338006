package keys

import (
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This file says whose other keys a resource may end. With its own credentials a namespace can do
// anything. A ClusterProviderConfig's are for the users that it has granted, and for the earlier
// users of a resource that has switched to it.
//
// Safety: a namespace's own server can claim any deployment, and any user for a token. So the
// record's word alone makes no earlier user.

// mayActFor reports whether the resource may end a user's keys through the connection of a
// ClusterProviderConfig, or of a ProviderConfig if grantor is "".
func (j *judge) mayActFor(user, grantor string) bool {
	of := record.GrantedUser{Grantor: grantor, Name: user}
	return grantor == "" || slices.Contains(j.next.GrantedUsers, of) || slices.Contains(j.next.EarlierUsers, of)
}

// noteEarlierUsers notes the proof while it is there. A user's keys are swept only after its tokens have gone.
func (j *judge) noteEarlierUsers() {
	for _, e := range j.endpoints {
		for _, t := range j.Tokens {
			user, row := strings.ToLower(t.User.Name), t.rows[e]
			isShown := row != nil && row.Owner() != "" && row.IsOfOurUser() && row.User.CreatedAs == user && j.facts.Record.Owns(*row)
			if !slices.Contains(t.Grantors, e.Grantor) && !j.mayActFor(user, e.Grantor) && (isShown || j.couldActFor(user, e)) {
				j.next.EarlierUsers = append(slices.Clone(j.next.EarlierUsers), record.GrantedUser{Grantor: e.Grantor, Name: user})
			}
		}
	}
}

// couldActFor reports whether the record's connection to the same server gave the right to a user's keys.
func (j *judge) couldActFor(user string, e *endpoint) bool {
	return slices.ContainsFunc(j.facts.Record.Endpoints, func(recorded record.Endpoint) bool {
		return recorded.Connection.PoolName() == e.Connection.PoolName() && j.mayActFor(user, recorded.Grantor)
	})
}

// mayBeAnotherServer reports whether an endpoint has taken the place of a namespace's own, whose
// address that namespace could have made lead anywhere.
func (j *judge) mayBeAnotherServer(e *endpoint) bool {
	return slices.ContainsFunc(j.facts.Record.Endpoints, func(recorded record.Endpoint) bool {
		return recorded.Grantor == "" && recorded.Address() == e.address && recorded.Connection.PoolName() != e.Connection.PoolName()
	})
}

// earlierUsersToKeep returns those of a record's earlier users that it still has a token or a cutoff of.
func earlierUsersToKeep(r record.Record) []record.GrantedUser {
	return slices.DeleteFunc(slices.Clone(r.EarlierUsers), func(u record.GrantedUser) bool {
		hasToken := slices.ContainsFunc(r.Tokens, func(t record.TokenEntry) bool {
			return strings.EqualFold(t.User.Name, u.Name) && !slices.Contains(t.Grantors, u.Grantor)
		})
		return !hasToken && !slices.ContainsFunc(r.Cutoffs, func(c record.Cutoff) bool { return c.User == u.Name })
	})
}

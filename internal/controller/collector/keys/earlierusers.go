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
			if j.lacksRightTo(t, e) && (j.showsAsMinted(e, t) || j.hadRightTo(t, e)) {
				earlier := record.GrantedUser{Grantor: e.Grantor, Name: strings.ToLower(t.User.Name)}
				j.next.EarlierUsers = append(slices.Clone(j.next.EarlierUsers), earlier)
			}
		}
	}
}

// lacksRightTo reports whether a token is from another config than an endpoint, which gives no right to its user so far.
func (j *judge) lacksRightTo(t *Token, e *endpoint) bool {
	return !slices.Contains(t.Grantors, e.Grantor) && !j.mayActFor(strings.ToLower(t.User.Name), e.Grantor)
}

// showsAsMinted reports whether an endpoint confirms that the resource has minted a token for its user.
// An adopted token proves less, since a copy of anyone's token can be adopted from one's own server.
func (j *judge) showsAsMinted(e *endpoint, t *Token) bool {
	row := t.rows[e]
	return row != nil && row.Owner() == j.facts.Record.UID && row.IsOfOurUser() && strings.EqualFold(row.User.CreatedAs, t.User.Name)
}

// hadRightTo reports whether the record has a token at the same server, through a connection that gave the right to its user.
func (j *judge) hadRightTo(t *Token, e *endpoint) bool {
	entry := j.facts.Record.Token(t.ID)
	return entry != nil && slices.Contains(entry.Addresses, e.address) && slices.ContainsFunc(j.facts.Record.Endpoints, func(recorded record.Endpoint) bool {
		return recorded.Connection.PoolName() == e.Connection.PoolName() && j.mayActFor(strings.ToLower(t.User.Name), recorded.Grantor)
	})
}

// hasLostRightTo reports whether an endpoint gives no right to a user, and has taken the place of a
// namespace's own whose address may have led to another server.
func (j *judge) hasLostRightTo(user string, e *endpoint) bool {
	mayBeAnotherServer := slices.ContainsFunc(j.facts.Record.Endpoints, func(recorded record.Endpoint) bool {
		return recorded.Grantor == "" && recorded.Address() == e.address && recorded.Connection.PoolName() != e.Connection.PoolName()
	})
	return mayBeAnotherServer && !j.mayActFor(user, e.Grantor) && !j.facts.Grants[e.Grantor].AllowName(j.facts.Record.Namespace, user)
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

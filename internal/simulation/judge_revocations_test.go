package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// This part of the judge sees each change that a provider makes in a database. It fails if a
// wanted key is revoked, or a user gets roles that it must not have.

func (s *simulation) judgeRevocation(db *server, k *key) {
	if why := s.whyWanted(db, k); why != "" {
		s.fail("the %s %s of user %s was revoked at %s, although %s", k.kind, k.id, k.user, db.host, why)
	}
}

// whyWanted says why a cluster must leave a key valid, or returns "".
func (s *simulation) whyWanted(db *server, k *key) string {
	switch {
	case k.kind == personsKey:
		return "it is a person's"
	case k.excuse != "", !k.expiresAt.After(time.Now()):
		return ""
	case k.kind == tokenKey:
		return s.whyTokenIsWanted(db, k)
	case isExchanged(k):
		return s.whyExchangedIsWanted(k)
	case s.isCutOffByRevokeAt(k):
		return ""
	case !s.hasLostItsUser(k):
		return "nobody has asked for that"
	}
	for _, token := range s.validKeysOf(k.user, db) {
		if isToken(token) && !token.createdAt.After(k.createdAt) {
			return fmt.Sprintf("token %s is valid, and may have made it", token.id)
		}
	}
	return ""
}

func (s *simulation) whyTokenIsWanted(db *server, k *key) string {
	mayBeUnmanaged := k.owner == nil || k.owner.cluster != s
	switch {
	case k.deploymentID != db.deploymentID:
		return "it is of another Coder deployment"
	case mayBeUnmanaged && s.isCutOffByRevokeAt(k):
		return ""
	case k.claimants[0].cluster != s:
		return "it is another cluster's"
	case k.hasLostRecord && !slices.ContainsFunc(k.claimants, func(r *resource) bool { return s.serverOf(r) == db }):
		// The config has left this server, and only the lost record knew that the token was in use there.
		return ""
	case !k.wasHandedOut, slices.ContainsFunc(k.claimants, func(r *resource) bool { return s.hasEnded(r, k) }):
		return ""
	}
	return s.whyNotReplaced(k)
}

// hasEnded reports whether the user has ended one of a resource's tokens through that resource.
func (s *simulation) hasEnded(r *resource, k *key) bool {
	for revokeAt := range r.revokeAts {
		if r.revokeAtCovers(revokeAt, k) {
			return true
		}
	}
	// A successor that has adopted the token has the authority over it.
	if k.owner != nil && k.owner != r {
		return false
	}
	hasVanished := r.end == vanished && r.hasAllowedDelete && time.Since(r.endedAt) >= r.shortestOverlap
	return hasVanished || r.isUnwanted && r.wasDeletedWithDelete
}

// whyNotReplaced says why a token's readers may still need it, or returns "".
func (s *simulation) whyNotReplaced(k *key) string {
	for _, other := range s.keysWhere(k.sharesOwnerWith) {
		isInPod := other.isInPod && s.isValidAnywhere(other)
		if (other.isHeld || isInPod) && !other.createdAt.After(k.createdAt) {
			return "there is a hold on " + other.id
		}
	}
	shortest, isComposed := overlap, false
	for _, r := range k.claimants {
		shortest, isComposed = min(shortest, r.shortestOverlap), r.isComposed()
	}
	if since := time.Since(k.lastPublished); since < shortest {
		return fmt.Sprintf("it was published %s ago", since)
	}
	// The successor of a ControlPlane's token may be in another OperatorToken.
	successors := s.keysWhere(func(other *key) bool {
		// The clock stands still during a reconcile, which can mint twice.
		isLater := cmp.Or(other.createdAt.Compare(k.createdAt), other.lastPublished.Compare(k.lastPublished)) > 0
		return other.sharesOwnerWith(k) && isLater
	})
	if len(successors) == 0 && !isComposed {
		return "it has no successor"
	}
	return ""
}

func (s *simulation) isValidAnywhere(k *key) bool {
	return slices.ContainsFunc(hosts, func(host string) bool { return s.servers[host].hasValid(k.id) })
}

// isCutOffByRevokeAt reports whether a revokeAt ends a key that is not the resource's own.
func (s *simulation) isCutOffByRevokeAt(k *key) bool {
	if s.endedByExchanges[k.user] {
		return true
	}
	for _, r := range s.resources {
		for revokeAt := range r.revokeAts {
			if r.cluster == s && s.mayHaveHad(r, k.user) && r.mayEndOtherKeys() && r.revokeAtCovers(revokeAt, k) && !revokeAt.Before(r.CreationTimestamp.Time) {
				return true
			}
		}
	}
	return false
}

// revokeAtCovers is covers, but a resource that is deleted does not wait for the end of that second.
func (r *resource) revokeAtCovers(revokeAt time.Time, k *key) bool {
	return covers(revokeAt, k) || meta.WasDeleted(r) && k.createdAt.Before(revokeAt.Add(time.Second))
}

// mayHaveHad reports whether a resource may have had a token of a user.
func (s *simulation) mayHaveHad(r *resource, user string) bool {
	return r.users[user] || len(s.keysWhere(func(k *key) bool { return k.user == user && k.isOf(r) })) > 0
}

// hasLostItsUser reports whether a deletion or a withdrawal may have ended the user of another key.
func (s *simulation) hasLostItsUser(k *key) bool {
	for _, r := range s.resources {
		isDeleted := r.wasDeletedWithDelete || r.end == vanished && r.hasAllowedDelete
		endsThisKind := r.otherKeys[v1alpha1.OtherKeysRevoke] || r.otherKeys[""] && k.kind != workspaceKey
		if r.cluster == s && isDeleted && endsThisKind && k.createdAt.Before(r.finishedAt) && s.mayHaveHad(r, k.user) {
			return true
		}
	}
	return s == s.clusters[0] && k.createdAt.Before(s.offboardedUntil[k.user])
}

// judgeUserChange lets a user gain a role only if that is right for each of its valid tokens.
func (s *simulation) judgeUserChange(db *server, to coder.User) {
	next := identityInCoder(to)
	if next.hasNoMoreRolesThan(db.identityOf(to.Name)) {
		return
	}
	// The provider cannot know of a grant that its cache does not have yet.
	config := sharedConfig(s.provider.cache)
	for _, k := range s.validKeysOf(to.Name, db) {
		if k.isUnmanagedIn(s) || config != nil && k.isGranted && !grantsAtLeast(config, k.namespace(), next) {
			s.fail("user %s got the roles [%s] at %s, although its token %s is unmanaged or not granted those", to.Name, next.roles, db.host, k.id)
		}
	}
}

package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A user's other keys are not owed because of how things stand, but because of one moment: a
// revokeAt, a deletion or a withdrawal. At that moment the model notes a promise.

// A promise is that some keys of a user end at one server.
type promise struct {
	why  string
	db   *server
	user string
	keys []*key
	// token is one that shows that the provider knows the server. It knows it for as long as that lives.
	token *key
	login string
	by    *resource

	// revokeAt is set if that is the reason.
	revokeAt time.Time
	// takesRoles is set if the reason is a withdrawal.
	takesRoles bool
	// isHeldUp is set if another resource had a token of that user then. The config finishes such an offboarding.
	isHeldUp bool
	// isLeftToConfig is set once the resource has had the time and the means to leave it to the config.
	isLeftToConfig bool
	// mayHaveRolesAgain is set if another resource has minted for the user since, or has taken it over.
	mayHaveRolesAgain bool
}

func (m *model) breakPromises(match func(*promise) bool) {
	m.promises = slices.DeleteFunc(m.promises, match)
}

// promiseFor makes a promise for each server that has a token, if complete agrees.
func (s *simulation) promiseFor(token *key, why string, complete func(p *promise, valid []*key) bool) {
	for _, host := range hosts {
		db := s.servers[host]
		p := &promise{why: why, db: db, user: token.user, token: token, login: token.recordedAt[host], by: token.owner}
		if p.login != "" && p.by != nil && !s.usersOfExchanges[p.user] && db.hasValid(token.id) && complete(p, s.validKeysOf(token.user, db)) {
			s.promises = append(s.promises, p)
		}
	}
}

func (s *simulation) wantedTokensOf(r *resource) []*key {
	return s.keysWhere(func(k *key) bool {
		return k.owner == r && k.wasHandedOut && s.whyWanted(&server{deploymentID: k.deploymentID}, k) != ""
	})
}

func where(keys []*key, match func(*key) bool) []*key {
	return slices.DeleteFunc(slices.Clone(keys), func(k *key) bool { return !match(k) })
}

// promiseRevokeAt is called before the user sets a resource's revokeAt to now.
func (s *simulation) promiseRevokeAt(r *resource) {
	for _, token := range s.wantedTokensOf(r) {
		s.promiseFor(token, "revokeAt covers it", func(p *promise, valid []*key) bool {
			p.revokeAt = time.Now().Truncate(time.Second)
			p.keys = where(valid, func(k *key) bool {
				return k == token || !r.otherKeys[v1alpha1.OtherKeysKeep] && (!isToken(k) || k.isUnmanagedIn(s))
			})
			return !meta.WasDeleted(r)
		})
	}
}

// promiseDeletion is called before the user deletes a resource.
func (s *simulation) promiseDeletion(r *resource) {
	policy := r.Spec.ForProvider.OtherKeys
	for _, token := range s.wantedTokensOf(r) {
		s.promiseFor(token, "its user's last resource is deleted", func(p *promise, valid []*key) bool {
			p.keys = where(valid, func(k *key) bool {
				return k.kind == sessionKey || k.kind == workspaceKey && policy == v1alpha1.OtherKeysRevoke
			})
			isLast := !slices.ContainsFunc(valid, func(k *key) bool { return isToken(k) && k.owner != r })
			return isLast && policy != v1alpha1.OtherKeysKeep && r.allows(xpv2.ManagementActionDelete) && !r.isPaused() && !meta.WasDeleted(r)
		})
	}
}

// promiseOffboarding is called before the user stores a config with other grants.
func (s *simulation) promiseOffboarding(next *v1alpha1.ClusterProviderConfig) {
	s.breakPromises(func(p *promise) bool { return p.takesRoles })
	losesGrant := func(k *key) bool { return k.isGranted && k.owner != nil && isOffboarded(next, k.namespace(), k.user) }
	for _, token := range s.keysWhere(func(k *key) bool { return losesGrant(k) && k.excuse == "" }) {
		s.promiseFor(token, "its user is offboarded", func(p *promise, valid []*key) bool {
			p.keys, p.takesRoles = where(valid, func(k *key) bool { return !isToken(k) }), true
			isEnded := func(k *key) bool { return !isToken(k) || losesGrant(k) && k.recordedAt[p.db.host] == p.login }
			p.isHeldUp = len(where(valid, isEnded)) < len(valid)
			return p.by.usesGrant() && s.serverOf(p.by) == p.db
		})
	}
}

// noteMintFor notes that a user is in use again, or still.
func (s *simulation) noteMintFor(user string) {
	s.breakPromises(func(p *promise) bool { return p.user == user && p.revokeAt.IsZero() && !p.isHeldUp })
	s.noteTakeoverOf(user)
}

func (s *simulation) noteTakeoverOf(user string) {
	for _, p := range s.promises {
		p.mayHaveRolesAgain = p.mayHaveRolesAgain || p.user == user
	}
}

// isDue reports whether the reason for a promise has lasted, and the provider can keep it.
func (s *simulation) isDue(p *promise) bool {
	isAskedFor := p.revokeAt.IsZero() || p.by.end == "" && timeOf(p.by.Spec.ForProvider.RevokeAt).Equal(p.revokeAt)
	if p.isHeldUp {
		return p.isLeftToConfig && s.canFinishOffboarding(p)
	}
	return isAskedFor && s.resourceCanAct(p)
}

func (s *simulation) resourceCanAct(p *promise) bool {
	return p.db.takesWrites() && p.db.accepts(p.login) && s.canRemember()
}

// canFinishOffboarding reports whether the config has had the time to see that the user's last token has ended.
func (s *simulation) canFinishOffboarding(p *promise) bool {
	isRecent := func(k *key) bool {
		return isToken(k) && k.user == p.user && (time.Since(p.db.rows[k.id].ExpiresAt) < untilNextCensus || k.isJustRevoked())
	}
	config := s.configNamed(sharedConfigRef)
	return config != nil && s.reachedBy(*config) == p.db && p.db.takesWrites() && s.canRemember() && len(s.keysWhere(isRecent)) == 0
}

// hasLapsed reports whether the provider may have given up on the promise's server.
func (s *simulation) hasLapsed(p *promise) bool {
	isStillInUse := !p.revokeAt.IsZero() && p.by.end == "" && s.serverOf(p.by) == p.db
	// A resource that has lost its user may not end that user's keys any more.
	hasLostUser := !p.revokeAt.IsZero() && p.token.excuse == grantWithdrawn
	return !p.token.expiresAt.After(time.Now()) && !isStillInUse && !p.isLeftToConfig || hasLostUser
}

// noteEndOf notes that a token has left a server. A revokeAt promises nothing about the user of a token
// that ends before the provider's cache has that revokeAt, or before the second that it names is over.
func (s *simulation) noteEndOf(k *key) {
	k.isInPod = false
	s.breakPromises(func(p *promise) bool {
		seen := cmp.Or(named[*v1alpha1.OperatorToken](p.by.cluster.provider.cache, p.by.Namespace, p.by.Name), p.by.OperatorToken)
		hasCome := timeOf(seen.Spec.ForProvider.RevokeAt).Equal(p.revokeAt) && p.by.revokeAtCovers(p.revokeAt, k)
		return p.token == k && !p.revokeAt.IsZero() && !hasCome
	})
}

func (s *simulation) judgePromises() {
	s.breakPromises(s.hasLapsed)
	for _, p := range s.promises {
		p.isLeftToConfig = p.isLeftToConfig || p.isHeldUp && s.resourceCanAct(p)
		if !s.isDue(p) {
			continue
		}
		for _, k := range where(p.keys, func(k *key) bool { return p.db.hasValid(k.id) }) {
			s.fail("the %s %s of user %s is valid at %s, although %s", k.kind, k.id, k.user, p.db.host, p.why)
		}
		canTakeRoles := !p.db.cannotEditUsers && p.db.users[p.user].Name == p.user && !p.mayHaveRolesAgain
		if roles := p.db.identityOf(p.user).roles; p.takesRoles && canTakeRoles && roles != "" {
			s.fail("user %s has the roles [%s] at %s, although it is offboarded", p.user, roles, p.db.host)
		}
	}
	s.breakPromises(s.isDue)
}

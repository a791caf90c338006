package simulation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// This part of the judge looks at the keys when things have been left as they are for a while.
// It fails if a key is valid without a reason, unless that key is out of reach and is shown.

func (s *simulation) judgeKeys() {
	s.noteOwners()
	s.judgePromises()
	for _, k := range s.keysWhere(func(k *key) bool { return k.expiresAt.After(time.Now()) }) {
		why := cmp.Or(k.owed, s.whyOwed(k))
		if s.canRemember() {
			k.owed = why
		}
		for _, host := range hosts {
			if db := s.servers[host]; db.hasValid(k.id) && why != "" {
				s.judgeOwedKey(db, k, why)
			} else if db.hasValid(k.id) {
				s.judgeReplacedToken(db, k)
				s.judgeRolesOf(db, k)
			}
		}
	}
	s.judgeEditsOfRoles()
	s.judgeRequests()
	s.judgeExchanges()
	s.judgeRenewals()
	s.judgePodIsRestarted()
	s.judgeBadGrantIsShown()
	s.judgeEveryKeyIsShown()
	s.judgeKeysInStatus()
	s.judgeNoFalseAlarm()
	s.judgeDeletedIsNotReady()
	s.noteWhatHasSettled()
}

const inRevokeKeys = "it is in revokeKeys"

// whyOwed says why a key must end, going by how things have stood for a while, or returns "".
func (s *simulation) whyOwed(k *key) string {
	if k.kind != personsKey && s.listsInRevokeKeys(k) {
		return inRevokeKeys
	}
	r := k.owner
	if r == nil || r.cluster != s || len(k.recordedAt) == 0 {
		return ""
	}
	cp := s.plane()
	isDisabled := r.isComposed() && cp != nil && cp.Spec.OperatorAccess.Disabled && !meta.WasDeleted(cp) && !s.crossplane.paused
	switch {
	case r.end == "" && r.Spec.ForProvider.RevokeAt != "" && covers(timeOf(r.Spec.ForProvider.RevokeAt), k):
		return "revokeAt covers it"
	case s.isWithdrawn(k):
		return "its grant is withdrawn"
	case r.end != vanished && meta.WasDeleted(r) && r.allows(xpv2.ManagementActionDelete) && !r.isPaused() && !r.wasLeft:
		return "its resource is deleted"
	case r.end == vanished && r.allows(xpv2.ManagementActionDelete) && r.settledGeneration == r.Generation && s.canRemember():
		return "its resource has vanished"
	case isDisabled && !r.isDeletedByHand && !meta.IsPaused(r) && r.end != vanished:
		return "its ControlPlane is disabled"
	}
	return ""
}

func (s *simulation) judgeOwedKey(db *server, k *key, why string) {
	// Only the record of its owner is sure to have a login. One that leaves its tokens keeps that only for a grant.
	var login string
	if k.owner != nil && k.owner.cluster == s && (!k.owner.wasLeft || k.isGranted || why == "revokeAt covers it") {
		login = k.recordedAt[db.host]
	}
	isKnown := k.owed != "" && s.canRemember() && !k.isJustRevoked()
	isFound := isKnown && slices.ContainsFunc(s.configs(), func(c anyConfig) bool { return s.reachedBy(c) == db })
	switch {
	case db.takesWrites() && (db.accepts(login) || isFound):
		s.fail("the %s %s of user %s is valid at %s, although %s", k.kind, k.id, k.user, db.host, why)
	case login != "":
		s.judgeIsShownAsPending(k, why)
	}
}

// judgeReplacedToken fails if a token has outlasted its overlap, and nothing holds it.
func (s *simulation) judgeReplacedToken(db *server, k *key) {
	r := k.owner
	if r == nil || !r.isAttended() || !r.isReadyAndHealthy() || k.recordedAt[db.host] == "" || k.id == r.Status.AtProvider.ID {
		return
	}
	inUseUntil := r.Status.AtProvider.CreatedAt.Time
	for _, earlier := range s.keysWhere(func(other *key) bool { return other.sharesOwnerWith(k) && !other.createdAt.After(k.createdAt) }) {
		if r.cluster.isHeld(earlier) {
			return
		}
		inUseUntil = slices.MaxFunc([]time.Time{inUseUntil, earlier.lastPublished, earlier.createdAt}, time.Time.Compare)
	}
	if time.Since(inUseUntil) > 2*overlap {
		s.fail("token %s is valid at %s, although it was replaced %s ago", k.id, db.host, time.Since(inUseUntil))
	}
}

func (s *simulation) isHeld(k *key) bool {
	return slices.ContainsFunc(all[*corev1.Secret](s.api), func(secret *corev1.Secret) bool {
		hasHold := slices.ContainsFunc(secret.Finalizers, func(f string) bool { return strings.HasPrefix(f, v1alpha1.HoldPrefix) })
		return secret.Labels[v1alpha1.LabelTokenID] == k.id && (hasHold || secret.Labels[v1alpha1.LabelRole] == "")
	})
}

// judgeRolesOf fails if a token under a grant has more than that allows.
func (s *simulation) judgeRolesOf(db *server, k *key) {
	config := sharedConfig(s.api)
	if config != nil && k.isGranted && k.owner != nil && db.takesWrites() && db.accepts(k.recordedAt[db.host]) && !db.isWithinGrants(k.user, config, k.namespace()) {
		s.fail("token %s has %s at %s, which its grant does not allow", k.id, db.users[k.user].DescribeRoles(), db.host)
	}
}

// noteOwners settles who has a token that a successor could adopt.
func (s *simulation) noteOwners() {
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		r, k := s.resources[t.UID], s.keys[t.Status.AtProvider.ID]
		if k != nil && k.owner == nil && k.isOf(r) && r.isAttended() && r.isReadyAndHealthy() && s.canRemember() {
			k.owner, k.isGranted, k.hasLostRecord = r, false, false
			clear(k.recordedAt)
		}
	}
}

// noteWhatHasSettled notes what the provider has had the time and the means to learn.
func (s *simulation) noteWhatHasSettled() {
	if !s.canRemember() {
		return
	}
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		r, k := s.resources[t.UID], s.keys[t.Status.AtProvider.ID]
		r.settledGeneration = t.Generation
		if k == nil || k.owner != r || !r.isAttended() || !r.isReadyAndHealthy() {
			continue
		}
		db := s.serverOf(r)
		r.noteAgreement(db)
		k.recordedAt[db.host], k.isGranted = db.password, k.isGranted || r.usesGrant()
		if r.usesGrant() || !k.mayBeGranted {
			k.mayBeFor, k.followsGrant = map[identity]bool{db.identityOf(k.user): true}, r.followsGrant()
		}
	}

	if !s.isUnhindered() {
		return
	}
	for _, r := range s.resources {
		if r.end != "" && r.finishedAt.Equal(never) {
			r.finishedAt = time.Now()
		}
	}
	for user, until := range s.offboardedUntil {
		if until.Equal(never) {
			s.offboardedUntil[user] = time.Now()
		}
	}
	s.noteGrants()
}

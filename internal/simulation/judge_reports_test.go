package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// This part of the judge holds the provider to what it says. It fails on a confirmation that is
// false, on a warning that is false, and on a valid key that nothing shows.

func (s *simulation) judgeStored(o client.Object) {
	switch o := o.(type) {
	case *corev1.Secret:
		s.judgeSecret(o)
	case *v1alpha1.OperatorToken:
		s.judgeRevokedThrough(o.Status.AtProvider.RevokedThrough, func(r *resource) bool { return r.UID == o.UID })
	case *controlplane.ControlPlane:
		s.judgeRevokedThrough(o.Status.RevokedThrough, func(r *resource) bool { return metav1.IsControlledBy(r, o) && !r.isDeletedByHand })
	case *v1alpha1.ClusterProviderConfig:
		// Nothing can keep a config that is deleted before the provider could give it a finalizer.
		if sharedConfig(s.api) == nil && s.guardedConfigs[o.UID] {
			s.judgeDeletedConfig()
		}
		isHealthy := o.Status.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionTrue
		s.guardedConfigs[o.UID] = s.guardedConfigs[o.UID] || isHealthy && isLive(o)
	}
}

func (s *simulation) judgeRevokedThrough(confirmed *metav1.Time, isAbout func(*resource) bool) {
	for _, p := range s.promises {
		if confirmed == nil || p.revokeAt.IsZero() || confirmed.Time.Before(p.revokeAt) || !isAbout(p.by) || s.hasLapsed(p) {
			continue
		}
		for _, k := range where(p.keys, func(k *key) bool { return p.db.hasValid(k.id) }) {
			s.fail("revokedThrough is %s, and the %s %s of user %s is valid at %s", confirmed, k.kind, k.id, k.user, p.db.host)
		}
	}
}

// judgeFinishedDeletion is called when the provider removes its finalizer, which says that the
// tokens are gone from the database that Coder uses.
func (s *simulation) judgeFinishedDeletion(r *resource) {
	// The provider goes by its cache, and cannot know of a move that has only just happened.
	config, db := s.configOf(r), s.serverOf(r)
	if config == nil || !s.isInCache(*config) || config.hasRetired(db) || s.hasStayedBehind(r, db) {
		return
	}
	for _, k := range s.keysWhere(func(k *key) bool { return k.owner == r && r.allows(xpv2.ManagementActionDelete) && !r.wasLeft }) {
		if k.recordedAt[db.host] != "" && r.usesGrant() == k.isGranted && db.hasValid(k.id) && r.settledGeneration >= r.Generation-1 {
			s.fail("OperatorToken %s is gone, and its token %s is valid at %s", r.Name, k.id, db.host)
		}
	}
}

// hasStayedBehind reports whether a resource has had a token at another server, and has lost the grant with which it could follow its config to this one.
func (s *simulation) hasStayedBehind(r *resource, db *server) bool {
	return r.usesGrant() && len(s.keysWhere(func(k *key) bool {
		wasElsewhere := slices.ContainsFunc(hosts, func(host string) bool { return host != db.host && (k.revokedAt[host] || k.recordedAt[host] != "") })
		return k.owner == r && wasElsewhere && !grantsName(sharedConfig(s.api), r.Namespace, k.user)
	})) > 0
}

func (s *simulation) judgeDeletedConfig() {
	for _, k := range s.grantedTokens() {
		for host := range k.recordedAt {
			if k.isGranted && k.owner != nil && k.owner.end == "" && !meta.WasDeleted(k.owner) && s.servers[host].hasValid(k.id) {
				s.fail("the ClusterProviderConfig is gone, and nobody can withdraw token %s at %s", k.id, host)
			}
		}
	}
}

// Event checks what an event says of the keys that it names.
func (s *simulation) Event(about *corev1.ObjectReference, eventType, reason, message string) {
	s.note("  event %s on %s %s: %s", reason, about.Kind, about.Name, message)
	s.warnedOf[reason] = s.warnedOf[reason] || eventType == corev1.EventTypeWarning
	var db *server
	if i := slices.IndexFunc(hosts, func(host string) bool { return strings.Contains(message, " "+host) }); i >= 0 {
		db = s.servers[hosts[i]]
	}
	if r := s.resources[about.UID]; reason == "ResourceVanished" && r != nil && r.end != vanished {
		s.fail("OperatorToken %s is said to have vanished, and its end is %q", r.Name, r.end)
	}
	if reason == "Abandoned" {
		s.breakPromises(func(p *promise) bool { return p.db == db || db == nil })
	}
	if reason == "Abandoned" && about.Kind == v1alpha1.TokenExchangeKind && db != nil {
		for _, k := range s.keysWhere(isExchanged) {
			delete(k.recordedAt, db.host)
		}
	}

	for _, k := range s.keysWhere(func(k *key) bool { return strings.Contains(message, k.id) }) {
		switch reason {
		case "Revoked":
			if db.hasValid(k.id) {
				s.fail("key %s is said to be revoked, and is valid at %s", k.id, db.host)
			}
		case "StillInUse":
			s.judgeStillInUse(k)
		case "Abandoned":
			s.judgeAbandoned(db, k)
		case "UnmanagedTokens":
			if k.owner != nil && k.owner.cluster == s && len(k.recordedAt) > 0 {
				s.fail("token %s is said to be unmanaged, and is of OperatorToken %s", k.id, k.owner.Name)
			}
		}
	}
}

// judgeAbandoned is for a warning that a token may stay valid. db is nil if it does not say where.
func (s *simulation) judgeAbandoned(db *server, k *key) {
	if db != nil {
		delete(k.recordedAt, db.host)
	}
	// Only a fault keeps the provider from noting what it has revoked, and then the key is not owed for that reason.
	// Another config may have revoked it, with a newer login than the one that its record has to confirm that.
	couldConfirm := db == nil || k.revokedAt[db.host] && db.password == firstPassword
	isKnownToBeGone := k.owed == revokedBefore && k.owner != nil && len(k.recordedAt) == 0 && couldConfirm
	if isKnownToBeGone && !s.isValidAnywhere(k) {
		s.fail("token %s is said to be abandoned, and the provider has revoked it", k.id)
	}
}

// judgeIsShownAsPending wants an owed token in Healthy, in a warning and in the alert's metric.
func (s *simulation) judgeIsShownAsPending(k *key, why string) {
	r, says := k.owner, func(c xpv2.Condition) bool {
		return c.Status == corev1.ConditionFalse && strings.Contains(c.Message, k.id)
	}
	isShown := r.end == "" && says(r.GetCondition(v1alpha1.TypeHealthy))
	if r.end != "" || why == inRevokeKeys {
		hasConfig := s.configOf(r) != nil && r.settledGeneration >= r.Generation-1 || why == inRevokeKeys
		isShown = isShown || !hasConfig || slices.ContainsFunc(s.configs(), func(c anyConfig) bool { return says(c.status.GetCondition(v1alpha1.TypeHealthy)) })
	}
	if why == inRevokeKeys && !s.listsInRevokeKeys(k) {
		// Only a config acts on that list, and none leads to the key any more.
		return
	}
	if pending := s.pendingInMetrics(); !isShown || pending == 0 || !s.warnedOf[string(v1alpha1.ReasonRevocationPending)] {
		s.fail("token %s is valid, although %s; Healthy shows it: %t; the metric is %v; its resource has %+v", k.id, why, isShown, pending, r.Status.Conditions)
	}
}

// listsInRevokeKeys reports whether a config that can see a key asks for its revocation.
func (s *simulation) listsInRevokeKeys(k *key) bool {
	return slices.ContainsFunc(s.configs(), func(c anyConfig) bool {
		db := s.reachedBy(c)
		return db != nil && db.hasValid(k.id) && slices.Contains(c.revokeKeys, k.id)
	})
}

func (s *simulation) pendingInMetrics() (sum float64) {
	registry := prometheus.NewRegistry()
	s.must(registry.Register(s.provider.metrics))
	families, err := registry.Gather()
	s.must(err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "provider_coder_token_revocations_pending" {
				sum += series.GetGauge().GetValue()
			}
		}
	}
	return sum
}

// judgeEveryKeyIsShown wants each valid key in a config's database on a resource, or on that config.
func (s *simulation) judgeEveryKeyIsShown() {
	onResources := map[string]bool{}
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		onResources[t.Status.AtProvider.ID] = true
		for _, retiring := range t.Status.AtProvider.Retiring {
			onResources[retiring.ID] = true
		}
	}
	for _, config := range s.configs() {
		db := s.reachedBy(config)
		if db == nil {
			continue
		}
		// A key that has just been made, or has just expired, may not have been polled yet.
		isSettled := func(k *key) bool {
			return db.hasValid(k.id) && time.Since(k.createdAt) > time.Minute && !k.isJustRevoked()
		}
		for _, k := range s.keysWhere(isSettled) {
			i := slices.IndexFunc(config.status.Keys, func(listed v1alpha1.Key) bool { return listed.ID == k.id })
			switch {
			case i >= 0:
				s.judgeListedKey(db, config, k, config.status.Keys[i])
			case k.kind != personsKey && !onResources[k.id]:
				s.fail("the %s %s is valid at %s, and neither a resource nor config %s shows it", k.kind, k.id, db.host, config.GetName())
			}
		}
	}
}

func (s *simulation) judgeListedKey(db *server, config anyConfig, k *key, listed v1alpha1.Key) {
	isRight := true
	switch {
	case k.kind == personsKey:
		isRight = false
	case listed.State == v1alpha1.KeyOwed:
		isRight = s.whyWanted(db, k) == ""
	case isExchanged(k):
		// A replica that is behind can mint after its record has gone. Nobody learns that token.
		isRight = listed.Exchanged && (listed.State == v1alpha1.KeyWanted || listed.State == v1alpha1.KeyUnmanaged && (len(k.recordedAt) == 0 || !k.wasHandedOut))
	case !isToken(k):
		isRight = listed.State == v1alpha1.KeyOther
	case k.isUnmanagedIn(s):
		isRight = listed.State == v1alpha1.KeyUnmanaged
	case k.owner != nil && len(k.recordedAt) > 0:
		isRight = listed.State == v1alpha1.KeyKept || listed.State == v1alpha1.KeyWanted && k.owner.end == vanished
	}
	namesAnotherTenant := config.GetNamespace() != "" && listed.Resource != "" && !strings.HasPrefix(listed.Resource, config.GetNamespace()+"/")
	if !isRight || namesAnotherTenant {
		s.fail("config %s shows the %s %s as %+v", config.GetName(), k.kind, k.id, listed)
	}
}

// judgeBadGrantIsShown wants a grant that can never work on its config.
func (s *simulation) judgeBadGrantIsShown() {
	for _, c := range s.configs() {
		shared, isShared := c.Object.(*v1alpha1.ClusterProviderConfig)
		if !isShared || s.reachedBy(c) == nil {
			continue
		}
		isBad, healthy := len(usersSupplied(shared, "elsewhere", "")) > 0, c.status.GetCondition(v1alpha1.TypeHealthy)
		if isLive(shared) && isBad != strings.Contains(healthy.Message, misspeltRole) {
			s.fail("a grant has a misspelt role: %t; and the config's Healthy is %+v", isBad, healthy)
		}
	}
}

// judgeNoFalseAlarm fails if a revocation is said to be pending while nothing is in its way.
func (s *simulation) judgeNoFalseAlarm() {
	lacksRecord := func(t *v1alpha1.OperatorToken) bool { return s.recordOf(t) == nil }
	// Taking a role from a user that has only other keys left counts as a revocation.
	cannotDemote := func(host string) bool {
		db, config := s.servers[host], sharedConfig(s.api)
		isBeyondGrant := func(k *key) bool {
			exceeds := func(g v1alpha1.Grant) bool {
				return g.User != nil && g.User.Name == k.user && !db.hasNoMoreThan(*g.User)
			}
			return db.hasValid(k.id) && (k.kind == sessionKey || k.kind == workspaceKey) && slices.ContainsFunc(config.Spec.Grants, exceeds)
		}
		return db.cannotEditUsers && config != nil && len(s.keysWhere(isBeyondGrant)) > 0
	}
	hasObstacle := !s.isUnhindered() || slices.ContainsFunc(hosts, cannotDemote) || slices.ContainsFunc(all[*v1alpha1.OperatorToken](s.api), lacksRecord) ||
		s.mayHaveStrandedRequest()
	if pending := s.pendingInMetrics(); pending > 0 && !hasObstacle {
		s.fail("%v revocations are said to be pending, and nothing is in their way", pending)
	}
}

// judgeDeletedIsNotReady fails if a resource has stopped its work, and says that it is ready because someone's finalizer keeps it.
func (s *simulation) judgeDeletedIsNotReady() {
	for _, o := range all[client.Object](s.api) {
		var ready xpv2.Condition
		switch o := o.(type) {
		case *v1alpha1.OperatorToken:
			ready = o.GetCondition(xpv2.TypeReady)
		case *v1alpha1.TokenExchange:
			ready = o.Status.GetCondition(xpv2.TypeReady)
		case *v1alpha1.TokenConsumer:
			ready = o.Status.GetCondition(xpv2.TypeReady)
		}
		isOnlyKept := !isLive(o) && slices.Equal(o.GetFinalizers(), []string{foreignFinalizer})
		if isOnlyKept && ready.Status == corev1.ConditionTrue && s.policy.admit == nil {
			s.fail("%s %s is deleted and does nothing any more, and says that it is ready", kindOf(o), o.GetName())
		}
	}
}

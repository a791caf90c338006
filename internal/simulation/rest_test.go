package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// This is how a history ends: first with a ControlPlane that works, and then with nothing.

// comeToRest ends every fault and hold, and lets the controllers finish.
func (s *simulation) comeToRest() {
	s.note("coming to rest")
	s.faulty, s.crossplane.paused = false, false
	s.asUser(func() {
		s.removeObstacles()
		s.releaseHolds()
		s.removePod()
		s.restoreLogins()
	})
	s.runCalmly(time.Minute)
	s.repairAndWait()
	if sharedConfig(s.api) == nil {
		// Its deletion was waiting for a resource that the repair has ended.
		s.repairAndWait()
	}

	s.asUser(func() {
		// Its Healthy says to.
		for _, r := range s.composedResources() {
			if r.Annotations[v1alpha1.AnnotationRetire] == "true" && s.recordOf(r.OperatorToken) == nil {
				s.deleteToken(r.OperatorToken)
			}
		}
	})
	// A renewal may fall into this time. Its overlap is then waited for too.
	for range 10 {
		before := s.writes
		if s.runCalmly(overlap + time.Second); s.writes == before {
			s.judgeKeys()
			return
		}
	}
	s.fail("the controllers do not come to rest")
}

func (s *simulation) repairAndWait() {
	s.asUser(s.repairPlane)
	// This is the longest back-off of a mint.
	s.runCalmly(5 * time.Minute)
}

// restoreLogins makes every login work that has ever been used.
func (s *simulation) restoreLogins() {
	for _, db := range s.servers {
		db.acceptsAnyLogin = true
	}
}

// repairPlane does what the conditions of a ControlPlane would tell its user to.
func (s *simulation) repairPlane() {
	if s.plane() == nil {
		s.createPlane()
	}
	if sharedConfig(s.api) == nil {
		s.createSharedConfig()
	}
	update(s, s.plane(), func(cp *controlplane.ControlPlane) {
		access := &cp.Spec.OperatorAccess
		cp.Spec.ServerURLs, access.Disabled, access.ManagementPolicies, access.Consumers = v1alpha1.ServerURLs{}, false, allPolicies, nil
		if slices.Contains(access.Token.Scopes, misspeltScope) {
			access.Token.Scopes = tokenSettings().Scopes
		}
		if db, user := s.planeServer(), access.Token.User; user.Roles == nil || !db.canMintFor(user) || s.isAskedForByOthers(user.Name) {
			access.Token.User = v1alpha1.User{Name: "successor", Roles: []string{}}
		}
	})
	update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.URL = "" })
	for _, secret := range all[*corev1.Secret](s.api) {
		if secret.Data[foreignKey] != nil && (secret.Immutable != nil || len(secret.Annotations) == 0) {
			deleteSecret(s, secret, nil)
		}
	}
	s.takeBackDeletion(s.composedResources()...)
	// A restored consumer has no owner, and stays if its ControlPlane is deleted at once.
	for _, c := range all[*v1alpha1.TokenConsumer](s.api) {
		if len(c.OwnerReferences) == 0 {
			s.must(s.api.Delete(s.t.Context(), c))
		}
	}
	if !s.usesGrant {
		return
	}
	editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		return append(grants, s.grantsAskedFor()...)
	})(s)
}

func (s *simulation) isAskedForByOthers(user string) bool {
	for _, r := range s.resources {
		if (r.users[user] || r.followsGrant()) && !r.isComposed() {
			return true
		}
	}
	return s.usersOfExchanges[user]
}

// releaseOffboardings deletes the resources whose tokens may hold up an offboarding, while the configs are still there.
func (s *simulation) releaseOffboardings() {
	if !slices.ContainsFunc(s.promises, func(p *promise) bool { return p.isHeldUp }) {
		return
	}
	s.note("deleting the OperatorTokens")
	s.asUser(func() {
		s.deletePlane()
		for _, t := range all[*v1alpha1.OperatorToken](s.api) {
			s.deleteToken(t)
		}
	})
	s.letObstaclesLast()
}

// deleteEverything deletes the configs together with the resources, as deleting a directory of manifests does.
func (s *simulation) deleteEverything() {
	s.note("deleting everything")
	s.removeService()
	s.deletePlane()
	for _, o := range all[client.Object](s.api) {
		switch o := o.(type) {
		case *v1alpha1.OperatorToken:
			if isLone(o) || len(o.OwnerReferences) == 0 {
				s.deleteToken(o)
			}
		case *v1alpha1.ProviderConfig, *v1alpha1.ClusterProviderConfig, *v1alpha1.TokenPublication, *v1alpha1.TokenConsumer, *v1alpha1.TokenExchange:
			s.must(s.api.Delete(s.t.Context(), o))
		}
	}
	s.breakPromises(func(p *promise) bool { return p.takesRoles })
}

// outliveEveryToken lets the deletions finish, and the tokens that were left expire.
func (s *simulation) outliveEveryToken() {
	s.asUser(func() {
		s.removeObstacles()
		for _, t := range all[*v1alpha1.OperatorToken](s.api) {
			update(s, t, func(t *v1alpha1.OperatorToken) {
				setPaused(t, false)
				t.Spec.ManagementPolicies = allPolicies
			})
		}
	})
	s.runCalmly(time.Minute)
	s.stopProvidersFor(2 * tokenLifetime)
	s.runCalmly(time.Minute)
}

func (s *simulation) stopProvidersFor(span time.Duration) {
	for _, cluster := range s.clusters {
		cluster.provider.stop()
	}
	s.pass(span)
	for _, cluster := range s.clusters {
		cluster.startProvider()
	}
}

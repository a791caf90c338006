package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/plane"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
)

// This is what must hold while obstacles last.

// settling is longer than any back-off, and than a step may take before it is reported.
var settling = plane.StalledAfter + 2*backoff.OperatorToken.Max

// maxWritesPerMinute allows one resource a renewal beside its retries. It counts
// refused writes too. A mint and a revocation at the rate limit would come to more.
const maxWritesPerMinute = 60

// letObstaclesLast lets time pass with things as they are, and judges the result.
func (s *simulation) letObstaclesLast() {
	s.note("letting obstacles last")
	s.runCalmly(settling)
	before := s.providerWrites
	s.runCalmly(time.Minute)
	if writes := s.providerWrites - before; writes > maxWritesPerMinute*len(all[*v1alpha1.OperatorToken](s.api))+maxWritesPerMinute {
		s.fail("the provider tried %d writes in a minute", writes)
	}
	s.judgeKeys()
	s.judgeTroubleIsShown()
}

// judgeTroubleIsShown checks that the ControlPlane says why, if readers are heading for failure.
func (s *simulation) judgeTroubleIsShown() {
	cp := s.plane()
	if cp == nil || meta.WasDeleted(cp) || cp.Spec.OperatorAccess.Disabled {
		return
	}
	danger := s.dangerToReaders()
	if danger == "" {
		return
	}
	// A ControlPlane that Crossplane has not composed has nothing that could report.
	if s.crossplane.paused && !slices.ContainsFunc(all[*v1alpha1.TokenPublication](s.api), func(p *v1alpha1.TokenPublication) bool { return metav1.IsControlledBy(p, cp) }) {
		return
	}
	for _, c := range cp.Status.Conditions {
		namesCause := slices.ContainsFunc(s.wordsOfCauses(), func(words string) bool { return strings.Contains(c.Message, words) })
		// The cause may be the last one that the function saw before Crossplane stopped.
		if c.Status == corev1.ConditionFalse && (namesCause || s.crossplane.paused) {
			return
		}
	}
	s.fail("%s, and no false condition says one of %q: %+v", danger, s.wordsOfCauses(), cp.Status.Conditions)
}

// dangerToReaders says why requests fail or are going to, or returns "".
func (s *simulation) dangerToReaders() string {
	here, ids := s.planeServer(), s.planeTokenIDs()
	if len(ids) == 0 {
		return "no token is published"
	}
	if !here.takesWrites() {
		return "no token could be renewed"
	}
	for _, id := range ids {
		row, exists := here.rows[id]
		// A renewal is due when a third of the lifetime is left, and may have just come due.
		if !exists || time.Until(row.ExpiresAt) < tokenLifetime/3-settling {
			return "the published token " + id + " is dead or overdue"
		}
	}
	return ""
}

// wordsOfCauses has the words for each obstacle that is there.
func (s *simulation) wordsOfCauses() []string {
	access, shared := s.plane().Spec.OperatorAccess, sharedConfig(s.api)
	asked := access.Token.User
	_, password := s.leadsTo(s.planeConfig())
	isAttended := (&resource{OperatorToken: &v1alpha1.OperatorToken{Spec: v1alpha1.OperatorTokenSpec{ManagementPolicies: access.ManagementPolicies}}}).isAttended()
	hasURL := s.plane().Spec.URL != "" || s.usesGrant && shared != nil && shared.Spec.URL != ""
	causes := map[string]bool{
		s.policy.words:            s.policy.words != "",
		"ClusterProviderConfig":   s.usesGrant && (shared == nil || !isLive(shared) || asked.Roles == nil || !grantsExactly(shared, namespace, identityInSpec(asked))),
		"Crossplane runs":         s.crossplane.paused,
		"refuses the login":       !s.planeServer().accepts(password) || !s.isUnhindered(),
		"at the URL":              hasURL,
		"the Coder at url":        hasURL,
		"is immutable":            true,
		"belongs to someone else": slices.ContainsFunc(all[*corev1.Secret](s.api), func(secret *corev1.Secret) bool { return secret.Data[foreignKey] != nil }),
		"user ":                   asked.Roles == nil || !s.planeServer().canMintFor(asked) || s.usesGrant && !s.planeServer().hasNoMoreThan(asked),
		"there is no scope":       slices.Contains(access.Token.Scopes, misspeltScope),
		"paused":                  !isAttended,
		"no live token":           !isAttended,
		// A webhook that passed the dry run is remembered until the next try.
		refuseAfterDryRun.words: true,
	}
	for _, db := range s.servers {
		causes["is down"] = causes["is down"] || db.down
		causes["a restore"] = causes["a restore"] || db.restoring
		causes["row-level security"] = causes["row-level security"] || db.hasRowSecurity
		causes["read-only"] = causes["read-only"] || db.readOnly
	}
	causes["finalizers"] = !isAttended || slices.ContainsFunc(all[client.Object](s.api), func(o client.Object) bool { return meta.FinalizerExists(o, foreignFinalizer) })
	maps.DeleteFunc(causes, func(_ string, isThere bool) bool { return !isThere })
	return slices.Sorted(maps.Keys(causes))
}

// canMintFor reports whether a user is as a spec asks, or is yet to be created.
func (db *server) canMintFor(asked v1alpha1.User) bool {
	account, exists := db.users[asked.Name]
	return !exists || !account.Suspended && identityInCoder(account.User) == identityInSpec(asked)
}

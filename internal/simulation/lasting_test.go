package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/plane"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
)

// This is what must hold while obstacles last.

// settling is longer than any back-off, and than a step may take before it is reported.
var settling = plane.StalledAfter + 2*backoff.OperatorToken.Max

// maxWritesPerMinute allows a renewal beside the retries of a few resources. It counts
// refused writes too. A mint and a revocation at the rate limit would come to more.
const maxWritesPerMinute = 60

// letObstaclesLast lets time pass with things as they are, and judges the result.
func (s *simulation) letObstaclesLast() {
	s.note("letting obstacles last")
	s.runCalmly(settling)
	before := s.providerWrites
	s.runCalmly(time.Minute)
	if writes := s.providerWrites - before; writes > maxWritesPerMinute {
		s.fail("the provider tried %d writes in a minute", writes)
	}
	s.judgeUnwantedTokensAreGone()
	s.judgeTroubleIsShown()
}

// judgeUnwantedTokensAreGone holds whatever Kubernetes refuses, and whatever finalizers there are.
func (s *simulation) judgeUnwantedTokensAreGone() {
	deleted := map[string]bool{}
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		deleted[string(t.UID)] = meta.WasDeleted(t) || s.plane() == nil || meta.WasDeleted(s.plane())
	}
	for host, db := range s.servers {
		for id, row := range db.rows {
			unwanted := id != foreignID && (deleted[row.Owner()] || s.isGrantWithdrawn())
			// A resource that has lost its grant still follows the config to a copy of its database.
			isDeleted, exists := deleted[row.Owner()]
			canBeFound := !db.unknown[id] || host == s.configured && exists && !isDeleted
			if unwanted && db.takesWrites() && canBeFound && row.ExpiresAt.After(time.Now()) {
				s.fail("token %s is unwanted, and still valid at %s", id, host)
			}
		}
	}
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
	if s.crossplane.paused && len(all[*v1alpha1.TokenPublication](s.api)) == 0 {
		return
	}
	for _, c := range cp.Status.Conditions {
		namesCause := slices.ContainsFunc(s.wordsOfCauses(), func(words string) bool { return strings.Contains(c.Message, words) })
		if c.Status == corev1.ConditionFalse && namesCause {
			return
		}
	}
	s.fail("%s, and no false condition says one of %q: %+v", danger, s.wordsOfCauses(), cp.Status.Conditions)
}

// dangerToReaders says why requests fail or are going to, or returns "".
func (s *simulation) dangerToReaders() string {
	here, ids := s.servers[s.configured], s.publishedIDs()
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
	causes := map[string]bool{
		s.policy.words:    s.policy.words != "",
		"has no grant":    s.isGrantWithdrawn(),
		"Crossplane runs": s.crossplane.paused,
		// A webhook that passed the dry run is remembered until the next try.
		refuseAfterDryRun.words: true,
	}
	for _, db := range s.servers {
		causes["is down"] = causes["is down"] || db.down
		causes["a restore"] = causes["a restore"] || db.restoring
		causes["read-only"] = causes["read-only"] || db.readOnly
	}
	causes["finalizers"] = slices.ContainsFunc(all[client.Object](s.api), func(o client.Object) bool { return meta.FinalizerExists(o, foreignFinalizer) })
	maps.DeleteFunc(causes, func(_ string, isThere bool) bool { return !isThere })
	return slices.Sorted(maps.Keys(causes))
}

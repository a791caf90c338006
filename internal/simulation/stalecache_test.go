package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
)

// While a new ControlPlane comes up, every reconcile that stores a status is run again at
// once, when the cache shows all that has happened except that status.
func TestNoResourceIsReconciledBeforeTheCacheShowsItsStatus(t *testing.T) {
	simulate(t, 1, func(s *simulation) {
		// repeats has, for each kind, the writes of the reconciles that were run again.
		repeats := map[string][]string{}
		s.asUser(s.createPlane)
		for len(s.dueWork()) > 0 {
			for _, pass := range s.dueInCrossplane() {
				s.run(pass)
			}
			for _, reconcile := range s.dueInProvider() {
				s.provider.syncCache()
				if kind := kindWithNewStatus(s.writesOf(reconcile)); kind != "" {
					s.provider.syncCacheExcept(kind)
					repeats[kind] = append(repeats[kind], s.writesOf(reconcile)...)
				}
			}
		}

		want := map[string][]string{
			v1alpha1.ProviderConfigKind:   nil,
			v1alpha1.OperatorTokenKind:    nil,
			v1alpha1.TokenPublicationKind: nil,
			controlplane.ControlPlaneKind: nil,
		}
		if diff := gocmp.Diff(want, repeats); diff != "" {
			t.Errorf("writes from a stale cache: -want +got:\n%s", diff)
		}
	})
}

// After etcd is restored, versions start from a lower number than the one that was last stored.
func TestTheWaitForTheCacheEndsIfVersionsGoBack(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.reconcileLoneToken()
		restored := copyOf(s.loneToken())
		restored.Status = v1alpha1.OperatorTokenStatus{}
		s.api.version = 0
		s.api.put(restored)

		// Being woken does not start the 5 seconds again.
		s.pass(4 * time.Second)
		s.runCalmly(time.Second)
		if ready := s.loneToken().GetCondition(xpv2.TypeReady); ready.Reason != xpv2.ReasonAvailable {
			s.fail("Ready is %+v", ready)
		}
	})
}

// writesOf runs an action, and returns its write requests.
func (s *simulation) writesOf(a action) []string {
	s.api.requests = nil
	s.run(a)
	return s.api.requests
}

// kindWithNewStatus returns the kind whose status the requests write, or "".
func kindWithNewStatus(requests []string) string {
	for _, request := range requests {
		if kind, isStatus := strings.CutPrefix(request, "status "); isStatus {
			return kind
		}
	}
	return ""
}

// syncCacheExcept brings the cache up to date, but leaves the objects of one kind as they were.
func (p *provider) syncCacheExcept(kind string) {
	before := p.cache.objects
	p.syncCache()
	p.syncedAt = -1
	for key, o := range before {
		if kindOf(o) == kind {
			p.cache.objects[key] = o
		}
	}
}

// The cache shows a rotation's new external name, and none of its Secrets. The database is
// down, so by the cache the only thing to do is to name the replaced token again.
func TestAStaleCacheNeverSetsTheExternalNameBack(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		token := copyOf(s.loneToken())
		replaced := meta.GetExternalName(token)
		token.Spec.ForProvider.Scopes = []string{"user:read"}
		s.must(s.api.Update(s.t.Context(), token))
		s.provider.syncCache()
		s.reconcileLoneToken()
		current := meta.GetExternalName(s.loneToken())
		if current == replaced {
			s.fail("the external name is still %s, want the next token's ID", replaced)
		}

		s.planeServer().down = true
		s.pass(poller.Interval)
		s.provider.syncCacheExcept("Secret")
		s.reconcileLoneToken()
		if got := meta.GetExternalName(s.loneToken()); got != current {
			s.fail("the external name is %s, want %s; the replaced token is %s", got, current, replaced)
		}
	})
}

package simulation

import (
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
)

// withSecondToken adds an OperatorToken beside the lone one, and returns its request.
func (s *simulation) withSecondToken() reconcile.Request {
	second := copyOf(s.loneToken())
	second.Name = "second"
	second.Spec.WriteConnectionSecretToRef = nil
	s.must(s.api.Create(s.t.Context(), second))
	s.provider.syncCache()
	return reconcile.RequestFor(namespace, second.Name)
}

// whileLoneTokenWrites reconciles the lone token, and runs do while that has the only turn.
func (s *simulation) whileLoneTokenWrites(do func()) {
	before, done := s.policy, false
	s.policy.admit = func(string, client.Object) error {
		if !done {
			done = true
			do()
		}
		return nil
	}
	s.reconcileLoneToken()
	s.policy = before
	if !done {
		s.fail("the lone token wrote nothing, want a write to interrupt")
	}
}

func TestAResourceThatWaitsForItsTurnWritesNothing(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		second, w := s.withSecondToken(), s.provider.workerOf(&v1alpha1.OperatorToken{})
		s.whileLoneTokenWrites(func() {
			s.api.requests = nil
			s.reconcile(w, second)
			s.expectRequests()
		})
		if _, woken := w.due[second]; !woken {
			s.fail("only %v are woken, want %s woken for its turn", w.due, second)
		}
	})
}

func TestWaitingForATurnDoesNotStartTheBackoffAgain(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		second, w := s.withSecondToken(), s.provider.workerOf(&v1alpha1.OperatorToken{})
		failing := copyOf(all[*v1alpha1.OperatorToken](s.api)[1])
		failing.Spec.ProviderConfigRef.Name = "missing"
		s.must(s.api.Update(s.t.Context(), failing))
		for range 3 {
			s.provider.syncCache()
			s.reconcile(w, second)
		}

		s.whileLoneTokenWrites(func() { s.reconcile(w, second) })
		s.provider.syncCache()
		s.reconcile(w, second)
		if delay := time.Until(w.due[second]); delay != 8*time.Second {
			s.fail("the retry after the fourth failure is in %s, want 8s", delay)
		}
	})
}

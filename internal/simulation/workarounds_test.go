package simulation

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
)

// These tests pin the workarounds in internal/controller/token/workarounds.go, by
// their numbers there. If one still passes without its workaround, as it may after
// an upgrade of crossplane-runtime, the workaround can go.

// withLoneToken runs a test with an OperatorToken that has not been reconciled yet.
func withLoneToken(t *testing.T, test func(s *simulation)) {
	t.Helper()
	simulate(t, 1, func(s *simulation) {
		s.createOwnConfig()
		s.finishDueWork()
		s.must(s.api.Create(s.t.Context(), newLoneToken(loneNames[0], ownConfigRef, operator)))
		s.provider.syncCache()
		s.api.requests = nil
		test(s)
	})
}

func (s *simulation) loneToken() *v1alpha1.OperatorToken {
	return all[*v1alpha1.OperatorToken](s.api)[0]
}

// reconcileLoneToken reconciles it once, whether or not it was woken.
func (s *simulation) reconcileLoneToken() {
	s.reconcile(s.provider.workerOf(&v1alpha1.OperatorToken{}), reconcile.RequestFor(namespace, "lone"))
}

func (s *simulation) expectRequests(want ...string) {
	s.t.Helper()
	if diff := gocmp.Diff(want, s.api.requests); diff != "" {
		s.t.Errorf("write requests: -want +got:\n%s", diff)
	}
}

func TestWorkaround1AnIdleReconcileWritesNoStatus(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		s.api.requests = nil
		s.reconcileLoneToken()
		s.expectRequests()
	})
}

func TestWorkaround2TheFirstStatusIsReadyAndComplete(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.reconcileLoneToken()
		token := s.loneToken()
		if ready := token.GetCondition(xpv2.TypeReady); ready.Reason != xpv2.ReasonAvailable {
			s.t.Errorf("Ready has the reason %q", ready.Reason)
		}
		if id := token.Status.AtProvider.ID; id == "" || id != meta.GetExternalName(token) {
			s.t.Errorf("status has the token %q, and the external name is %q", id, meta.GetExternalName(token))
		}
	})
}

func TestWorkaround3AFailingFirstMintBacksOff(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		var attempts int
		s.policy.admit = func(_ string, o client.Object) error {
			if o.GetNamespace() != providerNamespace {
				return nil
			}
			attempts++
			return refusal(o, "no records")
		}
		s.runCalmly(time.Minute)
		if annotations := count(s.api.requests, "patch OperatorToken"); attempts < 2 || attempts > 10 || annotations != 1 {
			s.t.Errorf("in one minute: %d attempts, and %d annotations after Create", attempts, annotations)
		}
	})
}

func TestWorkaround4TheFinalizerCostsNoWriteOfItsOwn(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.reconcileLoneToken()
		s.expectRequests("update OperatorToken", "create Secret", "create Secret", "create Secret", "update Secret", "patch OperatorToken", "status OperatorToken")
		if !meta.FinalizerExists(s.loneToken(), managed.FinalizerName) {
			s.t.Error("the finalizer is not stored")
		}
	})
}

func TestWorkaround5AnotherFinalizerDelaysNoRevocation(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		token := copyOf(s.loneToken())
		meta.AddFinalizer(token, foreignFinalizer)
		s.noteDeletion(token)
		s.must(errors.Join(s.api.Update(s.t.Context(), token), s.api.Delete(s.t.Context(), token)))
		s.runCalmly(time.Second)

		token = s.loneToken()
		rows := s.planeServer().rowsOf(string(token.UID))
		if ready := token.GetCondition(xpv2.TypeReady); len(rows) > 0 || ready.Reason != xpv2.ReasonDeleting || !slices.Equal(token.Finalizers, []string{foreignFinalizer}) {
			s.t.Errorf("%d rows are left, Ready has the reason %s, and the finalizers are %v", len(rows), ready.Reason, token.Finalizers)
		}
	})
}

func TestWorkaround6ARefusedFinalizerIsUnhealthy(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.policy = refuseResourceUpdates
		s.runCalmly(time.Minute)
		if healthy := s.loneToken().GetCondition(v1alpha1.TypeHealthy); !strings.Contains(healthy.Message, s.policy.words) {
			s.t.Errorf("Healthy is %+v", healthy)
		}
	})
}

func count(requests []string, request string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r string) bool { return r != request }))
}

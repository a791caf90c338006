package token

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A token whose Secret cannot be written has been minted for nothing. If that keeps
// happening although a dry run passes, the back-off grows this far.
const maxBackoffAfterLostSecret = 5 * time.Minute

// failedMints remembers the resources whose last mint failed. A restart loses that,
// which costs one more try. The zero value is ready for use.
type failedMints struct {
	// byName has a failedMint for each types.NamespacedName.
	byName sync.Map
}

type failedMint struct {
	// RetryAt in it is by the provider's clock.
	plan.FailedMint

	uid        types.UID
	generation int64
	failures   int
}

// get returns the last failure of a resource. It has no Problem if there is none.
func (f *failedMints) get(t *v1alpha1.OperatorToken) failedMint {
	value, _ := f.byName.Load(client.ObjectKeyFromObject(t))
	last, _ := value.(failedMint)
	switch {
	case last.uid != t.UID:
		return failedMint{uid: t.UID, generation: t.Generation}
	case last.generation != t.Generation:
		// The new spec may be the remedy, so it does not wait.
		last.generation = t.Generation
		last.failures = 0
		last.RetryAt = time.Time{}
	}
	return last
}

// add notes a failure, and doubles the back-off.
func (f *failedMints) add(s snapshot, cause error, lostItsSecret bool) failedMint {
	backoff := s.config.Backoff()
	backoff.Max = cmp.Or(backoff.Max, reconcile.MaxBackoff)
	if lostItsSecret {
		backoff.Max = max(backoff.Max, maxBackoffAfterLostSecret)
	}

	next := f.get(s.resource)
	next.failures++
	next.FailedMint = plan.FailedMint{Problem: conditions.Explain(cause), RetryAt: time.Now().Add(backoff.Delay(next.failures)), LostItsSecret: lostItsSecret}
	f.byName.Store(client.ObjectKeyFromObject(s.resource), next)
	return next
}

// noteSecretIsAccepted saves a second dry run if the mint has to wait for a turn.
func (f *failedMints) noteSecretIsAccepted(t *v1alpha1.OperatorToken) {
	last := f.get(t)
	last.LostItsSecret = false
	f.byName.Store(client.ObjectKeyFromObject(t), last)
}

func (f *failedMints) forget(name types.NamespacedName) { f.byName.Delete(name) }

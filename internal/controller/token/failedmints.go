package token

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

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
	retries    backoff.Backoff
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
		last.retries = backoff.Backoff{}
		last.RetryAt = time.Time{}
	}
	return last
}

// add notes a failure, and when the next mint may be tried.
func (f *failedMints) add(s snapshot, cause error, lostItsSecret bool) failedMint {
	next := f.get(s.resource)
	delay := next.retries.Next(backoff.Mint(s.Config.Backoff(), lostItsSecret))
	next.FailedMint = plan.FailedMint{Problem: conditions.Explain(cause), RetryAt: time.Now().Add(delay), LostItsSecret: lostItsSecret}
	f.byName.Store(client.ObjectKeyFromObject(s.resource), next)
	return next
}

func (f *failedMints) forget(name types.NamespacedName) { f.byName.Delete(name) }

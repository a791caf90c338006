package main

import (
	"fmt"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// churn shows that what the provider remembers of revoked keys does not slow it down, or fill
// its memory. Each round creates, rotates and deletes the small number of tokens in one namespace.
func (b *bench) churn() {
	const rounds = 10
	f := b.newFleet(asSuperuser)
	// A process that has done one round has grown to its working size.
	f.churnOnce(0)
	firstTime, firstMemory := f.churnOnce(1), b.memory(*idle/6)
	var lastTime time.Duration
	for round := 2; round <= rounds; round++ {
		lastTime = f.churnOnce(round)
	}
	lastMemory := b.memory(*idle / 6)

	what := fmt.Sprintf("Creating, rotating and deleting %d tokens, after %d rounds of that", *small, rounds)
	b.report(what, ratio(lastTime, firstTime) <= 1.2, "+20%", "%.1f s; after one round %.1f s", lastTime.Seconds(), firstTime.Seconds())
	b.report("Provider memory after those", lastMemory <= 1.2*firstMemory, "+20%", "%.0f MB; after two rounds %.0f MB", lastMemory, firstMemory)
}

func (f *fleet) churnOnce(round int) time.Duration {
	first := round * *small
	created := f.b.each(*small, func(i int) error { return f.apply(first + i) }) + f.b.each(*small, func(i int) error { return f.await(first + i) })
	rotated := f.b.each(*small, func(i int) error {
		token := harness.Get[v1alpha1.OperatorToken](f.World, tokenName(first+i))
		old := f.Published(token.Name)
		harness.Change(f.World, token, func() { token.Spec.ForProvider.Scopes = []string{"user:read"} })
		f.AwaitToken(token, old)
		return nil
	})
	return created + rotated + f.b.timed(func() error {
		f.dissolve()
		return nil
	})
}

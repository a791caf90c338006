package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/turns"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These sections time a healthy tenant alone, and then beside a neighbour in trouble.

func medianOf(n int, measure func() time.Duration) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		times[i] = measure()
	}
	return median(times)
}

func (b *bench) reportBeside(what string, alone, beside time.Duration) {
	b.report(what, ratio(beside, alone) <= 2, "2 × alone", "%s; alone %s; %.1f ×", ms(beside), ms(alone), ratio(beside, alone))
}

// lockedTable has forty rotations wait for one database's lock.
func (b *bench) lockedTable() {
	const rotations, samples = 40, 9
	healthy, locked := b.newFleet(asSuperuser), b.newFleet(asSuperuser)
	locked.burst(rotations)
	created := 0
	timeTenant := func() (mint, repair time.Duration) {
		mint = medianOf(samples, func() time.Duration { created++; return healthy.timeOne(created - 1) })
		repaired := created
		return mint, medianOf(samples, func() time.Duration { repaired--; return healthy.timeRepair(repaired) })
	}
	mintAlone, repairAlone := timeTenant()

	unlock := locked.db.Lock("api_keys", "SHARE")
	rotate := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"forProvider": {"rotateAt": %q, "overlap": "1s"}}}`, harness.Now()))
	b.each(rotations, func(i int) error {
		return harness.Kube().Patch(b.Context(), &v1alpha1.OperatorToken{ObjectMeta: locked.Meta(tokenName(i))}, rotate)
	})
	locked.Eventually("the rotations wait for the lock", func() error {
		waiting := harness.Value[int](locked.db, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		return harness.Equal("waiting sessions", waiting, coderdb.MaxConnections)
	})
	mintBeside, repairBeside := timeTenant()
	b.reportBeside("A new token beside 40 rotations behind a locked table, median of 9", mintAlone, mintBeside)
	b.reportBeside("A repair beside those, median of 9", repairAlone, repairBeside)

	unlock()
	locked.dissolve()
	healthy.dissolve()
}

// slowAdmission has a namespace whose webhook takes 8 seconds for each Secret, with more
// tokens than the provider has workers. The healthy tenant uses the same database.
func (b *bench) slowAdmission() {
	const tokens, samples = 150, 9
	healthy := b.newFleet(asSuperuser)
	created := 0
	timeTenant := func() time.Duration { created++; return healthy.timeOne(created - 1) }
	alone := medianOf(samples, timeTenant)

	slow := harness.New(b)
	slow.PointAt(healthy.db.URL)
	slow.Config()
	var waiting atomic.Int32
	end := slow.AdmitSecrets(func(*corev1.Secret, bool) error {
		waiting.Add(1)
		defer waiting.Add(-1)
		<-time.After(8 * time.Second)
		return nil
	})
	b.each(tokens, func(i int) error { slow.Token(tokenName(i)); return nil })
	slow.Eventually("the namespace has used up its turns", func() error {
		return harness.Equal("requests that wait", waiting.Load(), turns.PerNamespaceAtDatabase)
	})
	var longest time.Duration
	beside := medianOf(samples, func() time.Duration {
		took := timeTenant()
		longest = max(longest, took)
		return took
	})
	b.reportBeside("A new token beside 150 in a namespace with slow admission, on one database, median of 9", alone, beside)
	b.mention("The longest of those", "%s", ms(longest))

	end()
	b.must(harness.Kube().DeleteAllOf(b.Context(), &v1alpha1.OperatorToken{}, client.InNamespace(slow.Namespace)))
	slow.Eventually("its records are gone", func() error { return harness.Equal("records", len(slow.Records()), 0) })
	healthy.dissolve()
}

// hangingURLs has a hundred configs whose verifyURL never answers.
func (b *bench) hangingURLs() {
	const configs = 100
	alone := medianOf(5, b.timeVerifiedMove)

	var asked atomic.Int32
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		asked.Add(1)
		<-req.Context().Done()
	}))
	neighbour := b.newFleet(asSuperuser)
	for i := range configs {
		neighbour.Config(func(pc *v1alpha1.ProviderConfig) {
			pc.Name, pc.Spec.VerifyURL = tokenName(i), v1alpha1.URL(hanging.URL)
		})
	}
	neighbour.Eventually("every URL has been asked twice", func() error { return harness.Expect(asked.Load() >= 2*configs, "%d requests", asked.Load()) })
	b.reportBeside("A move with a verifyURL beside 100 that hang, median of 5", alone, medianOf(5, b.timeVerifiedMove))
	b.must(harness.Kube().DeleteAllOf(b.Context(), &v1alpha1.ProviderConfig{}, client.InNamespace(neighbour.Namespace)))
}

// timeVerifiedMove moves a new ControlPlane from Coder A to Coder B. One that moved many
// times would open its circuit breaker.
func (b *bench) timeVerifiedMove() time.Duration {
	w := harness.New(b)
	from, to := w.A(), w.B()
	var serving atomic.Pointer[harness.Database]
	serving.Store(from)
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, err := url.Parse(serving.Load().CoderURL)
		b.must(err)
		r.SetURL(target)
	}})
	defer front.Close()
	w.PointAt(from.URL)
	cp := w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.VerifyURL = v1alpha1.URL(front.URL) })
	old := w.AwaitPlane(cp, from, "")

	took := b.timed(func() error {
		serving.Store(to)
		w.PointAt(to.URL)
		w.AwaitPlane(cp, to, old)
		return nil
	})
	w.Delete(cp)
	w.Eventually("nothing is left", w.NothingLeft)
	return took
}

// slowLink applies a burst to a database whose every round trip takes 300 ms.
func (b *bench) slowLink() {
	const tokens = 60
	w := harness.New(b)
	var mu sync.Mutex
	reasons := map[xpv2.ConditionReason]bool{}
	note := func(_ watch.EventType, o client.Object) {
		mu.Lock()
		defer mu.Unlock()
		switch resource := o.(type) {
		case *v1alpha1.OperatorToken:
			reasons[resource.GetCondition(v1alpha1.TypeHealthy).Reason] = true
		case *v1alpha1.ProviderConfig:
			reasons[resource.Status.GetCondition(xpv2.TypeReady).Reason] = true
		}
	}
	f := b.newFleet(func(db *harness.Database) string {
		proxy := w.Proxy(db)
		proxy.Delay(300 * time.Millisecond)
		return proxy.URL
	})
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	b.must(harness.Follow(ctx, &v1alpha1.OperatorTokenList{}, note, client.InNamespace(f.Namespace)))
	b.must(harness.Follow(ctx, &v1alpha1.ProviderConfigList{}, note, client.InNamespace(f.Namespace)))
	took := f.burst(tokens)

	mu.Lock()
	maps.DeleteFunc(reasons, func(r xpv2.ConditionReason, _ bool) bool { return r == "" || r == xpv2.ReasonAvailable })
	problems := slices.Sorted(maps.Keys(reasons))
	mu.Unlock()
	b.report(fmt.Sprintf("%d tokens over a link with 300 ms of delay", tokens), len(problems) == 0, "no problem reported", "%.0f s; problems: %v", took.Seconds(), problems)
	f.dissolve()
}

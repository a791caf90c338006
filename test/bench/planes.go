package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// planes counts as ours the time that the provider's controllers and the function
// spend working. The rest is Crossplane's passes and the delivery of events.
func (b *bench) planes() {
	ourSeconds := func() float64 {
		provider := b.scrape("PROVIDER")
		tokens, _ := provider.Sum("controller_runtime_reconcile_time_seconds_sum", "operatortoken")
		configs, _ := provider.Sum("controller_runtime_reconcile_time_seconds_sum", `"providerconfig"`)
		publications, _ := provider.Sum("controller_runtime_reconcile_time_seconds_sum", "tokenpublication")
		return tokens + configs + publications + b.sum("CROSSPLANE", "function_run_function_seconds_sum")
	}
	times, ours := map[string][]time.Duration{}, map[string]float64{}
	for range 9 {
		w := harness.New(b)
		first, second := w.Database(), w.Database()
		readyOn := make(chan string, 256)
		b.must(harness.Follow(b.Context(), &controlplane.ControlPlaneList{}, func(_ watch.EventType, o client.Object) {
			if cp, ok := o.(*controlplane.ControlPlane); ok && cp.Status.OperatorAccessReady {
				readyOn <- cp.Status.DeploymentID
			}
		}, client.InNamespace(w.Namespace)))
		measure := func(what string, db *harness.Database, act func()) {
			before := ourSeconds()
			times[what] = append(times[what], b.timed(func() error {
				for act(); <-readyOn != db.DeploymentID; {
					continue
				}
				return nil
			}))
			ours[what] += ourSeconds() - before
		}
		w.PointAt(first.URL)
		var cp *controlplane.ControlPlane
		measure("Apply to `operatorAccessReady`", first, func() { cp = w.Plane() })
		measure("A move, to ready again", second, func() { w.PointAt(second.URL) })
		w.Delete(cp)
		w.Eventually("the ControlPlane is gone", w.NothingLeft)
	}
	for _, what := range slices.Sorted(maps.Keys(times)) {
		var total time.Duration
		for _, t := range times[what] {
			total += t
		}
		b.mention(what+", median of 9", "%s; Crossplane's own share %.0f%%", ms(median(times[what])), 100*(1-ours[what]/total.Seconds()))
	}
	opens := b.sum("CROSSPLANE", "circuit_breaker_opens_total")
	b.report("Circuit breakers opened by those", opens == 0, "none", "%.0f", opens)
}

func (b *bench) crossplanePasses() float64 {
	return b.sum("CROSSPLANE", "controller_runtime_reconcile_total", "composite/controlplanes")
}

func (b *bench) crossplaneRequests() float64 {
	return b.sum("CROSSPLANE", "rest_client_requests_total")
}

// settleCrossplane waits until Crossplane has made no pass and no write for a second. It goes
// on writing events long after a burst. Its lease is renewed by PUT, which is not counted.
func (b *bench) settleCrossplane() {
	work := func() float64 {
		const requests = "rest_client_requests_total"
		return b.crossplanePasses() + b.sum("CROSSPLANE", requests, `method="POST"`) + b.sum("CROSSPLANE", requests, `method="PATCH"`)
	}
	b.must(harness.Poll(b.Context(), 10*time.Minute, func() error {
		before := work()
		<-time.After(time.Second)
		return harness.Equal("passes and writes in a second", work()-before, 0)
	}))
}

// A planeBurst is what it took to apply many ControlPlanes.
type planeBurst struct {
	// These are the times until all had an OperatorToken, had their Secret, and were Ready.
	composed, published, ready time.Duration
	// passes and requests are Crossplane's for each ControlPlane, until all were Ready.
	passes, requests float64
	shares           string
}

func (b *bench) burstOfPlanes(n int, disabled bool) (burst planeBurst) {
	w := harness.New(b)
	w.PointAt(w.Database().URL)
	ctx, stop := context.WithCancel(b.Context())
	allPublished := b.whenAll(ctx, w, n, &corev1.SecretList{}, func(o client.Object) bool { return o.GetLabels()[v1alpha1.LabelRole] == v1alpha1.RolePublished })
	allComposed := b.whenAll(ctx, w, n, &v1alpha1.OperatorTokenList{}, func(client.Object) bool { return true })
	allReady := b.whenAll(ctx, w, n, &controlplane.ControlPlaneList{}, func(o client.Object) bool {
		cp, ok := o.(*controlplane.ControlPlane)
		return ok && cp.Status.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
	})

	passes, requests := b.crossplanePasses(), b.crossplaneRequests()
	burst.ready, burst.shares = b.profiled(n, func() time.Duration {
		began := time.Now()
		b.each(n, func(i int) error {
			w.Plane(func(cp *controlplane.ControlPlane) { cp.Name, cp.Spec.OperatorAccess.Disabled = tokenName(i), disabled })
			return nil
		})
		if !disabled {
			burst.composed = (<-allComposed).Sub(began)
			burst.published = (<-allPublished).Sub(began)
		}
		return (<-allReady).Sub(began)
	})
	stop()
	burst.passes, burst.requests = (b.crossplanePasses()-passes)/float64(n), (b.crossplaneRequests()-requests)/float64(n)

	// One request for all would time out while the controllers keep the API server busy.
	b.each(n, func(i int) error {
		return harness.Kube().Delete(w.Context(), &controlplane.ControlPlane{ObjectMeta: w.Meta(tokenName(i))})
	})
	w.Within(10*time.Minute, "the ControlPlanes are gone", w.NothingLeft)
	b.settleCrossplane()
	return burst
}

// whenAll gives the time at which n objects of a namespace have each been done once.
func (b *bench) whenAll(ctx context.Context, w *harness.World, n int, list client.ObjectList, isDone func(client.Object) bool) <-chan time.Time {
	done, when := map[string]bool{}, make(chan time.Time, 1)
	b.must(harness.Follow(ctx, list, func(_ watch.EventType, o client.Object) {
		if isDone(o) && !done[o.GetName()] {
			done[o.GetName()] = true
			if len(done) == n {
				when <- time.Now()
			}
		}
	}, client.InNamespace(w.Namespace)))
	return when
}

// manyPlanes takes disabled ControlPlanes for Crossplane's floor. Each composes one
// resource and waits for nothing, which is the least that a composite can do.
func (b *bench) manyPlanes() {
	lone := b.timeSmallBurst()
	floor, ours := b.burstOfPlanes(*small, true), b.burstOfPlanes(*small, false)
	b.mention(fmt.Sprintf("%d ControlPlanes, all published", *small),
		"%.1f s; lone tokens %.1f s; %.1f ×. All Ready after %.1f s", ours.published.Seconds(), lone.Seconds(), ratio(ours.published, lone), ours.ready.Seconds())
	b.mention("Until Crossplane had composed their OperatorTokens", "%.1f s, or %.1f × lone tokens", ours.composed.Seconds(), ratio(ours.composed, lone))
	b.mention("For each of those", "%.1f passes and %.0f requests of Crossplane; %s", ours.passes, ours.requests, ours.shares)
	b.mention("Crossplane's floor for as many", "%.1f s, or %.1f × lone tokens; %.1f passes and %.0f requests; %s",
		floor.ready.Seconds(), ratio(floor.ready, lone), floor.passes, floor.requests, floor.shares)
}

// requestRate returns the requests a second of Crossplane and the provider over a span.
func (b *bench) requestRate(span time.Duration) float64 {
	requests := func() float64 { return b.crossplaneRequests() + b.sum("PROVIDER", "rest_client_requests_total") }
	before := requests()
	<-time.After(span)
	return (requests() - before) / span.Seconds()
}

func (b *bench) idlePlane() {
	// Leases are renewed with or without a ControlPlane.
	b.settleCrossplane()
	without := b.requestRate(20 * time.Second)
	w := harness.New(b)
	db := w.Database()
	w.PointAt(db.URL)
	var workloads []v1alpha1.WorkloadReference
	for i := range 64 {
		d := &appsv1.Deployment{ObjectMeta: w.Meta(fmt.Sprint("app-", i)), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
		d.Spec.Selector, d.Spec.Template = harness.PodTemplate(d.Name)
		w.Create(d)
		workloads = append(workloads, v1alpha1.WorkloadReference{Kind: "Deployment", Name: v1alpha1.ObjectName(d.Name)})
	}
	cp := w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.OperatorAccess.Consumers = workloads })
	token := w.AwaitPlane(cp, db, "")
	var consumers v1alpha1.TokenConsumerList
	w.List(&consumers)
	for i := range consumers.Items {
		w.AwaitApplied(&consumers.Items[i], token)
	}
	b.settleCrossplane()

	// The span has whole periods of the function's timer.
	rate := b.requestRate(2*time.Minute) - without
	b.report("An idle ControlPlane with 64 consumers", rate > 0 && rate < 2, "2 requests a second", "%.1f requests a second, on top of %.1f without it", rate, without)
	w.Delete(cp)
	w.Eventually("the ControlPlane is gone", w.NothingLeft)
}

// crossplaneMemory must run before any other ControlPlane has existed. Crossplane's
// package manager watches every Secret, whatever is installed. So the measure is what
// the first ControlPlane adds to that.
func (b *bench) crossplaneMemory() {
	resident := func() (most float64) {
		for range 5 {
			<-time.After(time.Second)
			most = max(most, b.sum("CROSSPLANE", "process_resident_memory_bytes")/1e6)
		}
		return most
	}
	w := harness.New(b)
	db := w.Database()
	w.PointAt(db.URL)
	alone := resident()
	b.createUnrelatedSecrets(w, 1000)
	before := resident()
	w.AwaitPlane(w.Plane(), db, "")
	after := resident()
	b.mention("Crossplane's memory after 1,000 unrelated Secrets of 50 kB, with no ControlPlane", "%.0f MB, from %.0f MB", before, alone)
	b.report("The same after the first ControlPlane", after < 1.1*before, "+10%", "%.0f MB; %+.0f%%", after, 100*(after/before-1))

	for _, kind := range []client.Object{&controlplane.ControlPlane{}, &corev1.Secret{}} {
		w.Must(harness.Kube().DeleteAllOf(w.Context(), kind, client.InNamespace(w.Namespace)))
	}
	w.Eventually("the ControlPlanes are gone", w.NothingLeft)
}

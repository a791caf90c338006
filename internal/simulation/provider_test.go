package simulation

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/consumer"
	"github.com/crossplane-contrib/provider-coder/internal/controller/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/controller/plane"
	"github.com/crossplane-contrib/provider-coder/internal/controller/publication"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// A provider is one process of the real controllers and the real poller, with a cache of its own.
type provider struct {
	s    *simulation
	stop context.CancelFunc

	cache *memoryAPI
	// syncedAt is the API's version when the cache was last brought up to date.
	syncedAt           int
	secrets, workloads *tracker
	metrics            *metrics.Metrics
	workers            []*worker
}

// A worker is one controller and its work queue.
type worker struct {
	reconcile.Definition
	// Of the queue's methods, package wake calls only AddAfter.
	workqueue.TypedRateLimitingInterface[reconcile.Request]

	world *world
	// supervised is the reconciler to run.
	supervised reconcile.Reconciler
	// failed has the resources whose last reconcile asked for a retry.
	failed map[reconcile.Request]bool
	// due has the earliest time at which each resource was asked for. As in
	// controller-runtime, a reconcile clears the later requests too.
	due map[reconcile.Request]time.Time
}

// Reconcile stands between the Supervisor and the controller, to see what the controller answers.
func (w *worker) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	result, err := w.Reconciler.Reconcile(ctx, req)
	w.failed[req] = err != nil || !result.IsZero() && result.RequeueAfter == 0
	return result, err
}

func (w *worker) AddAfter(req reconcile.Request, d time.Duration) {
	w.world.queues.Lock()
	defer w.world.queues.Unlock()
	at := time.Now().Add(d)
	if earlier, ok := w.due[req]; !ok || at.Before(earlier) {
		w.due[req] = at
	}
	select {
	case w.world.woken <- struct{}{}:
	default:
	}
}

// startProvider starts a new process, which remembers nothing of the last one.
func (s *simulation) startProvider() {
	if s.provider != nil {
		s.provider.stop()
	}
	ctx, stop := context.WithCancel(s.t.Context())
	p := &provider{
		s: s, stop: stop, cache: newMemoryAPI(), syncedAt: -1, metrics: metrics.New(),
		secrets: newTracker(s.api, "Secret"), workloads: newTracker(s.api, "Deployment"),
	}
	maps.Copy(p.cache.indexes, secretcache.Indexes)
	api, log := reconcile.NewClient(s.api), logging.NewNopLogger()
	keyCollector := collector.New(collector.Dependencies{
		Cache: p.cache, API: api, Secrets: p.secrets, Poller: orderlyPoller{poller.NewManager(ctx, s)}, Database: s, Events: s,
		Metrics: p.metrics, Log: log, Namespace: providerNamespace, ExchangeNamespace: exchangeNamespace,
	})
	definitions := append(
		config.Controllers(keyCollector, s.askCoder),
		// The poll is so rare that it cannot stand in for a missing timer.
		token.Controller(keyCollector, managed.WithManagementPolicies(), managed.WithPollInterval(1000*time.Hour)),
		exchange.Controller(keyCollector, p.workloads),
		publication.Controller(publication.Dependencies{Cache: p.cache, API: api, Secrets: p.secrets, Log: log}),
		consumer.Controller(consumer.Dependencies{Cache: p.cache, API: api, Workloads: map[string]reconcile.Tracker{"Deployment": p.workloads}, Log: log}),
		plane.Controller(plane.Dependencies{Cache: p.cache, API: api, Kind: &controlplane.ControlPlane{}}),
	)
	definitions = append(definitions, keyCollector.Controllers()...)
	supervisor := reconcile.Supervisor{Cache: p.cache, API: api, Events: s, Metrics: p.metrics, Log: log, Workers: 1}
	for _, d := range definitions {
		w := &worker{Definition: d, world: s.world, failed: map[reconcile.Request]bool{}, due: map[reconcile.Request]time.Time{}}
		d.Reconciler = w
		w.supervised = supervisor.Supervise(d)
		s.must(d.Wakes.Start(s.t.Context(), w))
		for _, index := range d.Indexes {
			p.cache.indexes[index.Name] = index.Values
		}
		p.workers = append(p.workers, w)
	}
	s.provider = p
	p.syncCache()
}

// syncCache brings the cache up to date, and tells the watches what has changed.
func (p *provider) syncCache() {
	if p.syncedAt == p.s.api.version {
		return
	}
	p.syncedAt = p.s.api.version
	before := p.cache.objects
	p.cache.objects = maps.Clone(p.s.api.objects)
	maps.DeleteFunc(p.cache.objects, func(_ objectKey, o client.Object) bool {
		_, isSecret := o.(*corev1.Secret)
		return isSecret && secretcache.TokenID(o) == "" && o.GetNamespace() != providerNamespace
	})
	for key, o := range p.cache.objects {
		if before[key] != o {
			p.deliver(before[key], o)
		}
	}
	for key, o := range before {
		if p.cache.objects[key] == nil {
			p.deliver(o, nil)
		}
	}
}

// deliver passes one change to every watch of its kind. before is nil for a
// creation, and after for a deletion.
func (p *provider) deliver(before, after client.Object) {
	versions := slices.DeleteFunc([]client.Object{before, after}, func(o client.Object) bool { return o == nil })
	ignored := func(filter predicate.Predicate) bool {
		return len(versions) == 2 && before.GetUID() == after.GetUID() && !filter.Update(event.UpdateEvent{ObjectOld: before, ObjectNew: after})
	}
	for _, w := range p.workers {
		for _, watch := range w.Watches {
			if reflect.TypeOf(watch.Kind) != reflect.TypeOf(versions[0]) || slices.ContainsFunc(watch.Predicates, ignored) {
				continue
			}
			for _, o := range versions {
				for _, req := range watch.Requests(p.s.t.Context(), o) {
					w.AddAfter(req, 0)
				}
			}
		}
	}
}

func (s *simulation) dueInProvider() []action {
	var due []action
	for i, w := range s.provider.workers {
		byName := func(a, b reconcile.Request) int { return strings.Compare(a.String(), b.String()) }
		for _, req := range slices.SortedFunc(maps.Keys(w.due), byName) {
			if !w.due[req].After(time.Now()) {
				// The provider may have been restarted by the time that this runs.
				due = append(due, action{w.Name + " " + req.Name, func() { s.reconcile(s.provider.workers[i], req) }})
			}
		}
	}
	return due
}

// reconcile runs one reconcile, and treats its result as controller-runtime does.
func (s *simulation) reconcile(w *worker, req reconcile.Request) {
	delete(w.due, req)
	requests := len(s.api.requests)
	s.api.admit, s.isReconciling = s.policy.admit, true
	result, err := w.supervised.Reconcile(s.t.Context(), req)
	synctest.Wait()
	s.api.admit, s.isReconciling = nil, false
	s.providerWrites += len(s.api.requests) - requests
	s.must(err)
	switch {
	case s.crashed:
		s.startProvider()
	case result.RequeueAfter > 0:
		w.AddAfter(req, result.RequeueAfter)
	}
}

// workerOf returns the worker that reconciles a kind.
func (p *provider) workerOf(kind client.Object) *worker {
	return p.workers[slices.IndexFunc(p.workers, func(w *worker) bool { return reflect.TypeOf(w.Kind) == reflect.TypeOf(kind) })]
}

// nextTimer returns when the next resource is due, or limit if that is sooner.
func (p *provider) nextTimer(limit time.Time) time.Time {
	for _, w := range p.workers {
		for _, at := range w.due {
			if at.Before(limit) {
				limit = at
			}
		}
	}
	return limit
}

// A tracker reads the objects of one kind from the API, and wakes those who track them.
type tracker struct {
	api     client.Reader
	kind    string
	tracked map[wake.Waker][]types.NamespacedName
}

func newTracker(api client.Reader, kind string) *tracker {
	return &tracker{api: api, kind: kind, tracked: map[wake.Waker][]types.NamespacedName{}}
}

func (t *tracker) Track(waker wake.Waker, names ...types.NamespacedName) { t.tracked[waker] = names }
func (t *tracker) Untrack(waker wake.Waker)                              { delete(t.tracked, waker) }

func (t *tracker) Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error) {
	return secrets.Get(ctx, t.api, name)
}

func (t *tracker) changed(o client.Object) {
	for waker, names := range t.tracked {
		if kindOf(o) == t.kind && slices.Contains(names, client.ObjectKeyFromObject(o)) {
			waker.Now()
		}
	}
}

// An orderlyPoller lets a poll that Get has started finish before the reconcile goes on. The
// two would otherwise race, and a seed would not always give the same history.
type orderlyPoller struct {
	*poller.Manager
}

func (p orderlyPoller) Get(ctx context.Context, waker wake.Waker, req poller.Request) coder.View {
	defer synctest.Wait()
	return p.Manager.Get(ctx, waker, req)
}

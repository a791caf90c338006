package main

import (
	"context"
	"errors"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/ratelimiter"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/statemetrics"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/consumer"
	"github.com/crossplane-contrib/provider-coder/internal/controller/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/controller/plane"
	"github.com/crossplane-contrib/provider-coder/internal/controller/publication"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/events"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/objectwatch"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
)

// clients are the provider's connections to the outside, which controllers share.
type clients struct {
	// api bypasses the manager's cache.
	api      *reconcile.Client
	metadata metadata.Interface
	database *coderdb.Client
	events   *events.Recorder
}

// addControllers gives each controller what it uses, and adds it to the manager.
func addControllers(ctx context.Context, mgr manager.Manager, c clients, f flags, log logging.Logger) error {
	userSecrets := objectwatch.Secrets{
		Watch: objectwatch.NewWatch(ctx, c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")), log),
		API:   c.api,
	}
	workloads := map[string]reconcile.Tracker{}
	// A watch starts when its kind is first used, so a cluster need not have them all.
	for kind, resource := range consumer.WorkloadResources {
		workloads[kind] = objectwatch.NewWatch(ctx, c.metadata.Resource(resource), log)
	}
	pollers := poller.NewManager(ctx, c.database)
	ownMetrics := metrics.New()
	crmetrics.Registry.MustRegister(ownMetrics)

	keyCollector := collector.New(collector.Dependencies{
		Cache: mgr.GetCache(), API: c.api, Secrets: userSecrets, Poller: pollers, Database: c.database,
		Events: c.events, Metrics: ownMetrics, Log: log, Namespace: f.Namespace, ExchangeNamespace: f.ExchangeNamespace,
	})
	definitions := append(
		slices.Concat(keyCollector.Controllers(), config.Controllers(keyCollector, config.AskCoder)),
		tokenController(keyCollector, f),
		exchange.Controller(keyCollector, workloads["Deployment"]),
		publication.Controller(publication.Dependencies{Cache: mgr.GetCache(), API: c.api, Secrets: userSecrets, Log: log, PollInterval: f.Poll}),
		consumer.Controller(consumer.Dependencies{Cache: mgr.GetCache(), API: c.api, Workloads: workloads, Log: log, PollInterval: f.Poll}),
	)
	supervisor := reconcile.Supervisor{
		Cache: mgr.GetCache(), API: c.api, Events: c.events, Metrics: ownMetrics, Log: log, Workers: f.MaxConcurrentReconciles,
	}
	for _, d := range definitions {
		if err := reconcile.Add(ctx, mgr, d, supervisor); err != nil {
			return err
		}
	}

	// The manager runs this in the leader only.
	whenLeading := manager.RunnableFunc(func(ctx context.Context) error {
		ownMetrics.SetRunning()
		// The provider also works without ControlPlanes, and is installed before their kind.
		if awaitResource(ctx, c.metadata, log, controlplane.GroupVersion.WithResource("controlplanes")) != nil {
			return nil //nolint:nilerr // Only a shutdown ends the wait.
		}
		return reconcile.Add(ctx, mgr, plane.Controller(plane.Dependencies{Cache: mgr.GetCache(), API: c.api, Kind: plane.Untyped()}), supervisor)
	})
	return errors.Join(mgr.Add(whenLeading), addStateMetrics(mgr, f, log))
}

// tokenController applies the flags that Crossplane providers have for their
// managed resources.
func tokenController(c *collector.Collector, f flags) reconcile.Definition {
	timings := managed.NewMRMetricRecorder()
	crmetrics.Registry.MustRegister(timings)
	options := []managed.ReconcilerOption{managed.WithPollInterval(f.Poll), managed.WithMetricRecorder(timings)}
	if f.EnableManagementPolicies {
		options = append(options, managed.WithManagementPolicies())
	}

	d := token.Controller(c, options...)
	if f.MaxReconcileRate > 0 {
		d.Reconciler = ratelimiter.NewReconciler(d.Name, d.Reconciler, ratelimiter.NewGlobal(f.MaxReconcileRate))
	}
	return d
}

// addStateMetrics adds Crossplane's counts of managed resources that exist, are
// ready and are synced.
func addStateMetrics(mgr manager.Manager, f flags, log logging.Logger) error {
	states := statemetrics.NewMRStateMetrics()
	crmetrics.Registry.MustRegister(states)
	return mgr.Add(statemetrics.NewMRStateRecorder(noCopyLister{Client: mgr.GetClient()}, log, states, &v1alpha1.OperatorTokenList{}, f.PollStateMetric))
}

// A noCopyLister lists the cache without copying it, for a caller that only counts.
type noCopyLister struct {
	client.Client
}

func (l noCopyLister) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return l.Client.List(ctx, list, append(opts, client.UnsafeDisableDeepCopy)...)
}

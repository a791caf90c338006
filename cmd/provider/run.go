package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/statemetrics"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/consumer"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/version"
)

const (
	leaseName     = "provider-coder"
	renewDeadline = 10 * time.Second
)

func run(ctx context.Context, f flags) error {
	zl := zap.New(zap.UseDevMode(f.Debug))
	ctrl.SetLogger(zl)
	klog.SetLogger(zl)
	log := logging.NewLogrLogger(zl.WithName("provider-coder"))
	log.Info("Starting", "version", version.Version)

	cfg, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("cannot find the API server: %w", err)
	}
	cfg.UserAgent = "provider-coder/" + version.Version
	watcher, err := metadata.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("cannot make a metadata client: %w", err)
	}
	if err := kube.AwaitKinds(ctx, watcher, log); err != nil {
		// Only a signal ends the wait, and that is a clean shutdown.
		return nil
	}
	mgr, err := newManager(ctx, cfg, f)
	if err != nil {
		return fmt.Errorf("cannot make the manager: %w", err)
	}
	api, err := client.New(cfg, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return fmt.Errorf("cannot make a client: %w", err)
	}

	database, events := &coder.Client{}, kube.NewEvents(api, log)
	defer database.Close()
	o := controller.Options{
		Cache: mgr.GetCache(), API: api,
		Secrets: kube.TrackedSecrets{Watch: kube.NewWatch(ctx, watcher.Resource(corev1.SchemeGroupVersion.WithResource("secrets")), log), API: api},
		Monitor: monitor.New(ctx, database), Database: database,
		Events: events, Metrics: metrics.New(), Log: log,
		PollInterval: f.Poll, Workers: f.MaxConcurrentReconciles,
	}
	timings, states := managed.NewMRMetricRecorder(), statemetrics.NewMRStateMetrics()
	crmetrics.Registry.MustRegister(o.Metrics, timings, states)
	tokens := token.Options{Options: o, Namespace: f.Namespace, MaxRate: f.MaxReconcileRate, Managed: []managed.ReconcilerOption{managed.WithMetricRecorder(timings)}}
	if f.EnableManagementPolicies {
		tokens.Managed = append(tokens.Managed, managed.WithManagementPolicies())
	}
	recorder := statemetrics.NewMRStateRecorder(kube.SharedLister{Client: mgr.GetClient()}, log, states, &v1alpha1.OperatorTokenList{}, f.PollStateMetric)
	err = errors.Join(config.Setup(mgr, o), token.Setup(ctx, mgr, tokens), consumer.Setup(ctx, mgr, o, watcher), mgr.Add(events), mgr.Add(recorder))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(ctx context.Context, cfg *rest.Config, f flags) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	withToken, err := labels.Parse(v1alpha1.LabelTokenID)
	if err := errors.Join(err, corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	var lease resourcelock.Interface
	if f.LeaderElection && f.PodName != "" {
		// A pod runs one process at a time, so the next may carry on under its name.
		identity := resourcelock.ResourceLockConfig{Identity: f.PodName}
		if lease, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, f.Namespace, leaseName, identity, cfg, renewDeadline); err != nil {
			return nil, err
		}
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme: scheme,
		Cache: cache.Options{
			SyncPeriod:       &f.Sync,
			DefaultTransform: cache.TransformStripManagedFields(),
			// Other people's Secrets cost no memory.
			ByObject: map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: withToken}},
		},
		LeaderElection: f.LeaderElection, LeaderElectionID: leaseName, LeaderElectionNamespace: f.Namespace,
		LeaderElectionResourceLockInterface: lease, RenewDeadline: new(renewDeadline),
		// The next version takes over at once after a clean shutdown.
		LeaderElectionReleaseOnCancel: true, RetryPeriod: new(time.Second),
		Metrics:                metricsserver.Options{BindAddress: f.MetricsBindAddress},
		HealthProbeBindAddress: f.HealthProbeBindAddress,
		PprofBindAddress:       f.PprofBindAddress,
	})
	if err != nil {
		return nil, err
	}
	for name, index := range kube.SecretIndexes {
		err = errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, name, index))
	}
	return mgr, errors.Join(err, mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("cache", kube.Synced(mgr.GetCache())))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/events"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

const (
	leaseName     = "provider-coder"
	renewDeadline = 10 * time.Second
)

func run(ctx context.Context, f flags, ignored []string) error {
	zl := zap.New(zap.UseDevMode(f.Debug))
	ctrl.SetLogger(zl)
	klog.SetLogger(zl)
	log := logging.NewLogrLogger(zl.WithName("provider-coder"))
	log.Info("Starting", "version", version)
	for _, name := range ignored {
		log.Info("Ignoring a flag that is meant for other providers", "flag", name)
	}

	// The wait for our kinds has no limit, and a kubelet must not end it by a restart.
	var health probes
	stopProbes, err := health.serve(f.HealthProbeBindAddress, log)
	if err != nil {
		return err
	}
	defer stopProbes()

	cfg, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("cannot find the API server: %w", err)
	}
	cfg.UserAgent = "provider-coder/" + version
	metadataClient, err := metadata.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("cannot make a metadata client: %w", err)
	}
	if err := awaitKinds(ctx, metadataClient, log); err != nil {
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
	eventSink, err := events.NewSink(cfg)
	if err != nil {
		return err
	}
	c := clients{api: reconcile.NewClient(api), metadata: metadataClient, database: &coderdb.Client{Namespace: f.Namespace}, events: events.NewRecorder(eventSink, mgr.GetScheme(), log)}
	defer c.database.Close()
	defer c.events.Flush()

	if err := addControllers(ctx, mgr, c, f, log); err != nil {
		return err
	}
	health.readyWhenFilled(mgr.GetCache())
	return mgr.Start(ctx)
}

func newManager(ctx context.Context, cfg *rest.Config, f flags) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	cachedSecrets, err := secretcache.Options(f.Namespace)
	if err := errors.Join(err, corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	var lease resourcelock.Interface
	if f.LeaderElection && f.PodName != "" {
		// A pod runs one process at a time. If the lease is held under the pod's name,
		// a restarted process can take it over at once.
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
			ByObject:         map[client.Object]cache.ByObject{&corev1.Secret{}: cachedSecrets, &corev1.ConfigMap{}: recordstore.LedgerCacheOptions(f.Namespace)},
		},
		LeaderElection: f.LeaderElection, LeaderElectionID: leaseName, LeaderElectionNamespace: f.Namespace,
		LeaderElectionResourceLockInterface: lease, RenewDeadline: new(renewDeadline),
		// The next version takes over at once after a clean shutdown.
		LeaderElectionReleaseOnCancel: true, RetryPeriod: new(time.Second),
		Metrics:          metricsserver.Options{BindAddress: f.MetricsBindAddress},
		PprofBindAddress: f.PprofBindAddress,
	})
	if err != nil {
		return nil, err
	}
	for name, index := range secretcache.Indexes {
		err = errors.Join(err, mgr.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, name, index))
	}
	return mgr, err
}

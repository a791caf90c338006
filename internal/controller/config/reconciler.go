package config

import (
	"context"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/errors"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// Nothing tells the provider that Coder has restarted, so verifyURL is asked
// again and again: more often while a move waits for it.
const (
	verifyInterval = 10 * time.Second
	verifyRetry    = 2 * time.Second
)

// Setup adds a controller for each kind of config.
func Setup(mgr ctrl.Manager, o controller.Options) error {
	for kind, object := range map[string]client.Object{
		v1alpha1.ProviderConfigKind:        &v1alpha1.ProviderConfig{},
		v1alpha1.ClusterProviderConfigKind: &v1alpha1.ClusterProviderConfig{},
	} {
		r := &reconciler{Options: o, kind: kind, queue: &wake.Queue{}}
		err := ctrl.NewControllerManagedBy(mgr).For(object).WatchesRawSource(r.queue).
			WithOptions(o.ForController()).Complete(errors.WithSilentRequeueOnConflict(r))
		if err != nil {
			return fmt.Errorf("cannot set up the %s controller: %w", kind, err)
		}
	}
	return nil
}

// A config has no finalizer and no usages: revocation goes through the record.
type reconciler struct {
	controller.Options

	kind  string
	queue *wake.Queue
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	who, series := r.queue.For(req.NamespacedName), metrics.Config{Kind: r.kind, NamespacedName: req.NamespacedName}
	c, err := Get(ctx, r.Cache, r.kind, req.NamespacedName)
	if problem.From(err) != nil {
		r.Secrets.Track(who)
		r.Monitor.Keep(who)
		r.Metrics.ForgetConfig(series)
		return reconcile.Result{}, nil //nolint:nilerr // The config is gone, which no retry changes.
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	view, fingerprint, err := r.look(ctx, who, c)
	if err != nil {
		return reconcile.Result{}, err
	}
	if view.Problem.Has(v1alpha1.ReasonConnecting) && fingerprint == c.Status.ObservedConnection {
		// The provider has just started, and knows nothing newer than the status.
		return reconcile.Result{}, nil
	}
	r.Metrics.SetReachable(series, view.Problem == nil)

	var result reconcile.Result
	p := view.Problem
	if p == nil {
		p = view.Unprivileged()
	}
	if p == nil && c.VerifyURL != "" {
		result.RequeueAfter = verifyInterval
		if p = verify(ctx, c.VerifyURL, view.DeploymentID); p != nil {
			result.RequeueAfter = max(verifyRetry, c.Backoff().Base)
		}
	}

	before := c.Status.DeepCopy()
	c.Status.DeploymentID, c.Status.SchemaVersion, c.Status.ObservedConnection = view.DeploymentID, view.SchemaVersion, fingerprint
	c.Status.SetConditions(p.Condition(xpv2.TypeReady).WithObservedGeneration(c.Object.GetGeneration()))
	if equality.Semantic.DeepEqual(before, c.Status) {
		return result, nil
	}
	if err := r.API.Status().Update(ctx, c.Object); err != nil {
		return reconcile.Result{}, fmt.Errorf("cannot update status: %w", err)
	}
	return result, nil
}

func (r *reconciler) look(ctx context.Context, who wake.Waker, c *Config) (monitor.View, string, error) {
	r.Secrets.Track(who, c.SecretNames()...)
	conn, fingerprint, err := c.Connection(ctx, r.Secrets)
	if p := problem.From(err); p != nil {
		r.Monitor.Keep(who)
		return monitor.View{Problem: p}, fingerprint, nil
	}
	if err != nil {
		return monitor.View{}, "", err
	}
	defer r.Monitor.Keep(who, conn)
	// Content that is new to this config is not vouched for by an earlier look.
	fresh := fingerprint != c.Status.ObservedConnection
	return r.Monitor.Look(ctx, who, monitor.Request{Connection: conn, Backoff: c.Backoff(), Fresh: fresh}), fingerprint, nil
}

// Package config reconciles ProviderConfigs and ClusterProviderConfigs: it
// reports in their status which Coder deployment they point to.
//
// A config has no finalizer and no ProviderConfigUsages. A token is revoked
// through its revocation record, so a config can be deleted at any time.
package config

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	xperrors "github.com/crossplane/crossplane-runtime/v2/pkg/errors"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/poller"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// Nothing tells the provider that Coder has restarted, so it asks verifyURL
// periodically, and more often while the answer is wrong.
const (
	verifyInterval = 10 * time.Second
	verifyRetry    = 2 * time.Second
)

// Dependencies are what the controllers of both kinds of config use.
type Dependencies struct {
	Cache   client.Reader
	API     client.StatusClient
	Secrets SecretTracker
	Poller  Poller
	Metrics *metrics.Metrics
}

// A SecretTracker reads users' Secrets, and wakes a config when they change.
type SecretTracker interface {
	providerconfig.SecretGetter
	Track(who wake.Waker, names ...types.NamespacedName)
	Untrack(who wake.Waker)
}

// A Poller reads Coder's databases. See package poller.
type Poller interface {
	Get(ctx context.Context, who wake.Waker, req poller.Request) coder.View
	Unsubscribe(who wake.Waker)
	UnsubscribeExcept(who wake.Waker, conns ...coder.Connection)
}

// Controllers returns a controller for each kind of config.
func Controllers(deps Dependencies) []controller.Definition {
	return []controller.Definition{
		define(deps, v1alpha1.ProviderConfigKind, &v1alpha1.ProviderConfig{}),
		define(deps, v1alpha1.ClusterProviderConfigKind, &v1alpha1.ClusterProviderConfig{}),
	}
}

func define(deps Dependencies, kind string, empty client.Object) controller.Definition {
	r := &reconciler{Dependencies: deps, kind: kind, wakes: &wake.Queue{}}
	return controller.Definition{
		Name:       strings.ToLower(kind),
		Kind:       empty,
		Reconciler: xperrors.WithSilentRequeueOnConflict(r),
		Backoff:    controller.DefaultBackoff(),
		Watches:    []controller.Watch{controller.WatchItself(empty)},
		Wakes:      r.wakes,
	}
}

type reconciler struct {
	Dependencies

	kind  string
	wakes *wake.Queue
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	who := r.wakes.For(req.NamespacedName)
	series := metrics.Config{Kind: r.kind, NamespacedName: req.NamespacedName}

	config, err := providerconfig.Get(ctx, r.Cache, req.Namespace, v1alpha1.ConfigReference{Kind: r.kind, Name: v1alpha1.ObjectName(req.Name)})
	if problem.From(err).Has(reason.ProviderConfigNotFound) {
		r.Secrets.Untrack(who)
		r.Poller.Unsubscribe(who)
		r.Metrics.ForgetConfig(series)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	view, fingerprint, err := r.readDatabase(ctx, who, config)
	if err != nil {
		return reconcile.Result{}, err
	}
	if view.Problem.Has(reason.Connecting) && fingerprint == config.Status.ObservedConnection {
		// The provider has just started, and knows nothing newer than the status.
		// The poller wakes the config when the database has answered.
		return reconcile.Result{}, nil
	}
	r.Metrics.SetReachable(series, view.Problem == nil)

	notReady, recheckAfter := whyNotReady(ctx, config, view)
	if err := r.updateStatus(ctx, config, view, fingerprint, notReady); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: recheckAfter}, nil
}

// readDatabase returns the identity of the config's database, and the fingerprint
// of the connection. It subscribes the config to changes of both.
func (r *reconciler) readDatabase(ctx context.Context, who wake.Waker, config *providerconfig.Config) (coder.View, string, error) {
	r.Secrets.Track(who, config.SecretNames()...)
	conn, fingerprint, err := config.Connection(ctx, r.Secrets)
	if p := problem.From(err); p != nil {
		r.Poller.Unsubscribe(who)
		return coder.View{Problem: p}, fingerprint, nil //nolint:nilerr // The view has the problem.
	}
	if err != nil {
		return coder.View{}, "", err
	}

	// An edit of the Secret often means that the database has just been replaced,
	// perhaps at the same address. The last poll may be from before that.
	edited := fingerprint != config.Status.ObservedConnection
	view := r.Poller.Get(ctx, who, poller.Request{Connection: conn, Backoff: config.Backoff(), Fresh: edited})
	r.Poller.UnsubscribeExcept(who, conn)
	return view, fingerprint, nil
}

// whyNotReady returns the config's problem, if any, and when to ask verifyURL
// again. That is zero if verifyURL was not asked.
func whyNotReady(ctx context.Context, config *providerconfig.Config, view coder.View) (*problem.Problem, time.Duration) {
	if p := cmp.Or(view.Problem, view.CheckPrivileges()); p != nil || config.Spec.VerifyURL == "" {
		return p, 0
	}
	if p := verify(ctx, config.Spec.VerifyURL, view.DeploymentID); p != nil {
		return p, max(verifyRetry, config.Backoff().Base)
	}
	return nil, verifyInterval
}

func (r *reconciler) updateStatus(ctx context.Context, config *providerconfig.Config, view coder.View, fingerprint string, notReady *problem.Problem) error {
	before := config.Status.DeepCopy()
	config.Status.DeploymentID = view.DeploymentID
	config.Status.SchemaVersion = view.SchemaVersion
	config.Status.ObservedConnection = fingerprint
	config.Status.SetConditions(conditions.FromProblem(xpv2.TypeReady, notReady).WithObservedGeneration(config.Object.GetGeneration()))
	if equality.Semantic.DeepEqual(before, config.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, config.Object); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

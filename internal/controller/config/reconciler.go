// Package config reconciles ProviderConfigs and ClusterProviderConfigs: it
// reports in their status which Coder deployment they point to.
//
// A config has no finalizer and no ProviderConfigUsages. A token is revoked
// through its revocation record, so a config can be deleted at any time.
package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// Dependencies are what the controllers of both kinds of config use.
type Dependencies struct {
	Cache   client.Reader
	API     client.StatusClient
	Secrets reconcile.SecretTracker
	Poller  Poller
	Metrics *metrics.Metrics
}

// A Poller reads Coder's databases. See package poller.
type Poller interface {
	Get(ctx context.Context, waker wake.Waker, req poller.Request) coder.View
	Unsubscribe(waker wake.Waker)
	UnsubscribeExcept(waker wake.Waker, conns ...coder.Connection)
}

// Controllers returns a controller for each kind of config.
func Controllers(deps Dependencies) []reconcile.Definition {
	return []reconcile.Definition{
		define(deps, v1alpha1.ProviderConfigKind, &v1alpha1.ProviderConfig{}),
		define(deps, v1alpha1.ClusterProviderConfigKind, &v1alpha1.ClusterProviderConfig{}),
	}
}

func define(deps Dependencies, kind string, empty client.Object) reconcile.Definition {
	r := &reconciler{Dependencies: deps, kind: kind, wakes: &wake.Queue{}, verifier: &verifier{}}
	return reconcile.Definition{
		Name:          strings.ToLower(kind),
		Kind:          empty,
		Reconciler:    r,
		StoredProblem: storedProblem,
		Scheduling:    r.scheduling,
		Watches:       []reconcile.Watch{reconcile.WatchItself(empty)},
		Wakes:         r.wakes,
	}
}

func storedProblem(o client.Object) *problem.Problem {
	var status v1alpha1.ProviderConfigStatus
	switch config := o.(type) {
	case *v1alpha1.ProviderConfig:
		status = config.Status
	case *v1alpha1.ClusterProviderConfig:
		status = config.Status
	}
	return conditions.IfFalse(status.GetCondition(xpv2.TypeReady)).Unless(problem.Connecting)
}

type reconciler struct {
	Dependencies

	kind     string
	wakes    *wake.Queue
	verifier *verifier
}

func (r *reconciler) get(ctx context.Context, name types.NamespacedName) (*providerconfig.Config, error) {
	return providerconfig.Get(ctx, r.Cache, name.Namespace, v1alpha1.ConfigReference{Kind: r.kind, Name: v1alpha1.ObjectName(name.Name)})
}

func (r *reconciler) scheduling(ctx context.Context, o client.Object) reconcile.Scheduling {
	config, err := r.get(ctx, client.ObjectKeyFromObject(o))
	if err != nil {
		return reconcile.Scheduling{}
	}
	return reconcile.Scheduling{Database: config.PoolName(ctx, r.Secrets)}
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	waker := r.wakes.For(req.NamespacedName)
	series := metrics.Resource{Kind: r.kind, NamespacedName: req.NamespacedName}

	config, err := r.get(ctx, req.NamespacedName)
	if problem.From(err).Has(problem.ProviderConfigNotFound) {
		r.Secrets.Untrack(waker)
		r.Poller.Unsubscribe(waker)
		r.verifier.forget(waker)
		r.Metrics.ForgetConfig(series)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}

	view, fingerprint, err := r.readDatabase(ctx, waker, config)
	if err != nil {
		// What was known of the database still holds, but nothing confirms it.
		failure := conditions.Steady(config.Status.GetCondition(xpv2.TypeReady), conditions.Explain(err))
		return reconcile.Result{}, errors.Join(err, r.updateStatus(ctx, config, *config.Status, failure))
	}
	if view.Problem.Has(problem.Connecting) && fingerprint == config.Status.ObservedConnection {
		// The provider has just started, and knows nothing newer than the status.
		// The poller wakes the config when the database has answered.
		return reconcile.Result{}, nil
	}
	r.Metrics.SetReachable(series, view.Problem == nil)

	authorities, err := config.VerifyCA(ctx, r.Secrets)
	if err != nil && problem.From(err) == nil {
		return reconcile.Result{}, err
	}
	notReady := cmp.Or(view.Problem, view.CheckPrivileges(), problem.From(err))
	if notReady == nil && config.Spec.VerifyURL != "" {
		asked := question{url: config.Spec.VerifyURL, deploymentID: view.DeploymentID, fingerprint: fingerprint, authorities: authorities}
		var answered bool
		if notReady, answered = r.verifier.lastAnswer(ctx, waker, asked, config.Backoff().First); !answered {
			return reconcile.Result{}, nil
		}
	} else {
		r.verifier.forget(waker)
	}

	next := v1alpha1.ProviderConfigStatus{DeploymentID: view.DeploymentID, SchemaVersion: view.SchemaVersion, ObservedConnection: fingerprint}
	return reconcile.Result{}, r.updateStatus(ctx, config, next, notReady)
}

// readDatabase returns the identity of the config's database, and the fingerprint
// of the connection. It subscribes the config to changes of both.
func (r *reconciler) readDatabase(ctx context.Context, waker wake.Waker, config *providerconfig.Config) (coder.View, string, error) {
	r.Secrets.Track(waker, config.AllSecretNames()...)
	conn, fingerprint, err := config.Connection(ctx, r.Secrets)
	if p := problem.From(err); p != nil {
		r.Poller.Unsubscribe(waker)
		return coder.View{Problem: p}, fingerprint, nil //nolint:nilerr // The view has the problem.
	}
	if err != nil {
		return coder.View{}, "", err
	}

	// An edit of the Secret often means that the database has just been replaced,
	// perhaps at the same address. The last poll may be from before that.
	edited := fingerprint != config.Status.ObservedConnection
	view := r.Poller.Get(ctx, waker, poller.Request{Connection: conn, Backoff: config.Backoff(), Fresh: edited})
	r.Poller.UnsubscribeExcept(waker, conn)
	return view, fingerprint, nil
}

// updateStatus stores a status with a Ready condition, unless nothing has changed.
func (r *reconciler) updateStatus(ctx context.Context, config *providerconfig.Config, next v1alpha1.ProviderConfigStatus, notReady *problem.Problem) error {
	before := config.Status.DeepCopy()
	next.ConditionedStatus = config.Status.ConditionedStatus
	next.ObservedGeneration = config.Object.GetGeneration()
	*config.Status = next
	conditions.Set(&config.Status.ConditionedStatus, xpv2.TypeReady, notReady, config.Object.GetGeneration())
	if equality.Semantic.DeepEqual(before, config.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, config.Object); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

type reconciler struct {
	collector.Dependencies

	Collector *collector.Collector
	kind      string
	wakes     *wake.Queue
	// atVerifyURL and atURL ask the Coder at each of those.
	atVerifyURL, atURL *verifier
	censuses           censuses
	// grantChecks has a *grantCheck for each wake.Waker. Only that config's reconciles use it.
	grantChecks sync.Map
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

// seriesName tells the config's count of pending keys from that of a record or another kind of config.
func (r *reconciler) seriesName(waker wake.Waker) types.NamespacedName {
	return types.NamespacedName{Namespace: waker.Name().Namespace, Name: r.kind + "/" + waker.Name().Name}
}

func (r *reconciler) forget(waker wake.Waker) {
	r.Collector.Unsubscribe(waker)
	r.stopAsking(waker)
	r.censuses.byConfig.Delete(waker)
	r.grantChecks.Delete(waker)
	r.Metrics.ForgetConfig(metrics.Resource{Kind: r.kind, NamespacedName: waker.Name()})
	r.Metrics.SetUnattended(r.seriesName(waker), metrics.Unattended{})
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	waker := r.wakes.For(req.NamespacedName)
	config, err := r.get(ctx, req.NamespacedName)
	if problem.From(err).Has(problem.ProviderConfigNotFound) {
		r.forget(waker)
		return reconcile.Result{}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	finalizerErr := r.addFinalizer(ctx, config)
	if conditions.IsRace(finalizerErr) {
		return reconcile.Result{}, finalizerErr
	}

	next, isKnown, err := r.observe(ctx, waker, config)
	if !isKnown {
		return reconcile.Result{}, errors.Join(err, finalizerErr)
	}
	isGone, waiting, finalizeErr := r.finalize(ctx, config, next.unhealthy)
	if finalizerErr = errors.Join(finalizerErr, finalizeErr); isGone || conditions.IsRace(finalizerErr) {
		return reconcile.Result{}, finalizerErr
	}
	failure := conditions.Explain(finalizerErr)
	unhealthy := problem.Join(next.unhealthy, r.Collector.Orphans.Of(req.NamespacedName), failure, waiting)
	next.unhealthy = conditions.SteadyFor(config.Status.GetCondition(v1alpha1.TypeHealthy), unhealthy, failure)
	return reconcile.Result{}, errors.Join(err, finalizerErr, r.updateStatus(ctx, config, next))
}

// An observation is a status, with problems in the place of its conditions.
type observation struct {
	status              v1alpha1.ProviderConfigStatus
	notReady, unhealthy *problem.Problem
}

// observe looks at a config's database and its Coder. It returns false if there is nothing
// to report yet. The config is then woken when there is.
func (r *reconciler) observe(ctx context.Context, waker wake.Waker, config *providerconfig.Config) (observation, bool, error) {
	survey, fingerprint, err := r.readDatabase(ctx, waker, config)
	if err != nil {
		// What was known of the database still holds, but nothing confirms it.
		failure := conditions.Steady(config.Status.GetCondition(xpv2.TypeReady), conditions.Explain(err))
		return observation{status: *config.Status, notReady: failure, unhealthy: conditions.IfFalse(config.Status.GetCondition(v1alpha1.TypeHealthy))}, true, err
	}
	view := survey.View
	if view.Problem.Has(problem.Connecting) && fingerprint == config.Status.ObservedConnection {
		// The provider has just started, and knows nothing newer than the status.
		return observation{}, false, nil
	}
	r.Metrics.SetReachable(metrics.Resource{Kind: r.kind, NamespacedName: waker.Name()}, view.Problem == nil)
	found := r.census(ctx, waker, survey, fingerprint)

	authorities, err := config.VerifyCA(ctx, r.Secrets)
	if err != nil && problem.From(err) == nil {
		return observation{}, false, err
	}
	notReady := cmp.Or(view.Problem, view.CheckPrivileges(), problem.From(err))
	status := v1alpha1.ProviderConfigStatus{
		DeploymentID: view.DeploymentID, SchemaVersion: view.SchemaVersion, ObservedConnection: fingerprint, PublishedURL: config.Status.PublishedURL,
		KeyCounts: found.counts, Keys: found.list.Keys, UnlistedKeys: found.list.Unlisted, RevokedKeys: found.list.Revoked,
		NoAuditEntries: config.Status.NoAuditEntries,
	}
	if view.Problem == nil {
		status.NoAuditEntries = view.NoAuditEntries
	}
	if notReady == nil {
		about := Question{DeploymentID: view.DeploymentID, fingerprint: fingerprint, authorities: authorities}
		answers, hasAnswers, err := r.askCoders(ctx, waker, config, about)
		if !hasAnswers {
			return observation{}, false, err
		}
		notReady, status.PublishedURL = answers.objection, answers.urlToPublish(config, view.DeploymentID)
	} else {
		r.stopAsking(waker)
	}
	return observation{status: status, notReady: notReady, unhealthy: problem.Join(found.problem, r.checkGrants(ctx, waker, survey, fingerprint))}, true, nil
}

// readDatabase returns the identity and the keys of the config's database, and the fingerprint
// of the connection. It subscribes the config to changes of all these.
func (r *reconciler) readDatabase(ctx context.Context, waker wake.Waker, config *providerconfig.Config) (collector.Survey, string, error) {
	requests, err := r.Collector.RequestsOf(ctx, config)
	survey := collector.Survey{Config: config, Requests: requests}
	if err != nil {
		return survey, "", err
	}

	r.Secrets.Track(waker, config.AllSecretNames()...)
	conn, fingerprint, err := config.Connection(ctx, r.Secrets)
	if p := problem.From(err); p != nil {
		r.Poller.Unsubscribe(waker)
		survey.View.Problem = p
		return survey, fingerprint, nil //nolint:nilerr // The view has the problem.
	}
	if err != nil {
		return survey, "", err
	}

	// An edit of the Secret often means that the database has just been replaced, perhaps at
	// the same address. And a key in revokeKeys may be newer than the last poll.
	edited := fingerprint != config.Status.ObservedConnection || len(requests.IDs) > 0 && config.Object.GetGeneration() != config.Status.ObservedGeneration
	survey.Connection = conn
	survey.View = r.Poller.Get(ctx, waker, poller.Request{Connection: conn, AllKeys: true, IDs: requests.IDs, Backoff: config.Backoff(), Fresh: edited})
	r.Poller.UnsubscribeExcept(waker, conn)
	return survey, fingerprint, nil
}

// updateStatus stores a status, unless nothing has changed.
func (r *reconciler) updateStatus(ctx context.Context, config *providerconfig.Config, next observation) error {
	before, generation := config.Status.DeepCopy(), config.Object.GetGeneration()
	next.status.ConditionedStatus = config.Status.ConditionedStatus
	next.status.ObservedGeneration = generation
	next.status.MoveID = before.MoveID
	if next.status.DeploymentID != before.DeploymentID {
		next.status.MoveID = config.Object.GetResourceVersion()
	}
	// The client decodes the answer into the object, and the last census keeps its keys.
	*config.Status = *next.status.DeepCopy()
	conditions.Set(&config.Status.ConditionedStatus, xpv2.TypeReady, next.notReady, generation)
	conditions.Set(&config.Status.ConditionedStatus, v1alpha1.TypeHealthy, next.unhealthy, generation)
	if equality.Semantic.DeepEqual(before, config.Status) {
		return nil
	}
	if err := r.API.Status().Update(ctx, config.Object); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	// The stored status makes this happen once, whatever restarts.
	if why := next.status.NoAuditEntries; why != "" && before.NoAuditEntries == "" {
		r.Collector.Announce.NoAuditEntries(config, why)
	}
	return nil
}

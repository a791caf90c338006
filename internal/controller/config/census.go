package config

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const (
	// censusInterval is the least time between two censuses of one config.
	censusInterval = 3 * time.Second
	// A census is repeated after this long in any case. A key can change its state through a
	// resource of another config, which does not wake this one.
	maxCensusInterval = 2 * time.Minute
)

// censuses has the last census of each config. The zero value is ready for use.
type censuses struct {
	// byConfig has a *lastCensus for each wake.Waker. Only that config's reconciles use it.
	byConfig sync.Map
}

type lastCensus struct {
	of occasion
	// nextAt is when the next census may be taken on the same occasion.
	nextAt   time.Time
	failures backoff.Backoff

	keyStatus
	// changedAt is when keyStatus last got other counts or keys.
	changedAt time.Time
}

// An occasion is what makes a census due at once when it changes.
type occasion struct {
	uid         types.UID
	generation  int64
	fingerprint string
	canRead     bool
}

// keyStatus is what a census puts in a config's status.
type keyStatus struct {
	counts  *v1alpha1.KeyCounts
	list    keyList
	problem *problem.Problem
}

// census has the collector go through a config's keys, unless it has just done so.
func (r *reconciler) census(ctx context.Context, waker wake.Waker, survey collector.Survey, fingerprint string) keyStatus {
	o, stored := survey.Config.Object, survey.Config.Status.DeepCopy()
	storedList := keyList{Keys: stored.Keys, Unlisted: stored.UnlistedKeys, Revoked: stored.RevokedKeys}
	entry, _ := r.censuses.byConfig.LoadOrStore(waker, &lastCensus{keyStatus: keyStatus{counts: stored.KeyCounts, list: storedList}})
	last := entry.(*lastCensus) //nolint:forcetypeassert // The map has one type.

	now := occasion{uid: o.GetUID(), generation: o.GetGeneration(), fingerprint: fingerprint, canRead: survey.View.Problem == nil}
	if wait := time.Until(last.nextAt); wait > 0 && last.of == now {
		waker.After(wait)
		return last.keyStatus
	}
	isNewOccasion := last.of != now
	last.of, last.nextAt = now, time.Now().Add(censusInterval)

	census, err := r.Collector.TakeCensus(ctx, waker, survey)
	if err == nil {
		last.failures = backoff.Backoff{}
	} else {
		last.nextAt = time.Now().Add(max(censusInterval, last.failures.Next(survey.Config.Backoff().Or(backoff.OperatorToken))))
		waker.After(time.Until(last.nextAt))
	}
	if census == nil {
		last.problem = problem.Join(last.problem.Unless(problem.KubernetesError, problem.KubernetesRefused), conditions.Explain(err))
		return last.keyStatus
	}
	last.problem = census.Problem
	r.Metrics.SetUnattended(r.seriesName(waker), metrics.Unattended{Token: waker.Name(), Pending: census.Pending})

	config := metrics.Resource{Kind: r.kind, NamespacedName: waker.Name()}
	switch {
	case now.canRead:
		r.Metrics.SetKeys(config, measureKeys(survey.View.DeploymentID, countKeys(census)))
		waker.After(min(cmp.Or(census.NextExpiry, maxCensusInterval), maxCensusInterval))
		last.update(waker, census, o.GetNamespace(), isNewOccasion)
	case fingerprint != stored.ObservedConnection:
		// What was last seen is worth keeping while a database is down, but not for another database.
		last.counts, last.list = nil, keyList{}
		r.Metrics.SetKeys(config, metrics.Keys{})
	}
	return last.keyStatus
}

// update takes the counts and keys of a census, unless they are not worth a write yet.
//
// Crossplane runs every ControlPlane of a config when its status changes, and each rotation
// changes the count of wanted keys in every config of that database. So a change of that count
// alone waits a second for each such key, which keeps all those runs to about one a second.
func (last *lastCensus) update(waker wake.Waker, census *collector.Census, namespace string, isNewOccasion bool) {
	counts, listed := countKeys(census), listKeys(census, namespace)
	sameKeys := equality.Semantic.DeepEqual(listed, last.list)
	if last.counts != nil && sameKeys {
		if *last.counts == counts {
			return
		}
		sameButWanted := *last.counts
		sameButWanted.Wanted = counts.Wanted
		wait := time.Until(last.changedAt.Add(min(time.Duration(counts.Wanted)*time.Second, maxCensusInterval)))
		if sameButWanted == counts && wait > 0 && !isNewOccasion {
			waker.After(wait)
			return
		}
	}
	last.counts, last.list, last.changedAt = &counts, listed, time.Now()
}

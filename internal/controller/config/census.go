package config

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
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
	// maxListedKeys bounds status.keys.
	maxListedKeys = 100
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
	keys    []v1alpha1.Key
	problem *problem.Problem
}

// census has the collector go through a config's keys, unless it has just done so.
func (r *reconciler) census(ctx context.Context, waker wake.Waker, survey collector.Survey, fingerprint string) keyStatus {
	o, stored := survey.Config.Object, survey.Config.Status.DeepCopy()
	entry, _ := r.censuses.byConfig.LoadOrStore(waker, &lastCensus{keyStatus: keyStatus{counts: stored.KeyCounts, keys: stored.Keys}})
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

	switch {
	case now.canRead:
		waker.After(min(cmp.Or(census.NextExpiry, maxCensusInterval), maxCensusInterval))
		last.update(waker, census, o.GetNamespace(), isNewOccasion)
	case fingerprint != stored.ObservedConnection:
		// What was last seen is worth keeping while a database is down, but not for another database.
		last.counts, last.keys = nil, nil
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
	sameKeys := equality.Semantic.DeepEqual(listed, last.keys)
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
	last.counts, last.keys, last.changedAt = &counts, listed, time.Now()
}

func countKeys(census *collector.Census) v1alpha1.KeyCounts {
	byState := map[keys.State]int64{keys.Other: census.Unlisted}
	for _, k := range census.Keys {
		byState[k.State]++
	}
	return v1alpha1.KeyCounts{
		Wanted: byState[keys.Wanted], Kept: byState[keys.Kept], Owed: byState[keys.Owed], Unmanaged: byState[keys.Unmanaged], Other: byState[keys.Other],
	}
}

// listOrder puts first the keys that most need someone's attention.
var listOrder = []keys.State{keys.Owed, keys.Unmanaged, keys.Wanted, keys.Kept, keys.Other}

// listKeys returns the keys that no resource shows. namespace is empty for a ClusterProviderConfig.
func listKeys(census *collector.Census, namespace string) []v1alpha1.Key {
	unshown := slices.DeleteFunc(slices.Clone(census.Keys), func(k collector.CountedKey) bool { return k.IsShown })
	slices.SortFunc(unshown, func(a, b collector.CountedKey) int {
		return cmp.Or(cmp.Compare(slices.Index(listOrder, a.State), slices.Index(listOrder, b.State)), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})

	var listed []v1alpha1.Key
	for _, k := range unshown[:min(len(unshown), maxListedKeys)] {
		key := v1alpha1.Key{
			ID: clip(k.ID), State: v1alpha1.KeyState(k.State), User: clip(k.User.Name),
			CreatedAt: conditions.StatusTime(k.CreatedAt), ExpiresAt: conditions.StatusTime(k.ExpiresAt), LastUsedAt: conditions.StatusTime(k.LastUsedAt),
		}
		if k.Resource.Name != "" && (namespace == "" || k.Resource.Namespace == namespace) {
			key.Resource = k.Resource.Namespace + "/" + k.Resource.Name
		}
		listed = append(listed, key)
	}
	return listed
}

// clip keeps a status writable, whatever text a database has. Coder's own IDs and names are shorter.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 64)], "") }

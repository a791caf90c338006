// Package consumer reconciles TokenConsumers. A consumer holds the published
// token, rolls its workload to that token, and then releases all other tokens. With a
// podSelector it rolls nothing, and holds what the running pods may have.
//
// rules.go and podrules.go have the decisions, as pure functions. The other files do the I/O.
package consumer

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// WorkloadResources has the resource of each kind that a consumer can roll.
var WorkloadResources = map[string]schema.GroupVersionResource{
	"Deployment":  appsv1.SchemeGroupVersion.WithResource("deployments"),
	"StatefulSet": appsv1.SchemeGroupVersion.WithResource("statefulsets"),
	"DaemonSet":   appsv1.SchemeGroupVersion.WithResource("daemonsets"),
	rolloutKind:   argoGroupVersion.WithResource("rollouts"),
}

// Dependencies are what the TokenConsumer controller uses.
type Dependencies struct {
	// Cache is the manager's cache. Workloads and pods are always read through API:
	// there are many of them, and the provider may have no right to list them.
	Cache client.Reader
	API   client.Client
	// Workloads has a tracker for each of WorkloadResources.
	Workloads map[string]reconcile.Tracker

	Log          logging.Logger
	PollInterval time.Duration
}

// Controller returns the TokenConsumer controller.
func Controller(deps Dependencies) reconcile.Definition {
	r := &reconciler{Dependencies: deps, wakes: &wake.Queue{}, restarts: backoff.RepairHistory{Pace: backoff.Restarts}}
	return reconcile.Definition{
		Name:          strings.ToLower(v1alpha1.TokenConsumerKind),
		Kind:          &v1alpha1.TokenConsumer{},
		Reconciler:    r,
		StoredProblem: StoredProblem,
		Wakes:         r.wakes,
		Watches: []reconcile.Watch{
			reconcile.WatchItself(&v1alpha1.TokenConsumer{}),
			{Kind: &corev1.Secret{}, Requests: r.forSecret},
		},
	}
}

// firstTokenWithin is how long a consumer waits for a token before that counts as a problem.
const firstTokenWithin = 20 * time.Second

// StoredProblem returns why a consumer does not protect its workload, or nil. Waiting for a
// rollout is its ordinary work, and so is a short wait for a token.
func StoredProblem(o client.Object) *problem.Problem {
	c := o.(*v1alpha1.TokenConsumer) //nolint:forcetypeassert // The controller has one kind.
	p := conditions.IfFalse(c.Status.GetCondition(xpv2.TypeReady)).Unless(problem.RollingOut, conditions.Deleting)
	// A ControlPlane names the right Secret, and says itself why that has no token.
	if _, composed := c.Labels[v1alpha1.LabelControlPlane]; composed || patienceLeft(c) > 0 {
		return p.Unless(problem.TokenNotPublished)
	}
	return p
}

func patienceLeft(c *v1alpha1.TokenConsumer) time.Duration {
	return time.Until(c.Status.GetCondition(xpv2.TypeReady).LastTransitionTime.Add(firstTokenWithin))
}

// forSecret returns the consumers that hold a Secret, that read it, or that read
// another Secret with the same token.
func (r *reconciler) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	var consumers v1alpha1.TokenConsumerList
	if err := r.Cache.List(ctx, &consumers, client.InNamespace(s.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		r.Log.Info("Cannot find the TokenConsumers of a Secret", "error", err)
	}
	if len(consumers.Items) == 0 {
		return nil
	}

	names := []string{s.GetName()}
	sameToken, err := secretcache.WithTokenID(ctx, r.Cache, s.GetNamespace(), secretcache.TokenID(s))
	if err != nil {
		r.Log.Info("Cannot find the other Secrets with a token", "error", err)
	}
	for i := range sameToken {
		names = append(names, sameToken[i].Name)
	}

	var requests []reconcile.Request
	for i := range consumers.Items {
		c := &consumers.Items[i]
		if slices.Contains(names, string(c.Spec.SecretRef.Name)) || slices.Contains(secrets.Holders(s), holderName(c)) {
			requests = append(requests, reconcile.RequestFor(c.Namespace, c.Name))
		}
	}
	return requests
}

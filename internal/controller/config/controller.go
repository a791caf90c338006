// Package config reconciles ProviderConfigs and ClusterProviderConfigs. It reports in their
// status which Coder deployment they point to, and which keys are valid there.
//
//   - reconciler.go: reading the database, and the status
//   - questions.go: when Coder is asked which database it runs on
//   - verifier.go, verify.go: how it is asked
//   - answers.go: what its answers mean for readiness, and for the published URL
//   - grants.go: finding the grants that can never work
//   - census.go: when the collector goes through the keys
//   - keys.go: how they are shown
//   - deletion.go: what the deletion of a ClusterProviderConfig waits for
package config

import (
	"context"
	"errors"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// Controllers returns a controller for each kind of config.
func Controllers(c *collector.Collector, verify Verify) []reconcile.Definition {
	return []reconcile.Definition{
		define(c, verify, v1alpha1.ProviderConfigKind, &v1alpha1.ProviderConfig{}, &v1alpha1.ProviderConfigList{}),
		define(c, verify, v1alpha1.ClusterProviderConfigKind, &v1alpha1.ClusterProviderConfig{}, &v1alpha1.ClusterProviderConfigList{}),
	}
}

func define(c *collector.Collector, verify Verify, kind string, empty client.Object, emptyList client.ObjectList) reconcile.Definition {
	r := &reconciler{Dependencies: c.Dependencies, Collector: c, kind: kind, wakes: &wake.Queue{}, atVerifyURL: &verifier{verify: verify}, atURL: &verifier{verify: verify}}
	w := watches{reconciler: r, emptyList: emptyList}
	c.Orphans.Listen(func(config types.NamespacedName) {
		if w.isOfKind(config) {
			r.wakes.For(config).Now()
		}
	})
	return reconcile.Definition{
		Name:          strings.ToLower(kind),
		Kind:          empty,
		Reconciler:    r,
		StoredProblem: storedProblem,
		Scheduling:    r.scheduling,
		Wakes:         r.wakes,
		Watches: []reconcile.Watch{
			reconcile.WatchItself(empty),
			{Kind: &corev1.Secret{}, Requests: w.forRecord},
			{Kind: &corev1.ConfigMap{}, Requests: w.forLedger},
			{Kind: &v1alpha1.OperatorToken{}, Requests: w.forToken, Predicates: []predicate.Predicate{onNewStanding}},
			{Kind: &v1alpha1.TokenExchange{}, Requests: w.forExchange, Predicates: []predicate.Predicate{onNewStanding}},
		},
	}
}

func storedProblem(o client.Object) *problem.Problem {
	status := providerconfig.StatusOf(o)
	notReady := conditions.IfFalse(status.GetCondition(xpv2.TypeReady)).Unless(problem.Connecting)
	return problem.Join(notReady, conditions.IfFalse(status.GetCondition(v1alpha1.TypeHealthy)))
}

// onNewStanding lets through the changes of a resource that can change the state of its keys.
var onNewStanding = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld, e.ObjectNew
	return before.GetGeneration() != after.GetGeneration() || meta.IsPaused(before) != meta.IsPaused(after) || meta.WasDeleted(after)
}}

// watches finds the configs of one kind that a changed object concerns.
type watches struct {
	*reconciler

	emptyList client.ObjectList
}

func (w watches) isOfKind(config types.NamespacedName) bool {
	return (config.Namespace == "") == (w.kind == v1alpha1.ClusterProviderConfigKind)
}

func (w watches) requestsFor(configs ...types.NamespacedName) []reconcile.Request {
	var requests []reconcile.Request
	for _, config := range configs {
		if w.isOfKind(config) {
			requests = append(requests, reconcile.Request{NamespacedName: config})
		}
	}
	return requests
}

func (w watches) forRecord(_ context.Context, s client.Object) []reconcile.Request {
	if !w.Collector.Records.Contains(s) {
		return nil
	}
	// Its own resource, or the collector, reports a record that cannot be read.
	saved, _ := w.Collector.Records.Open(s.(*corev1.Secret)) //nolint:forcetypeassert // The watch has one kind.
	if saved == nil {
		return nil
	}
	return w.requestsFor(recordstore.ConfigsOf(saved.Record)...)
}

func (w watches) forToken(_ context.Context, o client.Object) []reconcile.Request {
	ref := o.(*v1alpha1.OperatorToken).Spec.ProviderConfigRef //nolint:forcetypeassert // The watch has one kind.
	return w.requestsFor(recordstore.ConfigName(ref.Kind, o.GetNamespace(), string(ref.Name)))
}

func (w watches) forExchange(_ context.Context, o client.Object) []reconcile.Request {
	ref := o.(*v1alpha1.TokenExchange).Spec.ProviderConfigRef //nolint:forcetypeassert // The watch has one kind.
	return w.requestsFor(recordstore.ConfigName(ref.Kind, o.GetNamespace(), string(ref.Name)))
}

// forLedger returns the configs through which a namespace may have had the keys on a page.
func (w watches) forLedger(ctx context.Context, page client.Object) []reconcile.Request {
	var namespace client.InNamespace
	if w.kind == v1alpha1.ProviderConfigKind {
		namespace = client.InNamespace(recordstore.NamespaceOfPage(page))
	}
	list := w.emptyList.DeepCopyObject().(client.ObjectList) //nolint:forcetypeassert // A copy has the type of its original.
	var configs []types.NamespacedName
	err := errors.Join(w.Cache.List(ctx, list, namespace, client.UnsafeDisableDeepCopy), apimeta.EachListItem(list, func(o runtime.Object) error {
		configs = append(configs, client.ObjectKeyFromObject(o.(client.Object))) //nolint:forcetypeassert // A list has objects.
		return nil
	}))
	if err != nil {
		w.Log.Info("Cannot find the configs that the ledger concerns", "error", err)
	}
	return w.requestsFor(configs...)
}

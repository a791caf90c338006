package token

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A janitor looks after each revocation record whose resource is paused, only
// observes, is being deleted or is gone. It enforces the record's grants, and
// deletes the record of a resource that is gone once its tokens have expired.
type janitor struct {
	cache   client.Reader
	api     client.Reader
	records recordstore.Store
	revoker revoker
}

// Janitor returns the janitor's controller. It reconciles the records' Secrets.
func Janitor(deps Dependencies) controller.Definition {
	records := deps.records()
	recordOf := func(uid string) reconcile.Request {
		return controller.Request(deps.Namespace, recordstore.SecretName(uid))
	}
	forSecret := func(_ context.Context, s client.Object) []reconcile.Request {
		if !records.Contains(s) {
			return nil
		}
		return []reconcile.Request{controller.Request(s.GetNamespace(), s.GetName())}
	}
	forToken := func(_ context.Context, t client.Object) []reconcile.Request {
		return []reconcile.Request{recordOf(string(t.GetUID()))}
	}
	forGrantor := func(ctx context.Context, config client.Object) []reconcile.Request {
		var requests []reconcile.Request
		for _, r := range (watches{records: records, log: deps.Log}).grantedBy(ctx, config) {
			requests = append(requests, recordOf(r.UID))
		}
		return requests
	}
	// An annotation can pause a resource. A change of its status is of no interest.
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})

	return controller.Definition{
		Name:       "record-janitor",
		Kind:       &corev1.Secret{},
		Reconciler: janitor{cache: deps.Cache, api: deps.API, records: records, revoker: deps.revoker()},
		Backoff:    controller.DefaultBackoff(),
		Wakes:      &wake.Queue{},
		Watches: []controller.Watch{
			{Kind: &corev1.Secret{}, Requests: forSecret},
			{Kind: &v1alpha1.OperatorToken{}, Requests: forToken, Predicates: []predicate.Predicate{edited}},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: forGrantor},
		},
	}
}

func (j janitor) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	saved, err := j.records.GetCached(ctx, req.Name)
	if problem.From(err).Has(reason.RecordUnreadable) {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	if saved == nil {
		return reconcile.Result{}, err
	}
	resource, err := resourceOf(ctx, j.cache, saved.Resource)
	if err != nil || looksAfterItself(resource) {
		return reconcile.Result{}, err
	}

	if untilExpiry := time.Until(saved.LastExpiry()); untilExpiry > 0 {
		if err := j.enforceGrants(ctx, saved.Record); err != nil {
			return reconcile.Result{}, fmt.Errorf("cannot revoke the tokens of a withdrawn grant: %w", err)
		}
		return reconcile.Result{RequeueAfter: untilExpiry}, nil
	}

	// The cache may not show a resource that was created a moment ago.
	resource, err = resourceOf(ctx, j.api, saved.Resource)
	if err != nil || resource != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, j.records.DeleteUnchanged(ctx, saved)
}

// looksAfterItself reports whether the resource's own reconciles revoke its tokens.
// t is nil if the resource is gone.
func looksAfterItself(t *v1alpha1.OperatorToken) bool {
	return t != nil && !isPaused(t) && !meta.WasDeleted(t) && t.Spec.ManagementPolicies.Allow(xpv2.ManagementActionUpdate)
}

func (j janitor) enforceGrants(ctx context.Context, r record.Record) error {
	grants, err := providerconfig.GrantsOf(ctx, j.cache, r.Grantors())
	if err != nil {
		return err
	}
	var errs []error
	for _, revocation := range plan.RevokeUnattended(r, grants) {
		errs = append(errs, j.revoker.revoke(ctx, revocation))
	}
	return errors.Join(errs...)
}

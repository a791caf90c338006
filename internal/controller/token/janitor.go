package token

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// A janitor looks after each revocation record whose resource is paused, only
// observes, is being deleted or is gone. It enforces the record's grants, and
// deletes the record of a resource that is gone once its tokens have expired.
type janitor struct {
	cache   client.Reader
	api     client.Reader
	records recordstore.Store
	secrets providerconfig.SecretGetter

	revoker   revoker
	announcer announcer
}

// Janitor returns the janitor's controller. It reconciles the records' Secrets.
func Janitor(deps Dependencies) reconcile.Definition {
	records := deps.records()
	recordOf := func(uid string) reconcile.Request {
		return reconcile.RequestFor(deps.Namespace, recordstore.SecretName(uid))
	}
	forSecret := func(_ context.Context, s client.Object) []reconcile.Request {
		if !records.Contains(s) {
			return nil
		}
		return []reconcile.Request{reconcile.RequestFor(s.GetNamespace(), s.GetName())}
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

	scheduling := func(_ context.Context, s client.Object) reconcile.Scheduling {
		// The reconcile reports a record that cannot be read.
		r, _ := recordstore.FromSecret(s.(*corev1.Secret)) //nolint:forcetypeassert // The controller has one kind.
		return reconcile.Scheduling{Database: lastDatabaseOf(r)}
	}

	announcer := newAnnouncer(deps)
	return reconcile.Definition{
		Name: "record-janitor",
		Kind: &corev1.Secret{},
		Reconciler: janitor{
			cache: deps.Cache, api: deps.API, records: records, secrets: deps.Secrets,
			revoker: revoker{database: deps.Database, announcer: announcer}, announcer: announcer,
		},
		Scheduling: scheduling,
		Wakes:      &wake.Queue{},
		Watches: []reconcile.Watch{
			{Kind: &corev1.Secret{}, Requests: forSecret},
			{Kind: &v1alpha1.OperatorToken{}, Requests: forToken, Predicates: []predicate.Predicate{edited}},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: forGrantor},
		},
	}
}

func (j janitor) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var unattended metrics.Unattended
	defer func() { j.announcer.metrics.SetUnattended(req.NamespacedName, unattended) }()

	saved, err := j.records.GetCached(ctx, req.Name)
	if saved == nil {
		return reconcile.Result{}, err
	}
	resource, err := resourceOf(ctx, j.cache, saved.Resource)
	if err != nil || looksAfterItself(resource) {
		return reconcile.Result{}, err
	}

	if untilExpiry := time.Until(saved.LastExpiry()); untilExpiry > 0 {
		unattended.Token = types.NamespacedName{Namespace: saved.Namespace, Name: saved.Name}
		unattended.Pending, err = j.enforceGrants(ctx, saved.Record)
		return reconcile.Result{RequeueAfter: untilExpiry}, err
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

// enforceGrants revokes the tokens of withdrawn grants, and returns how many it could not.
func (j janitor) enforceGrants(ctx context.Context, r record.Record) (pending int, err error) {
	configs, err := providerconfig.GetGrantors(ctx, j.cache, r.Grantors())
	grants := configs.Grants()
	if err != nil || len(plan.WithdrawnTokens(r, grants)) == 0 {
		return 0, err
	}
	grantors, err := resolveGrantors(ctx, j.secrets, configs)
	if err != nil {
		return 0, err
	}

	var errs []error
	for _, u := range plan.RevokeUnattended(r, grants, grantors) {
		switch err := j.revoke(ctx, u.Revocation, u.Endpoint); {
		case err == nil, u.IsConfirmedBy(err):
		case u.IsRetired:
			j.announcer.abandoned(r.Resource, plan.Abandoned{Address: u.Endpoint.Address(), IDs: u.TokenIDs()})
		default:
			pending = len(u.TokenIDs())
			errs = append(errs, problem.New(problem.RevocationPending, "cannot revoke token %s of OperatorToken %s/%s, whose grant was withdrawn: %v",
				strings.Join(u.TokenIDs(), ", "), r.Namespace, r.Name, err))
		}
	}
	return pending, errors.Join(errs...)
}

// revoke tries the recorded credentials, and then what their Secrets say now.
func (j janitor) revoke(ctx context.Context, revocation plan.Revocation, at record.Endpoint) error {
	_, err := j.revoker.revoke(ctx, revocation)
	if problem.From(err) == nil {
		return err
	}
	if conn, ok := newerCredentials(ctx, j.secrets, at); ok {
		revocation.Connection = conn
		_, err = j.revoker.revoke(ctx, revocation)
	}
	return err
}

package token

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// watches finds the OperatorTokens that a changed object concerns. It reads only
// the cache.
type watches struct {
	*collector.Collector
}

// forSecret returns the resource that a Secret belongs to. For a copy, which is a
// hold, it returns the resource whose token was copied.
func (w watches) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	if w.Records.Contains(s) {
		if name, ok := recordstore.ResourceOf(s, v1alpha1.OperatorTokenKind); ok {
			return []reconcile.Request{{NamespacedName: name}}
		}
	}

	names := []string{secrets.OperatorTokenOf(s)}
	sameToken, err := secretcache.WithTokenID(ctx, w.Cache, s.GetNamespace(), secretcache.TokenID(s))
	if err != nil {
		w.Log.Info("Cannot find the OperatorToken of a Secret", "error", err)
	}
	for i := range sameToken {
		names = append(names, secrets.OperatorTokenOf(&sameToken[i]))
	}
	if slices.Max(names) == "" {
		// The token's own Secret is gone, but a record may still list the token.
		names = w.recordedOwners(ctx, s)
	}

	var requests []reconcile.Request
	for _, name := range names {
		if name != "" {
			requests = append(requests, reconcile.RequestFor(s.GetNamespace(), name))
		}
	}
	return requests
}

func (w watches) recordedOwners(ctx context.Context, s client.Object) []string {
	records, err := w.Records.WithToken(ctx, secretcache.TokenID(s))
	if err != nil {
		w.Log.Info("Cannot find the record of a token", "error", err)
	}
	var names []string
	for _, r := range records {
		if r.Namespace == s.GetNamespace() {
			names = append(names, r.Name)
		}
	}
	return names
}

func (w watches) forLedger(ctx context.Context, page client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, r := range w.RecordsWithKeysOn(ctx, page) {
		requests = append(requests, reconcile.RequestFor(r.Namespace, r.Name))
	}
	return requests
}

func (w watches) forProviderConfig(ctx context.Context, config client.Object) []reconcile.Request {
	return w.forConfig(ctx, v1alpha1.ProviderConfigKind, config)
}

func (w watches) forClusterProviderConfig(ctx context.Context, config client.Object) []reconcile.Request {
	return w.forConfig(ctx, v1alpha1.ClusterProviderConfigKind, config)
}

// forConfig also returns the resources that name another config by now, but still have tokens under this one.
func (w watches) forConfig(ctx context.Context, kind string, config client.Object) []reconcile.Request {
	requests := w.referringTo(ctx, kind, config)
	for _, r := range w.RecordsConcernedBy(ctx, config) {
		requests = append(requests, reconcile.RequestFor(r.Namespace, r.Name))
	}
	return requests
}

func (w watches) referringTo(ctx context.Context, kind string, config client.Object) []reconcile.Request {
	tokens, err := providerconfig.TokensUsing(ctx, w.Cache, kind, config)
	if err != nil {
		w.Log.Info("Cannot find the OperatorTokens of a config", "error", err)
	}
	var requests []reconcile.Request
	for i := range tokens {
		requests = append(requests, reconcile.RequestFor(tokens[i].Namespace, tokens[i].Name))
	}
	return requests
}

package token

import (
	"context"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// watches finds the OperatorTokens that a changed object concerns. It reads only
// the cache.
type watches struct {
	cache   client.Reader
	records recordstore.Store
	log     logging.Logger
}

// forSecret returns the resource that a Secret belongs to. For a copy, which is a
// hold, it returns the resource whose token was copied.
func (w watches) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	if w.records.Contains(s) {
		if name, ok := recordstore.ResourceOf(s); ok {
			return []reconcile.Request{{NamespacedName: name}}
		}
	}

	names := []string{secrets.OperatorTokenOf(s)}
	sameToken, err := secretcache.WithTokenID(ctx, w.cache, s.GetNamespace(), secretcache.TokenID(s))
	if err != nil {
		w.log.Info("Cannot find the OperatorToken of a Secret", "error", err)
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
	records, err := w.records.WithToken(ctx, secretcache.TokenID(s))
	if err != nil {
		w.log.Info("Cannot find the record of a token", "error", err)
	}
	var names []string
	for _, r := range records {
		if r.Namespace == s.GetNamespace() {
			names = append(names, r.Name)
		}
	}
	return names
}

func (w watches) forProviderConfig(ctx context.Context, config client.Object) []reconcile.Request {
	return w.referringTo(ctx, v1alpha1.ProviderConfigKind, config)
}

// forClusterProviderConfig also returns the resources that name another config by
// now, but still have tokens that this one granted.
func (w watches) forClusterProviderConfig(ctx context.Context, config client.Object) []reconcile.Request {
	requests := w.referringTo(ctx, v1alpha1.ClusterProviderConfigKind, config)
	for _, r := range w.grantedBy(ctx, config) {
		requests = append(requests, reconcile.RequestFor(r.Namespace, r.Name))
	}
	return requests
}

func (w watches) referringTo(ctx context.Context, kind string, config client.Object) []reconcile.Request {
	tokens, err := providerconfig.TokensUsing(ctx, w.cache, kind, config)
	if err != nil {
		w.log.Info("Cannot find the OperatorTokens of a config", "error", err)
	}
	var requests []reconcile.Request
	for i := range tokens {
		requests = append(requests, reconcile.RequestFor(tokens[i].Namespace, tokens[i].Name))
	}
	return requests
}

func (w watches) grantedBy(ctx context.Context, config client.Object) []record.Record {
	records, err := w.records.WithGrantor(ctx, config.GetName())
	if err != nil {
		w.log.Info("Cannot find the tokens that a config granted", "error", err)
	}
	return records
}

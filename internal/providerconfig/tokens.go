package providerconfig

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// TokenIndex is the name of the cache's index that finds OperatorTokens by their
// providerConfigRef. TokenIndexValues computes it.
const TokenIndex = "config"

// TokenIndexValues returns the index's value for an OperatorToken.
func TokenIndexValues(o client.Object) []string {
	ref := o.(*v1alpha1.OperatorToken).Spec.ProviderConfigRef //nolint:forcetypeassert // An index sees one kind.
	return []string{tokenIndexValue(ref.Kind, string(ref.Name))}
}

func tokenIndexValue(kind, name string) string { return kind + "/" + name }

// TokensUsing returns the cached OperatorTokens that refer to a config. The caller
// must not change them.
func TokensUsing(ctx context.Context, cache client.Reader, kind string, config client.Object) ([]v1alpha1.OperatorToken, error) {
	var list v1alpha1.OperatorTokenList
	refers := client.MatchingFields{TokenIndex: tokenIndexValue(kind, config.GetName())}
	err := cache.List(ctx, &list, client.InNamespace(config.GetNamespace()), refers, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// ForToken returns an OperatorToken's config, and the user that it grants. If there is no such
// config or user, the error is a problem. had is as for Grant.
func ForToken(ctx context.Context, from client.Reader, t *v1alpha1.OperatorToken, had coder.User) (*Config, coder.User, error) {
	config, err := GetUsable(ctx, from, t.Namespace, t.Spec.ProviderConfigRef)
	if err != nil {
		return nil, coder.User{}, err
	}
	user, p := config.Grant(t.Namespace, AskedBy(t), had)
	if p != nil {
		return nil, coder.User{}, p
	}
	return config, user, nil
}

// GetUsable is Get for a config that tokens are to be minted under.
func GetUsable(ctx context.Context, from client.Reader, namespace string, ref v1alpha1.ConfigReference) (*Config, error) {
	if ref.Name == "" {
		// A record of an earlier release does not name its config.
		return nil, NotFound(ref)
	}
	config, err := Get(ctx, from, namespace, ref)
	if err == nil && config.Grantor() != "" && isFinalized(config.Object) {
		// Someone else's finalizer keeps it. It can go at any time, and nobody could then withdraw a new token.
		return nil, NotFound(ref)
	}
	return config, err
}

// Finalizer keeps a ClusterProviderConfig while a token that it granted is wanted or owed.
// Without the config, nobody could withdraw that grant.
const Finalizer = "coder.crossplane.io/granted-tokens"

func isFinalized(config client.Object) bool {
	return meta.WasDeleted(config) && !meta.FinalizerExists(config, Finalizer)
}

// UnlessOnlyKeysChanged filters the changes of a config for those who use it. What its
// status says of keys changes with every rotation in the database, and is nothing to them.
var UnlessOnlyKeysChanged = []predicate.Predicate{predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld, e.ObjectNew
	isSameSpec := before.GetUID() == after.GetUID() && before.GetGeneration() == after.GetGeneration() && isFinalized(before) == isFinalized(after)
	return !isSameSpec || !equality.Semantic.DeepEqual(statusOfConnection(before), statusOfConnection(after))
}}}

func statusOfConnection(o client.Object) v1alpha1.ProviderConfigStatus {
	status := StatusOf(o)
	status.KeyCounts, status.Keys, status.UnlistedKeys, status.RevokedKeys, status.NoAuditEntries = nil, nil, 0, nil, ""
	status.Conditions = []xpv2.Condition{status.GetCondition(xpv2.TypeReady)}
	return status
}

// StatusOf returns the status of a config of either kind.
func StatusOf(o client.Object) v1alpha1.ProviderConfigStatus {
	if config, ok := o.(*v1alpha1.ProviderConfig); ok {
		return config.Status
	}
	return o.(*v1alpha1.ClusterProviderConfig).Status //nolint:forcetypeassert // There are two kinds of config.
}

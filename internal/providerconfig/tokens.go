package providerconfig

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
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

// ForToken returns an OperatorToken's config. If that is missing or does not grant
// the token, the error is a problem.
func ForToken(ctx context.Context, from client.Reader, t *v1alpha1.OperatorToken) (*Config, error) {
	config, err := Get(ctx, from, t.Namespace, t.Spec.ProviderConfigRef)
	if err != nil {
		return nil, err
	}
	if p := config.CheckGranted(t.Namespace, User(t.Spec.ForProvider.User)); p != nil {
		return nil, p
	}
	return config, nil
}

package providerconfig

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// AskedByExchange is Asked for a TokenExchange, which has no default user.
func AskedByExchange(e *v1alpha1.TokenExchange) coder.User {
	if e.Spec.User.Roles == nil {
		// Only a ClusterProviderConfig has a grant that can supply the rest.
		return coder.User{Name: e.Spec.User.Name, FollowsGrant: true}
	}
	return User(e.Spec.User)
}

// GrantExchange is Grant for a TokenExchange.
func (c *Config) GrantExchange(namespace string, asked, had coder.User) (coder.User, *problem.Problem) {
	narrowed := *c
	narrowed.Spec.Grants = slices.DeleteFunc(slices.Clone(c.Spec.Grants), func(g v1alpha1.Grant) bool { return !g.Exchange })
	user, p := narrowed.Grant(namespace, asked, had)
	switch {
	case p.Has(problem.NotGranted) && c.Admits(namespace, asked):
		return user, problem.New(problem.NotGranted,
			"the grant of ClusterProviderConfig %q for this namespace allows no TokenExchange; ask its owner to add exchange: true", c.Object.GetName())
	case p == nil && user.Regular:
		return user, problem.New(problem.NotGranted, "a TokenExchange needs a System user, and %q is a Regular one; choose another user.name", user.Name)
	}
	return user, p
}

// ForExchange is ForToken for a TokenExchange.
func ForExchange(ctx context.Context, from client.Reader, e *v1alpha1.TokenExchange, had coder.User) (*Config, coder.User, error) {
	config, err := GetUsable(ctx, from, e.Namespace, e.Spec.ProviderConfigRef)
	if err != nil {
		return nil, coder.User{}, err
	}
	user, p := config.GrantExchange(e.Namespace, AskedByExchange(e), had)
	if p != nil {
		return nil, coder.User{}, p
	}
	return config, user, nil
}

// ExchangesUsing returns the cached TokenExchanges that refer to a config. The caller must not change them.
func ExchangesUsing(ctx context.Context, cache client.Reader, kind string, config client.Object) ([]v1alpha1.TokenExchange, error) {
	var list v1alpha1.TokenExchangeList
	err := cache.List(ctx, &list, client.InNamespace(config.GetNamespace()), client.UnsafeDisableDeepCopy)
	ref := v1alpha1.ConfigReference{Kind: kind, Name: v1alpha1.ObjectName(config.GetName())}
	return slices.DeleteFunc(list.Items, func(e v1alpha1.TokenExchange) bool { return e.Spec.ProviderConfigRef != ref }), err
}

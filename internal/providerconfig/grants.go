package providerconfig

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Grantor returns the name of a ClusterProviderConfig, whose grants can be
// withdrawn. For a ProviderConfig it returns "".
func (c *Config) Grantor() string {
	if c.Object.GetNamespace() != "" {
		return ""
	}
	return c.Object.GetName()
}

// Grants returns who may have tokens.
func (c *Config) Grants() coder.Grants {
	grants := make(coder.Grants, len(c.Spec.Grants))
	for i, g := range c.Spec.Grants {
		grants[i].Namespaces, grants[i].Exchange = g.Namespaces, g.Exchange
		// Admission refuses a duration that cannot be read, so only an empty one fails.
		grants[i].MaxDuration, _ = g.MaxDuration.Parse()
		if g.User != nil {
			grants[i].User = new(User(*g.User))
		}
	}
	return grants
}

// Kind returns the config's kind.
func (c *Config) Kind() string {
	if c.Grantor() == "" {
		return v1alpha1.ProviderConfigKind
	}
	return v1alpha1.ClusterProviderConfigKind
}

// RevokeKeys returns the IDs of the keys that the config asks to have revoked.
func (c *Config) RevokeKeys() []string { return slices.Clone(ptr.Deref(c.Spec.RevokeKeys, nil)) }

// IsNamedByAnyGrant reports whether a grant names a user, in the config grantor or in any other
// ClusterProviderConfig that may lead to the same Coder deployment. Only administrators write those.
func IsNamedByAnyGrant(ctx context.Context, from client.Reader, grantor, deploymentID, user string) (bool, error) {
	var all v1alpha1.ClusterProviderConfigList
	if err := from.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return false, fmt.Errorf("cannot list ClusterProviderConfigs: %w", err)
	}
	return slices.ContainsFunc(all.Items, func(c v1alpha1.ClusterProviderConfig) bool {
		mayLeadThere := c.Name == grantor || c.Status.DeploymentID == "" || c.Status.DeploymentID == deploymentID
		return mayLeadThere && (&Config{Spec: c.Spec}).Grants().Name(user)
	}), nil
}

// Grantors are ClusterProviderConfigs, by name.
type Grantors map[string]*Config

// GetGrantors reads some ClusterProviderConfigs. One that does not exist is left out.
func GetGrantors(ctx context.Context, from client.Reader, names []string) (Grantors, error) {
	grantors := Grantors{}
	for _, name := range names {
		config, err := Get(ctx, from, "", v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(name)})
		if problem.From(err).Has(problem.ProviderConfigNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		grantors[name] = config
	}
	return grantors, nil
}

// Grants returns the grants of each config.
func (grantors Grantors) Grants() map[string]coder.Grants {
	grants := map[string]coder.Grants{}
	for name, config := range grantors {
		grants[name] = config.Grants()
	}
	return grants
}

// RetiredAddresses returns the retired addresses of each config.
func (grantors Grantors) RetiredAddresses() map[string][]string {
	retired := map[string][]string{}
	for name, config := range grantors {
		retired[name] = config.RetiredAddresses()
	}
	return retired
}

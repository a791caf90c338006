// Package config reconciles ProviderConfigs and ClusterProviderConfigs, and
// turns either into a connection.
package config

import (
	"context"
	"fmt"
	"slices"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A Config is either kind of config, seen as the wider one.
type Config struct {
	v1alpha1.ClusterProviderConfigSpec

	// Object is the config as it was read, and Status points into it.
	Object client.Object
	Status *v1alpha1.ProviderConfigStatus
}

// Get reads a config. If there is none, the error is a problem.
func Get(ctx context.Context, from client.Reader, kind string, name types.NamespacedName) (*Config, error) {
	c := &Config{}
	var err error
	if kind == v1alpha1.ProviderConfigKind {
		pc := &v1alpha1.ProviderConfig{}
		err = from.Get(ctx, name, pc)
		c.Object, c.Status, c.ClusterProviderConfigSpec = pc, &pc.Status, widen(pc)
	} else {
		cpc := &v1alpha1.ClusterProviderConfig{}
		err = from.Get(ctx, types.NamespacedName{Name: name.Name}, cpc)
		c.Object, c.Status, c.ClusterProviderConfigSpec = cpc, &cpc.Status, cpc.Spec
	}
	if kerrors.IsNotFound(err) {
		return nil, problem.New(v1alpha1.ReasonConfigNotFound, "there is no %s %q; create it, or change providerConfigRef", kind, name.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get %s %q: %w", kind, name.Name, err)
	}
	return c, nil
}

// widen says of a ProviderConfig that it reads its own namespace, and grants that.
func widen(pc *v1alpha1.ProviderConfig) v1alpha1.ClusterProviderConfigSpec {
	db, namespace := pc.Spec.Database, v1alpha1.NamespaceName(pc.Namespace)
	spec := v1alpha1.ClusterProviderConfigSpec{
		Database: v1alpha1.ClusterDatabase{
			SecretRef:         v1alpha1.ClusterSecretKeyReference{SecretKeyReference: db.SecretRef, Namespace: namespace},
			DatabaseOverrides: db.DatabaseOverrides,
		},
		ConfigOptions: pc.Spec.ConfigOptions,
		Grants:        []v1alpha1.Grant{{Namespaces: []string{pc.Namespace}}},
	}
	if db.CASecretRef != nil {
		spec.Database.CASecretRef = &v1alpha1.ClusterSecretKeyReference{SecretKeyReference: *db.CASecretRef, Namespace: namespace}
	}
	if db.ClientCertSecretRef != nil {
		spec.Database.ClientCertSecretRef = &v1alpha1.ClusterSecretReference{SecretReference: *db.ClientCertSecretRef, Namespace: namespace}
	}
	return spec
}

// Grantor returns the config's name if its grants can be withdrawn, and otherwise "".
func (c *Config) Grantor() string {
	if c.Object.GetNamespace() != "" {
		return ""
	}
	return c.Object.GetName()
}

// Refuses says why a namespace may not have tokens of a user, if it may not.
func (c *Config) Refuses(namespace string, user coder.User) *problem.Problem {
	var others []string
	for _, g := range c.Grants {
		if !slices.Contains(g.Namespaces, namespace) && !slices.Contains(g.Namespaces, "*") {
			continue
		}
		if g.User == nil || User(*g.User).Equal(user) {
			return nil
		}
		others = append(others, g.User.Name)
	}
	if len(others) > 0 {
		return problem.New(v1alpha1.ReasonNotGranted, "ClusterProviderConfig %q grants this namespace only the users %v; ask for one of them, with exactly the roles and organizations of its grant", c.Object.GetName(), others)
	}
	return problem.New(v1alpha1.ReasonNotGranted, "ClusterProviderConfig %q has no grant for namespace %q; ask its owner to add one", c.Object.GetName(), namespace)
}

// Backoff returns the back-off of the config's reconciliation policy. c may be nil.
func (c *Config) Backoff() monitor.Backoff {
	var b monitor.Backoff
	if c == nil || c.ReconciliationPolicy == nil || c.ReconciliationPolicy.ExponentialFailureRateLimiter == nil {
		return b
	}
	limiter := c.ReconciliationPolicy.ExponentialFailureRateLimiter
	if limiter.BaseDelay != nil {
		b.Base = limiter.BaseDelay.Duration
	}
	if limiter.MaxDelay != nil {
		b.Max = limiter.MaxDelay.Duration
	}
	return b
}

// User returns a user of the API as the database client takes it.
func User(u v1alpha1.User) coder.User {
	user := coder.User{Name: u.Name, Roles: u.Roles}
	for _, m := range u.Organizations {
		user.Organizations = append(user.Organizations, coder.Membership{Name: m.Name, Roles: m.Roles})
	}
	return user
}

// Package providerconfig resolves a ProviderConfig or a ClusterProviderConfig
// into a connection and a list of grants, for any controller. It also reads the user
// and the timings that a token asks such a config for.
package providerconfig

import (
	"context"
	"fmt"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A Config is either kind of config. A ProviderConfig is presented as a
// ClusterProviderConfig that reads Secrets of one namespace, and grants only
// that namespace.
type Config struct {
	Spec v1alpha1.ClusterProviderConfigSpec

	// Object is the config as it was read, and Status points into it.
	Object client.Object
	Status *v1alpha1.ProviderConfigStatus
}

// Get reads a config. If there is none, the error is a problem. The namespace is
// ignored for a ClusterProviderConfig.
func Get(ctx context.Context, from client.Reader, namespace string, ref v1alpha1.ConfigReference) (*Config, error) {
	if ref.Kind != v1alpha1.ProviderConfigKind {
		namespace = ""
	}
	config, err := Read(ref.Kind, func(empty client.Object) error {
		return from.Get(ctx, types.NamespacedName{Namespace: namespace, Name: string(ref.Name)}, empty)
	})
	if kerrors.IsNotFound(err) {
		return nil, NotFound(ref)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get %s %q: %w", ref.Kind, ref.Name, err)
	}
	return config, nil
}

// Read returns a config of either kind. It calls fill with an empty object of that kind.
func Read(kind string, fill func(empty client.Object) error) (*Config, error) {
	if kind == v1alpha1.ProviderConfigKind {
		pc := &v1alpha1.ProviderConfig{}
		err := fill(pc)
		return &Config{Spec: asClusterSpec(pc), Object: pc, Status: &pc.Status}, err
	}
	cpc := &v1alpha1.ClusterProviderConfig{}
	err := fill(cpc)
	return &Config{Spec: cpc.Spec, Object: cpc, Status: &cpc.Status}, err
}

// NotFound is the problem of a reference to a config that does not exist.
func NotFound(ref v1alpha1.ConfigReference) *problem.Problem {
	return problem.New(problem.ProviderConfigNotFound, "there is no %s %q; create it, or change providerConfigRef", ref.Kind, ref.Name)
}

func asClusterSpec(pc *v1alpha1.ProviderConfig) v1alpha1.ClusterProviderConfigSpec {
	db, namespace := pc.Spec.Database, v1alpha1.NamespaceName(pc.Namespace)
	spec := v1alpha1.ClusterProviderConfigSpec{
		Database: v1alpha1.ClusterDatabase{
			SecretRef:         v1alpha1.ClusterSecretKeyReference{SecretKeyReference: db.SecretRef, Namespace: namespace},
			DatabaseOverrides: db.DatabaseOverrides,
		},
		ConfigOptions: pc.Spec.ConfigOptions,
		Grants:        []v1alpha1.Grant{{Namespaces: []string{pc.Namespace}, Exchange: true}},
	}
	if ref := pc.Spec.VerifyCASecretRef; ref != nil {
		spec.VerifyCASecretRef = &v1alpha1.VerifyCAReference{SecretKeyReference: *ref, Namespace: namespace}
	}
	if db.CASecretRef != nil {
		spec.Database.CASecretRef = &v1alpha1.ClusterSecretKeyReference{SecretKeyReference: *db.CASecretRef, Namespace: namespace}
	}
	if db.ClientCertSecretRef != nil {
		spec.Database.ClientCertSecretRef = &v1alpha1.ClusterSecretReference{SecretReference: *db.ClientCertSecretRef, Namespace: namespace}
	}
	return spec
}

// PointsLike reports whether the config has the same Secret, address and verifyURL as a
// ControlPlane's spec. Its other fields cannot point it to another database, so a policy,
// a person or a later step of the pipeline may add to them.
func (c *Config) PointsLike(spec controlplane.ControlPlaneSpec) bool {
	have, want := c.Spec.Database, spec.Database
	// The user is part of the address, since a connection pooler may route by it.
	sameAddress := have.Host == want.Host && have.Port == want.Port && have.Name == want.Name && have.User == want.User
	return sameAddress && have.SecretRef.SecretKeyReference == want.SecretRef && c.Spec.VerifyURL == spec.VerifyURL
}

// Backoff returns the config's reconciliation policy, with zero for what it leaves out. c may be nil.
func (c *Config) Backoff() backoff.Policy {
	var b backoff.Policy
	if c == nil || c.Spec.ReconciliationPolicy == nil || c.Spec.ReconciliationPolicy.ExponentialFailureRateLimiter == nil {
		return b
	}
	limiter := c.Spec.ReconciliationPolicy.ExponentialFailureRateLimiter
	if limiter.BaseDelay != nil {
		b.First = limiter.BaseDelay.Duration
	}
	if limiter.MaxDelay != nil {
		b.Max = limiter.MaxDelay.Duration
	}
	return b
}

// CheckVerified returns a problem unless the Coder at verifyURL is known to run on this Coder deployment.
// Without verifyURL, it does while the Coder at url is known not to, or is yet to be asked about a move.
// The config's controller does the asking, so its status counts only if it is about the same connection.
func (c *Config) CheckVerified(fingerprint, deploymentID string) *problem.Problem {
	ready := c.Status.GetCondition(xpv2.TypeReady)
	isCurrent := c.Status.ObservedConnection == fingerprint && c.Status.DeploymentID == deploymentID && ready.ObservedGeneration == c.Object.GetGeneration()
	publishedFor := c.Status.PublishedURL.DeploymentID
	isMoving := c.Spec.URL != "" && publishedFor != "" && publishedFor != deploymentID
	switch {
	case c.Spec.VerifyURL == "" && !isMoving && (!isCurrent || ready.Reason != problem.CoderMismatch):
		return nil
	case !isCurrent:
		return problem.New(problem.Connecting, "waiting for the config to ask its Coder which database it runs on")
	}
	return conditions.ToProblem(ready)
}

// URLOf returns the URL that goes with the tokens of a Coder deployment, and false if the config does not know it. c may be nil.
//
// Safety: url and the database can be edited apart, so the spec's url may be another Coder's.
func (c *Config) URLOf(deploymentID string) (string, bool) {
	if c == nil || deploymentID == "" || c.Status.PublishedURL.DeploymentID != deploymentID {
		return "", false
	}
	return c.Status.PublishedURL.URL, true
}

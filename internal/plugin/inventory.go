package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A config is a ProviderConfig or a ClusterProviderConfig. Its pointers lead into its Object.
type config struct {
	client.Object

	kind    string
	options *v1alpha1.ConfigOptions
	status  *v1alpha1.ProviderConfigStatus
}

func namespacedConfig(c *v1alpha1.ProviderConfig) config {
	return config{Object: c, kind: v1alpha1.ProviderConfigKind, options: &c.Spec.ConfigOptions, status: &c.Status}
}

func clusterConfig(c *v1alpha1.ClusterProviderConfig) config {
	return config{Object: c, kind: v1alpha1.ClusterProviderConfigKind, options: &c.Spec.ConfigOptions, status: &c.Status}
}

func (c config) name() configName {
	return configName{kind: c.kind, ObjectKey: client.ObjectKeyFromObject(c.Object)}
}

// A configName has no namespace if it is that of a ClusterProviderConfig.
type configName struct {
	client.ObjectKey

	kind string
}

func configNameOf(namespace string, ref v1alpha1.ConfigReference) configName {
	if ref.Kind == v1alpha1.ClusterProviderConfigKind {
		namespace = ""
	}
	return configName{kind: ref.Kind, ObjectKey: client.ObjectKey{Namespace: namespace, Name: string(ref.Name)}}
}

func (n configName) String() string { return n.kind + " " + path.Join(n.Namespace, n.Name) }

func (c *cluster) getConfig(ctx context.Context, name configName) (config, error) {
	found := namespacedConfig(&v1alpha1.ProviderConfig{})
	if name.kind == v1alpha1.ClusterProviderConfigKind {
		found = clusterConfig(&v1alpha1.ClusterProviderConfig{})
	}
	return found, c.Get(ctx, name.ObjectKey, found.Object)
}

// Gaps say why an answer may lack something.
type gaps []string

func (g *gaps) addf(format string, args ...any) {
	if gap := fmt.Sprintf(format, args...); !slices.Contains(*g, gap) {
		*g = append(*g, gap)
	}
}

func (g gaps) print(w io.Writer) {
	for _, gap := range g {
		say(w, "Incomplete: %s", gap)
	}
}

// report prints the gaps, and returns the error that gives them their exit code.
func (g gaps) report(w io.Writer) error {
	if len(g) == 0 {
		return nil
	}
	g.print(w)
	return failf(exitIncomplete, "the answer is incomplete")
}

// listIfAllowed lists a kind in a namespace, or in all for "". A missing right is a gap, and no error.
func (c *cluster) listIfAllowed(ctx context.Context, kinds string, list client.ObjectList, namespace string, missing *gaps) error {
	switch err := c.List(ctx, list, client.InNamespace(namespace)); {
	case kerrors.IsForbidden(err) && namespace != "":
		missing.addf("you may not list %s in namespace %s", kinds, namespace)
	case kerrors.IsForbidden(err):
		missing.addf("you may not list %s across the cluster", kinds)
	case kerrors.IsNotFound(err):
		return fmt.Errorf("this cluster has no %s; check the context, and that provider-coder is installed", kinds)
	case err != nil:
		return fmt.Errorf("cannot list %s: %w", kinds, err)
	}
	return nil
}

// An inventory has the resources that show keys, in one namespace or in all.
type inventory struct {
	// namespace is empty for all.
	namespace string
	tokens    []v1alpha1.OperatorToken
	exchanges []v1alpha1.TokenExchange
	configs   []config

	// These say what the caller may not read.
	tokensRefused, configsRefused, clusterConfigsRefused gaps
}

// readInventory takes four requests, however many tokens there are.
func (c *cluster) readInventory(ctx context.Context, namespace string) (*inventory, error) {
	inv := &inventory{namespace: namespace}
	var tokens v1alpha1.OperatorTokenList
	var exchanges v1alpha1.TokenExchangeList
	var configs v1alpha1.ProviderConfigList
	var clusterConfigs v1alpha1.ClusterProviderConfigList
	if err := c.listIfAllowed(ctx, "OperatorTokens", &tokens, namespace, &inv.tokensRefused); err != nil {
		return nil, err
	}
	err := errors.Join(
		c.listIfAllowed(ctx, "TokenExchanges", &exchanges, namespace, &inv.configsRefused),
		c.listIfAllowed(ctx, "ProviderConfigs", &configs, namespace, &inv.configsRefused),
		c.listIfAllowed(ctx, "ClusterProviderConfigs", &clusterConfigs, "", &inv.clusterConfigsRefused))

	inv.tokens, inv.exchanges = tokens.Items, exchanges.Items
	for i := range clusterConfigs.Items {
		inv.configs = append(inv.configs, clusterConfig(&clusterConfigs.Items[i]))
	}
	for i := range configs.Items {
		inv.configs = append(inv.configs, namespacedConfig(&configs.Items[i]))
	}
	return inv, err
}

// readWidestInventory is for a search by ID, which says nothing of a namespace. It looks in all,
// unless the caller has named one, or may only look in the context's.
func (c *cluster) readWidestInventory(ctx context.Context) (*inventory, error) {
	if c.hasNamespaceFlag {
		return c.readInventory(ctx, c.namespace)
	}
	inv, err := c.readInventory(ctx, "")
	if err != nil || len(inv.tokensRefused) == 0 {
		return inv, err
	}
	narrow, err := c.readInventory(ctx, c.namespace)
	if err == nil {
		narrow.tokensRefused = slices.Concat(inv.tokensRefused, narrow.tokensRefused)
	}
	return narrow, err
}

func (inv *inventory) config(name configName) (config, bool) {
	i := slices.IndexFunc(inv.configs, func(c config) bool { return c.name() == name })
	if i < 0 {
		return config{}, false
	}
	return inv.configs[i], true
}

// configsThatMayHide returns the configs of a key's Coder deployment that have no room to list it. Each may point to another copy of the database.
func (inv *inventory) configsThatMayHide(k key) []config {
	return slices.DeleteFunc(slices.Clone(inv.configs), func(c config) bool {
		isAsked := slices.ContainsFunc(k.configs, func(other config) bool { return other.name() == c.name() })
		return isAsked || c.status.UnlistedKeys == 0 || c.status.DeploymentID != k.DeploymentID
	})
}

// narrowTo leaves only a ClusterProviderConfig, and the tokens of its Coder deployment.
func (inv *inventory) narrowTo(name configName) error {
	c, exists := inv.config(name)
	switch {
	case !exists && len(inv.clusterConfigsRefused) > 0:
		return errors.New(inv.clusterConfigsRefused[0])
	case !exists:
		return failf(exitUnknown, "there is no %s", name)
	}
	inv.configs, inv.configsRefused = []config{c}, nil
	inv.tokens = slices.DeleteFunc(inv.tokens, func(t v1alpha1.OperatorToken) bool {
		isSameCoder := c.status.DeploymentID != "" && t.Status.AtProvider.DeploymentID == c.status.DeploymentID
		return !isSameCoder && configNameOf(t.Namespace, t.Spec.ProviderConfigRef) != name
	})
	return nil
}

// gaps says why a valid key may be missing from the inventory. For one namespace, only those
// ClusterProviderConfigs count that one of its resources uses, that grant it anything, or that list a key of its.
func (inv *inventory) gaps() gaps {
	found := slices.Concat(inv.tokensRefused, inv.configsRefused)
	used := map[configName]bool{}
	usesClusterConfig := false
	use := func(namespace string, ref v1alpha1.ConfigReference) {
		used[configNameOf(namespace, ref)] = true
		usesClusterConfig = usesClusterConfig || ref.Kind == v1alpha1.ClusterProviderConfigKind
	}
	for _, t := range inv.tokens {
		use(t.Namespace, t.Spec.ProviderConfigRef)
	}
	for _, e := range inv.exchanges {
		use(e.Namespace, e.Spec.ProviderConfigRef)
	}
	if inv.namespace == "" || usesClusterConfig {
		found = append(found, inv.clusterConfigsRefused...)
	}

	seen := map[string]bool{}
	for _, c := range inv.configs {
		seen[c.status.DeploymentID] = true
		if inv.namespace == "" || c.GetNamespace() != "" || used[c.name()] || inv.hasLeftKeysUnder(c) {
			found = append(found, gapsOf(c)...)
		}
	}
	if len(found) > 0 {
		return found
	}
	for _, t := range inv.tokens {
		// Its config is gone, or has moved on to another database.
		if at := t.Status.AtProvider; (at.ID != "" || len(at.Retiring) > 0) && !seen[at.DeploymentID] {
			found.addf("no config points to Coder deployment %s, so only the tokens of OperatorTokens are known there", at.DeploymentID)
		}
	}
	return found
}

// hasLeftKeysUnder reports whether the inventory's namespace may have keys under a config, with no resource that uses it.
func (inv *inventory) hasLeftKeysUnder(c config) bool {
	isOfNamespace := func(k v1alpha1.Key) bool { return strings.HasPrefix(k.Resource, inv.namespace+"/") }
	return len(inv.grantsIn(c)) > 0 || slices.ContainsFunc(c.status.Keys, isOfNamespace)
}

// grantsIn returns a config's grants to the inventory's namespace.
func (inv *inventory) grantsIn(c config) []v1alpha1.Grant {
	granting, isClusterConfig := c.Object.(*v1alpha1.ClusterProviderConfig)
	if !isClusterConfig {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(granting.Spec.Grants), func(grant v1alpha1.Grant) bool {
		return !slices.Contains(grant.Namespaces, inv.namespace) && !slices.Contains(grant.Namespaces, "*")
	})
}

func gapsOf(c config) (found gaps) {
	ready, healthy := c.status.GetCondition(xpv2.TypeReady), c.status.GetCondition(v1alpha1.TypeHealthy)
	if healthy.Reason == v1alpha1.ReasonRevocationPending && ptr.Deref(c.status.KeyCounts, v1alpha1.KeyCounts{}).Owed == 0 {
		found.addf("%s owes a key that is not in its present database: %s", c.name(), healthy.Message)
	}
	couldNotLook := ready.Reason == v1alpha1.ReasonKubernetesError || ready.Reason == v1alpha1.ReasonKubernetesRefused
	switch {
	case c.status.DeploymentID == "" && ready.Message != "", couldNotLook:
		found.addf("%s has only what it last saw: %s", c.name(), ready.Message)
	case c.status.DeploymentID == "", c.status.KeyCounts == nil:
		found.addf("%s has not reported its keys yet", c.name())
	}
	if c.status.UnlistedKeys > 0 {
		found.addf("%s has %d more keys than its status has room for", c.name(), c.status.UnlistedKeys)
	}
	return found
}

// usersOf returns the users, in lower case, that the inventory's namespace has under a ClusterProviderConfig.
func (inv *inventory) usersOf(c config) map[string]bool {
	users := map[string]bool{}
	for _, t := range inv.tokens {
		if user := t.Status.AtProvider.User; user != nil && configNameOf(t.Namespace, t.Spec.ProviderConfigRef) == c.name() {
			users[strings.ToLower(user.Name)] = true
		}
	}
	for _, grant := range inv.grantsIn(c) {
		if grant.User != nil {
			users[strings.ToLower(grant.User.Name)] = true
		}
	}
	return users
}

package plugin

import (
	"context"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A revocationPlan chooses the way to end each key.
type revocationPlan struct {
	plugin    *plugin
	cluster   *cluster
	options   revokeOptions
	inventory *inventory
	// known has all the keys in the inventory.
	known []key

	resources []*revokeAt
	// single are the keys that go through revokeKeys, each with its configs.
	single []key
}

func (plan *revocationPlan) addIDs(ctx context.Context, ids []string) error {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		found, err := plan.plugin.findKey(plan.inventory, plan.known, id)
		if err != nil {
			return fmt.Errorf("%w; nothing was done", err)
		}
		for _, k := range found {
			if err := plan.addKey(ctx, k); err != nil {
				return err
			}
		}
	}
	return nil
}

func (plan *revocationPlan) addKey(ctx context.Context, k key) error {
	if k.token == nil {
		plan.addSingle(k)
		return nil
	}
	r, err := plan.cluster.findResource(ctx, k.Namespace, resourceName{kind: tokenKind, name: k.token.Name})
	if err != nil {
		return err
	}
	return plan.addResource(r)
}

func (plan *revocationPlan) addResource(r *resource) error {
	isPlanned := func(other *revokeAt) bool { return other.resource.object().GetUID() == r.object().GetUID() }
	switch {
	case slices.ContainsFunc(plan.resources, isPlanned):
	case meta.WasDeleted(r.object()):
		return plan.addDeletedResource(r)
	case len(r.keys()) == 0:
		// The provider would confirm a revokeAt, although it would not know whose other keys to end.
		return failf(exitUnknown, "%s shows no token of its own%s; kubectl coder-token list has the IDs of the keys that are left", r, r.whyNoToken())
	default:
		plan.resources = append(plan.resources, &revokeAt{plugin: plan.plugin, cluster: plan.cluster, resource: r, known: plan.known, overrideKeep: plan.options.otherKeys})
	}
	return nil
}

// addDeletedResource goes through the config, since the resource may be gone before it could confirm a revokeAt.
func (plan *revocationPlan) addDeletedResource(r *resource) error {
	if len(r.keys()) == 0 {
		return failf(exitUnknown, "%s is being deleted, and shows no token; kubectl coder-token list has the IDs of the keys that are left", r)
	}
	for _, k := range r.keys() {
		name := configNameOf(k.Namespace, k.token.Spec.ProviderConfigRef)
		c, exists := plan.inventory.config(name)
		if !exists {
			return fmt.Errorf("token %s may still be valid: %s is being deleted, and %s is gone or closed to you; kubectl coder-token status says what the deletion waits for", k.ID, r, name)
		}
		k.configs = []config{c}
		plan.addSingle(k)
	}
	return nil
}

// addSingle adds a key that goes through revokeKeys. With --other-keys, its user's other keys go too.
func (plan *revocationPlan) addSingle(first key) {
	all := []key{first}
	if plan.options.otherKeys {
		all = append(all, otherKeysBeside(first, plan.known)...)
	}
	for _, k := range all {
		isPlanned := func(other key) bool {
			return other.ID == k.ID && (other.token == nil) == (k.token == nil) && other.agreesWith(k)
		}
		if !slices.ContainsFunc(plan.single, isPlanned) {
			k.configs = slices.Concat(k.configs, plan.inventory.configsThatMayHide(k))
			plan.single = append(plan.single, k)
		}
	}
}

// finish returns the revocations, unless adding to the plan has failed.
func (plan *revocationPlan) finish(err error) ([]revocation, error) {
	if err != nil {
		return nil, err
	}
	if len(plan.single) > maxRevokeKeys {
		return nil, failf(exitUsage, "a config takes at most %d keys at a time", maxRevokeKeys)
	}
	var all []revocation
	for _, r := range plan.resources {
		all = append(all, r)
	}
	for i, k := range plan.single {
		r := &revokeKey{cluster: plan.cluster, key: k}
		// What stays valid is said once for each user, after the last of its keys.
		if !slices.ContainsFunc(plan.single[i+1:], k.hasUserOf) {
			r.staying = keysWhere(otherKeysBeside(k, plan.known), func(other key) bool { return !slices.Contains(idsOf(plan.single), other.ID) })
		}
		all = append(all, r)
	}
	return all, nil
}

// otherKeysBeside returns the keys of a key's user that no resource here has minted.
func otherKeysBeside(k key, known []key) []key {
	return keysWhere(known, func(other key) bool {
		isOfNoResource := other.State == v1alpha1.KeyOther || other.State == v1alpha1.KeyUnmanaged
		return isOfNoResource && k.hasUserOf(other)
	})
}

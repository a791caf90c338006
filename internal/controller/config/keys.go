package config

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// These bound status.keys. The size keeps a status writable, however many roles and scopes a key has.
const (
	maxListedKeys  = 100
	maxListedBytes = 128 << 10
)

// A keyList is what a config's status says of single keys.
type keyList struct {
	Keys     []v1alpha1.Key
	Unlisted int64
	Revoked  []string
}

func countKeys(census *collector.Census) v1alpha1.KeyCounts {
	byState := map[keys.State]int64{keys.Other: census.Unlisted}
	for _, k := range census.Keys {
		byState[k.State]++
	}
	return v1alpha1.KeyCounts{
		Wanted: byState[keys.Wanted], Kept: byState[keys.Kept], Owed: byState[keys.Owed], Unmanaged: byState[keys.Unmanaged], Other: byState[keys.Other],
	}
}

func measureKeys(deploymentID string, counts v1alpha1.KeyCounts) metrics.Keys {
	return metrics.Keys{DeploymentID: deploymentID, ByState: map[string]int64{
		string(keys.Wanted): counts.Wanted, string(keys.Kept): counts.Kept, string(keys.Owed): counts.Owed,
		string(keys.Unmanaged): counts.Unmanaged, string(keys.Other): counts.Other,
	}}
}

// listOrder puts first the keys that most need someone's attention.
var listOrder = []keys.State{keys.Owed, keys.Unmanaged, keys.Wanted, keys.Kept, keys.Other}

func rankOf(k collector.CountedKey) int {
	if k.State == keys.Wanted && k.Series() != "" {
		// A burst of jobs must not push other keys off the list.
		return len(listOrder)
	}
	return slices.Index(listOrder, k.State)
}

// listKeys lists the keys that no resource shows. namespace is empty for a ClusterProviderConfig.
func listKeys(census *collector.Census, namespace string) keyList {
	unshown := slices.DeleteFunc(slices.Clone(census.Keys), func(k collector.CountedKey) bool { return k.IsShown })
	slices.SortFunc(unshown, func(a, b collector.CountedKey) int {
		return cmp.Or(cmp.Compare(rankOf(a), rankOf(b)), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})

	list, size := keyList{Revoked: census.Revoked}, 0
	for _, k := range unshown[:min(len(unshown), maxListedKeys)] {
		key := describeKey(k, namespace)
		encoded, _ := json.Marshal(key) // A key has only texts and times.
		if size += len(encoded); size > maxListedBytes {
			break
		}
		list.Keys = append(list.Keys, key)
	}
	list.Unlisted = census.Unlisted + int64(len(unshown)-len(list.Keys))
	return list
}

func describeKey(k collector.CountedKey, namespace string) v1alpha1.Key {
	user := providerconfig.Observed(k.User.User)
	key := v1alpha1.Key{
		ID: clip(k.ID), State: v1alpha1.KeyState(k.State), User: clip(user.Name), Roles: user.Roles, Organizations: user.Organizations, Scopes: k.Scopes,
		CreatedAt: conditions.StatusTime(k.CreatedAt), ExpiresAt: conditions.StatusTime(k.ExpiresAt), LastUsedAt: conditions.StatusTime(k.LastUsedAt),
		Exchanged: k.Series() != "",
	}
	if !k.User.IsUnderItsOwnName() {
		key.RenamedFrom = clip(k.User.CreatedAs)
	}
	if k.Resource.Name != "" && (namespace == "" || k.Resource.Namespace == namespace) {
		key.Resource = k.Resource.Namespace + "/" + k.Resource.Name
	}
	return key
}

// clip cuts a text to more than Coder's own IDs and names have.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 64)], "") }

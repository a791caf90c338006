package collector

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This file finds out what has become of the resource that a record or a row is for.

// IdentityOf returns how a record and an event refer to a resource.
func IdentityOf(t *v1alpha1.OperatorToken) record.Resource {
	return record.Resource{Namespace: t.Namespace, Name: t.Name, UID: string(t.UID)}
}

// IsPaused reports whether Crossplane's managed reconciler leaves the resource alone.
func IsPaused(t *v1alpha1.OperatorToken) bool {
	return meta.IsPaused(t) || len(t.Spec.ManagementPolicies) == 0
}

// IsFinalized reports whether the provider is done with a resource that only someone else's finalizer keeps.
func IsFinalized(t *v1alpha1.OperatorToken) bool {
	return meta.WasDeleted(t) && !meta.FinalizerExists(t, managed.FinalizerName)
}

// StandingOf returns the standing of a resource that exists.
func StandingOf(t *v1alpha1.OperatorToken, r record.Record) keys.Standing {
	policies := t.Spec.ManagementPolicies
	switch {
	case r.End == record.Deleted:
		// Neither a pause nor another policy forgives a deletion that has begun.
		return keys.Deleted
	case IsPaused(t):
		return keys.Unattended
	case meta.WasDeleted(t) && policies.Allow(xpv2.ManagementActionDelete):
		return keys.Deleted
	case meta.WasDeleted(t):
		return keys.Left
	case !policies.Allow(xpv2.ManagementActionCreate):
		return keys.Unattended
	}
	return keys.Attended
}

// ResourceOf returns the OperatorToken that a record is for, or nil if it is gone or finalized.
// The caller must not change it.
func ResourceOf(ctx context.Context, from client.Reader, r record.Resource) (*v1alpha1.OperatorToken, error) {
	t := &v1alpha1.OperatorToken{}
	err := from.Get(ctx, types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, t, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("cannot get OperatorToken %s/%s: %w", r.Namespace, r.Name, err)
	}
	if string(t.UID) != r.UID || IsFinalized(t) {
		return nil, nil //nolint:nilnil // A resource that is gone is a fact to act on, not a failure.
	}
	return t, nil
}

// ownerObjectOf returns the resource of either kind that a record is for. Both are nil if it is gone or finalized.
func ownerObjectOf(ctx context.Context, from client.Reader, r record.Resource) (t *v1alpha1.OperatorToken, e *v1alpha1.TokenExchange, err error) {
	if r.IsExchange() {
		e, err = exchangeOf(ctx, from, r)
	} else {
		t, err = ResourceOf(ctx, from, r)
	}
	return t, e, err
}

// objectUID returns the UID that a record's resource has in Kubernetes.
func objectUID(r record.Resource) string { return cmp.Or(r.ExchangeUID, r.UID) }

// byUID is the index that finds an OperatorToken by the UID in the names of its rows.
const byUID = "uid"

func uidOf(o client.Object) []string { return []string{string(o.GetUID())} }

// resourceWithUID is ResourceOf for a row's owner, from the cache.
func (c *Collector) resourceWithUID(ctx context.Context, uid string) (*v1alpha1.OperatorToken, error) {
	var found v1alpha1.OperatorTokenList
	if err := c.Cache.List(ctx, &found, client.MatchingFields{byUID: uid}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list OperatorTokens: %w", err)
	}
	if len(found.Items) == 0 || IsFinalized(&found.Items[0]) {
		return nil, nil //nolint:nilnil // As in ResourceOf.
	}
	return &found.Items[0], nil
}

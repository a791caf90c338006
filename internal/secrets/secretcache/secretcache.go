// Package secretcache says which Secrets the manager's cache holds, and finds
// Secrets in it.
//
// A cluster is full of other people's Secrets, so the cache holds only those that
// are labelled with a token's ID, and the revocation records.
package secretcache

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The names of the indexes.
const (
	byTokenID      = "tokenID"
	byOwner        = "owner"
	byControlPlane = "controlPlane"
	byHolder       = "holder"
)

// Indexes must be added to the cache for this package's lookups to work.
var Indexes = map[string]client.IndexerFunc{
	byTokenID:      tokenIndex(func(s client.Object) []string { return []string{TokenID(s)} }),
	byOwner:        tokenIndex(ownerMarkers),
	byControlPlane: tokenIndex(func(s client.Object) []string { return []string{s.GetLabels()[v1alpha1.LabelControlPlane]} }),
	byHolder:       tokenIndex(func(s client.Object) []string { return secrets.Holders(s) }),
}

func ownerMarkers(s client.Object) []string {
	markers := []string{s.GetAnnotations()[v1alpha1.AnnotationOwner]}
	if c := metav1.GetControllerOfNoCopy(s); c != nil {
		markers = append(markers, secrets.Owner{Kind: c.Kind, Name: c.Name}.Marker())
	}
	return markers
}

// tokenIndex limits an index to the Secrets that are labelled with a token's ID.
func tokenIndex(index client.IndexerFunc) client.IndexerFunc {
	return func(s client.Object) []string {
		if !hasTokenLabel(s) {
			return nil
		}
		return index(s)
	}
}

// TokenID returns the ID that a Secret is labelled with, or "".
func TokenID(s client.Object) string { return s.GetLabels()[v1alpha1.LabelTokenID] }

func hasTokenLabel(s client.Object) bool {
	_, ok := s.GetLabels()[v1alpha1.LabelTokenID]
	return ok
}

// Options returns the cache's settings for Secrets.
//
// The provider's own namespace can have both records and tokens, and no label
// selector matches "this label or that one". So the cache watches every Secret of
// that one namespace, and keeps only the names of those that it has no use for.
func Options(providerNamespace string) (cache.ByObject, error) {
	withToken, err := labels.Parse(v1alpha1.LabelTokenID)
	if err != nil {
		return cache.ByObject{}, fmt.Errorf("cannot select Secrets by their token label: %w", err)
	}
	return cache.ByObject{Namespaces: map[string]cache.Config{
		cache.AllNamespaces: {LabelSelector: withToken},
		providerNamespace:   {LabelSelector: labels.Everything(), Transform: dropUnrelated},
	}}, nil
}

func dropUnrelated(object any) (any, error) {
	s, ok := object.(*corev1.Secret)
	if !ok {
		return object, nil
	}
	if hasTokenLabel(s) || s.Labels[v1alpha1.LabelRole] == v1alpha1.RoleRecord {
		s.ManagedFields = nil
		return s, nil
	}
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, ResourceVersion: s.ResourceVersion}}, nil
}

// WithTokenID returns the Secrets that are labelled with a token's ID.
func WithTokenID(ctx context.Context, cache client.Reader, namespace, id string) ([]corev1.Secret, error) {
	return list(ctx, cache, namespace, byTokenID, id)
}

// OfOwner returns the Secrets that say that they belong to a resource.
func OfOwner(ctx context.Context, cache client.Reader, namespace string, owner secrets.Owner) ([]corev1.Secret, error) {
	return list(ctx, cache, namespace, byOwner, owner.Marker())
}

// OfControlPlane returns the Secrets that have a ControlPlane's label.
func OfControlPlane(ctx context.Context, cache client.Reader, namespace, label string) ([]corev1.Secret, error) {
	return list(ctx, cache, namespace, byControlPlane, label)
}

// HeldBy returns the token Secrets that have a holder's finalizer.
func HeldBy(ctx context.Context, cache client.Reader, namespace, holder string) ([]corev1.Secret, error) {
	return list(ctx, cache, namespace, byHolder, holder)
}

func list(ctx context.Context, cache client.Reader, namespace, index, value string) ([]corev1.Secret, error) {
	var found corev1.SecretList
	if err := cache.List(ctx, &found, client.InNamespace(namespace), client.MatchingFields{index: value}); err != nil {
		return nil, fmt.Errorf("cannot list Secrets: %w", err)
	}
	return found.Items, nil
}

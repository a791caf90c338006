package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The indexes of the Secrets in the manager's cache, which has only those that
// are labelled with a token's ID.
const (
	// ByTokenID finds Secrets by that label.
	ByTokenID = "tokenID"
	// ByOperatorToken finds the Secrets that may belong to an OperatorToken, by its name.
	ByOperatorToken = "operatorToken"
	// ByHolder finds the token Secrets that someone holds, by the holder's name.
	ByHolder = "holder"
)

// SecretIndexes has the function of each index.
var SecretIndexes = map[string]client.IndexerFunc{
	ByTokenID:       func(o client.Object) []string { return []string{o.GetLabels()[v1alpha1.LabelTokenID]} },
	ByOperatorToken: func(o client.Object) []string { return []string{secrets.OperatorTokenOf(o)} },
	ByHolder:        func(o client.Object) []string { return secrets.Holders(o) },
}

// ListSecrets returns the cached Secrets of a namespace that an index finds.
func ListSecrets(ctx context.Context, cache client.Reader, namespace, index, value string) ([]corev1.Secret, error) {
	var list corev1.SecretList
	if err := cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{index: value}); err != nil {
		return nil, fmt.Errorf("cannot list Secrets: %w", err)
	}
	return list.Items, nil
}

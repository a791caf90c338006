// Package v1alpha1 holds the kinds that the provider reconciles.
//
// +kubebuilder:object:generate=true
// +groupName=coder.m.crossplane.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds of this group.
const (
	OperatorTokenKind         = "OperatorToken"
	ProviderConfigKind        = "ProviderConfig"
	ClusterProviderConfigKind = "ClusterProviderConfig"
	TokenConsumerKind         = "TokenConsumer"
	TokenExchangeKind         = "TokenExchange"
	TokenPublicationKind      = "TokenPublication"
)

// GroupVersion is the API group and version of these kinds.
var GroupVersion = schema.GroupVersion{Group: "coder.m.crossplane.io", Version: "v1alpha1"}

// AddToScheme registers these kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&OperatorToken{}, &OperatorTokenList{},
		&ProviderConfig{}, &ProviderConfigList{},
		&ClusterProviderConfig{}, &ClusterProviderConfigList{},
		&TokenConsumer{}, &TokenConsumerList{},
		&TokenExchange{}, &TokenExchangeList{},
		&TokenPublication{}, &TokenPublicationList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

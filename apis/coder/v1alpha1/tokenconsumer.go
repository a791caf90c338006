package v1alpha1

import (
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A TokenConsumer restarts a workload's pods when its Secret changes, and keeps the
// old token valid until the last old pod is gone. With a podSelector it restarts
// nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories={crossplane,coder}
// +kubebuilder:printcolumn:name="READY",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="REASON",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="TOKEN-ID",type=string,JSONPath=".status.appliedTokenID"
// +kubebuilder:printcolumn:name="KIND",type=string,JSONPath=".spec.workloadRef.kind"
// +kubebuilder:printcolumn:name="WORKLOAD",type=string,JSONPath=".spec.workloadRef.name"
// +kubebuilder:printcolumn:name="AGE",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="MESSAGE",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message",priority=1
type TokenConsumer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The Secret, and the workload or the pods that read it.
	Spec TokenConsumerSpec `json:"spec"`
	// Which token the workload runs with.
	// +optional
	// +kubebuilder:default={observedGeneration:-1}
	Status TokenConsumerStatus `json:"status,omitzero"`
}

// TokenConsumerSpec ties a workload to the Secret that it reads.
//
// +kubebuilder:validation:XValidation:rule="has(self.workloadRef) != has(self.podSelector)",message="set either workloadRef or podSelector"
type TokenConsumerSpec struct {
	// The published Secret that the workload reads.
	SecretRef SecretReference `json:"secretRef"`

	// The workload to restart, in the same namespace. Set either this or podSelector.
	// +optional
	WorkloadRef WorkloadReference `json:"workloadRef,omitzero"`

	// The pods that read the Secret. A replaced token stays valid while a pod that may
	// have read it is pending or running. Nothing is restarted.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
}

// A ControlPlane's consumers have the type WorkloadReference too, which is why it has a
// podSelector. cmd/generate/rules.go takes that out of a TokenConsumer's workloadRef.

// A WorkloadReference names a workload in the same namespace.
//
// +kubebuilder:validation:XValidation:rule="!has(self.kind) || (self.kind == 'Rollout') == (self.apiVersion != 'apps/v1')",message="a Rollout needs apiVersion argoproj.io/v1alpha1, and the other kinds apps/v1"
type WorkloadReference struct {
	// The workload's API version. The default is apps/v1. A Rollout needs argoproj.io/v1alpha1.
	// +optional
	// +kubebuilder:default="apps/v1"
	// +kubebuilder:validation:Enum="apps/v1";"argoproj.io/v1alpha1"
	APIVersion string `json:"apiVersion,omitempty"`

	// The workload's kind.
	// +optional
	// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet;Rollout
	Kind string `json:"kind,omitempty"`

	// The workload's name.
	// +optional
	Name ObjectName `json:"name,omitempty"`

	// The pods that read the Secret, instead of a kind. A replaced token stays valid while they
	// may use it, and nothing is restarted. If you also set name, editing the selector keeps the
	// TokenConsumer and its holds.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`
}

// TokenConsumerStatus says which token a workload runs with.
type TokenConsumerStatus struct {
	xpv2.ConditionedStatus `json:",inline"`

	// The metadata.generation that this status is about. It is -1 until the provider
	// first reports, so that tools such as Flux wait for that.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The ID of the last token that the workload rolled out completely.
	AppliedTokenID string `json:"appliedTokenID,omitempty"`
}

// TokenConsumerList is a list of TokenConsumers.
//
// +kubebuilder:object:root=true
type TokenConsumerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TokenConsumer `json:"items"`
}

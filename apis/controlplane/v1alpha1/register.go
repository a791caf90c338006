// Package v1alpha1 holds the ControlPlane, a composite resource. Its XRD is
// generated from these types.
//
// +kubebuilder:object:generate=true
// +groupName=coder.crossplane.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ControlPlaneKind is the only kind of this group.
const ControlPlaneKind = "ControlPlane"

// GroupVersion is the API group and version of the ControlPlane.
var GroupVersion = schema.GroupVersion{Group: "coder.crossplane.io", Version: "v1alpha1"}

// AddToScheme registers the ControlPlane.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &ControlPlane{}, &ControlPlaneList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

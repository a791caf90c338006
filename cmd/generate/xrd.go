package main

import (
	"encoding/json"
	"fmt"
	"os"

	xpextv2 "github.com/crossplane/crossplane/apis/v2/apiextensions/v2"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// xrd is a CompositeResourceDefinition without its status.
type xrd struct {
	metav1.TypeMeta `json:",inline"`

	Metadata metav1.ObjectMeta                       `json:"metadata"`
	Spec     xpextv2.CompositeResourceDefinitionSpec `json:"spec"`
}

func writeXRD(path string, crd *extv1.CustomResourceDefinition) error {
	version := crd.Spec.Versions[0].DeepCopy()
	schema := version.Schema.OpenAPIV3Schema
	// Crossplane adds these itself.
	delete(schema.Properties, "apiVersion")
	delete(schema.Properties, "kind")
	delete(schema.Properties, "metadata")
	delete(schema.Properties["status"].Properties, "conditions")
	raw, err := json.Marshal(schema)
	if err != nil {
		return fmt.Errorf("cannot encode the schema: %w", err)
	}

	out, err := yaml.Marshal(xrd{
		TypeMeta: metav1.TypeMeta{APIVersion: xpextv2.SchemeGroupVersion.String(), Kind: xpextv2.CompositeResourceDefinitionKind},
		Metadata: metav1.ObjectMeta{Name: crd.Name},
		Spec: xpextv2.CompositeResourceDefinitionSpec{
			Group: crd.Spec.Group,
			Names: crd.Spec.Names,
			Scope: xpextv2.CompositeResourceScopeNamespaced,
			// A user's own Composition must not be picked for other ControlPlanes.
			DefaultCompositionRef: &xpextv2.CompositionReference{Name: "coder-token"},
			Versions: []xpextv2.CompositeResourceDefinitionVersion{{
				Name:                     version.Name,
				Served:                   true,
				Referenceable:            true,
				Schema:                   &xpextv2.CompositeResourceValidation{OpenAPIV3Schema: runtime.RawExtension{Raw: raw}},
				AdditionalPrinterColumns: version.AdditionalPrinterColumns,
			}},
		},
	})
	if err != nil {
		return fmt.Errorf("cannot encode the XRD: %w", err)
	}
	return os.WriteFile(path, append([]byte("# Generated from apis/controlplane by `make generate`. DO NOT EDIT.\n"), out...), 0o644)
}

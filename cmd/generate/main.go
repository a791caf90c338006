// Command generate writes what controller-gen cannot: the ControlPlane's XRD, the
// rules that markers cannot express, the field tables in docs/reference, and the reasons
// in package problem. Its argument is the repository's root.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: generate ROOT")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	composite, err := compositeSchema()
	if err != nil {
		return err
	}
	if err := writeXRD("package/configuration/definition.yaml", composite); err != nil {
		return err
	}

	crds := []*extv1.CustomResourceDefinition{composite}
	paths, err := filepath.Glob("package/provider/crds/*.yaml")
	if err != nil {
		return err
	}
	for _, path := range paths {
		crd, err := completeCRD(path)
		if err != nil {
			return fmt.Errorf("cannot complete %s: %w", path, err)
		}
		crds = append(crds, crd)
	}
	if err := writeReference("docs/reference", crds); err != nil {
		return err
	}
	return writeReasons("internal/problem/zz_generated.reasons.go")
}

// compositeSchema returns the ControlPlane as if it were a plain custom resource.
func compositeSchema() (*extv1.CustomResourceDefinition, error) {
	gen := exec.Command("go", "tool", "controller-gen", "crd", "paths=./apis/controlplane/...", "output:crd:stdout")
	gen.Stderr = os.Stderr
	out, err := gen.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot generate the ControlPlane's schema: %w", err)
	}
	composite := &extv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(out, composite); err != nil {
		return nil, fmt.Errorf("cannot read the ControlPlane's schema: %w", err)
	}
	editSchemas(composite.Spec.Versions[0].Schema.OpenAPIV3Schema, addDurationRules, addUserRule, unwrapDescription)
	return composite, nil
}

// completeCRD adds the generated rules to a file that controller-gen has just written.
func completeCRD(path string) (*extv1.CustomResourceDefinition, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	crd := &extv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(data, crd); err != nil {
		return nil, err
	}
	editSchemas(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, addDurationRules, addGrantRules, addExchangeRules,
		addUserRule, addExchangeUserRules, addGrantUserRules, addTimePattern, narrowWorkloadRef, unwrapDescription)

	// The type has a status, which a manifest must not have.
	manifest := struct {
		metav1.TypeMeta `json:",inline"`

		Metadata metav1.ObjectMeta                  `json:"metadata"`
		Spec     extv1.CustomResourceDefinitionSpec `json:"spec"`
	}{crd.TypeMeta, crd.ObjectMeta, crd.Spec}
	if data, err = yaml.Marshal(manifest); err != nil {
		return nil, err
	}
	return crd, os.WriteFile(path, append([]byte("---\n"), data...), 0o644)
}

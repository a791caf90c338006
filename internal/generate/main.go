// Command generate writes what controller-gen cannot: the ControlPlane's XRD,
// strict times in the CRDs, and the field tables in the docs. Its argument is the
// repository's root.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// The API server's date-time admits spellings that metav1.Time cannot decode, and
// one of them in a status would stop the listing of its whole kind. A marker
// cannot reach the times in Crossplane's conditions.
var looseTime = regexp.MustCompile(`( +)format: date-time\n +type: string`)

const strictTime = `${1}format: date-time
${1}pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$$
${1}type: string`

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
	gen := exec.Command("go", "tool", "controller-gen", "crd", "paths=./apis/controlplane/...", "output:crd:stdout")
	gen.Stderr = os.Stderr
	out, err := gen.Output()
	if err != nil {
		return fmt.Errorf("cannot generate the ControlPlane's schema: %w", err)
	}
	var composite extv1.CustomResourceDefinition
	if err := yaml.Unmarshal(out, &composite); err != nil {
		return fmt.Errorf("cannot read the ControlPlane's schema: %w", err)
	}
	if err := writeXRD("package/configuration/definition.yaml", &composite); err != nil {
		return err
	}

	crds := []*extv1.CustomResourceDefinition{&composite}
	paths, err := filepath.Glob("package/provider/crds/*.yaml")
	if err != nil {
		return err
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data = looseTime.ReplaceAll(data, []byte(strictTime))
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
		crd := &extv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return fmt.Errorf("cannot read %s: %w", path, err)
		}
		crds = append(crds, crd)
	}
	for _, crd := range crds {
		if err := writeFields(filepath.Join("docs", crd.Spec.Names.Singular+".md"), crd); err != nil {
			return err
		}
	}
	return nil
}

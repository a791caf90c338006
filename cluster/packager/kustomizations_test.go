package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestKustomizations(t *testing.T) {
	type layout struct {
		Provider, Function string
		// DependenciesIn are the folders that list the Provider and the Function.
		DependenciesIn []string
		HasPullSecret  bool
	}
	path61 := strings.Repeat("a", 61)
	cases := map[string]struct {
		reason, path, pullSecret string
		want                     layout
	}{
		"Short": {
			reason: "Crossplane installs and names the dependencies.", path: "team",
			want: layout{Provider: "team-provider-coder", Function: "team-function-coder", DependenciesIn: []string{"upgrade"}},
		},
		"Private": {
			reason: "A pull secret adds its ImageConfig.", path: "team", pullSecret: "login",
			want: layout{Provider: "team-provider-coder", Function: "team-function-coder", DependenciesIn: []string{"upgrade"}, HasPullSecret: true},
		},
		"CutShort": {
			reason: "Names that still differ may be installed already, and must stay.", path: path61,
			want: layout{Provider: path61 + "-p", Function: path61 + "-f", DependenciesIn: []string{"upgrade"}},
		},
		"TooLong": {
			reason: "Crossplane would give both one name.", path: path61 + "a",
			want: layout{Provider: "provider-coder", Function: "function-coder", DependenciesIn: []string{"install"}},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			r, output := release{registry: "example.com/" + tc.path, version: "v1.2.3", pullSecret: tc.pullSecret}, t.TempDir()
			must(t, r.writeKustomizations("..", output))
			names, err := r.packageNames()
			must(t, err)
			got := layout{Provider: names.provider, Function: names.function}
			for _, folder := range []string{"install", "upgrade"} {
				resources := resourcesOf(t, filepath.Join(output, folder))
				if slices.Contains(resources, "dependencies.yaml") {
					got.DependenciesIn = append(got.DependenciesIn, folder)
				}
				got.HasPullSecret = got.HasPullSecret || slices.Contains(resources, "pull-secret.yaml")
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("%s\n-want, +got:\n%s", tc.reason, diff)
			}
		})
	}
}

// resourcesOf returns what a folder's kustomization lists, all of which must exist.
func resourcesOf(t *testing.T, folder string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, kustomizationFile))
	must(t, err)
	var k kustomization
	must(t, yaml.UnmarshalStrict(text, &k))
	for _, resource := range k.Resources {
		_, err := os.Stat(filepath.Join(folder, resource))
		must(t, err)
	}
	return k.Resources
}

package main

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	cases := map[string]struct {
		reason  string
		release release
		want    bool
	}{
		"Valid":      {"A host, a path and a version are enough.", release{registry: "example.com/team", version: "v1.2.3-rc.1"}, true},
		"NoHost":     {"Crossplane has no default registry.", release{registry: "team", version: "v1.2.3"}, false},
		"NoDot":      {"Crossplane refuses a host without a dot.", release{registry: "localhost:5000/team", version: "v1.2.3"}, false},
		"NoRegistry": {"An empty variable is not a registry.", release{version: "v1.2.3"}, false},
		"NotAName":   {"PULL_SECRET names a Secret, and is no password.", release{registry: "example.com/team", version: "v1.2.3", pullSecret: "user:password"}, false},
		"NotSemver":  {"Dependencies are resolved by semantic version.", release{registry: "example.com/team", version: "latest"}, false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if err := tc.release.validate(); (err == nil) != tc.want {
				t.Errorf("%s\nvalidate() = %v", tc.reason, err)
			}
		})
	}
}

func TestEveryPlaceholderIsFilled(t *testing.T) {
	r := release{registry: "example.com/platform/team", version: "v1.2.3", namespace: "elsewhere"}
	for folder, wants := range map[string][]string{
		"../../package/configuration": {"package: example.com/platform/team/provider-coder\n", "version: v1.2.3\n", "name: platform-team-function-coder\n"},
		"../install":                  {"package: example.com/platform/team/configuration-coder:v1.2.3\n", "namespace: elsewhere\n"},
		"../upgrade":                  {"name: platform-team-provider-coder\n", "package: example.com/platform/team/function-coder:v1.2.3\n"},
	} {
		text, err := manifests(r, folder)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(text, "${") {
			t.Errorf("%s still has a placeholder:\n%s", folder, text)
		}
		for _, want := range wants {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", folder, want)
			}
		}
	}
}

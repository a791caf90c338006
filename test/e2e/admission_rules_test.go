package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// admissionCases map a piece of YAML to what its refusal says, or to "" if it is valid.
type admissionCases map[string]string

// check puts each piece in the spec of a kind, and asks the API server without storing it.
func (cases admissionCases) check(w *harness.World, kind, spec string) {
	w.Helper()
	for piece, want := range cases {
		o := &unstructured.Unstructured{}
		w.Must(yaml.Unmarshal(fmt.Appendf(nil, "{kind: %s, spec: {"+spec+"}}", kind, piece), &o.Object))
		o.SetAPIVersion(v1alpha1.GroupVersion.String())
		if kind == "ControlPlane" {
			o.SetAPIVersion(controlplane.GroupVersion.String())
		}
		o.SetName(w.Namespace)
		o.SetNamespace(w.Namespace)
		err := harness.Kube().Create(w.Context(), o, client.DryRunAll, client.FieldValidation("Strict"))
		switch {
		case (err == nil) != (want == ""), err != nil && !strings.Contains(err.Error(), want):
			w.Errorf("%s with %.100s: got %.500v, want %q", kind, piece, err, want)
		case err != nil && strings.Contains(err.Error(), "evaluating rule"):
			w.Errorf("%s with %.100s: the refusal is not in plain words: %v", kind, piece, err)
		}
	}
}

func admissionList(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

const (
	admissionDatabase = "database: {secretRef: {name: db}}, "
	admissionSecret   = "writeConnectionSecretToRef: {name: token}, "
)

func TestAdmissionOfTokenSettings(t *testing.T) {
	w := parallelWorld(t)
	const notADuration, notAName, notAnEntry = "must be a duration such as 30d", "must be letters and digits", "must be type:UUID"
	cases := admissionCases{
		"":                                 "",
		"duration: 30d":                    "",
		"duration: 720h, renewBefore: 29d": "",
		"duration: 1h30m, overlap: 90m":    "",
		"duration: 30s, overlap: 0s":       "",
		"duration: 3650d":                  "",
		"duration: 1d12h, overlap: 1.5h":   "",
		"duration: 29s":                    "at least 30s",
		"duration: 3650d1s":                "at most 3650d",
		"duration: 1mo":                    notADuration,
		"duration: 7 days":                 notADuration,
		"duration: 1.5d":                   notADuration,
		"duration: -1h":                    notADuration,
		"duration: '30'":                   notADuration,
		"duration: ''":                     notADuration,
		"duration: 99999999999h":           notADuration,
		"duration: 1mo, overlap: 1h":       notADuration,
		"duration: 30":                     "must be of type string",
		"renewBefore: soon":                notADuration,
		"renewBefore: 0s":                  "at least 1s",
		"renewBefore: 7d":                  "shorter than duration",
		"duration: 1d, renewBefore: 24h":   "shorter than duration",
		"overlap: 1D":                      notADuration,
		"overlap: 8d":                      "not be longer than duration",

		"rotateAt: '2027-01-31T10:00:00.5+01:00'": "",
		"rotateAt: now":                    "such as 2027-01-31T09:00:00Z",
		"revokeAt: '2027-01-31'":           "such as 2027-01-31T09:00:00Z",
		"revokeAt: '2027-02-30T09:00:00Z'": "such as 2027-01-31T09:00:00Z",
		"revokeAt: '2027-01-31t09:00:00z'": "such as 2027-01-31T09:00:00Z",

		"user: {name: " + strings.Repeat("a", 32) + ", roles: []}":         "",
		"user: {name: " + strings.Repeat("a", 33) + "}":                    "more than 32",
		"user: {name: ci_bot}":                                             notAName,
		"user: {name: ci--bot}":                                            notAName,
		"user: {name: ''}":                                                 notAName,
		"user: {name: Prebuilds}":                                          "reserved by Coder",
		"user: {roles: [" + admissionList(17, "r#") + "]}":                 "at most 16",
		"user: {organizations: [" + admissionList(33, "{name: o#}") + "]}": "at most 32",

		"allowList: ['template:*', '*:0b2e6c1a-7c1d-4f0e-9a55-3f6f1d2c4b7e']": "",
		"allowList: [" + admissionList(128, "'t#:*'") + "]":                   "",
		"allowList: [" + admissionList(129, "'t#:*'") + "]":                   "at most 128",
		"allowList: []":                              "at least 1",
		"allowList: ['*']":                           notAnEntry,
		"allowList: ['template:docker']":             notAnEntry,
		"scopes: []":                                 "at least 1",
		"scopes: [" + admissionList(129, "s#") + "]": "at most 128",
		"lifetime: 1h":                               "unknown field",
	}
	cases.check(w, "OperatorToken", admissionSecret+"forProvider: {%s}")
	cases.check(w, "ControlPlane", admissionDatabase+"operatorAccess: {token: {%s}}")
}

func TestAdmissionWantsTheRolesUnlessAGrantSuppliesThem(t *testing.T) {
	w := parallelWorld(t)
	const listRoles = "roles: [] for none, or roles: [owner]"
	for _, config := range []struct{ kind, ofANamedUser string }{{v1alpha1.ProviderConfigKind, listRoles}, {v1alpha1.ClusterProviderConfigKind, ""}} {
		cases := admissionCases{
			"":                                    "",
			"user: {name: ci, roles: []}":         "",
			"user: {name: ci}":                    config.ofANamedUser,
			"user: {}":                            config.ofANamedUser,
			"user: {name: ci, type: Regular}":     listRoles,
			"user: {name: ci, organizations: []}": listRoles,
			"user: {name: ci, organizations: [{name: default, roles: [organization-auditor]}]}": listRoles,
		}
		ref := "providerConfigRef: {name: a, kind: " + config.kind + "}, "
		cases.check(w, "OperatorToken", ref+"forProvider: {%s}")
		cases.check(w, "ControlPlane", ref+"operatorAccess: {token: {%s}}")
	}
	admissionCases{"": "", "user: {name: ci}": listRoles}.check(w, "ControlPlane", admissionDatabase+"operatorAccess: {token: {%s}}")
}

func TestAdmissionOfPublishing(t *testing.T) {
	w := parallelWorld(t)
	cases := admissionCases{
		"managementPolicies: [Observe, Create, Update]":             "",
		"managementPolicies: []":                                    "",
		"managementPolicies: [Observe, Create]":                     "all of Observe, Create and Update",
		"managementPolicies: ['*', Delete]":                         "all of Observe, Create and Update",
		"secretTemplate: {labels: {example.org/team: a}}":           "",
		"secretTemplate: {labels: {coder.crossplane.io/role: a}}":   "reserved",
		"secretTemplate: {annotations: {coder.crossplane.io/a: a}}": "reserved",
		"secretTemplate: {labels: {'a b': a}}":                      "must be a label key",
		"secretTemplate: {labels: {a: 'a b'}}":                      "must be letters, digits",

		"secretTemplate: {labels: {" + admissionList(65, "k#: v") + "}}":        "at most 64",
		"secretTemplate: {annotations: {a: " + strings.Repeat("a", 2049) + "}}": "more than 2048",
	}
	cases.check(w, "OperatorToken", admissionSecret+"%s")
	cases.check(w, "ControlPlane", admissionDatabase+"operatorAccess: {%s}")

	admissionCases{
		"managementPolicies: [Observe]":         "",
		"":                                      "",
		"writeConnectionSecretToRef: {name: A}": "must be a Kubernetes name",
		"writeConnectionSecretToRef: {name: a, namespace: other}":     "unknown field",
		admissionSecret + "providerConfigRef: {kind: Other, name: a}": "Unsupported value",
	}.check(w, "OperatorToken", "%s")

	admissionCases{
		"tokenRef: {name: a}, secretName: a": "",
		"tokenRef: {name: a}, secretName: a, secretTemplate: {labels: {coder.crossplane.io/role: a}}": "reserved",
		"tokenRef: {name: a}":                "secretName: Required",
		"tokenRef: {name: A}, secretName: a": "must be a Kubernetes name",
	}.check(w, "TokenPublication", "%s")

	const configRef = "providerConfigRef: {kind: ClusterProviderConfig, name: a}"
	admissionCases{
		configRef:                     "",
		"":                            "set either database or providerConfigRef",
		admissionDatabase + configRef: "set either database or providerConfigRef",
		configRef + ", url: 'https://a.example.org'":  "come from that config",
		configRef + ", verifyCASecretRef: {name: ca}": "come from that config",
	}.check(w, "ControlPlane", "%s")

	workloads := admissionCases{
		"{kind: DaemonSet, name: a}":                                 "",
		"{kind: Job, name: a}":                                       "Unsupported value",
		"{kind: Deployment, name: A}":                                "must be a Kubernetes name",
		"{kind: Rollout, name: a}":                                   "needs apiVersion argoproj.io/v1alpha1",
		"{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: a}": "",
	}
	workloads.check(w, "TokenConsumer", "secretRef: {name: a}, workloadRef: %s")
	admissionCases{
		"":                                   "set either workloadRef or podSelector",
		"podSelector: {matchLabels: {a: b}}": "",
		"podSelector: {}, workloadRef: {kind: Deployment, name: a}": "set either workloadRef or podSelector",
		"workloadRef: {name: a}":                                    "kind: Required",
	}.check(w, "TokenConsumer", "secretRef: {name: a}, %s")
	workloads["{podSelector: {matchLabels: {a: b}}}"] = ""
	workloads["{podSelector: {}, kind: Deployment, name: a}"] = "set either kind and name, or podSelector"
	workloads["{kind: Deployment}"] = "set either kind and name, or podSelector"
	workloads[admissionList(65, "{kind: Deployment, name: a#}")] = "at most 64"
	workloads.check(w, "ControlPlane", admissionDatabase+"operatorAccess: {consumers: [%s]}")
}

func TestAdmissionOfConfigs(t *testing.T) {
	w := parallelWorld(t)
	const clusterDatabase, notAURL = "database: {secretRef: {name: db, namespace: a}}, ", "must be an http or https URL"
	options := admissionCases{
		"url: 'https://coder.example', verifyURL: 'http://[::1]:3000/coder'": "",
		"url: coder.example":                      notAURL,
		"verifyURL: 'ftp://coder.example'":        notAURL,
		"verifyURL: 'https://a:b@coder.example'":  notAURL,
		"verifyURL: 'https://coder.example/a?b='": notAURL,
	}
	options.check(w, "ControlPlane", admissionDatabase+"%s")
	for limiter, want := range map[string]string{
		"baseDelay: 5s, maxDelay: 1h30m": "", "baseDelay: 1ms": "at least 1s", "baseDelay: 2h, maxDelay: 1h": "greater than or equal",
	} {
		options["reconciliationPolicy: {exponentialFailureRateLimiter: {"+limiter+"}}"] = want
	}
	options.check(w, "ProviderConfig", admissionDatabase+"%s")
	options.check(w, "ClusterProviderConfig", clusterDatabase+"%s")

	databases := admissionCases{
		"":                                   "secretRef: Required",
		"secretRef: {name: a, namespace: b}": "unknown field",
		"secretRef: {name: a}, retiredAddresses: ['db:5432/coder']":  "",
		"secretRef: {name: a}, retiredAddresses: [db]":               "must be host:port/name",
		"secretRef: {name: a/b}":                                     "must be a Kubernetes name",
		"secretRef: {name: a}, host: pg-0.pg, port: 6432, user: a@b": "",
		"secretRef: {name: a}, host: '2001:db8::1'":                  "",
		"secretRef: {name: a}, host: 'pg:5432'":                      "the port has a field of its own",
		"secretRef: {name: a}, host: /sockets":                       "must be a host name",
		"secretRef: {name: a}, port: 65536":                          "less than or equal to 65535",
		"secretRef: {name: a}, sslMode: full":                        "Unsupported value",
		"secretRef: {name: a}, name: " + strings.Repeat("a", 64):     "more than 63",
	}
	databases.check(w, "ProviderConfig", "database: {%s}")
	databases.check(w, "ControlPlane", "database: {%s}")

	admissionCases{
		"{namespaces: ['*', a], user: {name: ci, roles: []}}":  "",
		"{namespaces: [a], anyUser: true, maxDuration: 7d}":    "",
		"{namespaces: [a], anyUser: false, user: {roles: []}}": "",
		"{namespaces: [a]}":                                   "must have a user, or anyUser: true",
		"{namespaces: [a], anyUser: false}":                   "either user or anyUser: true",
		"{namespaces: [a], anyUser: true, user: {roles: []}}": "either user or anyUser: true",
		"{namespaces: [a], user: {name: ci}}":                 "roles: [] for none, or roles: [owner]",
		"{namespaces: [a], maxDuration: 29s}":                 "at least 30s",
		"{namespaces: [a], maxDuration: 1mo}":                 "must be a duration",
		"{namespaces: [a], user: {type: Service}}":            "Unsupported value",
		"{namespaces: []}":                                    "at least 1",
		"{namespaces: ['team-*']}":                            "must be a namespace's name, or *",
		"{namespaces: [a], user: {name: me}}":                 "reserved by Coder",
		admissionList(257, "{namespaces: [a]}"):               "at most 256",
	}.check(w, "ClusterProviderConfig", clusterDatabase+"grants: [%s]")
}

func TestLifetimesInYearsAndWeeks(t *testing.T) {
	w := parallelWorld(t)
	w.PointAt(w.B().URL)
	w.Config()
	resource := w.Token(tokenName, func(t *v1alpha1.OperatorToken) {
		t.Spec.ForProvider.Duration, t.Spec.ForProvider.RenewBefore = "1y2w3d4h", "54w"
	})
	w.AwaitToken(resource, "")
	at := resource.Status.AtProvider
	w.Must(harness.Equal("the lifetime", at.ExpiresAt.Sub(at.CreatedAt.Time), (382*24+4)*time.Hour))

	for settings, want := range map[string]string{`"duration": "10y1d"`: "at most 3650d", `"renewBefore": "55w"`: "shorter than duration", `"duration": "1d1y"`: "must be a duration"} {
		patch := client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"forProvider": {`+settings+`}}}`))
		w.Must(harness.Contains("the refusal of "+settings, fmt.Sprint(harness.Kube().Patch(w.Context(), resource, patch)), want))
	}
}

package providerconfig

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

func TestWhichFieldsPointAConfigElsewhere(t *testing.T) {
	for fields, pointsElsewhere := range map[string]bool{
		"database: {secretRef: {name: other}}":        true,
		"database: {secretRef: {key: other}}":         true,
		"database: {host: other}":                     true,
		"database: {port: 1}":                         true,
		"database: {name: other}":                     true,
		"database: {user: other}":                     true,
		"verifyURL: http://other":                     true,
		"database: {sslMode: verify-full}":            false,
		"database: {caSecretRef: {name: ca}}":         false,
		"database: {clientCertSecretRef: {name: me}}": false,
		"database: {retiredAddresses: [gone:1/db]}":   false,
		"verifyCASecretRef: {name: ca}":               false,
		"url: http://other":                           false,
	} {
		configWith := func(spec string) *Config {
			config, err := Read(v1alpha1.ProviderConfigKind, func(empty client.Object) error {
				return yaml.UnmarshalStrict([]byte("spec: {"+spec+"}"), empty)
			})
			if err != nil {
				t.Fatal(err)
			}
			return config
		}
		var plane controlplane.ControlPlaneSpec
		if got := configWith(fields).PointsLike(plane); got == pointsElsewhere {
			t.Errorf("with %s in the config alone: got %t", fields, got)
		}
		if err := yaml.UnmarshalStrict([]byte(fields), &plane); err != nil {
			t.Fatal(err)
		}
		if got := configWith("").PointsLike(plane); got == pointsElsewhere {
			t.Errorf("with %s in the ControlPlane alone: got %t", fields, got)
		}
		if !configWith(fields).PointsLike(plane) {
			t.Errorf("with %s in both: they differ", fields)
		}
	}
}

package providerconfig

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// A SecretGetter reads the Secrets that configs refer to.
type SecretGetter interface {
	// Get returns nil if there is no such Secret.
	Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error)
}

// SecretNames returns the Secrets that the config reads.
func (c *Config) SecretNames() []types.NamespacedName {
	db := c.Spec.Database
	names := []types.NamespacedName{nameOf(db.SecretRef.Namespace, db.SecretRef.Name)}
	if ref := db.CASecretRef; ref != nil {
		names = append(names, nameOf(ref.Namespace, ref.Name))
	}
	if ref := db.ClientCertSecretRef; ref != nil {
		names = append(names, nameOf(ref.Namespace, ref.Name))
	}
	return names
}

// Connection returns the connection that the config's Secrets describe. If a
// Secret is missing or unusable, the error is a problem.
//
// The fingerprint identifies the content of the database's Secret. It is returned
// with a problem too, so that a status can say which content the problem is about.
func (c *Config) Connection(ctx context.Context, from SecretGetter) (conn coder.Connection, fingerprint string, err error) {
	db := c.Spec.Database
	s, err := getSecret(ctx, from, nameOf(db.SecretRef.Namespace, db.SecretRef.Name))
	if err != nil {
		return conn, "", err
	}
	fingerprint = fingerprintOf(s, db.SecretRef.Key, db.DatabaseOverrides, c.Spec.VerifyURL)
	src := dsn.Source{Content: dsn.FromSecretData(s.Data, db.SecretRef.Key), Namespace: s.Namespace, Database: db.Name, SSLMode: db.SSLMode}
	switch {
	case src.Content.String != "":
	case db.SecretRef.Key != "":
		return conn, fingerprint, missingKey(s, db.SecretRef.Key)
	case src.Content.Host == "":
		return conn, fingerprint, missingKey(s, "url, uri or host")
	case src.Content.User == "":
		return conn, fingerprint, missingKey(s, "username")
	}

	if ref := db.CASecretRef; ref != nil {
		if src.CA, err = getValue(ctx, from, nameOf(ref.Namespace, ref.Name), cmp.Or(ref.Key, "ca.crt")); err != nil {
			return conn, fingerprint, err
		}
	}
	if ref := db.ClientCertSecretRef; ref != nil {
		if src.ClientCert, err = getValue(ctx, from, nameOf(ref.Namespace, ref.Name), corev1.TLSCertKey); err != nil {
			return conn, fingerprint, err
		}
		if src.ClientKey, err = getValue(ctx, from, nameOf(ref.Namespace, ref.Name), corev1.TLSPrivateKeyKey); err != nil {
			return conn, fingerprint, err
		}
	}
	conn, err = dsn.Parse(src)
	return conn, fingerprint, err
}

func nameOf(namespace v1alpha1.NamespaceName, name v1alpha1.ObjectName) types.NamespacedName {
	return types.NamespacedName{Namespace: string(namespace), Name: string(name)}
}

func getSecret(ctx context.Context, from SecretGetter, name types.NamespacedName) (*corev1.Secret, error) {
	s, err := from.Get(ctx, name)
	if err == nil && s == nil {
		return nil, problem.New(reason.SecretNotFound, "there is no Secret %s; create it, or name another under spec.database", name)
	}
	return s, err
}

func getValue(ctx context.Context, from SecretGetter, name types.NamespacedName, key string) (string, error) {
	s, err := getSecret(ctx, from, name)
	if err != nil {
		return "", err
	}
	if len(s.Data[key]) == 0 {
		return "", missingKey(s, key)
	}
	return string(s.Data[key]), nil
}

func missingKey(s *corev1.Secret, key string) error {
	return problem.New(reason.SecretKeyNotFound, "Secret %s/%s has nothing under the key %s; add it, or name another key in the config", s.Namespace, s.Name, key)
}

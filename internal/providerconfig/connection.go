package providerconfig

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// caKey is where certificate authorities are, unless a reference names another key.
const caKey = "ca.crt"

// A SecretGetter reads the Secrets that configs refer to.
type SecretGetter interface {
	// Get returns nil if there is no such Secret.
	Get(ctx context.Context, name types.NamespacedName) (*corev1.Secret, error)
}

// Source returns which Secrets the config reads, and how.
func (c *Config) Source() coder.ConnectionSource {
	db := c.Spec.Database
	src := coder.ConnectionSource{
		Secret:      refTo(db.SecretRef),
		PasswordKey: db.PasswordKey,
		AWSRegion:   ptr.Deref(db.AWSIAM, v1alpha1.AWSIAM{}).Region,
		Overrides:   coder.Overrides{Host: db.Host, Port: db.Port, User: db.User, Database: db.Name, SSLMode: db.SSLMode},
	}
	if ref := db.CASecretRef; ref != nil {
		src.CA = refTo(*ref)
	}
	if ref := db.ClientCertSecretRef; ref != nil {
		src.ClientCert = coder.SecretRef{Namespace: string(ref.Namespace), Name: string(ref.Name)}
	}
	return src
}

func refTo(ref v1alpha1.ClusterSecretKeyReference) coder.SecretRef {
	return coder.SecretRef{Namespace: string(ref.Namespace), Name: string(ref.Name), Key: ref.Key}
}

// RetiredAddresses returns the addresses that the config says are gone for good.
func (c *Config) RetiredAddresses() []string { return ptr.Deref(c.Spec.Database.RetiredAddresses, nil) }

// SecretNames returns the Secrets of a source.
func SecretNames(src coder.ConnectionSource) []types.NamespacedName {
	var names []types.NamespacedName
	for _, ref := range []coder.SecretRef{src.Secret, src.CA, src.ClientCert} {
		if ref.Name != "" {
			names = append(names, nameOf(ref))
		}
	}
	return names
}

// Connection returns the connection that the config's Secrets describe. If a
// Secret is missing or unusable, the error is a problem.
//
// The fingerprint identifies the content of the database's Secret. It is returned
// with a problem too, so that a status can say which content the problem is about.
func (c *Config) Connection(ctx context.Context, from SecretGetter) (conn coder.Connection, fingerprint string, err error) {
	src := c.Source()
	s, err := databaseSecret(ctx, from, src)
	if err != nil {
		return conn, "", err
	}
	conn, err = parse(ctx, from, src, s)
	return conn, fingerprintOf(s, src, c.Spec.VerifyURL), err
}

// PoolName returns the pool name of the config's connection. It returns "" if the Secrets
// cannot be used, which the config's status explains.
func (c *Config) PoolName(ctx context.Context, from SecretGetter) string {
	conn, err := Resolve(ctx, from, c.Source())
	if err != nil {
		return ""
	}
	return conn.PoolName()
}

// verifyCASource returns the Secret with the authorities for verifyURL. It is zero if there is none.
func (c *Config) verifyCASource() coder.SecretRef {
	ref := c.Spec.VerifyCASecretRef
	if ref == nil || c.Spec.VerifyURL == "" {
		return coder.SecretRef{}
	}
	namespace := cmp.Or(ref.Namespace, c.Spec.Database.SecretRef.Namespace)
	return coder.SecretRef{Namespace: string(namespace), Name: string(ref.Name), Key: cmp.Or(ref.Key, caKey)}
}

// VerifyCA returns those authorities, or "" if the public ones apply.
func (c *Config) VerifyCA(ctx context.Context, from SecretGetter) (string, error) {
	ref := c.verifyCASource()
	if ref.Name == "" {
		return "", nil
	}
	if ref.Namespace == "" {
		return "", problem.New(problem.SecretNotFound, "verifyCASecretRef needs a namespace, since there is no database.secretRef to take it from")
	}
	return getValue(ctx, from, nameOf(ref), ref.Key)
}

// AllSecretNames returns every Secret that the config refers to.
func (c *Config) AllSecretNames() []types.NamespacedName {
	names := SecretNames(c.Source())
	if ref := c.verifyCASource(); ref.Namespace != "" {
		names = append(names, nameOf(ref))
	}
	return names
}

// Resolve returns the connection that a source describes now. It needs no config.
func Resolve(ctx context.Context, from SecretGetter, src coder.ConnectionSource) (coder.Connection, error) {
	s, err := databaseSecret(ctx, from, src)
	if err != nil {
		return coder.Connection{}, err
	}
	return parse(ctx, from, src, s)
}

// parse reads the database's Secret s, and the certificates that go with it.
func parse(ctx context.Context, from SecretGetter, src coder.ConnectionSource, s *corev1.Secret) (conn coder.Connection, err error) {
	given := dsn.Input{Content: dsn.FromSecret(s.Data, src), Namespace: s.Namespace, Overrides: src.Overrides, AWSRegion: src.AWSRegion}
	switch {
	case src.PasswordKey != "" && given.Content.Password == "":
		return conn, missingKey(s, src.PasswordKey, "add it, or correct database.passwordKey")
	case given.Content.String != "":
	case src.Secret.Key != "":
		return conn, missingKey(s, src.Secret.Key, nameAnotherKey)
	case given.Content.Host+src.Host == "" && given.Content.User+src.User == "":
		return conn, missingKey(s, "url, uri or host", "set database.host and database.user, or name the key of a connection string in database.secretRef.key")
	case given.Content.Host+src.Host == "":
		return conn, missingKey(s, "url, uri or host", "set database.host, or name the key of a connection string in database.secretRef.key")
	case given.Content.User+src.User == "":
		return conn, missingKey(s, "username", "set database.user")
	}

	if src.CA.Name != "" {
		if given.CA, err = getValue(ctx, from, nameOf(src.CA), cmp.Or(src.CA.Key, caKey)); err != nil {
			return conn, err
		}
	}
	if src.ClientCert.Name != "" {
		if given.ClientCert, err = getValue(ctx, from, nameOf(src.ClientCert), corev1.TLSCertKey); err != nil {
			return conn, err
		}
		if given.ClientKey, err = getValue(ctx, from, nameOf(src.ClientCert), corev1.TLSPrivateKeyKey); err != nil {
			return conn, err
		}
	}
	return dsn.Parse(given)
}

func nameOf(ref coder.SecretRef) types.NamespacedName {
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
}

// databaseSecret returns an empty Secret for a source that needs none.
func databaseSecret(ctx context.Context, from SecretGetter, src coder.ConnectionSource) (*corev1.Secret, error) {
	if src.Secret.Name == "" && src.AWSRegion != "" {
		return &corev1.Secret{}, nil
	}
	return getSecret(ctx, from, nameOf(src.Secret))
}

func getSecret(ctx context.Context, from SecretGetter, name types.NamespacedName) (*corev1.Secret, error) {
	s, err := from.Get(ctx, name)
	if err == nil && s == nil {
		return nil, problem.New(problem.SecretNotFound, "there is no Secret %s; create it, or name another in the spec", name)
	}
	return s, err
}

func getValue(ctx context.Context, from SecretGetter, name types.NamespacedName, key string) (string, error) {
	s, err := getSecret(ctx, from, name)
	if err != nil {
		return "", err
	}
	if len(s.Data[key]) == 0 {
		return "", missingKey(s, key, nameAnotherKey)
	}
	return string(s.Data[key]), nil
}

const nameAnotherKey = "add it, or name another key in the config"

// maxListedKeys keeps a message short, whatever the Secret has.
const maxListedKeys = 20

func missingKey(s *corev1.Secret, key, advice string) error {
	var present []string
	for _, other := range slices.Sorted(maps.Keys(s.Data)) {
		if len(s.Data[other]) > 0 {
			present = append(present, other)
		}
	}
	if len(present) > maxListedKeys {
		present = append(present[:maxListedKeys], "others")
	}
	has := "is empty"
	if len(present) > 0 {
		has = "has only " + strings.Join(present, ", ")
	}
	return problem.New(problem.SecretKeyNotFound, "Secret %s/%s has nothing under the key %s, and %s; %s", s.Namespace, s.Name, key, has, advice)
}

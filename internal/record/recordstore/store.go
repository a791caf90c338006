// Package recordstore keeps revocation records as Secrets in the provider's namespace, and the ledger as ConfigMaps there.
package recordstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"k8s.io/utils/lru"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Index is the name of the cache's index of records. IndexValues computes it.
const Index = "recordMention"

// IndexValues lets the cache find a record by each token and each config in it, and by its TokenExchange.
func IndexValues(o client.Object) []string {
	s, ok := o.(*corev1.Secret)
	if !ok || !isRecord(s) {
		return nil
	}
	// A record that cannot be read is not indexed. Its own resource, or the collector, reports it.
	r, _ := FromSecret(s)
	values := r.TokenIDs()
	if r.IsExchange() {
		values = append(values, exchangeValue(r.ExchangeUID))
	}
	for _, config := range ConfigsOf(r) {
		values = append(values, config.String())
		if config.Namespace == "" {
			values = append(values, types.NamespacedName{Name: AnyGrantor}.String())
		}
	}
	return values
}

func exchangeValue(uid string) string { return "exchange:" + uid }

// AnyGrantor stands for the name of every ClusterProviderConfig.
const AnyGrantor = "*"

// ConfigName returns the name of a config that a resource refers to. That of a ClusterProviderConfig has no namespace.
func ConfigName(kind, namespace, name string) types.NamespacedName {
	if kind == v1alpha1.ClusterProviderConfigKind {
		namespace = ""
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// ConfigsOf returns the config of a record's resource, and those that have granted it.
func ConfigsOf(r record.Record) []types.NamespacedName {
	var configs []types.NamespacedName
	for _, grantor := range r.Grantors() {
		configs = append(configs, types.NamespacedName{Name: grantor})
	}
	if own := ConfigName(r.Settings.ConfigKind, r.Namespace, r.Settings.ConfigName); own.Name != "" && !slices.Contains(configs, own) {
		configs = append(configs, own)
	}
	return configs
}

// A Store reads and writes records and the ledger.
type Store struct {
	// Namespace is the provider's own.
	Namespace string
	Cache     client.Reader
	API       client.Client
	// Decoded keeps the records that were decoded last, by the versions of their Secrets.
	Decoded *lru.Cache
}

// Contains reports whether a Secret is one of the store's records. A look-alike
// in another namespace is not.
func (s Store) Contains(secret client.Object) bool {
	return secret.GetNamespace() == s.Namespace && isRecord(secret)
}

// Saved is a record together with the version of the Secret that it is in.
type Saved struct {
	record.Record

	secret *corev1.Secret
}

// SecretUIDNow returns the UID of the Secret that the record is in, whatever the record says.
func (s *Saved) SecretUIDNow() string { return string(s.secret.UID) }

// Get reads the record in the Secret of this name from the API server. It returns
// nil if there is none.
func (s Store) Get(ctx context.Context, name string) (*Saved, error) {
	secret, err := secrets.Get(ctx, s.API, types.NamespacedName{Namespace: s.Namespace, Name: name})
	if secret == nil {
		return nil, err
	}
	return s.Open(secret)
}

// GetCached is Get from the cache. The cache keeps no data of a record that has
// lost its label, so that counts as a miss.
func (s Store) GetCached(ctx context.Context, name string) (*Saved, error) {
	secret, err := secrets.Get(ctx, s.Cache, types.NamespacedName{Namespace: s.Namespace, Name: name})
	if secret == nil || !isRecord(secret) {
		return nil, err
	}
	return s.Open(secret)
}

// Open returns the record in a Secret. The caller must not change it.
func (s Store) Open(secret *corev1.Secret) (*Saved, error) {
	version := [2]string{string(secret.UID), secret.ResourceVersion}
	if decoded, ok := s.Decoded.Get(version); ok {
		return &Saved{Record: decoded.(record.Record), secret: secret}, nil //nolint:forcetypeassert // The cache has one type.
	}
	r, err := FromSecret(secret)
	if err != nil {
		return nil, err
	}
	s.Decoded.Add(version, r)
	return &Saved{Record: r, secret: secret}, nil
}

// WithToken returns the cached records that list a token.
func (s Store) WithToken(ctx context.Context, id string) ([]*Saved, error) { return s.list(ctx, id) }

// OfConfig returns the cached records that have a config among their ConfigsOf.
func (s Store) OfConfig(ctx context.Context, config types.NamespacedName) ([]*Saved, error) {
	return s.list(ctx, config.String())
}

// OfExchange returns the cached records of the TokenExchange with this UID.
func (s Store) OfExchange(ctx context.Context, uid string) ([]*Saved, error) {
	return s.list(ctx, exchangeValue(uid))
}

func (s Store) list(ctx context.Context, value string) ([]*Saved, error) {
	var found corev1.SecretList
	if err := s.Cache.List(ctx, &found, client.InNamespace(s.Namespace), client.MatchingFields{Index: value}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list revocation records: %w", err)
	}
	records := make([]*Saved, len(found.Items))
	for i := range found.Items {
		// Only records that can be read are in the index.
		records[i], _ = s.Open(&found.Items[i])
	}
	return records, nil
}

// Save stores r in place of previous, which is nil if there was no record. It
// fails with a conflict if the stored record has changed since previous was read.
func (s Store) Save(ctx context.Context, previous *Saved, r record.Record) (*Saved, error) {
	secret := ToSecret(s.Namespace, r)
	var err error
	if previous == nil {
		err = s.API.Create(ctx, secret)
	} else {
		// Keep what others have added, such as a finalizer or a label that a policy requires.
		wanted := secret
		secret = previous.secret.DeepCopy()
		secret.Data = wanted.Data
		meta.AddLabels(secret, wanted.Labels)
		meta.AddAnnotations(secret, wanted.Annotations)
		err = s.API.Update(ctx, secret)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the revocation record: %w", err)
	}
	return &Saved{Record: r, secret: secret}, nil
}

// Close deletes a record, unless it has changed since it was read. If someone's finalizer
// is going to keep it, it first gets its last content, so that nothing in it looks unfinished.
func (s Store) Close(ctx context.Context, saved *Saved, last record.Record) error {
	if len(saved.secret.Finalizers) > 0 && !saved.Equal(last) {
		var err error
		if saved, err = s.Save(ctx, saved, last); err != nil {
			return err
		}
	}
	return secrets.DeleteUnchanged(ctx, s.API, saved.secret)
}

// Package recordstore keeps revocation records as Secrets in the provider's namespace.
package recordstore

import (
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Index is the name of the cache's index of records. IndexValues computes it.
const Index = "recordMention"

// IndexValues lets the cache find a record by each token and each grantor in it.
func IndexValues(o client.Object) []string {
	s, ok := o.(*corev1.Secret)
	if !ok || !isRecord(s) {
		return nil
	}
	// A record that cannot be read is not indexed. Its own resource reports it.
	r, _ := FromSecret(s)
	values := r.TokenIDs()
	for _, grantor := range r.Grantors() {
		values = append(values, grantorValue(grantor))
	}
	return values
}

func grantorValue(name string) string { return "grantor/" + name }

// A Store reads and writes records.
type Store struct {
	// Namespace is the provider's own.
	Namespace string
	Cache     client.Reader
	API       client.Client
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

// IsTerminating reports whether the record has been deleted, and someone's finalizer keeps it.
func (s *Saved) IsTerminating() bool { return meta.WasDeleted(s.secret) }

// Get reads the record in the Secret of this name from the API server. It returns
// nil if there is none.
func (s Store) Get(ctx context.Context, name string) (*Saved, error) {
	secret, err := secrets.Get(ctx, s.API, types.NamespacedName{Namespace: s.Namespace, Name: name})
	if secret == nil {
		return nil, err
	}
	return open(secret)
}

// GetCached is Get from the cache. The cache keeps no data of a record that has
// lost its label, so that counts as a miss.
func (s Store) GetCached(ctx context.Context, name string) (*Saved, error) {
	secret, err := secrets.Get(ctx, s.Cache, types.NamespacedName{Namespace: s.Namespace, Name: name})
	if secret == nil || !isRecord(secret) {
		return nil, err
	}
	return open(secret)
}

func open(secret *corev1.Secret) (*Saved, error) {
	r, err := FromSecret(secret)
	if err != nil {
		return nil, err
	}
	return &Saved{Record: r, secret: secret}, nil
}

// WithToken returns the cached records that list a token.
func (s Store) WithToken(ctx context.Context, id string) ([]record.Record, error) {
	return s.list(ctx, id)
}

// WithGrantor returns the cached records that have a token that a ClusterProviderConfig granted.
func (s Store) WithGrantor(ctx context.Context, name string) ([]record.Record, error) {
	return s.list(ctx, grantorValue(name))
}

func (s Store) list(ctx context.Context, value string) ([]record.Record, error) {
	var found corev1.SecretList
	if err := s.Cache.List(ctx, &found, client.InNamespace(s.Namespace), client.MatchingFields{Index: value}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list revocation records: %w", err)
	}
	records := make([]record.Record, len(found.Items))
	for i := range found.Items {
		// Only records that can be read are in the index.
		records[i], _ = FromSecret(&found.Items[i])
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

// Delete deletes the record of the resource with this UID, if there is one.
func (s Store) Delete(ctx context.Context, uid string) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: SecretName(uid)}}
	if err := s.API.Delete(ctx, secret); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot delete the revocation record: %w", err)
	}
	return nil
}

// DeleteUnchanged deletes a record, unless it has changed since it was read.
func (s Store) DeleteUnchanged(ctx context.Context, saved *Saved) error {
	return secrets.DeleteUnchanged(ctx, s.API, saved.secret)
}

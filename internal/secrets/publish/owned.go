package publish

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// An Owner is the resource that Secrets are written for.
type Owner struct {
	secrets.Owner

	Namespace string
	// Generation changes with the resource's spec.
	Generation int64
	// WantedName is the name that the resource publishes under. It may be empty.
	WantedName string
	// ControlPlane is the value of the resource's ControlPlane label, if it has one.
	// Its Secrets get the same label.
	ControlPlane string
	// Composite is the composite that controls the resource, if any. The first release
	// had Crossplane compose its published Secrets, and the resource takes those over.
	Composite *secrets.Owner
}

// OwnerOf returns the Owner for one of the provider's resources.
func OwnerOf(kind string, resource metav1.Object, wantedName string) Owner {
	return Owner{
		Owner:        secrets.Owner{Kind: kind, Name: resource.GetName(), UID: resource.GetUID()},
		Namespace:    resource.GetNamespace(),
		Generation:   resource.GetGeneration(),
		WantedName:   wantedName,
		ControlPlane: resource.GetLabels()[v1alpha1.LabelControlPlane],
	}
}

// Owns reports whether a Secret is this owner's to change and to delete.
//
// People copy Secrets together with their labels, annotations and even owner
// references. So those are not enough: a Secret is ours only under the name that we
// gave it. Any other is a copy, which holds its token and is otherwise left alone.
func (o Owner) Owns(s *corev1.Secret) bool {
	if o.Composite != nil && o.Composite.Owns(s) {
		return secrets.IsPublished(s)
	}
	if !o.Owner.Owns(s) {
		return false
	}
	if _, isToken := secrets.ReadTokenSecret(s); isToken {
		return true
	}

	controller := metav1.GetControllerOfNoCopy(s)
	controlled := controller != nil && controller.UID == o.UID
	publishedAs, hasAnnotation := s.Annotations[v1alpha1.AnnotationPublishedAs]
	switch {
	case publishedAs == s.Name:
		return true
	case s.Name == o.WantedName:
		// The annotation was edited or removed. Or the first release wrote the Secret,
		// which did not set the annotation.
		return controlled || !hasAnnotation
	}
	// It may be an earlier name that the first release wrote for an OperatorToken.
	marked := s.Annotations[v1alpha1.AnnotationOwner] == o.Marker() && s.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished
	return o.Kind == v1alpha1.OperatorTokenKind && controlled && marked && !hasAnnotation
}

// Owned are the Secrets that one resource is known to own. The value never changes:
// With returns a new one.
type Owned struct {
	Owner Owner

	byName map[string]*corev1.Secret
	// conflict is set if a Secret that cannot be published to has the wanted name.
	conflict bool
}

// ReadCached returns the owner's Secrets that are in the cache.
func ReadCached(ctx context.Context, cache client.Reader, owner Owner) (Owned, error) {
	owned := Owned{Owner: owner}
	for _, o := range []*secrets.Owner{&owner.Owner, owner.Composite} {
		if o == nil {
			continue
		}
		found, err := secretcache.OfOwner(ctx, cache, owner.Namespace, *o)
		if err != nil {
			return Owned{}, err
		}
		for i := range found {
			owned = owned.With(found[i].Name, &found[i])
		}
	}
	return owned, nil
}

// Refresh reads every known Secret, the wanted name and some more names from the
// API server.
func (o Owned) Refresh(ctx context.Context, api client.Reader, more ...string) (Owned, error) {
	names := slices.AppendSeq(slices.Clone(more), maps.Keys(o.byName))
	if o.Owner.WantedName != "" {
		names = append(names, o.Owner.WantedName)
	}
	return o.Read(ctx, api, coder.SortedSet(names))
}

// Read reads some Secrets from the API server. A list would cost the API server a
// scan of the whole namespace, so it gets each by its name.
func (o Owned) Read(ctx context.Context, api client.Reader, names []string) (Owned, error) {
	for _, name := range names {
		secret, err := secrets.Get(ctx, api, types.NamespacedName{Namespace: o.Owner.Namespace, Name: name})
		if err != nil {
			return o, err
		}
		o = o.With(name, secret)
	}
	return o, nil
}

// With returns the Secrets with what is stored under a name. secret is nil if
// nothing is, and may be someone else's.
func (o Owned) With(name string, secret *corev1.Secret) Owned {
	owned := secret != nil && o.Owner.Owns(secret)
	byName := map[string]*corev1.Secret{}
	maps.Copy(byName, o.byName)
	if owned {
		byName[name] = secret
	} else {
		delete(byName, name)
	}
	o.byName = byName
	if name == o.Owner.WantedName {
		// It is also a conflict if one of the resource's own token Secrets has this name.
		o.conflict = secret != nil && (!owned || isTokenSecret(secret))
	}
	return o
}

// Get returns the owned Secret of this name, or nil.
func (o Owned) Get(name string) *corev1.Secret { return o.byName[name] }

// All returns the Secrets in order of name.
func (o Owned) All() []*corev1.Secret {
	byName := func(a, b *corev1.Secret) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(o.byName), byName)
}

// Published returns the published Secrets, the one with the wanted name first.
func (o Owned) Published() []*corev1.Secret {
	published := slices.DeleteFunc(o.All(), func(s *corev1.Secret) bool { return isTokenSecret(s) || hasNothingOfOurs(s) })
	if i := slices.Index(published, o.Get(o.Owner.WantedName)); i > 0 {
		published[0], published[i] = published[i], published[0]
	}
	return published
}

// Shared returns the published Secrets that also have keys of someone else's.
func (o Owned) Shared() []*corev1.Secret {
	return slices.DeleteFunc(o.Published(), func(s *corev1.Secret) bool { return len(othersData(s)) == 0 })
}

// Conflicting returns the name of the Secret that is in the way, if there is one.
// That Secret is not in the cache, so the caller must track it to see it go.
func (o Owned) Conflicting() []types.NamespacedName {
	if !o.conflict {
		return nil
	}
	return []types.NamespacedName{{Namespace: o.Owner.Namespace, Name: o.Owner.WantedName}}
}

// Describe returns the published Secrets as package naming needs them.
func (o Owned) Describe(content Content) naming.Secrets {
	described := naming.Secrets{WantedName: o.Owner.WantedName, Conflict: o.conflict}
	for _, stored := range o.Published() {
		key, _ := secrets.Key(stored)
		asStored := naming.Write{Name: stored.Name, Key: key, ReplacedAt: secrets.Time(stored, v1alpha1.AnnotationReplacedAt)}
		described.Existing = append(described.Existing, naming.Secret{
			Name:        stored.Name,
			Key:         key,
			ReplacedAt:  asStored.ReplacedAt,
			Terminating: meta.WasDeleted(stored),
			UpToDate:    o.IsUpToDate(o.renderPublished(content, asStored)),
		})
	}
	return described
}

// IsUpToDate reports whether writing a rendered Secret would change nothing.
func (o Owned) IsUpToDate(rendered *corev1.Secret) bool {
	stored := o.Get(rendered.Name)
	return stored != nil && equality.Semantic.DeepEqual(stored, merge(stored, rendered))
}

func isTokenSecret(s *corev1.Secret) bool {
	_, ok := secrets.ReadTokenSecret(s)
	return ok
}

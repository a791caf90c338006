package publication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// facts are what a publication's decision rests on.
type facts struct {
	now         time.Time
	publication *v1alpha1.TokenPublication
	secrets     publish.Owned

	// wanted is the OperatorToken in the spec.
	wanted sourceToken
	// followed is the OperatorToken that the Secret has followed so far. It is
	// usually the wanted one, and has no name if there is none.
	followed sourceToken
}

// A sourceToken is an OperatorToken, as far as a publication is concerned.
type sourceToken struct {
	name string
	// resource is nil if there is no such OperatorToken.
	resource *v1alpha1.OperatorToken
	// current is the token to publish, or nil.
	current *secrets.TokenSecret
	// others are the resource's tokens that still have their Secrets.
	others []secrets.TokenSecret
}

// A gatherer reads a publication's facts. It writes nothing.
type gatherer struct {
	cache client.Reader
	// fresh is nil if the cache may answer every read. Otherwise it reads what a
	// write will depend on: the publication, its Secrets, and the current token.
	fresh client.Reader
}

// gather returns the facts. publication is nil in them if it is gone.
func (g gatherer) gather(ctx context.Context, name types.NamespacedName) (facts, error) {
	p := &v1alpha1.TokenPublication{}
	if err := g.reader().Get(ctx, name, p); err != nil {
		return facts{}, client.IgnoreNotFound(fmt.Errorf("cannot get TokenPublication: %w", err))
	}

	f := facts{publication: p}
	var err error
	if f.secrets, err = g.readSecrets(ctx, p); err != nil {
		return facts{}, err
	}
	if f.wanted, err = g.readSource(ctx, f.secrets, string(p.Spec.TokenRef.Name)); err != nil {
		return facts{}, err
	}
	followedName, err := g.followedName(ctx, p, f.secrets)
	if err != nil {
		return facts{}, err
	}
	f.followed = f.wanted
	if followedName != f.wanted.name {
		if f.followed, err = g.readSource(ctx, f.secrets, followedName); err != nil {
			return facts{}, err
		}
	}
	f.now = time.Now().UTC()
	return f, errors.Join(g.addMissingURL(ctx, f, f.wanted), g.addMissingURL(ctx, f, f.followed))
}

func (g gatherer) reader() client.Reader { return cmp.Or(g.fresh, g.cache) }

func (g gatherer) readSecrets(ctx context.Context, p *v1alpha1.TokenPublication) (publish.Owned, error) {
	owner := publish.OwnerOf(v1alpha1.TokenPublicationKind, p, string(p.Spec.SecretName))
	if composite := metav1.GetControllerOfNoCopy(p); composite != nil {
		owner.Composite = &secrets.Owner{Kind: composite.Kind, Name: composite.Name, UID: composite.UID}
	}
	owned, err := publish.ReadCached(ctx, g.cache, owner)
	if err != nil || g.fresh == nil {
		return owned, err
	}
	return owned.Refresh(ctx, g.fresh)
}

// followedName returns the OperatorToken of the token that is published. If the
// Secret is gone or has been edited, it goes by status.
func (g gatherer) followedName(ctx context.Context, p *v1alpha1.TokenPublication, owned publish.Owned) (string, error) {
	for _, published := range owned.Published() {
		key, _ := secrets.Key(published)
		candidates, err := secretcache.WithTokenID(ctx, g.cache, p.Namespace, key.ID())
		if err != nil {
			return "", err
		}
		for i := range candidates {
			if t, ok := secrets.ReadTokenSecret(&candidates[i]); ok && t.Key == key {
				return t.Owner, nil
			}
		}
	}
	return p.Status.TokenName, nil
}

func (g gatherer) readSource(ctx context.Context, own publish.Owned, name string) (sourceToken, error) {
	s := sourceToken{name: name}
	if name == "" {
		return s, nil
	}
	resource := &v1alpha1.OperatorToken{}
	if err := g.reader().Get(ctx, types.NamespacedName{Namespace: own.Owner.Namespace, Name: name}, resource); err != nil {
		return s, client.IgnoreNotFound(fmt.Errorf("cannot get OperatorToken %q: %w", name, err))
	}
	s.resource = resource

	tokenSecrets, err := publish.ReadCached(ctx, g.cache, publish.OwnerOf(v1alpha1.OperatorTokenKind, resource, ""))
	if err == nil && g.fresh != nil {
		tokenSecrets, err = tokenSecrets.Read(ctx, g.fresh, secretsOfLatestTokens(resource, own, tokenSecrets))
	}
	var tokens []secrets.TokenSecret
	for _, secret := range tokenSecrets.All() {
		if t, ok := secrets.ReadTokenSecret(secret); ok {
			tokens = append(tokens, t)
		}
	}
	s.current, s.others = splitCurrent(resource, tokens)
	return s, err
}

// addMissingURL gives a source's token the URL that its config has for the token's Coder deployment, unless the published
// Secret has one to keep. A token's own Secret has none if its OperatorToken has been paused since before an upgrade.
func (g gatherer) addMissingURL(ctx context.Context, f facts, s sourceToken) error {
	hasURL := func(published *corev1.Secret) bool { return len(published.Data[v1alpha1.KeyURL]) > 0 }
	keepsURL := s.name == f.followed.name && slices.ContainsFunc(f.secrets.Published(), hasURL)
	if s.current == nil || s.current.URL != nil || keepsURL {
		return nil
	}
	config, err := providerconfig.Get(ctx, g.cache, s.resource.Namespace, s.resource.Spec.ProviderConfigRef)
	if err != nil && problem.From(err) == nil {
		return err
	}
	if url, isKnown := config.URLOf(s.current.DeploymentID); isKnown && config.Admits(s.resource.Namespace, providerconfig.AskedBy(s.resource)) {
		s.current.URL = &url
	}
	return nil
}

// secretsOfLatestTokens returns the names of the Secrets that the current token may be in. The cache
// may lack even the one that has just been published.
func secretsOfLatestTokens(t *v1alpha1.OperatorToken, own, cached publish.Owned) []string {
	ids := []string{meta.GetExternalName(t), t.Status.AtProvider.ID}
	for _, published := range own.Published() {
		if id := secretcache.TokenID(published); cached.Get(secrets.TokenName(t.Name, id)) == nil {
			ids = append(ids, id)
		}
	}
	var names []string
	for _, id := range coder.SortedSet(ids) {
		if coder.IsTokenID(id) {
			names = append(names, secrets.TokenName(t.Name, id))
		}
	}
	return names
}

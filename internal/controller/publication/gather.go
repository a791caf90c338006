package publication

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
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
	// current is the token in the resource's external name. It is nil if there is
	// none, or if that token's Secret is gone.
	current *secrets.TokenSecret
	// others are the resource's tokens that still have their Secrets.
	others []secrets.TokenSecret
	// url is nil if the resource's config is missing, or does not grant it.
	url *string
	// configuredID is the Coder deployment that the config leads to, if that is known.
	configuredID string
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
	if f.wanted, err = g.readSource(ctx, p.Namespace, string(p.Spec.TokenRef.Name)); err != nil {
		return facts{}, err
	}
	followedName, err := g.followedName(ctx, p, f.secrets)
	if err != nil {
		return facts{}, err
	}
	f.followed = f.wanted
	if followedName != f.wanted.name {
		if f.followed, err = g.readSource(ctx, p.Namespace, followedName); err != nil {
			return facts{}, err
		}
	}
	f.now = time.Now().UTC()
	return f, nil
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

func (g gatherer) readSource(ctx context.Context, namespace, name string) (sourceToken, error) {
	s := sourceToken{name: name}
	if name == "" {
		return s, nil
	}
	resource := &v1alpha1.OperatorToken{}
	if err := g.reader().Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, resource); err != nil {
		return s, client.IgnoreNotFound(fmt.Errorf("cannot get OperatorToken %q: %w", name, err))
	}
	s.resource = resource

	tokenSecrets, err := publish.ReadCached(ctx, g.cache, publish.OwnerOf(v1alpha1.OperatorTokenKind, resource, ""))
	currentID := meta.GetExternalName(resource)
	if err == nil && g.fresh != nil && coder.IsTokenID(currentID) {
		tokenSecrets, err = tokenSecrets.Read(ctx, g.fresh, []string{secrets.TokenName(name, currentID)})
	}
	if err != nil {
		return s, err
	}
	for _, secret := range tokenSecrets.All() {
		t, ok := secrets.ReadTokenSecret(secret)
		switch {
		case !ok:
		case t.Key.ID() == currentID:
			s.current = &t
		default:
			s.others = append(s.others, t)
		}
	}

	config, err := providerconfig.ForToken(ctx, g.cache, resource)
	if problem.From(err) != nil {
		// The OperatorToken reports that, and the publication repeats it.
		return s, nil //nolint:nilerr // A config that cannot be used is a fact.
	}
	if err != nil {
		return s, err
	}
	s.url = new(string(config.Spec.URL))
	s.configuredID = config.Status.DeploymentID
	return s, nil
}

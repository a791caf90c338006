package token

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// readSecrets finds the resource's own Secrets. A fresh look gets them by name,
// since listing costs the API server as much as the namespace has Secrets.
func (p *pass) readSecrets(ctx context.Context, from source) error {
	list, err := kube.ListSecrets(ctx, p.Cache, p.cr.Namespace, kube.ByOperatorToken, p.cr.Name)
	if err != nil {
		return err
	}
	p.own = map[string]*corev1.Secret{}
	for i := range list {
		p.saw(list[i].Name, &list[i])
	}
	if from == cached {
		return nil
	}
	names := slices.AppendSeq(p.tokenSecretNames(p.tokenIDs()), maps.Keys(p.own))
	if p.facts.Spec.SecretName != "" {
		names = append(names, p.facts.Spec.SecretName)
	}
	return p.rereadSecrets(ctx, coder.Set(names))
}

func (p *pass) rereadSecrets(ctx context.Context, names []string) error {
	for _, name := range names {
		s, err := kube.GetSecret(ctx, p.API, p.named(name))
		if err != nil {
			return err
		}
		p.saw(name, s)
	}
	return nil
}

// saw notes what is under a name. s is nil if nothing is.
func (p *pass) saw(name string, s *corev1.Secret) {
	delete(p.own, name)
	if s != nil && p.owner.Owns(s) {
		p.own[name] = s
	}
	if name == p.facts.Spec.SecretName {
		p.facts.SecretConflict = s != nil && (p.own[name] == nil || isToken(s))
	}
}

func isToken(s *corev1.Secret) bool {
	_, ok := secrets.ReadToken(s)
	return ok
}

func (p *pass) tokenSecretNames(ids []string) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = secrets.TokenName(p.cr.Name, id)
	}
	return names
}

func (p *pass) readCopies(ctx context.Context) error {
	for _, id := range p.tokenIDs() {
		list, err := kube.ListSecrets(ctx, p.Cache, p.cr.Namespace, kube.ByTokenID, id)
		if err != nil {
			return err
		}
		for i := range list {
			p.sawCopy(&list[i])
		}
	}
	return nil
}

// confirmCopies reads the copies past the cache, before one that the cache has
// not seen yet could be missed as a hold.
func (p *pass) confirmCopies(ctx context.Context) error {
	ids := p.tokenIDs()
	if p.confirmed || len(ids) == 0 {
		return nil
	}
	labelled, err := labels.NewRequirement(v1alpha1.LabelTokenID, selection.In, ids)
	if err != nil {
		return fmt.Errorf("cannot select Secrets by token ID: %w", err)
	}
	var list corev1.SecretList
	if err := p.API.List(ctx, &list, client.InNamespace(p.cr.Namespace), client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*labelled)}); err != nil {
		return fmt.Errorf("cannot list the Secrets that may hold a token: %w", err)
	}
	p.facts.Copies, p.confirmed = nil, true
	for i := range list.Items {
		p.sawCopy(&list.Items[i])
	}
	p.decide()
	return nil
}

func (p *pass) sawCopy(s *corev1.Secret) {
	if !p.owner.Owns(s) {
		p.facts.Copies = append(p.facts.Copies, plan.Copy{
			Name: s.Name, TokenID: s.Labels[v1alpha1.LabelTokenID], Follows: s.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished,
		})
	}
}

// describe puts the time, and the Secrets as they are now, into the facts.
func (p *pass) describe() {
	f := &p.facts
	skew := f.Configured.Skew
	if n := len(f.Remembered); n > 0 && f.Configured.Check(f.Record.DeploymentID) != nil {
		skew = f.Remembered[n-1].Skew
	}
	f.Now = p.now().Add(skew).UTC()

	f.Tokens, f.Published = nil, nil
	for _, name := range slices.Sorted(maps.Keys(p.own)) {
		s := p.own[name]
		if t, ok := secrets.ReadToken(s); ok {
			f.Tokens = append(f.Tokens, plan.TokenSecret{Token: t, Intact: equality.Semantic.DeepEqual(s, p.tokenSecret(t))})
			continue
		}
		key, _ := secrets.Key(s)
		as := plan.Publication{Name: name, Token: secrets.Token{Key: key, DeploymentID: f.Record.DeploymentID}, ReplacedAt: secrets.Time(s, v1alpha1.AnnotationReplacedAt)}
		f.Published = append(f.Published, plan.PublishedSecret{
			Name: name, Key: key, ReplacedAt: as.ReplacedAt, Terminating: s.DeletionTimestamp != nil,
			Intact: equality.Semantic.DeepEqual(s, p.publishedSecret(as)),
		})
	}
}

// lastDeployment returns the deployment that this very resource last minted in,
// going by its Secrets. It keeps a resource to that if its record is lost.
func (p *pass) lastDeployment() string {
	for _, name := range slices.Sorted(maps.Keys(p.own)) {
		if t, ok := secrets.ReadToken(p.own[name]); ok && metav1.IsControlledBy(p.own[name], p.cr) {
			return t.DeploymentID
		}
	}
	return ""
}

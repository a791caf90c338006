package token

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// tokenSecret returns a token's Secret as it should be.
func (p *pass) tokenSecret(t secrets.Token) *corev1.Secret {
	want := secrets.ForToken(p.owner, t)
	// By this label a ControlPlane's function finds the Secret.
	if name, ok := p.cr.Labels[v1alpha1.LabelControlPlane]; ok {
		want.Labels[v1alpha1.LabelControlPlane] = name
	}
	return p.overlay(want)
}

// publishedSecret returns a published Secret as it should be.
func (p *pass) publishedSecret(as plan.Publication) *corev1.Secret {
	pub := secrets.Publication{Name: as.Name, Token: as.Token, Template: p.cr.Spec.SecretTemplate, ReplacedAt: as.ReplacedAt}
	if p.config != nil {
		pub.URL = string(p.config.URL)
	} else if have := p.own[as.Name]; have != nil {
		pub.URL = string(have.Data[v1alpha1.KeyURL])
	}
	want := secrets.ForPublication(p.owner, pub)

	// The keys are noted so that one taken out of the template can be told from
	// one that someone else added.
	var keys []string
	for k := range pub.Template.Labels {
		keys = append(keys, "label:"+k)
	}
	for k := range pub.Template.Annotations {
		keys = append(keys, "annotation:"+k)
	}
	if slices.Sort(keys); len(keys) > 0 {
		want.Annotations[v1alpha1.AnnotationTemplateKeys] = strings.Join(keys, ",")
	}
	return p.overlay(want)
}

// overlay returns want, with what others have added to the stored Secret's metadata.
func (p *pass) overlay(want *corev1.Secret) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.cr.Namespace, Name: want.Name}}
	if have := p.own[want.Name]; have != nil {
		s.TypeMeta, s.ObjectMeta = have.TypeMeta, *have.ObjectMeta.DeepCopy()
	}
	for key := range strings.SplitSeq(s.Annotations[v1alpha1.AnnotationTemplateKeys], ",") {
		if kind, name, _ := strings.Cut(key, ":"); kind == "label" {
			delete(s.Labels, name)
		} else {
			delete(s.Annotations, name)
		}
	}
	delete(s.Annotations, v1alpha1.AnnotationTemplateKeys)
	delete(s.Annotations, v1alpha1.AnnotationReplacedAt)
	s.Labels, s.Annotations = merged(s.Labels, want.Labels), merged(s.Annotations, want.Annotations)
	s.Type, s.Immutable, s.Data = want.Type, want.Immutable, want.Data

	// The reference does not block its owner's deletion: a held Secret would
	// keep a foreground deletion from ever reaching Delete.
	ref := metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: p.owner.Kind, Name: p.owner.Name, UID: p.owner.UID, Controller: new(true)}
	if i := slices.IndexFunc(s.OwnerReferences, func(r metav1.OwnerReference) bool { return r.Kind == ref.Kind && r.Name == ref.Name }); i >= 0 {
		s.OwnerReferences[i] = ref
	} else {
		s.OwnerReferences = append(s.OwnerReferences, ref)
	}
	return s
}

func merged(base, over map[string]string) map[string]string {
	if base == nil {
		return over
	}
	maps.Copy(base, over)
	return base
}

// put creates a Secret, or updates the very version that was read. So it never
// overwrites one that someone else has put in its place.
func (p *pass) put(ctx context.Context, s *corev1.Secret) error {
	var err error
	if s.ResourceVersion == "" {
		err = p.API.Create(ctx, s)
	} else {
		err = p.API.Update(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("cannot write Secret %q: %w", s.Name, err)
	}
	p.saw(s.Name, s)
	return nil
}

// replace is put for a Secret that may have been edited so that it cannot be updated.
func (p *pass) replace(ctx context.Context, name string, want func() *corev1.Secret) error {
	if have, s := p.own[name], want(); have != nil {
		frozen := have.Immutable != nil && *have.Immutable && (s.Immutable == nil || !maps.EqualFunc(have.Data, s.Data, slices.Equal))
		if frozen || have.Type != s.Type {
			if err := p.remove(ctx, name); err != nil {
				return err
			}
		}
	}
	return p.put(ctx, want())
}

func (p *pass) remove(ctx context.Context, name string) error {
	s := p.own[name]
	if err := kube.DeleteExactly(ctx, p.API, s); err != nil {
		return fmt.Errorf("cannot delete Secret %q: %w", name, err)
	}
	if len(s.Finalizers) > 0 {
		return p.rereadSecrets(ctx, []string{name})
	}
	p.saw(name, nil)
	return nil
}

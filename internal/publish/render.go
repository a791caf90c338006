// Package publish writes the Secrets that carry tokens, for any controller.
//
// A controller renders the Secret that it wants, compares it with the stored one,
// and writes it if they differ. Labels, annotations and finalizers that others
// have put on the stored Secret are kept.
package publish

import (
	"maps"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The entries of the template-keys annotation start with these.
const (
	labelEntry      = "label:"
	annotationEntry = "annotation:"
)

// An Owner is the resource that Secrets are written for.
type Owner struct {
	secrets.Owner

	Namespace string
}

// TokenSecret renders the immutable Secret of one token.
func (o Owner) TokenSecret(t secrets.Token, extraLabels map[string]string) *corev1.Secret {
	s := secrets.ForToken(o.Owner, t)
	maps.Copy(s.Labels, extraLabels)
	o.claim(s)
	return s
}

// PublishedSecret renders the Secret that workloads read.
func (o Owner) PublishedSecret(p secrets.Publication) *corev1.Secret {
	s := secrets.ForPublication(o.Owner, p)
	if keys := templateKeys(p.Template); keys != "" {
		s.Annotations[v1alpha1.AnnotationTemplateKeys] = keys
	}
	o.claim(s)
	return s
}

// claim puts a Secret in the owner's namespace and under its control.
//
// The reference does not set blockOwnerDeletion. In a foreground deletion, a held
// Secret would then keep the owner from ever getting to revoke its tokens.
func (o Owner) claim(s *corev1.Secret) {
	s.Namespace = o.Namespace
	s.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: o.Kind, Name: o.Name, UID: o.UID, Controller: new(true),
	}}
}

// templateKeys lists the labels and annotations that come from the template.
// When a key is later removed from the template, the list tells it from a key
// that someone else added to the Secret.
func templateKeys(template v1alpha1.SecretTemplate) string {
	var entries []string
	for key := range template.Labels {
		entries = append(entries, labelEntry+key)
	}
	for key := range template.Annotations {
		entries = append(entries, annotationEntry+key)
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// UpToDate reports whether writing the rendered Secret would change nothing.
func UpToDate(stored, rendered *corev1.Secret) bool {
	return equality.Semantic.DeepEqual(stored, merge(stored, rendered))
}

// merge returns the rendered Secret, with what others have added to the metadata
// of the stored one. stored is nil if there is none.
func merge(stored, rendered *corev1.Secret) *corev1.Secret {
	s := rendered.DeepCopy()
	if stored == nil {
		return s
	}
	s.TypeMeta = stored.TypeMeta
	s.ObjectMeta = *stored.ObjectMeta.DeepCopy()
	removeOptionalKeys(s)
	meta.AddLabels(s, maps.Clone(rendered.Labels))
	meta.AddAnnotations(s, maps.Clone(rendered.Annotations))
	setOwner(s, rendered.OwnerReferences[0])
	return s
}

// removeOptionalKeys removes the labels and annotations that an earlier write
// added, and that the rendered Secret may no longer have.
func removeOptionalKeys(s *corev1.Secret) {
	for entry := range strings.SplitSeq(s.Annotations[v1alpha1.AnnotationTemplateKeys], ",") {
		if key, ok := strings.CutPrefix(entry, labelEntry); ok {
			delete(s.Labels, key)
		}
		if key, ok := strings.CutPrefix(entry, annotationEntry); ok {
			delete(s.Annotations, key)
		}
	}
	delete(s.Annotations, v1alpha1.AnnotationTemplateKeys)
	delete(s.Annotations, v1alpha1.AnnotationReplacedAt)
}

// setOwner adds the reference. After a restore the Secret may still refer to an
// earlier resource of the same name, and that reference is replaced.
func setOwner(s *corev1.Secret, owner metav1.OwnerReference) {
	sameName := func(r metav1.OwnerReference) bool { return r.Kind == owner.Kind && r.Name == owner.Name }
	if i := slices.IndexFunc(s.OwnerReferences, sameName); i >= 0 {
		s.OwnerReferences[i] = owner
		return
	}
	s.OwnerReferences = append(s.OwnerReferences, owner)
}

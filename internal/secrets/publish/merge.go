package publish

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// The entries of the template-keys annotation start with these.
const (
	labelEntry      = "label:"
	annotationEntry = "annotation:"
)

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

// merge returns the rendered Secret, with what others have added to the metadata
// of the stored one. stored is nil if there is none.
func merge(stored, rendered *corev1.Secret) *corev1.Secret {
	s := rendered.DeepCopy()
	if stored == nil {
		return s
	}
	s.TypeMeta = stored.TypeMeta
	s.ObjectMeta = *stored.ObjectMeta.DeepCopy()
	// Someone may have made the Secret immutable. That is no reason to replace it
	// while it has the right content.
	s.Immutable = cmp.Or(rendered.Immutable, stored.Immutable)
	removeOptionalKeys(s)
	meta.AddLabels(s, maps.Clone(rendered.Labels))
	meta.AddAnnotations(s, maps.Clone(rendered.Annotations))
	setController(s, rendered.OwnerReferences[0])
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

// setController makes the owner the Secret's controller. It replaces the reference
// to an earlier resource of the same name, or to the composite that it takes the
// Secret over from.
func setController(s *corev1.Secret, owner metav1.OwnerReference) {
	replaced := func(r metav1.OwnerReference) bool {
		return ptr.Deref(r.Controller, false) || r.Kind == owner.Kind && r.Name == owner.Name
	}
	if i := slices.IndexFunc(s.OwnerReferences, replaced); i >= 0 {
		s.OwnerReferences[i] = owner
		return
	}
	s.OwnerReferences = append(s.OwnerReferences, owner)
}

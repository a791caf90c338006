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
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The entries of the template-keys annotation start with these.
const (
	labelEntry      = "label:"
	annotationEntry = "annotation:"
	dataEntry       = "data:"
)

// templateKeys lists the labels, annotations and keys that come from the template or from url.
// When one is no longer wanted, the list tells it from one that someone else added to the Secret.
func templateKeys(template v1alpha1.SecretTemplate, data map[string][]byte) string {
	var entries []string
	for key := range template.Labels {
		entries = append(entries, labelEntry+key)
	}
	for key := range template.Annotations {
		entries = append(entries, annotationEntry+key)
	}
	for key := range data {
		if !slices.Contains(keysOfAToken, key) {
			entries = append(entries, dataEntry+key)
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, ",")
}

// isOwnKey reports whether the provider wrote a key of a stored Secret.
func isOwnKey(s *corev1.Secret, key string) bool {
	// The releases that wrote no digest also let no other key stay.
	hasOnlyOurs := secrets.IsPublished(s) && s.Annotations[v1alpha1.AnnotationContent] == ""
	return hasOnlyOurs || slices.Contains(keysOfAToken, key) || slices.Contains(strings.Split(s.Annotations[v1alpha1.AnnotationTemplateKeys], ","), dataEntry+key)
}

func ownData(s *corev1.Secret) map[string][]byte {
	data := maps.Clone(s.Data)
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return !isOwnKey(s, key) })
	return data
}

// othersData returns the keys that somebody else has put in a published Secret.
func othersData(s *corev1.Secret) map[string][]byte {
	data := maps.Clone(s.Data)
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return isOwnKey(s, key) })
	return data
}

// merge returns the rendered Secret, with what others have added to the stored one. stored is nil
// if there is none.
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
	others := othersData(stored)
	maps.DeleteFunc(others, func(key string, _ []byte) bool { return rendered.Data[key] != nil })
	removeOptionalKeys(s)
	meta.AddLabels(s, maps.Clone(rendered.Labels))
	meta.AddAnnotations(s, maps.Clone(rendered.Annotations))
	setController(s, rendered.OwnerReferences[0])
	if len(others) > 0 {
		maps.Copy(s.Data, others)
		s.Type = stored.Type
		// The garbage collector would delete their keys with the owner, which withdraws its own instead.
		removeController(s)
	}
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
	meta.RemoveAnnotations(s, v1alpha1.AnnotationTemplateKeys, v1alpha1.AnnotationReplacedAt, v1alpha1.AnnotationRevised)
}

// withdrawn returns a published Secret with only what others have put in it. The owner's
// annotation stays, so that the owner can publish there again.
func withdrawn(stored *corev1.Secret) *corev1.Secret {
	s := stored.DeepCopy()
	s.Data = othersData(stored)
	removeOptionalKeys(s)
	meta.RemoveLabels(s, v1alpha1.LabelRole, v1alpha1.LabelTokenID, v1alpha1.LabelControlPlane)
	meta.RemoveAnnotations(s, v1alpha1.AnnotationPublishedAs, v1alpha1.AnnotationContent)
	removeController(s)
	return s
}

// hasNothingOfOurs reports whether a Secret is only marked for its owner to publish in.
func hasNothingOfOurs(s *corev1.Secret) bool {
	return len(ownData(s)) == 0 && s.Labels[v1alpha1.LabelRole] == "" && metav1.GetControllerOfNoCopy(s) == nil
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

func removeController(s *corev1.Secret) {
	s.OwnerReferences = slices.DeleteFunc(s.OwnerReferences, func(r metav1.OwnerReference) bool { return ptr.Deref(r.Controller, false) })
}

package recordstore

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

const (
	namePrefix = "coder-revocation-"
	dataKey    = "record.json"
)

// SecretName returns the name of the Secret with the record of the resource with this UID.
func SecretName(uid string) string { return namePrefix + uid }

// UIDOf is the inverse of SecretName.
func UIDOf(secretName string) string { return strings.TrimPrefix(secretName, namePrefix) }

func isRecord(s client.Object) bool { return s.GetLabels()[v1alpha1.LabelRole] == v1alpha1.RoleRecord }

// KindOf returns the kind of the resource that a record is for.
func KindOf(r record.Resource) string {
	if r.IsExchange() {
		return v1alpha1.TokenExchangeKind
	}
	return v1alpha1.OperatorTokenKind
}

// ToSecret returns a record as it is stored.
func ToSecret(namespace string, r record.Record) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   namespace,
			Name:        SecretName(r.UID),
			Labels:      map[string]string{v1alpha1.LabelRole: v1alpha1.RoleRecord},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: KindOf(r.Resource) + "/" + r.Namespace + "/" + r.Name},
		},
		Data: map[string][]byte{dataKey: record.Encode(r)},
	}
}

// FromSecret returns the record in a Secret. Any error is a problem.
func FromSecret(s *corev1.Secret) (record.Record, error) {
	r, err := record.Decode(s.Data[dataKey])
	if err == nil && s.Name != SecretName(r.UID) {
		err = record.ErrDamaged
	}
	if err != nil {
		return record.Record{}, problem.New(problem.RecordUnreadable, "the revocation record %s/%s %v", s.Namespace, s.Name, err)
	}
	return r, nil
}

// ResourceOf returns the name of the resource that a record or a permit is for, if it is of some
// kind. It goes by an annotation, so it works for a record that cannot be read.
func ResourceOf(s client.Object, kind string) (types.NamespacedName, bool) {
	parts := strings.Split(s.GetAnnotations()[v1alpha1.AnnotationOwner], "/")
	if len(parts) != 3 || parts[0] != kind {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[1], Name: parts[2]}, true
}

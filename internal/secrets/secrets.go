// Package secrets knows the form of the Secrets that carry tokens. The provider
// and the function both read and write them through it.
package secrets

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/names"
)

// An Owner is the resource that a Secret is written for.
type Owner struct {
	Kind, Name string
	UID        types.UID
}

// Marker is the value of the owner annotation. It has no UID, so a resource
// that is restored or created again knows its Secrets.
func (o Owner) Marker() string { return o.Kind + "/" + o.Name }

// Owns reports whether an object is this owner's to change.
func (o Owner) Owns(object metav1.Object) bool {
	marked := object.GetAnnotations()[v1alpha1.AnnotationOwner] == o.Marker()
	c := metav1.GetControllerOfNoCopy(object)
	if c == nil {
		return marked
	}
	return c.UID == o.UID || marked && c.Kind == o.Kind && c.Name == o.Name
}

// TokenName is the name of the Secret of one token of an OperatorToken.
func TokenName(operatorToken, id string) string {
	return names.Fit(operatorToken, names.MaxObject-len(id)-1) + "-" + strings.ToLower(id)
}

// A Token is what the Secret of one token says.
type Token struct {
	Key coder.Key
	// Owner is the name of its OperatorToken.
	Owner        string
	DeploymentID string
	IssuedAt     time.Time
	// Holds are the names of its holders.
	Holds       []string
	Terminating bool
}

// ReadToken reads the Secret of one token, and reports whether s is such a Secret.
// Labels can be edited, so it goes by the name, the immutable data and the owner.
func ReadToken(s *corev1.Secret) (Token, bool) {
	owner := OperatorTokenOf(s)
	key, ok := Key(s)
	if !ok || owner == "" || s.Name != TokenName(owner, key.ID()) {
		return Token{}, false
	}
	return Token{
		Key: key, Owner: owner, DeploymentID: string(s.Data[v1alpha1.KeyDeploymentID]),
		IssuedAt: Time(s, v1alpha1.AnnotationIssuedAt), Holds: Holders(s), Terminating: s.DeletionTimestamp != nil,
	}, true
}

// OperatorTokenOf returns the name of the OperatorToken that a Secret says it
// belongs to, or "".
func OperatorTokenOf(s metav1.Object) string {
	if c := metav1.GetControllerOfNoCopy(s); c != nil && c.Kind == v1alpha1.OperatorTokenKind {
		return c.Name
	}
	if name, ok := strings.CutPrefix(s.GetAnnotations()[v1alpha1.AnnotationOwner], v1alpha1.OperatorTokenKind+"/"); ok {
		return name
	}
	return ""
}

// Holders returns the names of those who hold a token's Secret.
func Holders(s metav1.Object) []string {
	var holders []string
	for _, f := range s.GetFinalizers() {
		if holder, ok := strings.CutPrefix(f, v1alpha1.HoldPrefix); ok {
			holders = append(holders, holder)
		}
	}
	return holders
}

// Key returns the token in a Secret, if it has one.
func Key(s *corev1.Secret) (coder.Key, bool) { return coder.ParseKey(s.Data[v1alpha1.KeyToken]) }

// Time reads a time from an annotation. One that is missing or unreadable is zero.
func Time(s *corev1.Secret, annotation string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, s.Annotations[annotation])
	return t.UTC()
}

// ForToken returns the Secret of one token, without a namespace or an owner reference.
func ForToken(owner Owner, t Token) *corev1.Secret {
	s := newSecret(owner, TokenName(owner.Name, t.Key.ID()), v1alpha1.RoleToken, t)
	s.Immutable = new(true)
	s.Annotations[v1alpha1.AnnotationIssuedAt] = t.IssuedAt.UTC().Format(time.RFC3339Nano)
	return s
}

// A Publication is a token under a name that workloads know.
type Publication struct {
	Name     string
	Token    Token
	URL      string
	Template v1alpha1.SecretTemplate
	// ReplacedAt is set once the spec asks for another name, and that name is published.
	ReplacedAt time.Time
}

// ForPublication returns a published Secret, without a namespace or an owner reference.
func ForPublication(owner Owner, p Publication) *corev1.Secret {
	s := newSecret(owner, p.Name, v1alpha1.RolePublished, p.Token)
	s.Data[v1alpha1.KeyCoderSessionToken] = p.Token.Key.Reveal()
	if p.URL != "" {
		s.Data[v1alpha1.KeyURL] = []byte(p.URL)
		s.Data[v1alpha1.KeyCoderURL] = []byte(p.URL)
	}
	if !p.ReplacedAt.IsZero() {
		s.Annotations[v1alpha1.AnnotationReplacedAt] = p.ReplacedAt.UTC().Format(time.RFC3339Nano)
	}
	addMissing(s.Labels, p.Template.Labels)
	addMissing(s.Annotations, p.Template.Annotations)
	return s
}

func newSecret(owner Owner, name, role string, t Token) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{v1alpha1.LabelRole: role, v1alpha1.LabelTokenID: t.Key.ID()},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: owner.Marker()},
		},
		Type: corev1.SecretTypeOpaque,
		Data: map[string][]byte{
			v1alpha1.KeyToken:        t.Key.Reveal(),
			v1alpha1.KeyTokenID:      []byte(t.Key.ID()),
			v1alpha1.KeyDeploymentID: []byte(t.DeploymentID),
		},
	}
}

func addMissing[V ~string](to map[string]string, from map[string]V) {
	for k, v := range from {
		if _, taken := to[k]; !taken {
			to[k] = string(v)
		}
	}
}

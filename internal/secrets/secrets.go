// Package secrets reads the Secrets that carry tokens. Package publish writes them.
package secrets

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// An Owner is the resource that a Secret is written for.
type Owner struct {
	Kind, Name string
	UID        types.UID
}

// Marker is the value of the owner annotation. It has no UID, so a resource
// that is restored or created again knows its Secrets.
func (o Owner) Marker() string { return o.Kind + "/" + o.Name }

// Owns reports whether an object's annotation and owner reference name this owner.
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
	return FitName(operatorToken, MaxNameLength-len(id)-1) + "-" + strings.ToLower(id)
}

// A TokenSecret is what the Secret of one token says.
type TokenSecret struct {
	Key coder.Key
	// Owner is the name of its OperatorToken.
	Owner        string
	DeploymentID string
	IssuedAt     time.Time
	// URL is the one that is published with the token. It is nil if the Secret does not say.
	URL *string
	// Holds are the names of its holders.
	Holds       []string
	Terminating bool
}

// ReadTokenSecret reads the Secret of one token, and reports whether s is such a Secret.
// Labels can be edited, so it goes by the name, the immutable data and the owner.
func ReadTokenSecret(s *corev1.Secret) (TokenSecret, bool) {
	owner := OperatorTokenOf(s)
	key, ok := Key(s)
	if !ok || owner == "" || s.Name != TokenName(owner, key.ID()) {
		return TokenSecret{}, false
	}
	t := TokenSecret{
		Key: key, Owner: owner, DeploymentID: string(s.Data[v1alpha1.KeyDeploymentID]),
		IssuedAt: Time(s, v1alpha1.AnnotationIssuedAt), Holds: Holders(s), Terminating: s.DeletionTimestamp != nil,
	}
	if url, says := s.Annotations[v1alpha1.AnnotationURL]; says {
		t.URL = &url
	}
	return t, true
}

// OperatorTokenOf returns the name of the OperatorToken that a Secret says it
// belongs to, or "".
func OperatorTokenOf(s metav1.Object) string { return OwnerName(s, v1alpha1.OperatorTokenKind) }

// OwnerName returns the name of the resource of some kind that a Secret says it
// belongs to, or "".
func OwnerName(s metav1.Object, kind string) string {
	if c := metav1.GetControllerOfNoCopy(s); c != nil && c.Kind == kind {
		return c.Name
	}
	if name, ok := strings.CutPrefix(s.GetAnnotations()[v1alpha1.AnnotationOwner], kind+"/"); ok {
		return name
	}
	return ""
}

// AnnotationComposedKey is where Crossplane notes the key under which it composed a resource.
const AnnotationComposedKey = "crossplane.io/composition-resource-name"

// ComposedKeyPrefix starts the key under which the first release had Crossplane
// compose a ControlPlane's Secret. The Secret's name follows.
const ComposedKeyPrefix = "coder-published-secret-"

// IsPublished reports whether some resource publishes a token in this very Secret.
// That is false for a copy, although a copy may have the same labels and annotations.
func IsPublished(s metav1.Object) bool {
	annotations := s.GetAnnotations()
	return annotations[v1alpha1.AnnotationPublishedAs] == s.GetName() ||
		annotations[AnnotationComposedKey] == ComposedKeyPrefix+s.GetName()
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

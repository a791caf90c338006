// Package publish is the one place that renders and writes the Secrets that carry
// tokens, for OperatorTokens and TokenPublications alike.
//
//   - owned.go: which Secrets are a resource's own
//   - render.go, template.go: what is in them
//   - merge.go, writer.go: how they are written, keeping what others have added
//   - package naming: which of them to write and delete
package publish

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// Content is what a published Secret has besides the token.
type Content struct {
	DeploymentID string
	// URL is nil if it is not known. The Secrets then keep the URL that they have for the same Coder deployment.
	URL      *string
	Template v1alpha1.SecretTemplate
}

// RenderToken returns the immutable Secret of one token.
//
// It gets the template's labels, which a policy may require on every Secret. It does not
// get the annotations, which often ask some tool to copy the Secret or to act on it.
func (o Owner) RenderToken(t secrets.TokenSecret, template v1alpha1.SecretTemplate) *corev1.Secret {
	s := o.newSecret(secrets.TokenName(o.Name, t.Key.ID()), v1alpha1.RoleToken, t.Key, t.DeploymentID)
	s.Immutable = new(true)
	s.Annotations[v1alpha1.AnnotationIssuedAt] = t.IssuedAt.UTC().Format(time.RFC3339Nano)
	if t.URL != nil {
		s.Annotations[v1alpha1.AnnotationURL] = *t.URL
	}
	addMetadata(s, v1alpha1.SecretTemplate{Labels: template.Labels})
	return s
}

// renderPublished returns a Secret that workloads read.
func (o Owned) renderPublished(content Content, w naming.Write) *corev1.Secret {
	s := o.Owner.newSecret(w.Name, v1alpha1.RolePublished, w.Key, content.DeploymentID)
	s.Annotations[v1alpha1.AnnotationPublishedAs] = w.Name
	if !w.ReplacedAt.IsZero() {
		s.Annotations[v1alpha1.AnnotationReplacedAt] = w.ReplacedAt.UTC().Format(time.RFC3339Nano)
	}

	values := o.values(content, w.Key)
	s.Data[v1alpha1.KeyCoderSessionToken] = w.Key.Reveal()
	if values.url != "" {
		s.Data[v1alpha1.KeyURL] = []byte(values.url)
		s.Data[v1alpha1.KeyCoderURL] = []byte(values.url)
	}
	data, _ := renderData(content.Template.Data, values) // CheckTemplate reports the problem.
	maps.Copy(s.Data, data)
	keepValuesOfBadTemplates(s, o.Get(w.Name), content.Template.Data)
	addMetadata(s, content.Template)
	markContent(s, o.Get(w.Name))
	return s
}

// markContent tells TokenConsumers when the keys have changed under the same token. It compares with
// what the provider last wrote, so that the repair of someone's edit restarts nothing. stored may be nil.
func markContent(rendered, stored *corev1.Secret) {
	content := digestOf(rendered.Data)
	rendered.Annotations[v1alpha1.AnnotationContent] = content
	if stored == nil || stored.Labels[v1alpha1.LabelTokenID] != rendered.Labels[v1alpha1.LabelTokenID] {
		return
	}
	// Without the annotation, the keys themselves are the best evidence. One that is neither standard
	// nor rendered may be somebody else's, and says nothing.
	evidence := ownData(stored)
	maps.DeleteFunc(evidence, func(key string, _ []byte) bool {
		_, isRendered := rendered.Data[key]
		return !isRendered && !slices.Contains(standardKeys, key)
	})
	before := cmp.Or(stored.Annotations[v1alpha1.AnnotationContent], digestOf(evidence))
	if before != content || stored.Annotations[v1alpha1.AnnotationRevised] == "true" {
		rendered.Annotations[v1alpha1.AnnotationRevised] = "true"
	}
}

// digestOf covers the token too, so it cannot be used to guess the other values.
func digestOf(data map[string][]byte) string {
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(data)) {
		_, _ = fmt.Fprintf(hash, "%s=%q;", key, data[key]) // A hash accepts every write.
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// keepValuesOfBadTemplates keeps a typo in a template from taking a working key away
// from its readers. The last value is kept only for as long as the token is the same.
func keepValuesOfBadTemplates(rendered, stored *corev1.Secret, templates map[string]v1alpha1.DataTemplate) {
	if stored == nil || !bytes.Equal(stored.Data[v1alpha1.KeyToken], rendered.Data[v1alpha1.KeyToken]) {
		return
	}
	for key := range templates {
		_, wasRendered := rendered.Data[key]
		if last, ok := stored.Data[key]; ok && !wasRendered && !slices.Contains(standardKeys, key) {
			rendered.Data[key] = last
		}
	}
}

// CheckTemplate returns a problem if some key of the template's data cannot be rendered.
func (o Owned) CheckTemplate(content Content) *problem.Problem {
	_, p := renderData(content.Template.Data, o.values(content, coder.Key{}))
	return p
}

func (o Owned) values(content Content, key coder.Key) values {
	v := values{key: key, deploymentID: content.DeploymentID}
	if content.URL != nil {
		v.url = *content.URL
	} else if published := o.Published(); len(published) > 0 && string(published[0].Data[v1alpha1.KeyDeploymentID]) == content.DeploymentID {
		v.url = string(ownData(published[0])[v1alpha1.KeyURL])
	}
	return v
}

func (o Owner) newSecret(name, role string, key coder.Key, deploymentID string) *corev1.Secret {
	s := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   o.Namespace,
			Name:        name,
			Labels:      map[string]string{v1alpha1.LabelRole: role, v1alpha1.LabelTokenID: key.ID()},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: o.Marker()},
			// The reference does not set blockOwnerDeletion. In a foreground deletion, a
			// held Secret would then keep an OperatorToken from ever revoking its tokens.
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1alpha1.GroupVersion.String(), Kind: o.Kind, Name: o.Name, UID: o.UID, Controller: new(true),
			}},
		},
		Type: corev1.SecretTypeOpaque,
		Data: map[string][]byte{
			v1alpha1.KeyToken:        key.Reveal(),
			v1alpha1.KeyTokenID:      []byte(key.ID()),
			v1alpha1.KeyDeploymentID: []byte(deploymentID),
		},
	}
	if o.ControlPlane != "" {
		s.Labels[v1alpha1.LabelControlPlane] = o.ControlPlane
	}
	return s
}

func addMetadata(s *corev1.Secret, template v1alpha1.SecretTemplate) {
	addMissing(s.Labels, template.Labels)
	addMissing(s.Annotations, template.Annotations)
	if keys := templateKeys(template, s.Data); keys != "" {
		s.Annotations[v1alpha1.AnnotationTemplateKeys] = keys
	}
}

func addMissing[V ~string](to map[string]string, from map[string]V) {
	for key, value := range from {
		if _, taken := to[key]; !taken {
			to[key] = string(value)
		}
	}
}

package function

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The keys of composed resources. Crossplane ties a name to its key, so a key has all
// that the name is made of. Other steps' keys are left alone.
const (
	configKey         = "coder-provider-config"
	publicationKey    = "coder-token-publication"
	tokenKeyPrefix    = "coder-operator-token-" // The Coder deployment's ID follows.
	consumerKeyPrefix = "coder-token-consumer-" // The workload's kind, a dash and its name follow.
)

// consumerKey gives a podSelector the kind "pods". If it has no name, the selector makes one.
func consumerKey(workload v1alpha1.WorkloadReference) string {
	kind, name := strings.ToLower(workload.Kind), string(workload.Name)
	if workload.PodSelector != nil {
		kind = "pods"
		name = cmp.Or(name, secrets.SuffixedName(kind, secrets.MaxLabelLength, metav1.FormatLabelSelector(workload.PodSelector)))
	}
	return consumerKeyPrefix + kind + "-" + name
}

// keyOf returns the key that a stored resource claims. An OperatorToken must never be
// overlooked, so its key comes from a field that cannot be edited.
func keyOf(o *unstructured.Unstructured) string {
	if id, found, _ := unstructured.NestedString(o.Object, "spec", "forProvider", "deploymentID"); found {
		return tokenKeyPrefix + id
	}
	return o.GetAnnotations()[secrets.AnnotationComposedKey]
}

// nameOf returns the name of the resource with a key, or "" if the key is not the function's.
// No name is generated, so a composite that is created again takes its resources back.
func (in *input) nameOf(key string) string {
	switch {
	case key == configKey:
		return in.xr.Name
	case key == publicationKey:
		return secrets.SuffixedName(in.xr.Name, secrets.MaxLabelLength, in.owner.Marker(), "publication")
	case strings.HasPrefix(key, tokenKeyPrefix):
		return secrets.SuffixedName(in.xr.Name, secrets.MaxLabelLength, in.owner.Marker(), strings.TrimPrefix(key, tokenKeyPrefix))
	case strings.HasPrefix(key, consumerKeyPrefix):
		kind, name, _ := strings.Cut(strings.TrimPrefix(key, consumerKeyPrefix), "-")
		return secrets.SuffixedName(in.xr.Name+"-"+name, secrets.MaxNameLength, in.owner.Marker(), kind, name)
	case isComposedSecret(key):
		return strings.TrimPrefix(key, secrets.ComposedKeyPrefix)
	}
	return ""
}

// configRef names the config that the tokens use.
func (in *input) configRef() v1alpha1.ConfigReference {
	return ptr.Deref(in.xr.Spec.ProviderConfigRef, in.ownConfigRef())
}

func (in *input) ownConfigRef() v1alpha1.ConfigReference {
	return v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: v1alpha1.ObjectName(in.nameOf(configKey))}
}

// secretName returns the name that the spec gives the published Secret.
func (in *input) secretName() string {
	return cmp.Or(string(in.xr.Spec.OperatorAccess.GeneratedTokenSecretName), secrets.FitName(in.xr.Name+"-operator-token", secrets.MaxNameLength))
}

// label is on every resource of the composite.
func (in *input) label() map[string]string {
	return map[string]string{v1alpha1.LabelControlPlane: secrets.FitName(in.xr.Name, secrets.MaxLabelLength)}
}

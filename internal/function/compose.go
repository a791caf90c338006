package function

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/names"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// The keys of composed resources. Crossplane ties a name to its key, so what
// can be renamed has the name in its key. Other steps' keys are left alone.
const (
	keyPrefix         = "coder-"
	configKey         = keyPrefix + "provider-config"
	tokenKeyPrefix    = keyPrefix + "operator-token-"
	publicationKey    = keyPrefix + "token-publication"
	consumerKeyPrefix = keyPrefix + "token-consumer-"
)

// output is what should exist, and how things stand.
type output struct {
	// resources are by their keys. Crossplane deletes whatever is left out, so a
	// resource that is to stay as it is must be here too, as it is stored.
	resources map[string]metav1.Object

	report
}

func compose(m *move) output {
	out := output{resources: map[string]metav1.Object{}, report: m.report()}
	if m.xr.Spec.ProviderConfigRef == nil && (m.ownConfig == nil || m.made[configKey] != nil) {
		out.resources[configKey] = m.providerConfig()
	}
	for _, db := range m.databases {
		if db.state != controlplane.DatabaseRevoking {
			out.resources[tokenKeyPrefix+db.id] = m.operatorToken(db)
		}
	}
	if m.tokenRef != "" && (m.publication == nil || m.made[publicationKey] != nil) {
		out.resources[publicationKey] = m.tokenPublication()
	}
	if !m.xr.Spec.OperatorAccess.Disabled {
		for _, workload := range m.xr.Spec.OperatorAccess.Consumers {
			out.resources[idOf(workload).key()] = m.tokenConsumer(workload)
		}
	}

	for key, o := range m.made {
		switch {
		case out.resources[key] != nil:
		case m.awaitsTakeover(key), key == configKey && m.configRef() == m.ownConfigRef():
			out.resources[key] = o
		case m.referenced[key] == nil || metav1.GetControllerOfNoCopy(o) == nil:
			// Crossplane deletes only what it controls and has a reference to. Desiring
			// the resource once more restores both, and the next pass leaves it out.
			out.resources[key] = o
			out.hasNextStep = true
			// An OperatorToken that is already gone, and that only Crossplane's cache
			// still has, is created again. It must not mint then.
			if token, ok := o.(*v1alpha1.OperatorToken); ok {
				meta.AddAnnotations(token, map[string]string{v1alpha1.AnnotationRetire: "true"})
			}
		}
	}
	return out
}

// keepObserved desires what exists, when the function cannot decide.
func keepObserved(in *input, why *problem.Problem) output {
	// Nothing has been seen that could bear out the rest of the status.
	status := controlplane.ControlPlaneStatus{Databases: in.xr.Status.Databases, RevokedThrough: in.xr.Status.RevokedThrough}
	out := output{resources: map[string]metav1.Object{}, report: report{status: status, notReady: why}}
	for key, r := range in.referenced {
		o := &unstructured.Unstructured{Object: r.GetResource().AsMap()}
		if strings.HasPrefix(key, keyPrefix) && in.owner.Owns(o) {
			out.resources[key] = o
		}
	}
	return out
}

func (in *input) label() map[string]string {
	return map[string]string{v1alpha1.LabelControlPlane: names.Fit(in.xr.Name, names.MaxLabel)}
}

// Every name is explicit, so that a composite created again takes its resources back.
func (in *input) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: in.label(), Annotations: map[string]string{v1alpha1.AnnotationOwner: in.owner.Marker()}}
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

// configRef names the config that the tokens use.
func (in *input) configRef() v1alpha1.ConfigReference {
	return ptr.Deref(in.xr.Spec.ProviderConfigRef, in.ownConfigRef())
}

func (in *input) ownConfigRef() v1alpha1.ConfigReference {
	return v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: v1alpha1.ObjectName(in.xr.Name)}
}

func (in *input) providerConfig() *v1alpha1.ProviderConfig {
	return &v1alpha1.ProviderConfig{
		TypeMeta: typeMeta(v1alpha1.ProviderConfigKind), ObjectMeta: in.meta(in.xr.Name),
		Spec: v1alpha1.ProviderConfigSpec{
			Database:          in.xr.Spec.Database,
			ConfigOptions:     v1alpha1.ConfigOptions{ServerURLs: in.xr.Spec.ServerURLs},
			VerifyCASecretRef: in.xr.Spec.VerifyCASecretRef,
		},
	}
}

func (in *input) tokenName(deploymentID string) string {
	return names.Suffixed(in.xr.Name, names.MaxLabel, in.owner.Marker(), deploymentID)
}

func (m *move) operatorToken(db *database) *v1alpha1.OperatorToken {
	access := m.xr.Spec.OperatorAccess
	t := &v1alpha1.OperatorToken{
		TypeMeta: typeMeta(v1alpha1.OperatorTokenKind), ObjectMeta: m.meta(m.tokenName(db.id)),
		Spec: v1alpha1.OperatorTokenSpec{
			ProviderConfigRef:          m.configRef(),
			WriteConnectionSecretToRef: m.secretRefBeforeTakeover(db),
			SecretTemplate:             v1alpha1.SecretTemplate{Labels: access.SecretTemplate.Labels},
			ManagementPolicies:         access.ManagementPolicies,
			ForProvider:                v1alpha1.OperatorTokenParameters{DeploymentID: db.id, TokenSettings: access.Token},
		},
	}
	// The annotation is always applied. One that is merely left out would stay on
	// a restored resource, where Crossplane does not own it.
	t.Annotations[v1alpha1.AnnotationRetire] = strconv.FormatBool(db.state == controlplane.DatabaseRetiring)
	return t
}

func (in *input) secretName() string {
	return cmp.Or(string(in.xr.Spec.OperatorAccess.GeneratedTokenSecretName), names.Fit(in.xr.Name+"-operator-token", names.MaxObject))
}

func (in *input) publicationName() string {
	return names.Suffixed(in.xr.Name, names.MaxLabel, in.owner.Marker(), "publication")
}

func (m *move) tokenPublication() *v1alpha1.TokenPublication {
	return &v1alpha1.TokenPublication{
		TypeMeta: typeMeta(v1alpha1.TokenPublicationKind), ObjectMeta: m.meta(m.publicationName()),
		Spec: v1alpha1.TokenPublicationSpec{
			TokenRef:       v1alpha1.TokenReference{Name: v1alpha1.ObjectName(m.tokenRef)},
			SecretName:     v1alpha1.ObjectName(m.secretName()),
			SecretTemplate: m.xr.Spec.OperatorAccess.SecretTemplate,
		},
	}
}

package function

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/names"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// The keys of composed resources. Crossplane ties a name to its key, so what
// can be renamed has the name in its key. Other steps' keys are left alone.
const (
	keyPrefix         = "coder-"
	configKey         = keyPrefix + "provider-config"
	tokenKeyPrefix    = keyPrefix + "operator-token-"
	secretKeyPrefix   = keyPrefix + "published-secret-"
	consumerKeyPrefix = keyPrefix + "token-consumer-"
)

// output is what should exist, and how things stand.
type output struct {
	resources map[string]metav1.Object
	status    controlplane.ControlPlaneStatus
	// notReady is the reason for operatorAccessReady being false.
	notReady *problem.Problem
	// settled is set if the composite is as its spec asks, which may be disabled.
	settled bool
	wake    time.Time
}

func compose(in *input) output {
	m := surveyMove(in)
	out := output{resources: map[string]metav1.Object{}}
	if in.config == nil || in.composable(in.config) {
		out.resources[configKey] = in.providerConfig()
	}
	if !in.xr.Spec.OperatorAccess.Disabled {
		m.decide()
		for _, db := range m.databases {
			if db.state != controlplane.DatabaseRevoking {
				out.resources[tokenKeyPrefix+db.id] = in.operatorToken(db)
			}
		}
		m.composeSecrets(&out)
		m.composeConsumers(&out)
	}
	m.report(&out)
	return out
}

func (in *input) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: in.label(), Annotations: map[string]string{v1alpha1.AnnotationOwner: in.owner.Marker()}}
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func (in *input) providerConfig() *v1alpha1.ProviderConfig {
	return &v1alpha1.ProviderConfig{
		TypeMeta: typeMeta(v1alpha1.ProviderConfigKind), ObjectMeta: in.meta(in.xr.Name),
		Spec: v1alpha1.ProviderConfigSpec{Database: in.xr.Spec.Database, ConfigOptions: v1alpha1.ConfigOptions{ServerURLs: in.xr.Spec.ServerURLs}},
	}
}

// Every name is explicit, so that a composite created again takes its resources back.
func (in *input) tokenName(deploymentID string) string {
	return names.Suffixed(in.xr.Name, names.MaxLabel, in.owner.Marker(), deploymentID)
}

func (in *input) operatorToken(db *database) *v1alpha1.OperatorToken {
	access, name := in.xr.Spec.OperatorAccess, in.tokenName(db.id)
	t := &v1alpha1.OperatorToken{
		TypeMeta: typeMeta(v1alpha1.OperatorTokenKind), ObjectMeta: in.meta(name),
		Spec: v1alpha1.OperatorTokenSpec{
			ProviderConfigRef:          v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: v1alpha1.ObjectName(in.xr.Name)},
			WriteConnectionSecretToRef: &v1alpha1.SecretReference{Name: v1alpha1.ObjectName(name)},
			ManagementPolicies:         access.ManagementPolicies,
			ForProvider:                v1alpha1.OperatorTokenParameters{DeploymentID: db.id, TokenSettings: access.Token},
		},
	}
	// The annotation is always applied. One that is merely left out would stay on
	// a restored resource, where Crossplane does not own it.
	t.Annotations[v1alpha1.AnnotationRetire] = strconv.FormatBool(db.state == controlplane.DatabaseRetiring)
	return t
}

// composeSecrets puts the token under the wanted name, and under each earlier
// name until that has been out of the status for the overlap.
func (m *move) composeSecrets(out *output) {
	token, ok := m.tokenToPublish()
	if !ok {
		return
	}
	publish := func(name string, replacedAt time.Time) {
		s := secrets.ForPublication(m.owner, secrets.Publication{
			Name: name, Token: token, URL: string(m.xr.Spec.URL), Template: m.xr.Spec.OperatorAccess.SecretTemplate, ReplacedAt: replacedAt,
		})
		s.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
		maps.Copy(s.Labels, m.label())
		out.resources[secretKeyPrefix+name] = s
	}
	if m.atSecretName == nil || slices.Contains(m.published, m.atSecretName) {
		publish(m.secretName, time.Time{})
	}
	for _, s := range m.published {
		if s.Name == m.secretName || s.DeletionTimestamp != nil {
			continue
		}
		var replacedAt time.Time
		if m.named != nil && m.named == m.atSecretName {
			replacedAt = cmp.Or(secrets.Time(s, v1alpha1.AnnotationReplacedAt), m.now)
			end := replacedAt.Add(m.overlap)
			if !end.After(m.now) && !m.inStatus(s) {
				continue
			}
			if out.wake.IsZero() || end.Before(out.wake) {
				out.wake = end
			}
		}
		publish(s.Name, replacedAt)
	}
}

func (in *input) inStatus(s *corev1.Secret) bool {
	ref := in.xr.Status.OperatorTokenSecretRef
	return ref != nil && ref.Name == s.Name
}

func (m *move) composeConsumers(out *output) {
	secretName := m.secretName
	if m.named != nil {
		secretName = m.named.Name
	}
	for _, workload := range m.xr.Spec.OperatorAccess.Consumers {
		kind := strings.ToLower(workload.Kind)
		name := names.Suffixed(m.xr.Name+"-"+string(workload.Name), names.MaxObject, m.owner.Marker(), kind, string(workload.Name))
		out.resources[consumerKeyPrefix+kind+"-"+string(workload.Name)] = &v1alpha1.TokenConsumer{
			TypeMeta: typeMeta(v1alpha1.TokenConsumerKind), ObjectMeta: m.meta(name),
			Spec: v1alpha1.TokenConsumerSpec{SecretRef: v1alpha1.SecretReference{Name: v1alpha1.ObjectName(secretName)}, WorkloadRef: workload},
		}
	}
}

package function

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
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
	if m.xr.Spec.ProviderConfigRef == nil && (m.config == nil || m.hasMade(configKey)) {
		out.resources[configKey] = m.providerConfig()
	} else if m.hasMade(configKey) && m.isServing() && m.unverified != nil {
		// The token renews under it until the config in providerConfigRef can take over.
		out.resources[configKey] = m.made[configKey]
	}
	for _, db := range m.databases {
		switch {
		case db.state != controlplane.DatabaseRevoking:
			out.resources[db.key()] = m.operatorToken(db)
		case m.isUsable(db.token) && m.wouldLeaveKeys(db.token):
			out.resources[db.key()] = m.operatorToken(db)
			out.hasNextStep = true
		case m.isDeletedWhilePaused(db.token):
			out.resources[db.key()] = m.operatorToken(db)
		}
	}
	if m.tokenRef != "" && (m.publication == nil || m.hasMade(publicationKey)) {
		out.resources[publicationKey] = m.tokenPublication()
	}
	if !m.xr.Spec.OperatorAccess.Disabled {
		for _, workload := range m.xr.Spec.OperatorAccess.Consumers {
			out.resources[consumerKey(workload)] = m.tokenConsumer(workload)
		}
	}

	out.keepWhatCannotGoYet(m.input)
	return out
}

// wouldLeaveKeys reports whether an OperatorToken must be updated before it is deleted. It needs the
// policy Delete, and the composite's revokeAt and otherKeys, which may have come in the same edit as disabled.
func (m *move) wouldLeaveKeys(t *v1alpha1.OperatorToken) bool {
	has, wanted := t.Spec.ForProvider, m.xr.Spec.OperatorAccess.Token
	return !t.Spec.ManagementPolicies.Allow(xpv2.ManagementActionDelete) || has.RevokeAt != wanted.RevokeAt || has.OtherKeys != wanted.OtherKeys
}

// isDeletedWhilePaused reports whether the deletion of an OperatorToken waits only because it
// has the empty management policies that the composite had at the time.
func (m *move) isDeletedWhilePaused(t *v1alpha1.OperatorToken) bool {
	access := m.xr.Spec.OperatorAccess
	isResumed := len(access.ManagementPolicies) > 0 || access.Disabled
	return isResumed && m.owner.Owns(t) && meta.WasDeleted(t) && len(t.Spec.ManagementPolicies) == 0
}

// keepWhatCannotGoYet adds resources that the composite made, and that its spec no longer asks for.
func (out *output) keepWhatCannotGoYet(in *input) {
	for key, o := range in.made {
		if out.resources[key] != nil {
			continue
		}
		isNamedInConfigRef := key == configKey && in.configRef() == in.ownConfigRef()
		switch {
		case isNamedInConfigRef, in.awaitsTakeover(key), strings.HasPrefix(key, consumerKeyPrefix) && in.awaitsHandover():
			out.resources[key] = o
		case in.referenced[key] == nil || metav1.GetControllerOfNoCopy(o) == nil:
			// Crossplane deletes only what it controls and has a reference to. Desiring
			// the resource once more restores both, and the next pass leaves it out.
			out.resources[key] = o
			out.hasNextStep = true
			// An OperatorToken that is already gone, and that only Crossplane's cache
			// still has, is created again. It must not mint then.
			if strings.HasPrefix(key, tokenKeyPrefix) {
				meta.AddAnnotations(o, map[string]string{v1alpha1.AnnotationRetire: "true"})
			}
		}
	}
}

// awaitsHandover reports whether one of the spec's consumers has yet to take its holds. It may
// stand in for one that the spec no longer has, which must keep its own until then.
func (in *input) awaitsHandover() bool {
	access := in.xr.Spec.OperatorAccess
	return !access.Disabled && slices.ContainsFunc(access.Consumers, func(workload v1alpha1.WorkloadReference) bool {
		key := consumerKey(workload)
		if !in.hasMade(key) {
			return true
		}
		ready := in.consumers[key].Status.GetCondition(xpv2.TypeReady)
		return conditions.ToProblem(ready).Unless(problem.RollingOut, problem.Contested) != nil
	})
}

// keepObserved desires what exists, when the function cannot decide.
func keepObserved(in *input, why *problem.Problem) output {
	// Nothing has been seen that could bear out the rest of the status.
	status := controlplane.ControlPlaneStatus{Databases: in.xr.Status.Databases, RevokedThrough: in.xr.Status.RevokedThrough}
	out := output{resources: map[string]metav1.Object{}, report: report{status: status, notReady: why}}
	for key, r := range in.referenced {
		if o := objectOf(r); in.nameOf(key) != "" && in.owner.Owns(o) {
			out.resources[key] = o
		}
	}
	return out
}

func (in *input) meta(key string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: in.nameOf(key), Labels: in.label(), Annotations: map[string]string{v1alpha1.AnnotationOwner: in.owner.Marker()}}
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func (in *input) providerConfig() *v1alpha1.ProviderConfig {
	return &v1alpha1.ProviderConfig{
		TypeMeta: typeMeta(v1alpha1.ProviderConfigKind), ObjectMeta: in.meta(configKey),
		Spec: v1alpha1.ProviderConfigSpec{
			Database:          in.xr.Spec.Database,
			ConfigOptions:     v1alpha1.ConfigOptions{ServerURLs: in.xr.Spec.ServerURLs},
			VerifyCASecretRef: in.xr.Spec.VerifyCASecretRef,
		},
	}
}

func (m *move) operatorToken(db *coderDeployment) *v1alpha1.OperatorToken {
	access := m.xr.Spec.OperatorAccess
	t := &v1alpha1.OperatorToken{
		TypeMeta: typeMeta(v1alpha1.OperatorTokenKind), ObjectMeta: m.meta(db.key()),
		Spec: v1alpha1.OperatorTokenSpec{
			ProviderConfigRef:  m.configRef(),
			SecretTemplate:     v1alpha1.SecretTemplate{Labels: access.SecretTemplate.Labels},
			ManagementPolicies: access.ManagementPolicies,
			ForProvider:        v1alpha1.OperatorTokenParameters{DeploymentID: db.id, TokenSettings: access.Token},
		},
	}
	// The annotation is always applied. One that is merely left out would stay on
	// a restored resource, where Crossplane does not own it.
	t.Annotations[v1alpha1.AnnotationRetire] = strconv.FormatBool(!db.isActive())
	// Management policies spare tokens only when the composite itself is deleted.
	cannotRetire := db.state == controlplane.DatabaseRetiring && !access.ManagementPolicies.Allow(xpv2.ManagementActionUpdate)
	if cannotRetire || db.state == controlplane.DatabaseRevoking {
		t.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	}
	return t
}

func (m *move) tokenPublication() *v1alpha1.TokenPublication {
	p := &v1alpha1.TokenPublication{
		TypeMeta: typeMeta(v1alpha1.TokenPublicationKind), ObjectMeta: m.meta(publicationKey),
		Spec: v1alpha1.TokenPublicationSpec{
			TokenRef:       v1alpha1.TokenReference{Name: v1alpha1.ObjectName(m.tokenRef)},
			SecretName:     v1alpha1.ObjectName(m.secretName()),
			SecretTemplate: m.xr.Spec.OperatorAccess.SecretTemplate,
		},
	}
	if m.isTakingOver() {
		p.Annotations[annotationTakingOver] = "true"
	}
	if mark := m.markOfMove(); mark != "" {
		p.Annotations[annotationMove] = mark
	}
	return p
}

// tokenConsumer follows a new name of the Secret only once that Secret exists.
func (m *move) tokenConsumer(workload v1alpha1.WorkloadReference) *v1alpha1.TokenConsumer {
	consumer := &v1alpha1.TokenConsumer{TypeMeta: typeMeta(v1alpha1.TokenConsumerKind), ObjectMeta: m.meta(consumerKey(workload))}
	consumer.Spec.SecretRef.Name = v1alpha1.ObjectName(cmp.Or(m.published.SecretName, m.secretName()))
	consumer.Spec.PodSelector = workload.PodSelector
	if workload.PodSelector == nil {
		consumer.Spec.WorkloadRef = workload
	}
	return consumer
}

package function

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/names"
)

// A consumerID tells one of a ControlPlane's consumers from the others. Its key and its
// name are made of it.
type consumerID struct {
	kind, name string
}

// podsKind stands for a podSelector in a consumerID.
const podsKind = "pods"

func idOf(workload v1alpha1.WorkloadReference) consumerID {
	if workload.PodSelector == nil {
		return consumerID{kind: strings.ToLower(workload.Kind), name: string(workload.Name)}
	}
	unnamed := names.Suffixed(podsKind, names.MaxLabel, metav1.FormatLabelSelector(workload.PodSelector))
	return consumerID{kind: podsKind, name: cmp.Or(string(workload.Name), unnamed)}
}

// annotationConsumerName has the name in the ID of a consumer with a podSelector, since its spec does not.
const annotationConsumerName = "coder.crossplane.io/consumer-name"

func idOfStored(consumer *v1alpha1.TokenConsumer) consumerID {
	if consumer.Spec.PodSelector == nil {
		return idOf(consumer.Spec.WorkloadRef)
	}
	return consumerID{kind: podsKind, name: consumer.Annotations[annotationConsumerName]}
}

func (id consumerID) key() string { return consumerKeyPrefix + id.kind + "-" + id.name }

func (in *input) consumerName(id consumerID) string {
	return names.Suffixed(in.xr.Name+"-"+id.name, names.MaxObject, in.owner.Marker(), id.kind, id.name)
}

// tokenConsumer follows a new name of the Secret only once that Secret exists.
func (m *move) tokenConsumer(workload v1alpha1.WorkloadReference) *v1alpha1.TokenConsumer {
	id := idOf(workload)
	consumer := &v1alpha1.TokenConsumer{TypeMeta: typeMeta(v1alpha1.TokenConsumerKind), ObjectMeta: m.meta(m.consumerName(id))}
	consumer.Spec.SecretRef.Name = v1alpha1.ObjectName(cmp.Or(m.published.SecretName, m.secretName()))
	if workload.PodSelector == nil {
		consumer.Spec.WorkloadRef = workload
		return consumer
	}
	consumer.Spec.PodSelector = workload.PodSelector
	consumer.Annotations[annotationConsumerName] = id.name
	return consumer
}

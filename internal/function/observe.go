package function

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/timing"
)

// requireNamedConfig is the name of the requirement for the config in providerConfigRef.
const requireNamedConfig = "coder-referenced-config"

const readyField = "operatorAccessReady"

// input is everything that the function decides on.
type input struct {
	xr    controlplane.ControlPlane
	owner secrets.Owner
	// seenNotReady is set if the stored status says that access is not ready.
	seenNotReady bool

	// config is the config that the tokens use. It is nil if there is none.
	config *providerconfig.Config
	// ownConfig has the composite's name, and may be someone else's. It is nil if there is none.
	ownConfig *v1alpha1.ProviderConfig
	// tokens are oldest first.
	tokens []*v1alpha1.OperatorToken
	// publication is nil if there is none.
	publication *v1alpha1.TokenPublication
	// hasComposedSecret is set while Crossplane controls a Secret that the first release composed.
	hasComposedSecret bool

	// made has every resource that the composite made and that still exists, by its key.
	made map[string]metav1.Object
	// referenced has the resources that Crossplane has a reference to, by their keys.
	referenced map[string]*fnv1.Resource
}

func observeComposite(req *fnv1.RunFunctionRequest) (*input, error) {
	in := &input{made: map[string]metav1.Object{}, referenced: req.GetObserved().GetResources()}
	composite := req.GetObserved().GetComposite().GetResource()
	// A field of the wrong type fails alone, so the name is known in any case.
	err := convert(composite.AsMap(), &in.xr)
	in.owner = secrets.Owner{Kind: in.xr.Kind, Name: in.xr.Name, UID: in.xr.UID}
	if err != nil {
		return in, fmt.Errorf("cannot read the composite as a ControlPlane: %w", err)
	}
	if in.xr.Namespace == "" || (in.xr.Spec.Database.SecretRef.Name == "") == (in.xr.Spec.ProviderConfigRef == nil) {
		return in, errors.New("the composite must be namespaced, and have either spec.database.secretRef.name or spec.providerConfigRef")
	}
	if _, err := timing.Of(in.xr.Spec.OperatorAccess.Token); err != nil {
		return in, fmt.Errorf("cannot use spec.operatorAccess.token: %w", err)
	}
	_, reported := composite.GetFields()["status"].GetStructValue().GetFields()[readyField]
	in.seenNotReady = reported && !in.xr.Status.OperatorAccessReady
	return in, nil
}

// requirements asks for everything that the function may have made, under its key or the
// prefix of its keys. Crossplane also supplies what it has composed, but only as long as it
// has a reference to it, and replacing the composite's manifest loses those references.
func (in *input) requirements() *fnv1.Requirements {
	byName := func(kind, name string) *fnv1.ResourceSelector {
		s := &fnv1.ResourceSelector{ApiVersion: v1alpha1.GroupVersion.String(), Kind: kind, Match: &fnv1.ResourceSelector_MatchName{MatchName: name}}
		if kind != v1alpha1.ClusterProviderConfigKind {
			s.Namespace = &in.xr.Namespace
		}
		return s
	}
	byLabel := func(kind string) *fnv1.ResourceSelector {
		s := byName(kind, "")
		s.Match = &fnv1.ResourceSelector_MatchLabels{MatchLabels: &fnv1.MatchLabels{Labels: in.label()}}
		return s
	}
	selectors := map[string]*fnv1.ResourceSelector{
		configKey:         byName(v1alpha1.ProviderConfigKind, in.xr.Name),
		tokenKeyPrefix:    byLabel(v1alpha1.OperatorTokenKind),
		publicationKey:    byName(v1alpha1.TokenPublicationKind, in.publicationName()),
		consumerKeyPrefix: byLabel(v1alpha1.TokenConsumerKind),
	}
	if ref := in.xr.Spec.ProviderConfigRef; ref != nil {
		selectors[requireNamedConfig] = byName(ref.Kind, string(ref.Name))
	}
	return &fnv1.Requirements{Resources: selectors}
}

func (in *input) observeResources(req *fnv1.RunFunctionRequest) error {
	for name := range in.requirements().GetResources() {
		if _, ok := req.GetRequiredResources()[name]; !ok {
			return problem.New(reason.Creating, "waiting for Crossplane to supply the resources that the function requires")
		}
	}
	configs, configsErr := gather[*v1alpha1.ProviderConfig](req, configKey)
	tokens, tokensErr := gather[*v1alpha1.OperatorToken](req, tokenKeyPrefix)
	publications, publicationsErr := gather[*v1alpha1.TokenPublication](req, publicationKey)
	consumers, consumersErr := gather[*v1alpha1.TokenConsumer](req, consumerKeyPrefix)
	if err := errors.Join(configsErr, tokensErr, publicationsErr, consumersErr); err != nil {
		return err
	}

	if in.ownConfig = configs[in.xr.Name]; in.ownConfig != nil {
		in.noteMade(configKey, in.ownConfig)
	}
	if in.publication = publications[in.publicationName()]; in.publication != nil {
		in.noteMade(publicationKey, in.publication)
	}
	// A resource that has our label but not a name of ours is ignored. Someone copied it.
	for _, token := range tokens {
		if id := token.Spec.ForProvider.DeploymentID; token.Name == in.tokenName(id) {
			in.tokens = append(in.tokens, token)
			in.noteMade(tokenKeyPrefix+id, token)
		}
	}
	for _, consumer := range consumers {
		if id := idOfStored(consumer); consumer.Name == in.consumerName(id) {
			in.noteMade(id.key(), consumer)
		}
	}
	slices.SortFunc(in.tokens, func(a, b *v1alpha1.OperatorToken) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return errors.Join(in.observeConfigInUse(req, configs), in.observeComposedSecrets(req))
}

func (in *input) observeConfigInUse(req *fnv1.RunFunctionRequest, own map[string]*v1alpha1.ProviderConfig) error {
	ref := in.configRef()
	if ref.Kind == v1alpha1.ClusterProviderConfigKind {
		named, err := gather[*v1alpha1.ClusterProviderConfig](req, requireNamedConfig)
		if config := named[string(ref.Name)]; config != nil {
			in.config = providerconfig.FromCluster(config)
		}
		return err
	}
	named, err := gather[*v1alpha1.ProviderConfig](req, requireNamedConfig)
	if config := cmp.Or(own[string(ref.Name)], named[string(ref.Name)]); config != nil {
		in.config = providerconfig.FromNamespaced(config)
	}
	return err
}

func (in *input) noteMade(key string, o metav1.Object) {
	if in.isUsable(o) {
		in.made[key] = o
	}
}

// isUsable reports whether an object is the composite's own, and is not on its way
// out. One that an earlier composite of this name still controls is about to be collected.
func (in *input) isUsable(o metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(o)
	return in.owner.Owns(o) && !meta.WasDeleted(o) && (controller == nil || controller.UID == in.owner.UID)
}

// gather returns, by name, the resources of a requirement and the composed ones whose keys
// start with its name. Crossplane reads the composed ones past its cache if that lacks
// them, so something just created is never taken to be missing.
func gather[T metav1.Object](req *fnv1.RunFunctionRequest, requirement string) (map[string]T, error) {
	found := slices.Clone(req.GetRequiredResources()[requirement].GetItems())
	for key, r := range req.GetObserved().GetResources() {
		if strings.HasPrefix(key, requirement) {
			found = append(found, r)
		}
	}
	objects := map[string]T{}
	for _, r := range found {
		var o T
		if err := convert(r.GetResource().AsMap(), &o); err != nil {
			return nil, fmt.Errorf("cannot read a resource of the ControlPlane: %w", err)
		}
		objects[o.GetName()] = o
	}
	return objects, nil
}

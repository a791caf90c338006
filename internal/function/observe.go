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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// namedConfigKey is what the config in providerConfigRef is required under. It is never composed.
const namedConfigKey = "coder-referenced-config"

// input is everything that the function decides on.
type input struct {
	xr    controlplane.ControlPlane
	owner secrets.Owner
	// seenNotReady is set if the stored status says that access is not ready.
	seenNotReady bool

	// config is the one that the tokens use. It and the publication are nil if they do not
	// exist. They and the tokens may be someone else's, or be on their way out.
	config      *providerconfig.Config
	publication *v1alpha1.TokenPublication
	// tokens are oldest first.
	tokens []*v1alpha1.OperatorToken
	// consumers are by their keys.
	consumers map[string]*v1alpha1.TokenConsumer

	// made has every resource that the composite made and can still use, by its key.
	made map[string]*unstructured.Unstructured
	// referenced has the resources that Crossplane has a reference to, by their keys.
	referenced map[string]*fnv1.Resource
}

func observeComposite(req *fnv1.RunFunctionRequest) (*input, error) {
	in := &input{made: map[string]*unstructured.Unstructured{}, consumers: map[string]*v1alpha1.TokenConsumer{}, referenced: req.GetObserved().GetResources()}
	composite := objectOf(req.GetObserved().GetComposite())
	in.owner = secrets.Owner{Kind: composite.GetKind(), Name: composite.GetName(), UID: composite.GetUID()}
	// A field of the wrong type fails alone, so the name is known in any case.
	if err := convert(composite.Object, &in.xr); err != nil {
		return in, fmt.Errorf("cannot read the composite as a ControlPlane: %w", err)
	}
	if in.xr.Namespace == "" || (in.xr.Spec.Database.SecretRef.Name == "") == (in.xr.Spec.ProviderConfigRef == nil) {
		return in, errors.New("the composite must be namespaced, and have either spec.database.secretRef.name or spec.providerConfigRef")
	}
	if _, err := providerconfig.Timings(in.xr.Spec.OperatorAccess.Token); err != nil {
		return in, fmt.Errorf("cannot use spec.operatorAccess.token: %w", err)
	}
	ready, isReported, _ := unstructured.NestedBool(composite.Object, "status", "operatorAccessReady")
	in.seenNotReady = isReported && !ready
	return in, nil
}

// requirements asks for everything that the function may have made, under its key or the
// prefix of its keys. Crossplane also supplies what it has composed, but only as long as it
// has a reference to it, and replacing the composite's manifest loses those references.
func (in *input) requirements() map[string]*fnv1.ResourceSelector {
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
		configKey:         byName(v1alpha1.ProviderConfigKind, in.nameOf(configKey)),
		publicationKey:    byName(v1alpha1.TokenPublicationKind, in.nameOf(publicationKey)),
		tokenKeyPrefix:    byLabel(v1alpha1.OperatorTokenKind),
		consumerKeyPrefix: byLabel(v1alpha1.TokenConsumerKind),
	}
	if ref := in.xr.Spec.ProviderConfigRef; ref != nil {
		selectors[namedConfigKey] = byName(ref.Kind, string(ref.Name))
	}
	return selectors
}

// gather returns the required and the composed resources, by their keys. Crossplane reads the
// composed ones past its cache if that lacks them, so something just created is never missing.
func (in *input) gather(req *fnv1.RunFunctionRequest) (map[string]*unstructured.Unstructured, error) {
	stored := map[string]*unstructured.Unstructured{}
	for name, selector := range in.requirements() {
		supplied, ok := req.GetRequiredResources()[name]
		if !ok {
			return nil, problem.New(problem.Creating, "waiting for Crossplane to supply the resources that the function requires")
		}
		for _, r := range supplied.GetItems() {
			// A resource that has our label, but not the name that goes with its key, is someone's copy.
			if o := objectOf(r); selector.GetMatchName() != "" {
				stored[name] = o
			} else if key := keyOf(o); strings.HasPrefix(key, name) && o.GetName() == in.nameOf(key) {
				stored[key] = o
			}
		}
	}
	for key, r := range in.referenced {
		if o := objectOf(r); o.GetName() == in.nameOf(key) {
			stored[key] = o
		}
	}
	return stored, nil
}

func (in *input) observeResources(req *fnv1.RunFunctionRequest) error {
	stored, err := in.gather(req)
	if err != nil {
		return err
	}
	configInUse := configKey
	if in.xr.Spec.ProviderConfigRef != nil {
		configInUse = namedConfigKey
	}
	for key, o := range stored {
		if key != namedConfigKey && in.isUsable(o) {
			in.made[key] = o
		}
		switch {
		case key == configInUse:
			in.config, err = providerconfig.Read(in.configRef().Kind, func(config client.Object) error { return convert(o, config) })
		case key == publicationKey:
			err = convert(o, &in.publication)
		case strings.HasPrefix(key, tokenKeyPrefix):
			token := &v1alpha1.OperatorToken{}
			err = convert(o, token)
			in.tokens = append(in.tokens, token)
		case strings.HasPrefix(key, consumerKeyPrefix):
			in.consumers[key] = &v1alpha1.TokenConsumer{}
			err = convert(o, in.consumers[key])
		}
		if err != nil {
			return fmt.Errorf("cannot read %s %q: %w", o.GetKind(), o.GetName(), err)
		}
	}
	slices.SortFunc(in.tokens, func(a, b *v1alpha1.OperatorToken) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return nil
}

// hasMade reports whether the resource with a key exists and is usable.
func (in *input) hasMade(key string) bool { return in.made[key] != nil }

// publicationHasReported reports whether the provider has written the status of the composite's publication.
func (in *input) publicationHasReported() bool {
	return in.hasMade(publicationKey) && len(in.publication.Status.Conditions) > 0
}

// isUsable reports whether an object is the composite's own, and is not on its way
// out. One that an earlier composite of this name still controls is about to be collected.
func (in *input) isUsable(o metav1.Object) bool {
	controller := metav1.GetControllerOfNoCopy(o)
	return in.owner.Owns(o) && !meta.WasDeleted(o) && (controller == nil || controller.UID == in.owner.UID)
}

func objectOf(r *fnv1.Resource) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: r.GetResource().AsMap()}
}

package function

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/names"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/timing"
)

// The names of the required resources. Those by label include what an earlier
// composite of this name left behind, and what Crossplane has deleted and forgotten.
const (
	requireDatabase  = "coder-database-secret"
	requireConfig    = "coder-provider-config"
	requirePublished = "coder-published-secret"
	requireSecrets   = "coder-secrets"
	requireTokens    = "coder-operator-tokens"
)

// input is everything that the function decides on.
type input struct {
	now   time.Time
	xr    controlplane.ControlPlane
	owner secrets.Owner
	// seenNotReady is set if the stored status says that access is not ready.
	seenNotReady bool
	overlap      time.Duration
	secretName   string

	// These are nil if they do not exist. The last two may be someone else's.
	databaseSecret *corev1.Secret
	config         *v1alpha1.ProviderConfig
	atSecretName   *corev1.Secret

	tokens  []*v1alpha1.OperatorToken
	secrets []*corev1.Secret
}

func observeComposite(req *fnv1.RunFunctionRequest, now time.Time) (*input, error) {
	in := &input{now: now}
	composite := req.GetObserved().GetComposite().GetResource()
	// A field of the wrong type fails alone, so the name is known in any case.
	err := decode(composite, &in.xr)
	in.owner = secrets.Owner{Kind: in.xr.Kind, Name: in.xr.Name, UID: in.xr.UID}
	if err != nil {
		return in, fmt.Errorf("cannot read the composite as a ControlPlane: %w", err)
	}
	if in.xr.Namespace == "" || in.xr.Spec.Database.SecretRef.Name == "" {
		return in, errors.New("the composite must be namespaced and have spec.database.secretRef.name")
	}
	timings, err := timing.Of(in.xr.Spec.OperatorAccess.Token)
	if err != nil {
		return in, fmt.Errorf("cannot use spec.operatorAccess.token: %w", err)
	}
	_, reported := composite.GetFields()["status"].GetStructValue().GetFields()[readyField]
	in.seenNotReady = reported && !in.xr.Status.OperatorAccessReady
	in.overlap = timings.Overlap
	in.secretName = cmp.Or(string(in.xr.Spec.OperatorAccess.GeneratedTokenSecretName), names.Fit(in.xr.Name+"-operator-token", names.MaxObject))
	return in, nil
}

func (in *input) label() map[string]string {
	return map[string]string{v1alpha1.LabelControlPlane: names.Fit(in.xr.Name, names.MaxLabel)}
}

func (in *input) requirements() *fnv1.Requirements {
	selector := func(apiVersion, kind, name string) *fnv1.ResourceSelector {
		s := &fnv1.ResourceSelector{ApiVersion: apiVersion, Kind: kind, Namespace: &in.xr.Namespace, Match: &fnv1.ResourceSelector_MatchName{MatchName: name}}
		if name == "" {
			s.Match = &fnv1.ResourceSelector_MatchLabels{MatchLabels: &fnv1.MatchLabels{Labels: in.label()}}
		}
		return s
	}
	ours := v1alpha1.GroupVersion.String()
	return &fnv1.Requirements{Resources: map[string]*fnv1.ResourceSelector{
		requireDatabase:  selector("v1", "Secret", string(in.xr.Spec.Database.SecretRef.Name)),
		requirePublished: selector("v1", "Secret", in.secretName),
		requireSecrets:   selector("v1", "Secret", ""),
		requireConfig:    selector(ours, v1alpha1.ProviderConfigKind, in.xr.Name),
		requireTokens:    selector(ours, v1alpha1.OperatorTokenKind, ""),
	}}
}

func (in *input) observeResources(req *fnv1.RunFunctionRequest) error {
	for name := range in.requirements().GetResources() {
		if _, ok := req.GetRequiredResources()[name]; !ok {
			return problem.New(reason.Creating, "waiting for Crossplane to supply the resources that the function requires")
		}
	}
	database, databaseErr := gather[corev1.Secret](req, "", requireDatabase)
	configs, configErr := gather[v1alpha1.ProviderConfig](req, configKey, requireConfig)
	allSecrets, secretErr := gather[corev1.Secret](req, secretKeyPrefix, requireSecrets, requirePublished)
	tokens, tokenErr := gather[v1alpha1.OperatorToken](req, tokenKeyPrefix, requireTokens)

	in.databaseSecret, in.config, in.atSecretName = database[string(in.xr.Spec.Database.SecretRef.Name)], configs[in.xr.Name], allSecrets[in.secretName]
	in.secrets, in.tokens = byName(allSecrets), byName(tokens)
	return errors.Join(databaseErr, configErr, secretErr, tokenErr)
}

// gather joins required resources and the composed ones whose keys have a prefix.
// Crossplane reads the composed ones past its cache if that lacks them, so
// something just created is never taken to be missing.
func gather[T any, P interface {
	*T
	metav1.Object
}](req *fnv1.RunFunctionRequest, prefix string, required ...string) (map[string]*T, error) {
	var found []*fnv1.Resource
	for _, name := range required {
		found = append(found, req.GetRequiredResources()[name].GetItems()...)
	}
	for key, r := range req.GetObserved().GetResources() {
		if prefix != "" && strings.HasPrefix(key, prefix) {
			found = append(found, r)
		}
	}
	objects := map[string]*T{}
	for _, r := range found {
		var o T
		if err := decode(r.GetResource(), &o); err != nil {
			return nil, fmt.Errorf("cannot read a resource of the ControlPlane: %w", err)
		}
		objects[P(&o).GetName()] = &o
	}
	return objects, nil
}

func byName[T any](objects map[string]*T) []*T {
	var sorted []*T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		sorted = append(sorted, objects[name])
	}
	return sorted
}

// decode ignores fields that it does not know, which the SDK's AsObject refuses.
func decode(s *structpb.Struct, into any) error {
	data, err := json.Marshal(s.AsMap())
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// composable reports whether the composite may apply over an object. One that a
// predecessor of the same name still controls is about to be collected.
func (in *input) composable(o metav1.Object) bool {
	c := metav1.GetControllerOfNoCopy(o)
	return in.owner.Owns(o) && (c == nil || c.UID == in.owner.UID)
}

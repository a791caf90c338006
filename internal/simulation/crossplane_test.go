package simulation

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/function"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// crossplane is the state of the simulated Crossplane, which runs the real function.
type crossplane struct {
	// refs are the composed resources, by their keys.
	refs map[string]objectKey
	// required is what the function last required.
	required    map[string]*fnv1.ResourceSelector
	requiredFor specVersion
	// due is when the ControlPlane is next composed, or zero.
	due time.Time
	// paused is set while the ControlPlane is paused, or Crossplane is down.
	paused bool
	// broken is the last watch that broke.
	broken brokenWatch
}

type specVersion struct {
	uid        types.UID
	generation int64
}

func (c *crossplane) wakeAfter(d time.Duration) {
	if at := time.Now().Add(d); c.due.IsZero() || at.Before(c.due) {
		c.due = at
	}
}

// changed wakes the ControlPlane if Crossplane watches the object.
func (c *crossplane) changed(o client.Object) {
	watched := kindOf(o) == controlplane.ControlPlaneKind || slices.Contains(slices.Collect(maps.Values(c.refs)), keyOf(o))
	for _, selector := range c.required {
		watched = watched || selects(selector, o)
	}
	if watched && c.broken.hides(o) {
		c.wakeAfter(time.Until(c.broken.until))
	} else if watched {
		c.wakeAfter(0)
	}
}

func selects(selector *fnv1.ResourceSelector, o client.Object) bool {
	if kindOf(o) != selector.GetKind() || o.GetNamespace() != selector.GetNamespace() {
		return false
	}
	if name := selector.GetMatchName(); name != "" {
		return o.GetName() == name
	}
	return labels.SelectorFromSet(selector.GetMatchLabels().GetLabels()).Matches(labels.Set(o.GetLabels()))
}

func (s *simulation) dueInCrossplane() []action {
	if s.crossplane.paused || s.crossplane.due.IsZero() || s.crossplane.due.After(time.Now()) {
		return nil
	}
	return []action{{"Crossplane", func() {
		s.crossplane.due = time.Time{}
		if cp := s.plane(); cp != nil && !meta.WasDeleted(cp) && s.compose(cp) != nil {
			s.crossplane.wakeAfter(time.Second)
		}
	}}}
}

// resourceOf converts each version of an object only once, since that takes most of a pass.
func (s *simulation) resourceOf(o client.Object) *fnv1.Resource {
	if s.converted[o] == nil {
		s.converted[o] = s.convert(o)
	}
	return s.converted[o]
}

func (s *simulation) convert(o client.Object) *fnv1.Resource {
	o = copyOf(o)
	kind := schema.GroupVersionKind{Version: "v1", Kind: kindOf(o)}
	o.GetObjectKind().SetGroupVersionKind(kind)
	data, err := json.Marshal(o)
	r := &fnv1.Resource{Resource: &structpb.Struct{}}
	s.must(errors.Join(err, r.Resource.UnmarshalJSON(data)))
	return r
}

func (s *simulation) objectOf(r *fnv1.Resource) client.Object {
	o := map[string]client.Object{
		v1alpha1.ProviderConfigKind:   &v1alpha1.ProviderConfig{},
		v1alpha1.OperatorTokenKind:    &v1alpha1.OperatorToken{},
		v1alpha1.TokenPublicationKind: &v1alpha1.TokenPublication{},
		v1alpha1.TokenConsumerKind:    &v1alpha1.TokenConsumer{},
		"":                            &controlplane.ControlPlane{},
	}[r.GetResource().GetFields()["kind"].GetStringValue()]
	data, err := json.Marshal(r.GetResource().AsMap())
	s.must(errors.Join(err, json.Unmarshal(data, o)))
	o.SetNamespace(namespace)
	return o
}

func (s *simulation) runFunction(cp *controlplane.ControlPlane, observed map[string]client.Object) *fnv1.RunFunctionResponse {
	req := &fnv1.RunFunctionRequest{Observed: &fnv1.State{Composite: s.resourceOf(cp), Resources: map[string]*fnv1.Resource{}}}
	for key, o := range observed {
		req.Observed.Resources[key] = s.resourceOf(o)
	}
	f := &function.Function{Log: logging.NewNopLogger(), Now: time.Now}
	// Crossplane first calls the function to learn what it requires. That seldom changes, so the call is left out.
	isUnsupplied := s.lagging() && s.rand.IntN(8) == 0
	if spec := (specVersion{cp.UID, cp.Generation}); isUnsupplied || s.crossplane.requiredFor != spec {
		rsp, err := f.RunFunction(s.t.Context(), req)
		s.must(err)
		s.crossplane.required, s.crossplane.requiredFor = rsp.GetRequirements().GetResources(), spec
		if isUnsupplied {
			return rsp
		}
	}
	req.RequiredResources = map[string]*fnv1.Resources{}
	cached := all[client.Object](s.crossplaneCache())
	for name, selector := range s.crossplane.required {
		req.RequiredResources[name] = &fnv1.Resources{}
		for _, o := range cached {
			if selects(selector, o) {
				req.RequiredResources[name].Items = append(req.RequiredResources[name].Items, s.resourceOf(o))
			}
		}
	}
	rsp, err := f.RunFunction(s.t.Context(), req)
	s.must(err)
	if !maps.EqualFunc(rsp.GetRequirements().GetResources(), s.crossplane.required, func(a, b *fnv1.ResourceSelector) bool { return proto.Equal(a, b) }) {
		s.crossplane.requiredFor = specVersion{}
		return s.runFunction(cp, observed)
	}
	return rsp
}

// compose is one pass of Crossplane: it deletes, notes references, applies and
// writes status, and stops at the first failure.
func (s *simulation) compose(cp *controlplane.ControlPlane) error {
	ctx, observed := s.t.Context(), s.observeComposed()
	rsp := s.runFunction(cp, observed)
	desired := rsp.GetDesired().GetResources()
	for _, key := range slices.Sorted(maps.Keys(observed)) {
		if o := observed[key]; desired[key] == nil {
			// Crossplane updates a resource before it deletes it, which fails if its copy is old.
			if err := s.api.Delete(ctx, o, client.Preconditions{ResourceVersion: new(o.GetResourceVersion())}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}

	keys, refs := slices.Sorted(maps.Keys(desired)), map[string]objectKey{}
	for _, key := range keys {
		refs[key] = keyOf(s.objectOf(desired[key]))
	}
	if err := s.attempt(func() error { s.crossplane.refs = refs; return nil }); err != nil {
		return err
	}
	s.rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for _, key := range keys {
		want := s.objectOf(desired[key])
		meta.AddAnnotations(want, map[string]string{secrets.AnnotationComposedKey: key})
		if err := s.apply(cp, want); err != nil {
			return err
		}
	}

	stored := cp.Status.ConditionedStatus.DeepCopy()
	cp = copyOf(cp)
	withStatusOf(cp, s.objectOf(rsp.GetDesired().GetComposite()))
	cp.Status.ConditionedStatus = *stored
	ready := xpv2.Available()
	if rsp.GetDesired().GetComposite().GetReady() == fnv1.Ready_READY_FALSE {
		ready = xpv2.Creating()
	}
	cp.Status.SetConditions(ready)
	for _, c := range rsp.GetConditions() {
		var p *problem.Problem
		if c.GetStatus() != fnv1.Status_STATUS_CONDITION_TRUE {
			p = &problem.Problem{Reason: problem.Reason(c.GetReason()), Message: c.GetMessage()}
		}
		cp.Status.SetConditions(conditions.FromProblem(xpv2.ConditionType(c.GetType()), p))
	}
	if err := s.api.Status().Update(ctx, cp); err != nil {
		return err
	}
	s.judgeStatus(cp)
	// Crossplane also comes back every minute. That would only slow a history down, and hide a missing watch.
	if ttl := rsp.GetMeta().GetTtl().AsDuration(); ttl < time.Minute {
		s.crossplane.wakeAfter(ttl)
	}
	if hiddenFor := time.Until(s.crossplane.broken.until); hiddenFor > 0 {
		s.crossplane.wakeAfter(hiddenFor)
	}
	return nil
}

func (s *simulation) apply(cp *controlplane.ControlPlane, want client.Object) error {
	want.SetOwnerReferences([]metav1.OwnerReference{{Kind: controlplane.ControlPlaneKind, Name: cp.Name, UID: cp.UID, Controller: new(true)}})
	have := s.api.objects[keyOf(want)]
	if have == nil {
		return s.api.Create(s.t.Context(), want)
	}
	// What the provider wrote stays.
	for key, value := range have.GetAnnotations() {
		if strings.HasPrefix(key, "crossplane.io/") {
			meta.AddAnnotations(want, map[string]string{key: value})
		}
	}
	want.SetUID(have.GetUID())
	want.SetGeneration(have.GetGeneration())
	want.SetResourceVersion(have.GetResourceVersion())
	want.SetCreationTimestamp(have.GetCreationTimestamp())
	want.SetDeletionTimestamp(have.GetDeletionTimestamp())
	want.SetFinalizers(have.GetFinalizers())
	return s.api.Update(s.t.Context(), want)
}

// dueInGarbageCollector deletes each object whose controller is gone.
func (s *simulation) dueInGarbageCollector() []action {
	var due []action
	if s.garbageCollectedAt == s.writes {
		return nil
	}
	objects := all[client.Object](s.api)
	for _, o := range objects {
		owner := metav1.GetControllerOf(o)
		if owner == nil || meta.WasDeleted(o) || slices.ContainsFunc(objects, func(other client.Object) bool { return other.GetUID() == owner.UID }) {
			continue
		}
		// After a failure the object is still there, and so is due again.
		due = append(due, action{"collect " + o.GetName(), func() {
			_ = s.api.Delete(s.t.Context(), o, client.Preconditions{ResourceVersion: new(o.GetResourceVersion())})
		}})
	}
	if len(due) == 0 {
		s.garbageCollectedAt = s.writes
	}
	return due
}

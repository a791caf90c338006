package token

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/function"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// These are the other controllers of the simulation: Crossplane, around the real
// function, the garbage collector, and the ProviderConfig's.

func (s *simulation) resourceOf(o client.Object) *fnv1.Resource {
	o = copyOf(o)
	kind := schema.GroupVersionKind{Version: "v1", Kind: reflect.TypeOf(o).Elem().Name()}
	o.GetObjectKind().SetGroupVersionKind(kind)
	data, err := json.Marshal(o)
	r := &fnv1.Resource{Resource: &structpb.Struct{}}
	s.must(errors.Join(err, r.Resource.UnmarshalJSON(data)))
	return r
}

func (s *simulation) objectOf(r *fnv1.Resource) client.Object {
	o := map[string]client.Object{
		"Secret": &corev1.Secret{}, v1alpha1.ProviderConfigKind: &v1alpha1.ProviderConfig{}, v1alpha1.OperatorTokenKind: &v1alpha1.OperatorToken{},
		"": &controlplane.ControlPlane{},
	}[r.GetResource().GetFields()["kind"].GetStringValue()]
	data, err := json.Marshal(r.GetResource().AsMap())
	s.must(errors.Join(err, json.Unmarshal(data, o)))
	o.SetNamespace(simNamespace)
	return o
}

func (s *simulation) runFunction(cp *controlplane.ControlPlane) *fnv1.RunFunctionResponse {
	req := &fnv1.RunFunctionRequest{Observed: &fnv1.State{Composite: s.resourceOf(cp), Resources: map[string]*fnv1.Resource{}}}
	for key, ref := range s.refs {
		if o := s.api.objects[ref]; o != nil {
			req.Observed.Resources[key] = s.resourceOf(o)
		}
	}
	f := &function.Function{Log: logging.NewNopLogger(), Now: s.clock}
	rsp, err := f.RunFunction(s.t.Context(), req)
	s.must(err)
	if s.lagging() && s.rand.IntN(8) == 0 {
		// Crossplane has not supplied what is required.
		return rsp
	}
	req.RequiredResources = map[string]*fnv1.Resources{}
	for name, selector := range rsp.GetRequirements().GetResources() {
		req.RequiredResources[name] = &fnv1.Resources{}
		for _, o := range all[client.Object](s.api) {
			byLabel := selector.GetMatchName() == "" && labels.SelectorFromSet(selector.GetMatchLabels().GetLabels()).Matches(labels.Set(o.GetLabels()))
			if reflect.TypeOf(o).Elem().Name() == selector.GetKind() && o.GetNamespace() == simNamespace && (byLabel || o.GetName() == selector.GetMatchName()) {
				req.RequiredResources[name].Items = append(req.RequiredResources[name].Items, s.resourceOf(o))
			}
		}
	}
	rsp, err = f.RunFunction(s.t.Context(), req)
	s.must(err)
	return rsp
}

// compose is one pass of Crossplane: it deletes, notes references, applies and
// writes status, and stops at the first failure.
func (s *simulation) compose() {
	cp := s.plane()
	if cp == nil {
		return
	}
	ctx, desired := s.t.Context(), s.runFunction(cp).GetDesired()
	for _, key := range slices.Sorted(maps.Keys(s.refs)) {
		if o := s.api.objects[s.refs[key]]; o != nil && desired.GetResources()[key] == nil && s.api.Delete(ctx, o) != nil {
			return
		}
	}
	keys, refs := slices.Sorted(maps.Keys(desired.GetResources())), map[string]objectKey{}
	for _, key := range keys {
		refs[key] = keyOf(s.objectOf(desired.GetResources()[key]))
	}
	if s.attempt(func() error { s.refs = refs; return nil }) != nil {
		return
	}
	s.rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for _, key := range keys {
		if s.apply(cp, s.objectOf(desired.GetResources()[key])) != nil {
			return
		}
	}
	cp = copyOf(cp)
	withStatusOf(cp, s.objectOf(desired.GetComposite()))
	cp.Status.Conditions = []xpv2.Condition{{Type: xpv2.TypeSynced}}
	if s.api.Status().Update(ctx, cp) == nil {
		s.judgeStatus(cp.Status)
	}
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
	want.SetResourceVersion(have.GetResourceVersion())
	want.SetCreationTimestamp(have.GetCreationTimestamp())
	want.SetDeletionTimestamp(have.GetDeletionTimestamp())
	want.SetFinalizers(have.GetFinalizers())
	return s.api.Update(s.t.Context(), want)
}

func (s *simulation) collectGarbage() {
	objects := all[client.Object](s.api)
	for _, o := range objects {
		owner := metav1.GetControllerOf(o)
		if owner != nil && !slices.ContainsFunc(objects, func(other client.Object) bool { return other.GetUID() == owner.UID }) {
			// A failure is tried again in the next round.
			_ = s.api.Delete(s.t.Context(), o)
		}
	}
}

func (s *simulation) verifyConfig() {
	for _, pc := range all[*v1alpha1.ProviderConfig](s.api) {
		c, err := config.Get(s.t.Context(), s.api, v1alpha1.ProviderConfigKind, client.ObjectKeyFromObject(pc))
		s.must(err)
		conn, fingerprint, err := c.Connection(s.t.Context(), uncachedSecrets{s.api})
		s.must(err)
		v := s.Look(s.t.Context(), wake.Waker{}, monitor.Request{Connection: conn, Fresh: true})
		c.Status.DeploymentID, c.Status.ObservedConnection = v.DeploymentID, fingerprint
		c.Status.SetConditions(v.Problem.Condition(xpv2.TypeReady))
		// A failure is tried again in the next round.
		_ = s.api.Status().Update(s.t.Context(), c.Object)
	}
}

type schemeOnly struct {
	manager.Manager

	scheme *kruntime.Scheme
}

func (m schemeOnly) GetScheme() *kruntime.Scheme { return m.scheme }

// reconcileToken runs the real reconciler, new each time as after a restart.
func (s *simulation) reconcileToken(t *v1alpha1.OperatorToken) {
	if !s.lagging() {
		s.cache = s.api.snapshot()
	}
	c := &connector{
		Options: controller.Options{
			Cache: s.cache, API: s.api, Secrets: uncachedSecrets{s.api}, Monitor: s, Database: s, Events: s,
			Metrics: metrics.New(), Log: logging.NewNopLogger(), PollInterval: time.Hour,
		},
		records: s.cache, namespace: "provider", queue: &wake.Queue{}, now: s.clock,
	}
	// A failure is tried again in the next round.
	_, _ = newReconciler(schemeOnly{scheme: s.scheme}, c, managed.WithManagementPolicies()).Reconcile(s.t.Context(), request(t.Namespace, t.Name))
}

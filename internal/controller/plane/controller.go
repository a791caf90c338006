// Package plane does for ControlPlanes what the composition function cannot.
//
// Crossplane reserves the condition Healthy, and drops it from a function's response. So
// the provider writes it, which also works while Crossplane is paused or down. And
// Crossplane stops calling the function once a ControlPlane is deleted, although someone's
// finalizer may keep it. So the provider then deletes its OperatorTokens.
//
// health.go has the rules for Healthy, as pure functions.
package plane

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Dependencies are what the ControlPlane controller uses.
type Dependencies struct {
	// Cache is the manager's cache, and API bypasses it.
	Cache client.Reader
	API   client.Client
	// Kind is an empty ControlPlane, as the cache is to keep them.
	Kind client.Object
}

// Untyped returns the Kind for a real cluster. Crossplane's schema admits times in a
// status that the Go type cannot decode, and one of those would stop the listing of all.
func Untyped() client.Object {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(controlplane.GroupVersion.WithKind(controlplane.ControlPlaneKind))
	return u
}

// byControlPlane is the index that finds resources by the ControlPlane that made them.
const byControlPlane = "madeByControlPlane"

func madeBy(o client.Object) []string {
	if name := secrets.OwnerName(o, controlplane.ControlPlaneKind); name != "" {
		return []string{name}
	}
	return nil
}

// Controller returns the ControlPlane controller.
func Controller(deps Dependencies) reconcile.Definition {
	d := reconcile.Definition{
		Name:          strings.ToLower(controlplane.ControlPlaneKind),
		Kind:          deps.Kind,
		Reconciler:    reconciler{Dependencies: deps, firstReports: flowcontrol.NewTokenBucketPassiveRateLimiter(firstReportsPerSecond, firstReportsBurst)},
		StoredProblem: storedProblem,
		Wakes:         &wake.Queue{},
		Watches:       []reconcile.Watch{reconcile.WatchItself(deps.Kind), {Kind: &v1alpha1.ProviderConfig{}, Requests: forPart}},
	}
	for _, kind := range []client.Object{&v1alpha1.OperatorToken{}, &v1alpha1.TokenPublication{}, &v1alpha1.TokenConsumer{}} {
		d.Watches = append(d.Watches, reconcile.Watch{Kind: kind, Requests: forPart})
		d.Indexes = append(d.Indexes, reconcile.Index{Kind: kind, Name: byControlPlane, Values: madeBy})
	}
	return d
}

func forPart(_ context.Context, part client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, name := range madeBy(part) {
		requests = append(requests, reconcile.RequestFor(part.GetNamespace(), name))
	}
	return requests
}

func storedProblem(o client.Object) *problem.Problem {
	cp, err := typed(o)
	if err != nil {
		return problem.From(err)
	}
	return conditions.IfFalse(cp.Status.GetCondition(v1alpha1.TypeHealthy))
}

func typed(o client.Object) (*controlplane.ControlPlane, error) {
	cp, isTyped := o.(*controlplane.ControlPlane)
	if isTyped {
		return cp, nil
	}
	cp = &controlplane.ControlPlane{}
	data, err := json.Marshal(o)
	if err := errors.Join(err, json.Unmarshal(data, cp)); err != nil {
		return nil, problem.New(problem.InvalidSpec, "cannot read the ControlPlane: %v", err)
	}
	return cp, nil
}

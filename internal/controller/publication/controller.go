// Package publication reconciles TokenPublications: it keeps the current token of
// an OperatorToken in a Secret. It needs no database and no Crossplane.
//
// gather.go reads, decide.go decides, and reconciler.go writes through package publish. deletion.go
// is for a Secret that must outlast its publication.
package publication

import (
	"context"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// Dependencies are what the TokenPublication controller uses.
type Dependencies struct {
	// Cache is the manager's cache, and API bypasses it.
	Cache   client.Reader
	API     client.Client
	Secrets reconcile.Tracker

	Log          logging.Logger
	PollInterval time.Duration
}

// byDependency is the index that finds TokenPublications by what they depend on.
const byDependency = "dependency"

func tokenDependency(name string) string  { return "token/" + name }
func secretDependency(name string) string { return "secret/" + name }

func dependencies(o client.Object) []string {
	p := o.(*v1alpha1.TokenPublication) //nolint:forcetypeassert // An index sees one kind.
	return []string{tokenDependency(string(p.Spec.TokenRef.Name)), tokenDependency(p.Status.TokenName), secretDependency(string(p.Spec.SecretName))}
}

// Controller returns the TokenPublication controller.
func Controller(deps Dependencies) reconcile.Definition {
	r := &reconciler{Dependencies: deps, wakes: &wake.Queue{}}
	return reconcile.Definition{
		Name:          strings.ToLower(v1alpha1.TokenPublicationKind),
		Kind:          &v1alpha1.TokenPublication{},
		Reconciler:    r,
		StoredProblem: StoredProblem,
		Wakes:         r.wakes,
		Watches: []reconcile.Watch{
			reconcile.WatchItself(&v1alpha1.TokenPublication{}),
			{Kind: &v1alpha1.OperatorToken{}, Requests: r.forToken},
			{Kind: &corev1.Secret{}, Requests: r.forSecret},
		},
		Indexes: []reconcile.Index{{Kind: &v1alpha1.TokenPublication{}, Name: byDependency, Values: dependencies}},
	}
}

// StoredProblem returns a publication's own problem, or nil. Its OperatorToken warns of the
// problems that the publication only repeats.
func StoredProblem(o client.Object) *problem.Problem {
	p := o.(*v1alpha1.TokenPublication) //nolint:forcetypeassert // The controller has one kind.
	unhealthy := conditions.IfFalse(p.Status.GetCondition(v1alpha1.TypeHealthy))
	// A ControlPlane creates and deletes its OperatorTokens and its publication in any order.
	_, composed := p.Labels[v1alpha1.LabelControlPlane]
	if p.Status.RepeatsTokenProblem || composed && unhealthy.Has(problem.OperatorTokenNotFound) {
		return nil
	}
	return unhealthy
}

func (r *reconciler) forToken(ctx context.Context, t client.Object) []reconcile.Request {
	return r.dependingOn(ctx, t.GetNamespace(), tokenDependency(t.GetName()))
}

// forSecret returns the publications that wrote a Secret, that want its name, or
// that follow the OperatorToken that it belongs to.
func (r *reconciler) forSecret(ctx context.Context, s client.Object) []reconcile.Request {
	requests := r.dependingOn(ctx, s.GetNamespace(), secretDependency(s.GetName()))
	if name := secrets.OwnerName(s, v1alpha1.TokenPublicationKind); name != "" {
		requests = append(requests, reconcile.RequestFor(s.GetNamespace(), name))
	}
	if name := secrets.OperatorTokenOf(s); name != "" {
		requests = append(requests, r.dependingOn(ctx, s.GetNamespace(), tokenDependency(name))...)
	}
	return requests
}

func (r *reconciler) dependingOn(ctx context.Context, namespace, dependency string) []reconcile.Request {
	var list v1alpha1.TokenPublicationList
	if err := r.Cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{byDependency: dependency}, client.UnsafeDisableDeepCopy); err != nil {
		r.Log.Info("Cannot find the TokenPublications that a change concerns", "error", err)
	}
	var requests []reconcile.Request
	for i := range list.Items {
		requests = append(requests, reconcile.RequestFor(namespace, list.Items[i].Name))
	}
	return requests
}

package plane

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// crossplaneFinalizer is on a composite for as long as Crossplane may compose it.
const crossplaneFinalizer = "composite.apiextensions.crossplane.io"

type reconciler struct {
	Dependencies

	// firstReports paces the writes that say of a new ControlPlane that it is healthy.
	firstReports flowcontrol.PassiveRateLimiter
}

// Each write of a ControlPlane costs a pass of Crossplane. In a burst of new ones, those
// passes would delay the others' tokens, and the good news can wait.
const (
	firstReportsPerSecond = 1
	firstReportsBurst     = 20
	firstReportRetry      = 5 * time.Second
)

func (r reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	stored := reconcile.CopyOf(r.Kind)
	if err := r.Cache.Get(ctx, req.NamespacedName, stored, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(fmt.Errorf("cannot get ControlPlane: %w", err))
	}
	cp, err := typed(stored)
	if err != nil {
		return reconcile.Result{}, err
	}
	parts, err := r.partsOf(ctx, cp)
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := r.deleteTokensIfDeleted(ctx, cp, parts.tokens); err != nil {
		return reconcile.Result{}, err
	}

	h := judge(cp, parts, time.Now())
	if isFirstReport := cp.Status.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionUnknown; isFirstReport && h.problem == nil {
		if cp.Status.GetCondition(xpv2.TypeReady).Status != corev1.ConditionTrue {
			// It is too early to say.
			return reconcile.Result{RequeueAfter: h.recheckAfter}, nil
		}
		if !r.firstReports.TryAccept() {
			return reconcile.Result{RequeueAfter: firstReportRetry}, nil
		}
	}
	return reconcile.Result{RequeueAfter: h.recheckAfter}, r.setHealthy(ctx, cp, h.problem)
}

// partsOf returns the cached resources that a ControlPlane has made. They must not be changed.
func (r reconciler) partsOf(ctx context.Context, cp *controlplane.ControlPlane) (parts, error) {
	var tokens v1alpha1.OperatorTokenList
	var publications v1alpha1.TokenPublicationList
	var consumers v1alpha1.TokenConsumerList
	for _, list := range []client.ObjectList{&tokens, &publications, &consumers} {
		if err := r.Cache.List(ctx, list, client.InNamespace(cp.Namespace), client.MatchingFields{byControlPlane: cp.Name}, client.UnsafeDisableDeepCopy); err != nil {
			return parts{}, fmt.Errorf("cannot list the resources of the ControlPlane: %w", err)
		}
	}
	made := parts{tokens: byName(tokens.Items), publications: byName(publications.Items), consumers: byName(consumers.Items)}
	if cp.Spec.ProviderConfigRef != nil {
		return made, nil
	}

	ownRef := v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: v1alpha1.ObjectName(cp.Name)}
	config, err := providerconfig.Get(ctx, r.Cache, cp.Namespace, ownRef)
	if err != nil && !problem.From(err).Has(problem.ProviderConfigNotFound) {
		return parts{}, err
	}
	if config != nil && secrets.OwnerName(config.Object, controlplane.ControlPlaneKind) == cp.Name {
		made.config = config
	}
	return made, nil
}

// byName sorts resources, so that the same problem is always found first.
func byName[T any, P interface {
	*T
	client.Object
}](items []T) []P {
	sorted := make([]P, len(items))
	for i := range items {
		sorted[i] = &items[i]
	}
	slices.SortFunc(sorted, func(a, b P) int { return strings.Compare(a.GetName(), b.GetName()) })
	return sorted
}

// deleteTokensIfDeleted does now what the garbage collector would do once the last
// finalizer is gone. It leaves the OperatorTokens that are orphaned, or are about to be.
func (r reconciler) deleteTokensIfDeleted(ctx context.Context, cp *controlplane.ControlPlane, tokens []*v1alpha1.OperatorToken) error {
	if !meta.WasDeleted(cp) || meta.FinalizerExists(cp, crossplaneFinalizer) || meta.FinalizerExists(cp, metav1.FinalizerOrphanDependents) {
		return nil
	}
	for _, t := range tokens {
		if meta.WasDeleted(t) || !metav1.IsControlledBy(t, cp) {
			continue
		}
		// The cache may not show yet that the owner reference has been removed.
		unchanged := client.Preconditions{UID: new(t.UID), ResourceVersion: new(t.ResourceVersion)}
		if err := r.API.Delete(ctx, t.DeepCopy(), unchanged); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("cannot delete OperatorToken %q: %w", t.Name, err)
		}
	}
	return nil
}

// A healthPatch is all of a ControlPlane that the provider applies.
type healthPatch struct {
	metav1.PartialObjectMetadata `json:",inline"`

	Status struct {
		Conditions []appliedCondition `json:"conditions"`
	} `json:"status"`
}

// An appliedCondition has a message even if that is empty. Each pass of Crossplane applies the
// conditions that it has read, and so comes to own their messages. One that is left out would stay.
type appliedCondition struct {
	xpv2.Condition `json:",inline"`

	Message string `json:"message"`
}

// setHealthy stores the condition if it has changed. It names no generation, which would
// cost a write for every edit of the spec.
func (r reconciler) setHealthy(ctx context.Context, cp *controlplane.ControlPlane, p *problem.Problem) error {
	before := cp.Status.GetCondition(v1alpha1.TypeHealthy)
	next := conditions.FromProblem(v1alpha1.TypeHealthy, p)
	if next.Equal(before) {
		return nil
	}

	var patch healthPatch
	patch.SetGroupVersionKind(controlplane.GroupVersion.WithKind(controlplane.ControlPlaneKind))
	patch.ObjectMeta = metav1.ObjectMeta{Namespace: cp.Namespace, Name: cp.Name, ResourceVersion: cp.ResourceVersion}
	patch.Status.Conditions = []appliedCondition{{Condition: next, Message: next.Message}}
	data, err := json.Marshal(patch)
	if err != nil {
		return fmt.Errorf("cannot encode the condition: %w", err)
	}

	target := reconcile.CopyOf(r.Kind)
	target.SetNamespace(cp.Namespace)
	target.SetName(cp.Name)
	if err := r.API.Status().Patch(ctx, target, client.RawPatch(types.ApplyPatchType, data), client.FieldOwner("provider-coder"), client.ForceOwnership); err != nil {
		return fmt.Errorf("cannot update status: %w", err)
	}
	return nil
}

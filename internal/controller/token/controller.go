// Package token reconciles OperatorTokens.
//
// A reconcile has four parts, and only package plan makes decisions:
//
//  1. gather.go reads Secrets, rows and the revocation record into a snapshot.
//  2. Package plan turns the snapshot's facts into a plan.
//  3. execute.go carries the plan out.
//  4. status.go reports the result, and sets the timer for the next reconcile.
//
// external.go presents these to Crossplane as Observe, Create, Update and Delete,
// and reconciler.go sets up Crossplane's managed reconciler, with the workarounds in
// workarounds.go. janitor.go looks after the records whose resources are not being
// reconciled. pacing.go keeps a slow database and a failing mint from costing others anything.
package token

import (
	"context"
	"fmt"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/upjet/v2/pkg/reconciler/reconciliationpolicy"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// Dependencies are what the OperatorToken controller and the janitor use.
type Dependencies struct {
	// Cache is the manager's cache, and API bypasses it.
	Cache   client.Reader
	API     client.Client
	Secrets reconcile.SecretTracker

	Poller   Poller
	Database DatabaseWriter

	Events  reconcile.EventRecorder
	Metrics *metrics.Metrics
	Log     logging.Logger

	// Namespace is the provider's own, where the revocation records are.
	Namespace string
	// Workers is how many reconciles each controller runs at a time.
	Workers int
}

// A Poller reads Coder's databases. See package poller.
type Poller interface {
	Get(ctx context.Context, waker wake.Waker, req poller.Request) coder.View
	Update(waker wake.Waker, conn coder.Connection, v coder.View)
	Unsubscribe(waker wake.Waker)
	UnsubscribeExcept(waker wake.Waker, conns ...coder.Connection)
}

// A DatabaseWriter changes Coder's databases. See package coderdb.
type DatabaseWriter interface {
	Check(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access) error
	Mint(ctx context.Context, conn coder.Connection, deploymentID string, row coder.NewRow) (coder.Minted, error)
	ChangeUser(ctx context.Context, conn coder.Connection, deploymentID string, change coder.UserChange, approve func([]coder.Row) *problem.Problem) (*coder.Account, error)
	RevokeOtherKeys(ctx context.Context, conn coder.Connection, deploymentID string, keys coder.OtherKeys) ([]string, *coder.Account, error)
	Revoke(ctx context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Row) bool) ([]coder.Row, error)
}

func (d Dependencies) records() recordstore.Store {
	return recordstore.Store{Namespace: d.Namespace, Cache: d.Cache, API: d.API}
}

// Controller returns the OperatorToken controller. The options are passed on to
// Crossplane's managed reconciler.
func Controller(deps Dependencies, options ...managed.ReconcilerOption) reconcile.Definition {
	wakes := &wake.Queue{}
	backoff := reconciliationpolicy.NewExponentialFailureRateLimiter(time.Second, reconcile.MaxBackoff)
	w := watches{cache: deps.Cache, records: deps.records(), log: deps.Log}
	return reconcile.Definition{
		Name:          managed.ControllerName(v1alpha1.OperatorTokenKind + "." + v1alpha1.GroupVersion.Group),
		Kind:          &v1alpha1.OperatorToken{},
		Reconciler:    newReconciler(deps, wakes, backoff, options),
		StoredProblem: StoredProblem,
		Backoff:       backoff,
		Wakes:         wakes,
		// No change is filtered out. A reconcile with nothing to do sends no request,
		// and a status that was lost must be written again.
		Watches: []reconcile.Watch{
			reconcile.WatchItself(&v1alpha1.OperatorToken{}),
			{Kind: &corev1.Secret{}, Requests: w.forSecret},
			{Kind: &v1alpha1.ProviderConfig{}, Requests: w.forProviderConfig},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: w.forClusterProviderConfig},
		},
		Indexes: []reconcile.Index{
			{Kind: &v1alpha1.OperatorToken{}, Name: providerconfig.TokenIndex, Values: providerconfig.TokenIndexValues},
			{Kind: &corev1.Secret{}, Name: recordstore.Index, Values: recordstore.IndexValues},
		},
	}
}

// StoredProblem returns the problem of an OperatorToken that is not healthy, or nil.
func StoredProblem(o client.Object) *problem.Problem {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // The controller has one kind.
	p := conditions.IfFalse(t.GetCondition(v1alpha1.TypeHealthy)).Unless(problem.Connecting)
	// Every move of a ControlPlane begins with this reason. The ControlPlane tells if it lasts.
	if _, composed := t.Labels[v1alpha1.LabelControlPlane]; composed {
		p = p.Unless(problem.DeploymentMismatch)
	}
	if id := t.Status.AtProvider.ID; p != nil && id != "" {
		return problem.New(p.Reason, "%s (the current token is %s)", p.Message, id)
	}
	return p
}

// isPaused reports whether Crossplane's managed reconciler leaves the resource alone.
func isPaused(t *v1alpha1.OperatorToken) bool {
	return meta.IsPaused(t) || len(t.Spec.ManagementPolicies) == 0
}

// resourceOf returns the OperatorToken that a record is for, or nil if it is gone.
// The caller must not change it.
func resourceOf(ctx context.Context, from client.Reader, r record.Resource) (*v1alpha1.OperatorToken, error) {
	t := &v1alpha1.OperatorToken{}
	err := from.Get(ctx, types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, t, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("cannot get OperatorToken %s/%s: %w", r.Namespace, r.Name, err)
	}
	if string(t.UID) != r.UID {
		return nil, nil //nolint:nilnil // A resource that is gone is a fact to act on, not a failure.
	}
	return t, nil
}

// identityOf returns how a record and an event refer to a resource.
func identityOf(t *v1alpha1.OperatorToken) record.Resource {
	return record.Resource{Namespace: t.Namespace, Name: t.Name, UID: string(t.UID)}
}

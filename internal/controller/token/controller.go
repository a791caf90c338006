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
// reconciled. When any of this runs, and when it is retried, is up to package reconcile.
package token

import (
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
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
	w := watches{cache: deps.Cache, records: deps.records(), log: deps.Log}
	return reconcile.Definition{
		Name:          managed.ControllerName(v1alpha1.OperatorTokenKind + "." + v1alpha1.GroupVersion.Group),
		Kind:          &v1alpha1.OperatorToken{},
		Reconciler:    newReconciler(deps, wakes, options),
		StoredProblem: StoredProblem,
		Scheduling:    deps.scheduling,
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

// scheduling names the database that a resource's record has last. After a move that is the
// one that it still has work in, and a resource that has lost its config has no other.
func (d Dependencies) scheduling(ctx context.Context, o client.Object) reconcile.Scheduling {
	t := o.(*v1alpha1.OperatorToken) //nolint:forcetypeassert // The controller has one kind.
	// The reconcile reports what cannot be read here.
	config, _ := providerconfig.Get(ctx, d.Cache, t.Namespace, t.Spec.ProviderConfigRef)
	saved, _ := d.records().GetCached(ctx, recordstore.SecretName(string(t.UID)))

	scheduling := reconcile.Scheduling{Backoff: config.Backoff().Or(backoff.OperatorToken)}
	switch {
	case saved != nil:
		scheduling.Database = lastDatabaseOf(saved.Record)
	case config != nil && config.CheckGranted(t.Namespace, providerconfig.User(t.Spec.ForProvider.User)) == nil:
		scheduling.Database = config.PoolName(ctx, d.Secrets)
	}
	return scheduling
}

// lastDatabaseOf returns the pool name of a record's last endpoint, or "" if it has none.
func lastDatabaseOf(r record.Record) string {
	if len(r.Endpoints) == 0 {
		return ""
	}
	return r.Endpoints[len(r.Endpoints)-1].Connection.PoolName()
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

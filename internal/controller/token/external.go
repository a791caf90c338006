// Package token reconciles OperatorTokens.
//
// Observe gathers facts (gather.go) and has package plan decide. Create and
// Update carry the plan out (apply.go), Delete revokes everything (delete.go),
// and status.go reports.
package token

import (
	"context"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// A connector starts passes. It does no I/O, since an error from Connect would
// keep Delete from running.
type connector struct {
	controller.Options

	// records is a cache of the revocation records, which are in namespace.
	records   client.Reader
	namespace string
	queue     *wake.Queue
	now       func() time.Time
}

func (c *connector) Connect(_ context.Context, cr *v1alpha1.OperatorToken) (managed.TypedExternalClient[*v1alpha1.OperatorToken], error) {
	return &pass{
		connector: c, cr: cr,
		who:   c.queue.For(client.ObjectKeyFromObject(cr)),
		owner: secrets.Owner{Kind: v1alpha1.OperatorTokenKind, Name: cr.Name, UID: cr.UID},
	}, nil
}

// A pass is one reconcile of one resource.
type pass struct {
	*connector

	cr    *v1alpha1.OperatorToken
	who   wake.Waker
	owner secrets.Owner

	// What was gathered. Each write keeps it up to date.
	config      *config.Config
	fingerprint string
	record      *corev1.Secret
	own         map[string]*corev1.Secret
	facts       plan.Facts

	// checked is set once the database has been asked about the spec, and
	// confirmed once the copies have been read past the cache.
	checked, confirmed bool
	// creating is set in Create, after which the managed reconciler stores the external name.
	creating bool

	plan plan.Plan
}

// Observe decides from caches, which costs nothing. Only if there is something
// to do does it look again, past every cache, and decide anew.
func (p *pass) Observe(ctx context.Context, cr *v1alpha1.OperatorToken) (managed.ExternalObservation, error) {
	switch {
	case meta.WasDeleted(cr):
		return p.observeDeleted(ctx)
	case !cr.Spec.ManagementPolicies.Allow(xpv2.ManagementActionCreate):
		return p.observeOnly(ctx)
	}
	// A resource that has never been reconciled is sure to have something to do.
	from := source(!meta.FinalizerExists(cr, managed.FinalizerName))
	err := p.observe(ctx, from)
	if err == nil && from == cached && p.plan.Writes() {
		err = p.observe(ctx, fresh)
	}
	if err != nil {
		p.reportFailure(err)
		return managed.ExternalObservation{}, err
	}
	if p.connecting() && !p.plan.Writes() {
		return managed.ExternalObservation{ResourceExists: true, ResourceUpToDate: true}, nil
	}
	p.report(nil)

	// Create is for the first attempt only. It annotates the resource before and
	// after, which would turn a back-off into a loop.
	first := p.plan.Mint != nil && p.plan.Mint.Cause == plan.CauseInitial && meta.GetExternalCreatePending(cr).IsZero()
	if first {
		// The annotation before Create stores this too, which saves a write.
		meta.AddFinalizer(cr, managed.FinalizerName)
	}
	return managed.ExternalObservation{
		ResourceExists:   !first,
		ResourceUpToDate: !p.plan.Writes() && p.plan.ExternalName == meta.GetExternalName(cr) && p.plan.Report.Unhealthy == nil,
	}, nil
}

func (p *pass) observe(ctx context.Context, from source) error {
	if err := p.gather(ctx, from); err != nil {
		return err
	}
	p.decide()
	if from == fresh && p.plan.Mint != nil {
		p.check(ctx)
	}
	return nil
}

// connecting reports whether the first attempt on the database is still under
// way. Its end wakes the resource, whose status is as good as any until then.
func (p *pass) connecting() bool {
	return p.facts.Configured.Problem.Has(v1alpha1.ReasonConnecting) && p.cr.Status.AtProvider.ObservedConnection == p.fingerprint
}

// Create mints the first token.
func (p *pass) Create(ctx context.Context, cr *v1alpha1.OperatorToken) (managed.ExternalCreation, error) {
	p.creating = true
	err := p.carryOut(ctx)
	keepReady(ctx, cr)
	return managed.ExternalCreation{}, err
}

// Update rotates, mends and revokes.
func (p *pass) Update(ctx context.Context, _ *v1alpha1.OperatorToken) (managed.ExternalUpdate, error) {
	return managed.ExternalUpdate{}, p.carryOut(ctx)
}

// carryOut returns whatever is still in the way as an error, so that the
// resource is not Synced and is tried again with a back-off.
func (p *pass) carryOut(ctx context.Context) error {
	err := p.apply(ctx)
	if p.connecting() {
		return err
	}
	p.report(problem.From(err))
	if err == nil && p.plan.Report.Unhealthy != nil {
		return p.plan.Report.Unhealthy
	}
	return err
}

// Disconnect does nothing: sessions are pooled.
func (p *pass) Disconnect(context.Context) error { return nil }

func (p *pass) decide() {
	p.describe()
	p.plan = plan.Decide(&p.facts)
}

// wakeAt sets a timer for a time by the database's clock, whatever becomes of
// the reconcile.
func (p *pass) wakeAt(t time.Time) {
	if !t.IsZero() {
		p.who.After(t.Sub(p.facts.Now))
	}
}

package token

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
)

// observeOnly reports on the token in the external name, whoever minted it.
func (p *pass) observeOnly(ctx context.Context) (managed.ExternalObservation, error) {
	err := p.readSpec()
	if err == nil {
		err = p.readConfig(ctx)
	}
	if err != nil {
		p.reportFailure(err)
		return managed.ExternalObservation{}, err
	}
	f := &p.facts
	if f.Configured.Problem == nil {
		f.Configured.View = p.Monitor.Look(ctx, p.who, monitor.Request{Connection: f.Configured.Connection, IDs: p.tokenIDs(), Backoff: p.config.Backoff()})
	}
	p.Monitor.Keep(p.who, f.Configured.Connection)
	if p.connecting() {
		return managed.ExternalObservation{ResourceExists: true, ResourceUpToDate: true}, nil
	}

	p.describe()
	p.plan = plan.Observe(f, p.mayObserve)
	p.report(nil)
	if unhealthy := p.plan.Report.Unhealthy; unhealthy != nil && !unhealthy.Has(v1alpha1.ReasonTokenNotFound) {
		return managed.ExternalObservation{}, unhealthy
	}
	return managed.ExternalObservation{ResourceExists: p.plan.Report.Current != nil, ResourceUpToDate: true}, nil
}

// mayObserve keeps a namespace that is granted one user from learning of the
// tokens of others.
func (p *pass) mayObserve(row coder.Row) bool {
	anyUser := p.config.Refuses(p.cr.Namespace, coder.User{}) == nil
	return anyUser || row.User.Is(p.facts.Spec.User.Name)
}

package token

import (
	"context"
	"slices"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/v2/pkg/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// observeDeleted says that something exists for as long as the record does.
// Delete removes that last, when the database has confirmed.
func (p *pass) observeDeleted(ctx context.Context) (managed.ExternalObservation, error) {
	if err := p.gather(ctx, fresh); err != nil {
		p.reportFailure(err)
		return managed.ExternalObservation{}, err
	}
	p.describe()
	return managed.ExternalObservation{ResourceExists: p.record != nil || plan.DecideTeardown(&p.facts).Home != nil}, nil
}

// Delete revokes every token. The Secrets are left to the garbage collector.
func (p *pass) Delete(ctx context.Context, _ *v1alpha1.OperatorToken) (managed.ExternalDelete, error) {
	d := plan.DecideTeardown(&p.facts)
	p.wakeAt(d.Wake)
	pending := d.Pending
	for _, db := range append([]plan.Database{p.facts.Configured}, p.facts.Remembered...) {
		// Every address gets one try, and a slow first answer is not yet silence.
		if pending == nil && db.Problem.Has(v1alpha1.ReasonConnecting) {
			pending = db.Problem
		}
	}
	for _, db := range d.Databases {
		err := p.revokeIn(ctx, db, d.Record, nil)
		switch {
		case err != nil && db == d.Home:
			pending = problem.New(v1alpha1.ReasonRevocationPending, "cannot revoke token %s: %v", strings.Join(idsOf(d.Record), ", "), err)
		case err != nil:
			d.Abandoned = append(d.Abandoned, plan.Abandoned{Address: db.Address(), IDs: idsOf(d.Record)})
		}
	}
	p.reportDeleting(pending, d.Tokens)
	if pending != nil {
		return managed.ExternalDelete{}, pending
	}

	for _, a := range d.Abandoned {
		p.Events.Record(reference(p.cr), kube.Event{
			Warning: true, Reason: "Abandoned",
			Message: "the earlier address " + a.Address + " did not answer; if it is a copy, token " + strings.Join(a.IDs, ", ") + " is valid there until it expires",
		})
	}
	if err := p.deleteRecord(ctx, p.cr.UID); err != nil {
		return managed.ExternalDelete{}, err
	}
	// The managed reconciler would come back only after a back-off.
	p.who.Now()
	return managed.ExternalDelete{}, nil
}

// A finalizer takes the record away with its resource under management policies
// that skip Delete. One with a grantor stays for the janitor, or such policies
// would put tokens beyond the reach of their grant.
type finalizer struct {
	resource.Finalizer

	connector *connector
}

func (f finalizer) RemoveFinalizer(ctx context.Context, o resource.Object) error {
	c := f.connector
	s, err := kube.GetSecret(ctx, c.API, types.NamespacedName{Namespace: c.namespace, Name: record.Name(o.GetUID())})
	if s != nil && !slices.ContainsFunc(mentions(s), func(key string) bool { return strings.HasPrefix(key, mentionOfGrantor("")) }) {
		err = c.deleteRecord(ctx, o.GetUID())
	}
	if err != nil {
		return err
	}
	return f.Finalizer.RemoveFinalizer(ctx, o)
}

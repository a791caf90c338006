package token

import (
	"context"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/timing"
)

// A source says whether caches may answer.
type source bool

const (
	cached source = false
	fresh  source = true
)

// gather reads the Secrets before the rows. A Secret is written after its row,
// so one whose row is then missing has lost it.
func (p *pass) gather(ctx context.Context, from source) error {
	p.facts, p.checked, p.confirmed = plan.Facts{}, false, false
	if err := p.readSpec(); err != nil {
		return err
	}
	if err := p.readRecord(ctx, from); err != nil {
		return err
	}
	if err := p.readSecrets(ctx, from); err != nil {
		return err
	}
	if err := p.inherit(ctx); err != nil {
		return err
	}
	if err := p.readConfig(ctx); err != nil {
		return err
	}
	known := p.tokenIDs()
	p.readDatabases(ctx, from)
	if from == fresh {
		unforeseen := slices.DeleteFunc(p.tokenIDs(), func(id string) bool { return slices.Contains(known, id) })
		if err := p.rereadSecrets(ctx, p.tokenSecretNames(unforeseen)); err != nil {
			return err
		}
	}
	if err := p.readCopies(ctx); err != nil {
		return err
	}
	if err := p.readClaims(ctx); err != nil {
		return err
	}
	var err error
	p.facts.Withdrawn, err = p.withdrawn(ctx, p.facts.Record)
	return err
}

func (p *pass) readSpec() error {
	params := p.cr.Spec.ForProvider
	timings, err := timing.Of(params.TokenSettings)
	// A deletion needs no timings.
	if err != nil && !meta.WasDeleted(p.cr) {
		return problem.New(v1alpha1.ReasonInvalidSpec, "cannot use spec.forProvider: %v", err)
	}
	p.facts.Spec = plan.Spec{
		Access:       coder.Access{User: config.User(params.User), Scopes: params.Scopes, AllowList: params.AllowList},
		Timings:      timings,
		DeploymentID: params.DeploymentID,
		ExternalName: meta.GetExternalName(p.cr),
		// Without Delete, the last token is meant to outlive the resource.
		Retire:    p.cr.Annotations[v1alpha1.AnnotationRetire] == "true" && p.cr.Spec.ManagementPolicies.Allow(xpv2.ManagementActionDelete),
		CreatedAt: p.cr.CreationTimestamp.Time,
	}
	if ref := p.cr.Spec.WriteConnectionSecretToRef; ref != nil {
		p.facts.Spec.SecretName = string(ref.Name)
	}
	return nil
}

// readConfig finds the configured connection, or the problem with it.
func (p *pass) readConfig(ctx context.Context) error {
	var tracked []types.NamespacedName
	if p.facts.SecretConflict {
		tracked = append(tracked, p.named(p.facts.Spec.SecretName))
	}
	c, err := p.getConfig(ctx, p.cr)
	if err == nil {
		if refusal := c.Refuses(p.cr.Namespace, p.facts.Spec.User); refusal != nil {
			err = refusal
		}
	}
	p.config, p.fingerprint = nil, ""
	if err == nil {
		p.config, tracked = c, append(tracked, c.SecretNames()...)
	}
	p.Secrets.Track(p.who, tracked...)
	if err == nil {
		p.facts.Configured.Grantor = c.Grantor()
		p.facts.Configured.Connection, p.fingerprint, err = c.Connection(ctx, p.Secrets)
	}
	if p.facts.Configured.Problem = problem.From(err); p.facts.Configured.Problem == nil {
		return err
	}
	return nil
}

func (c *connector) getConfig(ctx context.Context, cr *v1alpha1.OperatorToken) (*config.Config, error) {
	ref := cr.Spec.ProviderConfigRef
	return config.Get(ctx, c.Cache, ref.Kind, types.NamespacedName{Namespace: cr.Namespace, Name: string(ref.Name)})
}

func (p *pass) readDatabases(ctx context.Context, from source) {
	f := &p.facts
	req := monitor.Request{Owner: string(p.cr.UID), IDs: p.tokenIDs(), User: f.Spec.User.Name, Backoff: p.config.Backoff(), Fresh: bool(from)}
	var followed []coder.Connection
	look := func(conn coder.Connection) monitor.View {
		req.Connection, followed = conn, append(followed, conn)
		return p.Monitor.Look(ctx, p.who, req)
	}

	var resolved bool
	if f.Configured.Problem == nil {
		f.Configured.View, resolved = look(f.Configured.Connection), true
	}
	for _, place := range f.Record.Places {
		d := plan.Database{Place: place, View: f.Configured.View}
		// At the configured address, the old credentials matter only if the new
		// ones do not lead to the deployment.
		same := resolved && d.Address() == f.Configured.Address() &&
			(f.Configured.Check(f.Record.DeploymentID) == nil || place.Connection.Key() == f.Configured.Connection.Key())
		if !same {
			d.View = look(place.Connection)
		}
		f.Remembered = append(f.Remembered, d)
	}
	p.Monitor.Keep(p.who, followed...)

	if f.Configured.Problem == nil && f.Record.DeploymentID == "" && f.Spec.DeploymentID == "" {
		f.Configured.Problem = p.unverified()
	}
}

// unverified keeps a resource from settling on a deployment that verifyURL has
// not borne out. Later it plays no part, so tokens renew while Coder is down.
func (p *pass) unverified() *problem.Problem {
	status := p.config.Status
	switch {
	case p.config.VerifyURL == "":
		return nil
	case status.ObservedConnection != p.fingerprint, status.DeploymentID != p.facts.Configured.DeploymentID:
		return problem.New(v1alpha1.ReasonConnecting, "waiting for the config to ask the Coder at verifyURL")
	}
	return problem.FromCondition(status.GetCondition(xpv2.TypeReady))
}

// tokenIDs returns the ID of each token that anything gathered so far speaks of.
func (p *pass) tokenIDs() []string {
	ids := append(idsOf(p.facts.Record), p.facts.Spec.ExternalName)
	for _, s := range p.own {
		key, _ := secrets.Key(s)
		ids = append(ids, key.ID())
	}
	for _, d := range append([]plan.Database{p.facts.Configured}, p.facts.Remembered...) {
		for _, row := range d.Rows {
			ids = append(ids, row.ID)
		}
	}
	return slices.DeleteFunc(coder.Set(ids), func(id string) bool { return !apikey.IsID(id) })
}

func idsOf(r record.Record) []string {
	ids := make([]string, len(r.Tokens))
	for i, t := range r.Tokens {
		ids[i] = t.ID
	}
	return ids
}

func (p *pass) named(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: p.cr.Namespace, Name: name}
}

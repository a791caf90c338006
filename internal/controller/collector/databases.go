package collector

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A viewer reads databases for one dossier, and remembers what it has subscribed to.
type viewer struct {
	poller       Poller
	waker        wake.Waker
	request      poller.Request
	deploymentID string

	subscribed []coder.Connection
}

func (v *viewer) view(ctx context.Context, e record.Endpoint) keys.EndpointView {
	v.subscribed = append(v.subscribed, e.Connection)
	v.request.Connection = e.Connection
	return keys.EndpointView{Endpoint: e, View: v.poller.Get(ctx, v.waker, v.request)}
}

func (v *viewer) isUsable(e keys.EndpointView) bool { return e.WhyUnavailable(v.deploymentID) == nil }

func requestFor(d Dossier, how Reading) poller.Request {
	r := d.Facts.Record
	request := poller.Request{IDs: coder.SortedSet(slices.Concat(how.IDs, r.TokenIDs())), Backoff: d.Config.Backoff(), Fresh: how.Fresh}
	if how.OnlyIDs {
		return request
	}
	if r.IsExchange() {
		// Its record has the IDs of series, which no row has.
		request.IDs = nil
	}
	request.Owner, request.User = r.UID, d.Facts.Spec.User.Name
	for _, c := range r.Cutoffs {
		request.OtherUsers = append(request.OtherUsers, c.User)
	}
	if r.User.Name != "" {
		request.OtherUsers = append(request.OtherUsers, r.User.Name)
	}
	// The spec's user comes with the view in any case.
	request.OtherUsers = slices.DeleteFunc(request.OtherUsers, func(name string) bool { return strings.EqualFold(name, request.User) })
	return request
}

func (c *Collector) readDatabases(ctx context.Context, d Dossier, grantors providerconfig.Grantors, how Reading) (Dossier, error) {
	f := &d.Facts
	v := &viewer{poller: c.Poller, waker: d.Waker, request: requestFor(d, how), deploymentID: f.Record.DeploymentID}
	hasConnection := f.Configured.Problem == nil
	if hasConnection {
		f.Configured = v.view(ctx, f.Configured.Endpoint)
		f.Unverified = d.Config.CheckVerified(d.Fingerprint, f.Configured.DeploymentID)
	}
	formerGrantors, err := c.endpointsOf(ctx, grantors, f.Configured.Grantor)
	if err != nil {
		return d, err
	}
	for _, e := range formerGrantors {
		if f.Spec.ConfigKind == v1alpha1.ClusterProviderConfigKind && f.Spec.ConfigName == e.Grantor {
			f.UngrantedAddress = e.Address()
		}
	}

	f.Recorded = v.viewCopies(ctx, formerGrantors, append([]record.Endpoint{f.Configured.Endpoint}, f.Record.Endpoints...))
	for _, e := range f.Record.Endpoints {
		// At the configured address, other credentials are worth trying only if they differ,
		// and the configured ones do not reach the deployment.
		isSameAddress := hasConnection && f.Configured.Address() == e.Address()
		if isSameAddress && (v.isUsable(f.Configured) || f.Configured.Connection.Key() == e.Connection.Key()) {
			f.Recorded = append(f.Recorded, keys.EndpointView{Endpoint: e, View: f.Configured.View})
		} else {
			f.Recorded = append(f.Recorded, v.viewByAnyMeans(ctx, e, func() []record.Endpoint { return append(c.sourceNow(ctx, e), formerGrantors...) }))
		}
	}
	c.Poller.UnsubscribeExcept(d.Waker, v.subscribed...)
	return d, nil
}

// endpointsOf returns where some configs lead now, except one. A config whose Secret cannot
// be used is left out. Its own status says why.
func (c *Collector) endpointsOf(ctx context.Context, configs providerconfig.Grantors, except string) ([]record.Endpoint, error) {
	var endpoints []record.Endpoint
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if name == except {
			continue
		}
		conn, _, err := configs[name].Connection(ctx, c.Secrets)
		if problem.From(err) != nil {
			continue
		}
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, record.Endpoint{Connection: conn, Grantor: name, Source: configs[name].Source()})
	}
	return endpoints, nil
}

// sourceNow returns the endpoint with what its Secrets say now, if they can be used. The
// config that named those Secrets may be gone.
func (c *Collector) sourceNow(ctx context.Context, e record.Endpoint) []record.Endpoint {
	if !e.Source.IsKnown() {
		return nil
	}
	conn, err := providerconfig.Resolve(ctx, c.Secrets, e.Source)
	if err != nil {
		return nil
	}
	e.Connection = conn
	return []record.Endpoint{e}
}

// viewCopies returns the copies of the database to which a ClusterProviderConfig has moved on
// since the resource could last use it. A dump may have taken the tokens there, and
// withdrawing a grant must end them there too.
func (v *viewer) viewCopies(ctx context.Context, formerGrantors, known []record.Endpoint) []keys.EndpointView {
	var copies []keys.EndpointView
	for _, e := range formerGrantors {
		if slices.ContainsFunc(known, func(k record.Endpoint) bool { return k.Address() == e.Address() }) {
			continue
		}
		known = append(known, e)
		if view := v.view(ctx, e); v.isUsable(view) {
			copies = append(copies, view)
		}
	}
	return copies
}

// viewByAnyMeans reads an endpoint of the record. If its credentials no longer work, any
// others will do that reach the deployment at the same address.
func (v *viewer) viewByAnyMeans(ctx context.Context, e record.Endpoint, alternatives func() []record.Endpoint) keys.EndpointView {
	recorded := v.view(ctx, e)
	if recorded.Problem.Unless(problem.Connecting) == nil {
		return recorded
	}
	for _, alternative := range alternatives() {
		if alternative.Address() != e.Address() || alternative.Connection.Key() == e.Connection.Key() {
			continue
		}
		view := v.view(ctx, alternative)
		if v.isUsable(view) {
			return view
		}
		// The user has just corrected a Secret, and needs to know why that did not help.
		recorded.Problem = cmp.Or(view.Problem, recorded.Problem)
	}
	return recorded
}

// WithView shows a write both to the rest of this reconcile and to the next one, which would
// otherwise go by the last poll. edit gets what was last seen through the connection.
func (c *Collector) WithView(d Dossier, conn coder.Connection, edit func(coder.View) coder.View) Dossier {
	key := conn.Key()
	update := func(e *keys.EndpointView) {
		if e.Connection.Key() == key {
			e.View = edit(e.View)
			c.Poller.Update(d.Waker, conn, e.View)
		}
	}
	update(&d.Facts.Configured)
	d.Facts.Recorded = slices.Clone(d.Facts.Recorded)
	for i := range d.Facts.Recorded {
		update(&d.Facts.Recorded[i])
	}
	return d
}

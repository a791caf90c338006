package token

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This file has the part of gathering that reads Coder's databases.

// views reads databases for one snapshot, and remembers what it has subscribed to.
type views struct {
	gatherer gatherer
	request  poller.Request

	subscribed []coder.Connection
}

func (g gatherer) views(s snapshot, request poller.Request) *views {
	request.IDs = s.tokenIDs()
	request.Backoff = s.config.Backoff()
	return &views{gatherer: g, request: request}
}

func (v *views) get(ctx context.Context, conn coder.Connection) coder.View {
	v.subscribed = append(v.subscribed, conn)
	v.request.Connection = conn
	return v.gatherer.poller.Get(ctx, v.gatherer.waker, v.request)
}

// finish ends all other subscriptions.
func (v *views) finish() { v.gatherer.poller.UnsubscribeExcept(v.gatherer.waker, v.subscribed...) }

func (g gatherer) readDatabases(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	knownIDs := s.tokenIDs()
	views := g.views(s, poller.Request{Owner: string(s.resource.UID), User: s.base.Spec.User.Name, Fresh: f == fresh})

	hasConnection := s.base.Configured.Problem == nil
	if hasConnection {
		s.base.Configured.View = views.get(ctx, s.base.Configured.Connection)
		s.base.Unverified = s.config.CheckVerified(s.fingerprint, s.base.Configured.DeploymentID)
	}
	unrecorded, err := g.readFormerGrantors(ctx, views, s)
	if err != nil {
		return s, err
	}
	s.base.Recorded = unrecorded
	for _, e := range s.base.Record.Endpoints {
		db := plan.EndpointView{Endpoint: e, View: s.base.Configured.View}
		if !hasConnection || !canReuseConfiguredView(s.base.Configured, e, s.base.Record.DeploymentID) {
			db = g.readRecorded(ctx, views, e, s.base.Record.DeploymentID)
		}
		s.base.Recorded = append(s.base.Recorded, db)
	}
	views.finish()
	if f == cached {
		return s, nil
	}

	// A row that nothing else mentioned may have a Secret that the cache lacks.
	newIDs := slices.DeleteFunc(s.tokenIDs(), func(id string) bool { return slices.Contains(knownIDs, id) })
	owned, err := s.secrets.Read(ctx, g.api, s.tokenSecretNames(newIDs))
	return s.withSecrets(owned), err
}

// readFormerGrantors returns the copies of the database to which a ClusterProviderConfig has
// moved on since the resource could last use it. A dump may have taken the tokens there, and
// withdrawing a grant must end them there too.
func (g gatherer) readFormerGrantors(ctx context.Context, views *views, s snapshot) ([]plan.EndpointView, error) {
	var names []string
	known := map[string]bool{s.base.Configured.Address(): true}
	for _, e := range s.base.Record.Endpoints {
		known[e.Address()] = true
		if e.Grantor != "" && e.Grantor != s.base.Configured.Grantor {
			names = append(names, e.Grantor)
		}
	}
	configs, err := providerconfig.GetGrantors(ctx, g.cache, names)
	if err != nil {
		return nil, err
	}
	grantors, err := resolveGrantors(ctx, g.tracker, configs)

	var copies []plan.EndpointView
	for _, grantor := range grantors {
		if known[grantor.Address()] {
			continue
		}
		known[grantor.Address()] = true
		db := plan.EndpointView{Endpoint: grantor.Endpoint, View: views.get(ctx, grantor.Connection)}
		if db.WhyUnavailable(s.base.Record.DeploymentID) == nil {
			copies = append(copies, db)
		}
	}
	return copies, err
}

// resolveGrantors returns where some configs lead now. One whose Secret cannot be used is
// left out. Its own status says why.
func resolveGrantors(ctx context.Context, from providerconfig.SecretGetter, configs providerconfig.Grantors) ([]plan.Grantor, error) {
	var grantors []plan.Grantor
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		config := configs[name]
		conn, _, err := config.Connection(ctx, from)
		if problem.From(err) != nil {
			continue
		}
		if err != nil {
			return nil, err
		}
		endpoint := record.Endpoint{Connection: conn, Grantor: name, Source: config.Source()}
		grantors = append(grantors, plan.Grantor{Endpoint: endpoint, RetiredAddresses: config.RetiredAddresses()})
	}
	return grantors, nil
}

// canReuseConfiguredView reports whether the view of the configured database also answers for a
// recorded endpoint. At the same address, the recorded credentials are worth trying
// only if they differ, and the configured ones do not reach the deployment.
func canReuseConfiguredView(configured plan.EndpointView, recorded record.Endpoint, deploymentID string) bool {
	return configured.Address() == recorded.Address() &&
		(configured.WhyUnavailable(deploymentID) == nil || configured.Connection.Key() == recorded.Connection.Key())
}

// readRecorded reads an endpoint of the record. If its credentials no longer work, it
// tries what their Secrets say now.
func (g gatherer) readRecorded(ctx context.Context, views *views, e record.Endpoint, deploymentID string) plan.EndpointView {
	recorded := plan.EndpointView{Endpoint: e, View: views.get(ctx, e.Connection)}
	if recorded.Problem.Unless(problem.Connecting) == nil {
		return recorded
	}
	conn, ok := newerCredentials(ctx, g.tracker, e)
	if !ok {
		return recorded
	}

	newer := plan.EndpointView{Endpoint: e, View: views.get(ctx, conn)}
	newer.Connection = conn
	if newer.WhyUnavailable(deploymentID) == nil {
		return newer
	}
	// The user has just corrected the Secret, and needs to know why that did not help.
	recorded.Problem = cmp.Or(newer.Problem, recorded.Problem)
	return recorded
}

// newerCredentials returns the connection that an endpoint's Secrets describe now, if that
// is another one for the same address. The config that named those Secrets may be gone.
func newerCredentials(ctx context.Context, from providerconfig.SecretGetter, e record.Endpoint) (coder.Connection, bool) {
	if e.Source.Secret.Name == "" {
		return coder.Connection{}, false
	}
	conn, err := providerconfig.Resolve(ctx, from, e.Source)
	return conn, err == nil && conn.Address() == e.Address() && conn.Key() != e.Connection.Key()
}

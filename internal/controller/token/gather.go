package token

import (
	"context"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// freshness says whether caches may answer a read.
type freshness int

const (
	// cached reads send no request, and may be a moment behind.
	cached freshness = iota
	// fresh reads get the record, the resource's own Secrets and the rows from
	// their servers. Configs and other resources still come from the cache.
	fresh
)

// A gatherer reads what one OperatorToken's plan depends on. It writes nothing,
// but it does subscribe the resource to changes of what it reads.
type gatherer struct {
	cache       client.Reader
	api         client.Reader
	records     recordstore.Store
	tracker     reconcile.SecretTracker
	poller      Poller
	database    DatabaseWriter
	failedMints *failedMints
	waker       wake.Waker
}

// gather returns a snapshot of a resource.
//
// Secrets are read before rows. A mint writes the row first, so a Secret without a
// row then means that the row was deleted, not that a mint is in progress.
func (g gatherer) gather(ctx context.Context, resource *v1alpha1.OperatorToken, f freshness) (snapshot, error) {
	s, err := newSnapshot(resource)
	if err != nil {
		return snapshot{}, err
	}
	s = s.withFailedMint(g.failedMints.get(resource))
	for _, read := range []func(context.Context, snapshot, freshness) (snapshot, error){
		g.readRecord, g.readSecrets, g.readEarlierRecords, g.readConfig, g.readDatabases, g.readCopies, g.readOtherRecords, g.readGrants,
	} {
		if s, err = read(ctx, s, f); err != nil {
			return snapshot{}, err
		}
	}
	return s, nil
}

// gatherObserveOnly returns a snapshot of a resource that may only observe. It has
// the row in the external name, and no Secrets and no record.
func (g gatherer) gatherObserveOnly(ctx context.Context, resource *v1alpha1.OperatorToken) (snapshot, error) {
	s, err := newSnapshot(resource)
	if err != nil {
		return snapshot{}, err
	}
	if s, err = g.readConfig(ctx, s, cached); err != nil {
		return snapshot{}, err
	}
	views := g.views(s, poller.Request{})
	if s.base.Configured.Problem == nil {
		s.base.Configured.View = views.get(ctx, s.base.Configured.Connection)
	}
	views.finish()
	return s, nil
}

// newSnapshot returns a snapshot with only the resource's spec.
func newSnapshot(resource *v1alpha1.OperatorToken) (snapshot, error) {
	params := resource.Spec.ForProvider
	timings, err := providerconfig.Timings(params.TokenSettings)
	// A deletion needs no timings, so bad ones must not hold it up.
	if err != nil && !meta.WasDeleted(resource) {
		return snapshot{}, problem.New(problem.InvalidSpec, "cannot use spec.forProvider: %v", err)
	}
	spec := plan.Spec{
		Access:          coder.Access{User: providerconfig.User(params.User), Scopes: params.Scopes, AllowList: params.AllowList},
		Timings:         timings,
		DeploymentID:    params.DeploymentID,
		ExternalName:    meta.GetExternalName(resource),
		RevokeOtherKeys: params.OtherKeys == v1alpha1.OtherKeysRevoke,
		// Under policies without Delete, the last token is meant to outlive the resource.
		Retire:    resource.Annotations[v1alpha1.AnnotationRetire] == "true" && resource.Spec.ManagementPolicies.Allow(xpv2.ManagementActionDelete),
		CreatedAt: resource.CreationTimestamp.Time,
	}
	var secretName string
	if ref := resource.Spec.WriteConnectionSecretToRef; ref != nil {
		secretName = string(ref.Name)
	}
	return snapshot{
		resource: resource,
		base:     plan.Facts{Spec: spec, Record: record.Record{Resource: identityOf(resource)}},
		secrets:  publish.Owned{Owner: publish.OwnerOf(v1alpha1.OperatorTokenKind, resource, secretName)},
	}, nil
}

func (g gatherer) readRecord(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	get := g.records.GetCached
	// No finalizer means no record, so the request to the API server can be skipped.
	if f == fresh && meta.FinalizerExists(s.resource, managed.FinalizerName) {
		get = g.records.Get
	}
	saved, err := get(ctx, recordstore.SecretName(string(s.resource.UID)))
	if saved == nil {
		return s, err
	}
	return s.withRecord(saved), nil
}

func (g gatherer) readSecrets(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	owned, err := publish.ReadCached(ctx, g.cache, s.secrets.Owner)
	if err != nil || f == cached {
		return s.withSecrets(owned), err
	}
	owned, err = owned.Refresh(ctx, g.api, s.tokenSecretNames(s.withSecrets(owned).tokenIDs())...)
	return s.withSecrets(owned), err
}

// readEarlierRecords looks for a predecessor's record, if the resource has none of
// its own. That must happen before the databases are read, since it can add endpoints.
func (g gatherer) readEarlierRecords(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	if s.record != nil {
		return s, nil
	}
	earlier, err := g.recordsOfOthers(ctx, s, s.tokenIDs())
	if err != nil {
		return s, err
	}
	f := plan.RecoverMissingRecord(s.facts(), earlier)
	s.base.Spec = f.Spec
	s.base.Record = f.Record
	return s, nil
}

// readConfig reads the config and its connection. A config that cannot be used is
// a fact, and not an error: the recorded endpoints still allow revoking.
func (g gatherer) readConfig(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	config, err := providerconfig.ForToken(ctx, g.cache, s.resource)

	tracked := s.secrets.Conflicting()
	if config != nil {
		tracked = append(tracked, providerconfig.SecretNames(config.Source())...)
	}
	for _, e := range s.base.Record.Endpoints {
		tracked = append(tracked, providerconfig.SecretNames(e.Source)...)
	}
	g.tracker.Track(g.waker, tracked...)

	if config != nil {
		s.config = config
		s.base.Configured.Grantor = config.Grantor()
		s.base.Configured.Source = config.Source()
		s.base.RetiredAddresses = config.RetiredAddresses()
		s.base.Configured.Connection, s.fingerprint, err = config.Connection(ctx, g.tracker)
	}
	if p := problem.From(err); p != nil {
		s.base.Configured.Problem = p
		return s, nil //nolint:nilerr // A config that cannot be used is a fact.
	}
	return s, err
}

// readCopies always reads from the cache. The plan asks for confirmCopies when it
// has to be sure.
func (g gatherer) readCopies(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	var labelled []corev1.Secret
	for _, id := range s.tokenIDs() {
		found, err := secretcache.WithTokenID(ctx, g.cache, s.resource.Namespace, id)
		if err != nil {
			return s, err
		}
		labelled = append(labelled, found...)
	}
	return s.withCopies(labelled, false), nil
}

// confirmCopies reads the copies from the API server.
func (g gatherer) confirmCopies(ctx context.Context, s snapshot) (snapshot, error) {
	hasTokenID, err := labels.NewRequirement(v1alpha1.LabelTokenID, selection.In, s.tokenIDs())
	if err != nil {
		return s, fmt.Errorf("cannot select Secrets by token ID: %w", err)
	}
	var labelled corev1.SecretList
	selector := client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*hasTokenID)}
	if err := g.api.List(ctx, &labelled, client.InNamespace(s.resource.Namespace), selector); err != nil {
		return s, fmt.Errorf("cannot list the Secrets that may hold a token: %w", err)
	}
	return s.withCopies(labelled.Items, true), nil
}

// checkAccess asks the configured database about the access of the next token.
func (g gatherer) checkAccess(ctx context.Context, s snapshot, p plan.Plan) snapshot {
	err := g.database.Check(ctx, s.base.Configured.Connection, p.Record.DeploymentID, p.Access)
	return s.withAccessCheck(plan.Check{Problem: problem.From(err)})
}

// readOtherRecords finds out which of the rows that the resource does not own
// belong to another resource that still exists.
func (g gatherer) readOtherRecords(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	var foreignIDs []string
	for _, row := range s.base.Configured.Rows {
		if !s.base.Record.Owns(row) {
			foreignIDs = append(foreignIDs, row.ID)
		}
	}
	others, err := g.recordsOfOthers(ctx, s, foreignIDs)
	if err != nil {
		return s, err
	}
	for _, r := range others {
		owner, err := resourceOf(ctx, g.cache, r.Resource)
		if err != nil {
			return s, err
		}
		if owner != nil {
			s.base.OtherRecords = append(s.base.OtherRecords, r)
		}
	}
	return s, nil
}

// recordsOfOthers returns the records of other resources that list any of the tokens.
func (g gatherer) recordsOfOthers(ctx context.Context, s snapshot, ids []string) ([]record.Record, error) {
	var others []record.Record
	for _, id := range ids {
		found, err := g.records.WithToken(ctx, id)
		if err != nil {
			return nil, err
		}
		others = append(others, found...)
	}
	return slices.DeleteFunc(others, func(r record.Record) bool { return r.UID == string(s.resource.UID) }), nil
}

func (g gatherer) readGrants(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	grantors := append(s.base.Record.Grantors(), s.base.Configured.Grantor)
	for _, e := range s.base.Record.Endpoints {
		grantors = append(grantors, e.Grantor)
	}
	configs, err := providerconfig.GetGrantors(ctx, g.cache, slices.DeleteFunc(coder.SortedSet(grantors), func(name string) bool { return name == "" }))
	s.base.Grants, s.base.RetiredByGrantor = configs.Grants(), configs.RetiredAddresses()
	return s, err
}

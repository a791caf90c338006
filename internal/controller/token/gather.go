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
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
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
	collector   *collector.Collector
	failedMints *failedMints
	waker       wake.Waker
}

// gather returns a snapshot of a resource.
func (g gatherer) gather(ctx context.Context, resource *v1alpha1.OperatorToken, f freshness) (snapshot, error) {
	s, err := g.gatherRecord(ctx, resource, f)
	if err != nil {
		return snapshot{}, err
	}
	return g.gatherRest(ctx, s, f)
}

// gatherRecord returns a snapshot with only the resource's spec and record.
func (g gatherer) gatherRecord(ctx context.Context, resource *v1alpha1.OperatorToken, f freshness) (snapshot, error) {
	get := g.collector.Records.GetCached
	// No finalizer means no record, so the request to the API server can be skipped.
	if f == fresh && meta.FinalizerExists(resource, managed.FinalizerName) {
		get = g.collector.Records.Get
	}
	saved, err := get(ctx, recordstore.SecretName(string(resource.UID)))
	if err != nil {
		return snapshot{}, err
	}

	d := collector.Dossier{Waker: g.waker, Facts: keys.Facts{Record: record.Record{Resource: collector.IdentityOf(resource)}}}
	if saved != nil {
		d = d.WithRecord(saved)
	}
	d.Facts.Standing = collector.StandingOf(resource, d.Facts.Record)
	// Bad timings must not hold up a revocation.
	if d.Facts.Spec, err = specOf(resource); err != nil && d.Facts.Standing == keys.Attended {
		return snapshot{}, problem.New(problem.InvalidSpec, "cannot use spec.forProvider: %v", err)
	}

	var secretName string
	if ref := resource.Spec.WriteConnectionSecretToRef; ref != nil {
		secretName = string(ref.Name)
	}
	owned := publish.Owned{Owner: publish.OwnerOf(v1alpha1.OperatorTokenKind, resource, secretName)}
	return snapshot{Dossier: d, resource: resource, secrets: owned, failedMint: g.failedMints.get(resource)}, nil
}

func specOf(resource *v1alpha1.OperatorToken) (keys.Spec, error) {
	params := resource.Spec.ForProvider
	timings, err := providerconfig.Timings(params.TokenSettings)
	return keys.Spec{
		Access:           coder.Access{User: providerconfig.AskedBy(resource), Scopes: params.Scopes, AllowList: params.AllowList},
		Timings:          timings,
		ConfigKind:       resource.Spec.ProviderConfigRef.Kind,
		ConfigName:       string(resource.Spec.ProviderConfigRef.Name),
		DeploymentID:     params.DeploymentID,
		ExternalName:     meta.GetExternalName(resource),
		OtherKeys:        record.OtherKeysPolicy(params.OtherKeys),
		SparedOnDeletion: !resource.Spec.ManagementPolicies.Allow(xpv2.ManagementActionDelete),
		Retire:           resource.Annotations[v1alpha1.AnnotationRetire] == "true",
		CreatedAt:        resource.CreationTimestamp.Time,
	}, err
}

// gatherRest completes a snapshot from gatherRecord.
//
// Secrets are read before rows. A mint writes the row first, so a Secret without a
// row then means that the row was deleted, not that a mint is in progress.
func (g gatherer) gatherRest(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	for _, read := range []func(context.Context, snapshot, freshness) (snapshot, error){g.readSecrets, g.readEarlierRecords, g.readDatabases, g.readCopies} {
		var err error
		if s, err = read(ctx, s, f); err != nil {
			return snapshot{}, err
		}
	}
	return s, nil
}

// gatherObserved completes the snapshot of a resource that only observes, and has no record.
// It has the row in the external name, and no Secrets.
func (g gatherer) gatherObserved(ctx context.Context, s snapshot) (snapshot, error) {
	d, err := g.collector.Read(ctx, s.Dossier, collector.Reading{IDs: s.tokenIDs(), OnlyIDs: true})
	return s.withDossier(d), err
}

func (g gatherer) readSecrets(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	owned, err := publish.ReadCached(ctx, g.collector.Cache, s.secrets.Owner)
	s.secrets = owned
	if err == nil && f == fresh {
		owned, err = owned.Refresh(ctx, g.collector.API, s.tokenSecretNames(s.tokenIDs())...)
	}
	s.secrets = owned
	return s, err
}

// readEarlierRecords looks for a predecessor's record, if the resource has none of
// its own. That must happen before the databases are read, since it can add endpoints.
func (g gatherer) readEarlierRecords(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	if s.Saved != nil {
		return s, nil
	}
	earlier, err := g.collector.RecordsOfOthers(ctx, s.Facts.Record.Resource, s.tokenIDs())
	if err != nil {
		return s, err
	}
	if len(earlier) > 0 && s.Facts.Standing.HasEnded() {
		// A predecessor's record can outlast the resource's own. Inheriting it again would start the deletion over.
		if wasClosed, err := g.wasClosed(ctx, s.resource); wasClosed || err != nil {
			return s, err
		}
	}
	f := keys.RecoverMissingRecord(s.withSecrets(s.secrets).Now(), earlier)
	s.Facts.Spec, s.Facts.Record = f.Spec, f.Record
	return s, nil
}

// wasClosed reports whether the ledger has taken the place of a resource's record.
func (g gatherer) wasClosed(ctx context.Context, resource *v1alpha1.OperatorToken) (bool, error) {
	return g.collector.Records.Remembers(ctx, resource.Namespace, record.NameOfResource(string(resource.UID)))
}

func (g gatherer) readDatabases(ctx context.Context, s snapshot, f freshness) (snapshot, error) {
	knownIDs := s.tokenIDs()
	d, err := g.collector.Read(ctx, s.Dossier, collector.Reading{Fresh: f == fresh, IDs: knownIDs, Track: s.secrets.Conflicting()})
	s.Dossier = d
	if err == nil && f == fresh {
		// A row that nothing else mentioned may have a Secret that the cache lacks.
		newIDs := slices.DeleteFunc(s.tokenIDs(), func(id string) bool { return slices.Contains(knownIDs, id) })
		s.secrets, err = s.secrets.Read(ctx, g.collector.API, s.tokenSecretNames(newIDs))
	}
	return s.withSecrets(s.secrets), err
}

// readCopies always reads from the cache. The plan asks for confirmCopies when it
// has to be sure.
func (g gatherer) readCopies(ctx context.Context, s snapshot, _ freshness) (snapshot, error) {
	var labelled []corev1.Secret
	for _, id := range s.tokenIDs() {
		found, err := secretcache.WithTokenID(ctx, g.collector.Cache, s.resource.Namespace, id)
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
	if err := g.collector.API.List(ctx, &labelled, client.InNamespace(s.resource.Namespace), selector); err != nil {
		return s, fmt.Errorf("cannot list the Secrets that may hold a token: %w", err)
	}
	return s.withCopies(labelled.Items, true), nil
}

// checkAccess asks the database about the access of the next token.
func (g gatherer) checkAccess(ctx context.Context, s snapshot, p plan.Plan) snapshot {
	removed, err := g.collector.Database.Check(ctx, p.Home, p.Record.DeploymentID, p.Access)
	s.attempts.AccessCheck = &plan.Check{Problem: problem.From(err), Removed: removed}
	return s
}

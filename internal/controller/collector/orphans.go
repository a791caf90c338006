package collector

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// An orphan is a revocation record whose resource is gone. It stays for as long as it owes a key,
// has a token that a withdrawal could make owed, or has one that a restored resource could adopt.
// The record of a Coder deployment that a TokenExchange has left is one too, although the spec still applies to it.
type orphans struct {
	*Collector

	wakes *wake.Queue
}

// orphanController reconciles the records' Secrets.
func (c *Collector) orphanController() reconcile.Definition {
	o := orphans{Collector: c, wakes: &wake.Queue{}}
	onlyTheEnd := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectNew.GetDeletionTimestamp() != nil || e.ObjectNew.GetUID() != e.ObjectOld.GetUID()
	}}
	return reconcile.Definition{
		Name:       "record-janitor",
		Kind:       &corev1.Secret{},
		Reconciler: o,
		Scheduling: func(_ context.Context, s client.Object) reconcile.Scheduling {
			return reconcile.Scheduling{Database: o.recordIn(s).LastPoolName()}
		},
		Wakes: o.wakes,
		Watches: []reconcile.Watch{
			{Kind: &corev1.Secret{}, Requests: o.forRecord},
			{Kind: &corev1.ConfigMap{}, Requests: o.forLedger, Predicates: UnlessOnlyOffboardingsChanged},
			{Kind: &v1alpha1.OperatorToken{}, Requests: o.forToken, Predicates: []predicate.Predicate{onlyTheEnd}},
			{Kind: &v1alpha1.TokenExchange{}, Requests: o.forExchange},
			{Kind: &v1alpha1.ProviderConfig{}, Requests: o.forConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
			{Kind: &v1alpha1.ClusterProviderConfig{}, Requests: o.forConfig, Predicates: providerconfig.UnlessOnlyKeysChanged},
		},
		Indexes: []reconcile.Index{
			{Kind: &corev1.Secret{}, Name: recordstore.Index, Values: recordstore.IndexValues},
			{Kind: &v1alpha1.OperatorToken{}, Name: byUID, Values: uidOf},
			{Kind: &v1alpha1.OperatorToken{}, Name: byUser, Values: userOf},
		},
	}
}

// recordIn returns an empty record for one that cannot be read, which the reconcile reports.
func (o orphans) recordIn(s client.Object) record.Record {
	saved, err := o.Records.Open(s.(*corev1.Secret)) //nolint:forcetypeassert // Records are Secrets.
	if err != nil {
		return record.Record{}
	}
	return saved.Record
}

func (o orphans) requestFor(uid string) reconcile.Request {
	return reconcile.RequestFor(o.Namespace, recordstore.SecretName(uid))
}

// forRecord returns a record, and the predecessors that may now cede a token to it.
func (o orphans) forRecord(ctx context.Context, s client.Object) []reconcile.Request {
	if s.GetNamespace() == o.ExchangeNamespace && s.GetLabels()[v1alpha1.LabelRole] == v1alpha1.RolePermit {
		return o.forPermit(ctx, s)
	}
	if !o.Records.Contains(s) {
		return nil
	}
	requests := []reconcile.Request{reconcile.RequestFor(s.GetNamespace(), s.GetName())}
	r := o.recordIn(s)
	predecessors, err := o.RecordsOfOthers(ctx, r.Resource, r.TokenIDs())
	if err != nil {
		o.Log.Info("Cannot find the predecessors of a record", "error", err)
	}
	for _, predecessor := range predecessors {
		requests = append(requests, o.requestFor(predecessor.UID))
	}
	return requests
}

func (o orphans) forToken(_ context.Context, t client.Object) []reconcile.Request {
	return []reconcile.Request{o.requestFor(string(t.GetUID()))}
}

func (o orphans) forExchange(ctx context.Context, e client.Object) []reconcile.Request {
	return o.requestsFor(o.Records.OfExchange(ctx, string(e.GetUID())))
}

func (o orphans) forPermit(ctx context.Context, s client.Object) []reconcile.Request {
	return o.requestsFor(o.Records.WithToken(ctx, secretcache.TokenID(s)))
}

func (o orphans) requestsFor(records []*recordstore.Saved, err error) []reconcile.Request {
	if err != nil {
		o.Log.Info("Cannot find the records of a TokenExchange", "error", err)
	}
	var requests []reconcile.Request
	for _, r := range records {
		requests = append(requests, o.requestFor(r.UID))
	}
	return requests
}

func (o orphans) forConfig(ctx context.Context, config client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, r := range o.RecordsConcernedBy(ctx, config) {
		requests = append(requests, o.requestFor(r.UID))
	}
	return requests
}

func (o orphans) forLedger(ctx context.Context, page client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, r := range o.RecordsWithKeysOn(ctx, page) {
		requests = append(requests, o.requestFor(r.UID))
	}
	return requests
}

// RecordsWithKeysOn returns the records that list a key which is on a page of the ledger.
func (c *Collector) RecordsWithKeysOn(ctx context.Context, page client.Object) []record.Record {
	records, err := c.RecordsOfOthers(ctx, record.Resource{}, recordstore.KeysOn(page))
	if err != nil {
		c.Log.Info("Cannot find the records that the ledger concerns", "error", err)
	}
	return records
}

// RecordsConcernedBy returns the records for which a change of a config matters. Any
// ClusterProviderConfig can be the last to name a user that another one granted.
func (c *Collector) RecordsConcernedBy(ctx context.Context, config client.Object) []*recordstore.Saved {
	name := client.ObjectKeyFromObject(config)
	if isCluster := name.Namespace == ""; isCluster {
		name.Name = recordstore.AnyGrantor
	}
	records, err := c.Records.OfConfig(ctx, name)
	if err != nil {
		c.Log.Info("Cannot find the records of a config", "error", err)
	}
	return records
}

func (o orphans) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	waker := o.wakes.For(req.NamespacedName)
	d, isOrphan, err := o.read(ctx, waker, false)
	if isOrphan && HasWork(d.Verdict()) {
		d, isOrphan, err = o.read(ctx, waker, true)
		if isOrphan {
			d, err = o.Collect(ctx, d)
		}
	}
	if !isOrphan && err != nil {
		return reconcile.Result{}, err
	}
	// A closed record stays subscribed until it is gone. Someone's finalizer may keep it, and
	// each new subscription would wake it again.
	if !isOrphan {
		o.Unsubscribe(waker)
	}
	if !isOrphan || d.IsClosed {
		o.Metrics.SetUnattended(req.NamespacedName, metrics.Unattended{})
		o.Orphans.set(req.Name, record.Record{}, nil)
		return reconcile.Result{}, nil
	}
	if conditions.IsRace(err) {
		return reconcile.Result{}, err
	}

	v := d.Verdict()
	d.WakeAt(v.Wake)
	resource := types.NamespacedName{Namespace: v.Record.Namespace, Name: v.Record.Name}
	o.Metrics.SetUnattended(req.NamespacedName, metrics.Unattended{Token: resource, Pending: v.Pending.Count})
	p := v.Pending.Problem(conditions.Explain(err)).Of(recordstore.KindOf(v.Record.Resource), resource.String())
	if d.Facts.Standing == keys.Vanished && slices.ContainsFunc(v.Record.Tokens, func(t record.TokenEntry) bool { return t.Owed == "" }) {
		p = problem.Join(p, problem.New(problem.ResourceVanished, "%s", describeVanishing(v.Record)))
	}
	o.Orphans.set(req.Name, v.Record, p)
	if p != nil {
		// The config may be gone too. So the record has the warning and the metric as well.
		return reconcile.Result{}, p
	}
	return reconcile.Result{}, nil
}

// read returns the dossier of a record. It returns false on an error, if there is no
// such record, and if its resource still sees to it.
func (o orphans) read(ctx context.Context, waker wake.Waker, fresh bool) (Dossier, bool, error) {
	get, resources := o.Records.GetCached, o.Cache
	if fresh {
		get, resources = o.Records.Get, o.API
	}
	saved, err := get(ctx, waker.Name().Name)
	if problem.From(err).Has(problem.RecordUnreadable) {
		// A resource that exists reports that itself.
		if resource, _ := o.resourceWithUID(ctx, recordstore.UIDOf(waker.Name().Name)); resource != nil {
			return Dossier{}, false, nil
		}
	}
	if saved == nil {
		return Dossier{}, false, err
	}
	token, exchange, err := ownerObjectOf(ctx, resources, saved.Resource)
	if err != nil || token != nil || exchange != nil && saved.RetiredAt.IsZero() {
		return Dossier{}, false, err
	}

	d := Dossier{Waker: waker}.WithRecord(saved)
	d.Facts.Spec = keys.SpecWithoutResource(saved.Record)
	d.Facts.Standing = keys.StandingWithoutResource(saved.Record, d.Facts.RecordUID)
	if exchange != nil {
		d = d.WithExchange(exchange)
	}
	d, err = o.Read(ctx, d, Reading{Fresh: fresh})
	return d, err == nil, err
}

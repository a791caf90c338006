package collector

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// A Dossier is what is known of one resource's keys: the facts, and the objects that they came
// from. What it points to is never changed. After a write, there is a new Dossier that includes the write.
type Dossier struct {
	// Facts has all but the time, which Now adds.
	Facts keys.Facts
	// Saved is nil if the resource has no saved record.
	Saved *recordstore.Saved
	// Config is nil if it is missing, or does not grant the resource.
	Config *providerconfig.Config
	// Fingerprint identifies the content of the config's database Secret.
	Fingerprint string
	// Permit is nil unless the resource is a TokenExchange that has one.
	Permit *corev1.Secret
	// IsClosed is set once the record has been given up for the ledger.
	IsClosed bool

	// Waker is woken when anything changes that the dossier was read from.
	Waker wake.Waker
}

// Now returns the facts as of now.
func (d Dossier) Now() keys.Facts {
	f := d.Facts
	f.Now = time.Now().Add(d.skew()).UTC()
	return f
}

// Verdict returns the verdict as of now.
func (d Dossier) Verdict() keys.Verdict {
	v, _ := keys.Judge(d.Now())
	return v
}

// skew is that of the database that Coder is using, since its clock decides when a key expires.
func (d Dossier) skew() time.Duration {
	f := d.Facts
	if n := len(f.Recorded); n > 0 && f.Configured.WhyUnavailable(f.Record.DeploymentID) != nil {
		return f.Recorded[n-1].Skew
	}
	return f.Configured.Skew
}

// WakeAt sets a timer for a time by the database's clock, unless that is zero. Unlike a
// reconcile's result, the timer also holds if the reconcile fails and backs off.
func (d Dossier) WakeAt(at time.Time) {
	if !at.IsZero() {
		d.Waker.After(time.Until(at.Add(-d.skew())))
	}
}

// WithRecord returns the dossier with a record that has been read or saved.
func (d Dossier) WithRecord(saved *recordstore.Saved) Dossier {
	d.Saved = saved
	d.Facts.Record, d.Facts.RecordUID = saved.Record, saved.SecretUIDNow()
	return d
}

// RowIDs returns the IDs of the rows that any of the databases shows.
func (d Dossier) RowIDs() []string {
	ids := coder.IDsOf(d.Facts.Configured.Rows)
	for _, e := range d.Facts.Recorded {
		ids = append(ids, coder.IDsOf(e.Rows)...)
	}
	return ids
}

// A Reading says how to read a dossier's surroundings.
type Reading struct {
	// Fresh asks the databases now, instead of going by their last poll.
	Fresh bool
	// IDs are those of tokens to look for, besides the ones that the resource minted or has in its record.
	IDs []string
	// OnlyIDs leaves out the rows that the resource minted, and its user.
	OnlyIDs bool
	// Track are further Secrets whose changes are to wake the resource.
	Track []types.NamespacedName
}

// Read completes a dossier that has its spec, standing and record. It writes nothing, but it
// does subscribe the dossier's Waker to changes of what it reads. Configs and other records
// always come from the cache.
func (c *Collector) Read(ctx context.Context, d Dossier, how Reading) (Dossier, error) {
	d, grantors, err := c.readConfigs(ctx, d, how)
	if err != nil {
		return d, err
	}
	if d, err = c.readPermit(ctx, d, how); err != nil {
		return d, err
	}
	if d, err = c.readDatabases(ctx, d, grantors, how); err != nil {
		return d, err
	}
	if d, err = c.readOtherOwners(ctx, d); err != nil {
		return d, err
	}
	if d.Facts.IsUserOffboarded, err = c.hasOffboarded(ctx, d.Facts.Configured.View); err != nil {
		return d, err
	}
	return c.readStillNamed(ctx, d)
}

// readConfigs reads the resource's config with its connection, and the configs that have granted
// it. A config that cannot be used is a fact, and not an error: other connections may still work.
func (c *Collector) readConfigs(ctx context.Context, d Dossier, how Reading) (Dossier, providerconfig.Grantors, error) {
	f := &d.Facts
	config, configErr := c.readGranting(ctx, f)

	names, tracked := f.Record.Grantors(), slices.Clone(how.Track)
	if config != nil {
		names = keys.WithGrantor(names, config.Grantor())
		tracked = append(tracked, providerconfig.SecretNames(config.Source())...)
	}
	grantors, err := providerconfig.GetGrantors(ctx, c.Cache, names)
	if err != nil {
		return d, nil, err
	}
	f.Grants, f.RetiredByGrantor = grantors.Grants(), grantors.RetiredAddresses()
	for _, grantor := range grantors {
		tracked = append(tracked, providerconfig.SecretNames(grantor.Source())...)
	}
	for _, e := range f.Record.Endpoints {
		tracked = append(tracked, providerconfig.SecretNames(e.Source)...)
	}
	c.Secrets.Track(d.Waker, tracked...)

	if config != nil {
		d.Config = config
		f.Configured.Grantor, f.Configured.Source = config.Grantor(), config.Source()
		f.RetiredAddresses = config.RetiredAddresses()
		f.Configured.Connection, d.Fingerprint, configErr = config.Connection(ctx, c.Secrets)
	}
	if p := problem.From(configErr); p != nil {
		f.Configured.Problem = p
		return d, grantors, nil //nolint:nilerr // A config that cannot be used is a fact.
	}
	return d, grantors, configErr
}

// readOtherOwners finds out who else knows the rows that the resource might adopt. If the
// resource is gone, it looks for successors that have adopted its own.
func (c *Collector) readOtherOwners(ctx context.Context, d Dossier) (Dossier, error) {
	f := &d.Facts
	if f.Record.IsExchange() {
		// Its tokens are in no Secret, so nobody can adopt them.
		return d, nil
	}
	var ids []string
	if f.Standing.HasEnded() {
		ids = f.Record.TokenIDs()
	}
	var rows []coder.Row
	for _, row := range f.Configured.Rows {
		if !f.Record.Owns(row) {
			ids, rows = append(ids, row.ID), append(rows, row)
		}
	}
	for _, t := range f.Record.Tokens {
		rows = append(rows, coder.Row{ID: t.ID, Hash: t.Hash})
	}
	for _, row := range rows {
		memories, err := c.memoriesOf(ctx, row)
		if err != nil {
			return d, err
		}
		if record.IsRevoked(row, memories) {
			f.RevokedEarlier = append(f.RevokedEarlier, row.ID)
		}
	}

	others, err := c.RecordsOfOthers(ctx, f.Record.Resource, ids)
	if err != nil {
		return d, err
	}
	for _, r := range others {
		owner, err := ResourceOf(ctx, c.Cache, r.Resource)
		if err != nil {
			return d, err
		}
		f.OtherRecords = append(f.OtherRecords, keys.OtherRecord{Record: r, ResourceExists: owner != nil})
	}
	return d, nil
}

func (c *Collector) memoriesOf(ctx context.Context, row coder.Row) ([]record.Memory, error) {
	return c.Records.Recall(ctx, record.NamesFor(row)...)
}

// RecordsOfOthers returns the cached records of other resources that list any of some tokens.
func (c *Collector) RecordsOfOthers(ctx context.Context, own record.Resource, ids []string) ([]record.Record, error) {
	var others []record.Record
	for _, id := range ids {
		found, err := c.Records.WithToken(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, saved := range found {
			if saved.UID != own.UID {
				others = append(others, saved.Record)
			}
		}
	}
	return others, nil
}

func (c *Collector) readStillNamed(ctx context.Context, d Dossier) (Dossier, error) {
	f := &d.Facts
	for _, granted := range f.Record.GrantedUsers {
		if f.Grants[granted.Grantor].AllowName(f.Record.Namespace, granted.Name) {
			continue
		}
		isNamed, err := providerconfig.IsNamedByAnyGrant(ctx, c.Cache, granted.Grantor, f.Record.DeploymentID, granted.Name)
		if err != nil {
			return d, err
		}
		if isNamed {
			f.StillNamed = append(f.StillNamed, granted.Name)
		}
	}
	return d, nil
}

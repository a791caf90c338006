package collector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A key that a config lists in revokeKeys stays owed, whatever becomes of that list. The ledger
// has its ID until the database has answered, and from then on the key itself.

// Requests are the keys that a config asks to have revoked.
type Requests struct {
	// IDs are those in revokeKeys, and those that were there while the database could not be read.
	IDs []string
	// remembered are the ledger's entries, by ID.
	remembered map[string]record.Memory
}

// RequestsOf returns what a config asks to have revoked.
func (c *Collector) RequestsOf(ctx context.Context, config *providerconfig.Config) (Requests, error) {
	memories, err := c.Records.RecallOfConfig(ctx, config.Object.GetName())
	requests := Requests{IDs: config.RevokeKeys(), remembered: map[string]record.Memory{}}
	for _, m := range memories {
		if m.KeyID == "" || m.Resource.Namespace != config.Object.GetNamespace() {
			continue
		}
		requests.remembered[m.KeyID] = m
		if !m.Done {
			requests.IDs = append(requests.IDs, m.KeyID)
		}
	}
	requests.IDs = coder.SortedSet(requests.IDs)
	return requests, err
}

// deferRequests remembers the requests to a database that cannot be read, and returns the IDs that it has not confirmed.
func (c *Collector) deferRequests(ctx context.Context, s Survey) ([]string, error) {
	var pending []string
	var memories []record.Memory
	for _, id := range s.Requests.IDs {
		m, isRemembered := s.Requests.remembered[id]
		if !isRemembered {
			memories = append(memories, record.MemoryOfRequest(s.Config.Object.GetName(), id, false, time.Now()))
		}
		if !m.Done {
			pending = append(pending, id)
		}
	}
	return pending, c.Records.Remember(ctx, s.Config.Object.GetNamespace(), memories...)
}

// rememberRequested puts the requested keys that a database has into the ledger, before they are revoked.
func (c *Collector) rememberRequested(ctx context.Context, s Survey, owed []CountedKey) error {
	requested := slices.DeleteFunc(slices.Clone(owed), func(k CountedKey) bool { return k.Cause != record.CauseRevokeKeys || k.IsRemembered })
	return c.rememberRevoked(ctx, record.Resource{Namespace: s.Config.Object.GetNamespace()}, rowsOf(requested))
}

// settleRequests notes that the database has none of the requested keys any more. An ID that is
// still listed must not look pending when the database is next down.
func (c *Collector) settleRequests(ctx context.Context, s Survey) error {
	listed := s.Config.RevokeKeys()
	var done []record.Memory
	for _, id := range listed {
		if !s.Requests.remembered[id].Done {
			done = append(done, record.MemoryOfRequest(s.Config.Object.GetName(), id, true, time.Now()))
		}
	}
	errs := []error{c.Records.Remember(ctx, s.Config.Object.GetNamespace(), done...)}
	for _, id := range slices.Sorted(maps.Keys(s.Requests.remembered)) {
		if !slices.Contains(listed, id) {
			errs = append(errs, c.Records.Forget(ctx, s.Requests.remembered[id]))
		}
	}
	return errors.Join(errs...)
}

// confirmedRequests returns the IDs in revokeKeys that are neither among the valid keys nor a person's.
func confirmedRequests(s Survey, valid []CountedKey) []string {
	return slices.DeleteFunc(s.Config.RevokeKeys(), func(id string) bool {
		return s.isForeignKey(id) || slices.ContainsFunc(valid, func(k CountedKey) bool { return k.ID == id })
	})
}

func (s Survey) isForeignKey(id string) bool {
	row := s.View.Row(id)
	return row != nil && !row.IsOfOurUser()
}

// checkRequestsAreOurs returns a problem if revokeKeys has a key that the provider will not revoke.
func checkRequestsAreOurs(s Survey) *problem.Problem {
	foreign := slices.DeleteFunc(s.Config.RevokeKeys(), func(id string) bool { return !s.isForeignKey(id) })
	if len(foreign) == 0 {
		return nil
	}
	return problem.New(problem.NotOurKey, "key %s in revokeKeys is not of a user that the provider created, and stays valid; revoke it in Coder", someOf(foreign))
}

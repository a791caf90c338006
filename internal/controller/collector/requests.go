package collector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A key that a config lists in revokeKeys stays owed, whatever becomes of that list or that config. The
// ledger has its ID until the database has answered, and from then on the key itself.
//
// The ledger has no login. So every config of the same namespace looks for the key in its own database.

// Requests are the keys that a config is to revoke.
type Requests struct {
	// IDs are those in revokeKeys, and those that any config of the namespace has listed in vain.
	IDs []string
	// own has the ledger's entries for this config, by ID. ofOthers has those that other configs wait for.
	own      map[string]record.Memory
	ofOthers []record.Memory
}

// RequestsOf returns what a config is to revoke.
func (c *Collector) RequestsOf(ctx context.Context, config *providerconfig.Config) (Requests, error) {
	memories, err := c.Records.RecallRequests(ctx, config.Object.GetNamespace())
	requests := Requests{IDs: config.RevokeKeys(), own: map[string]record.Memory{}}
	for _, m := range memories {
		if m.Config == config.Object.GetName() {
			requests.own[m.KeyID] = m
		} else if !m.Done {
			requests.ofOthers = append(requests.ofOthers, m)
		}
		if !m.Done {
			requests.IDs = append(requests.IDs, m.KeyID)
		}
	}
	requests.IDs = coder.SortedSet(requests.IDs)
	return requests, err
}

// deferRequests remembers the requests that a database cannot carry out now, and returns the IDs that it has not confirmed.
func (c *Collector) deferRequests(ctx context.Context, s Survey) ([]string, error) {
	var pending []string
	var memories []record.Memory
	for _, id := range s.Requests.IDs {
		m, isRemembered := s.Requests.own[id]
		switch {
		case !isRemembered && slices.Contains(s.Config.RevokeKeys(), id):
			memories = append(memories, record.MemoryOfRequest(s.Config.Object.GetName(), id, false, time.Now()).At(s.Connection))
			pending = append(pending, id)
		case isRemembered && !m.Done:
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
	next, settled := s.settleRequestsOfOthers()
	listed := s.Config.RevokeKeys()
	for _, id := range listed {
		if !s.Requests.own[id].Done && !s.waitsForAnotherAddress(id) {
			next = append(next, record.MemoryOfRequest(s.Config.Object.GetName(), id, true, time.Now()))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.Requests.own)) {
		if slices.Contains(listed, id) {
			continue
		}
		settled = append(settled, s.Requests.own[id])
		if s.waitsForAnotherAddress(id) {
			c.Announce.unconfirmedRequest(refTo(s.Config), id)
			next = append(next, record.MemoryOfRequest("", id, false, time.Now()))
		}
	}

	if err := c.Records.Remember(ctx, s.Config.Object.GetNamespace(), next...); err != nil {
		return err
	}
	var errs []error
	for _, m := range settled {
		errs = append(errs, c.Records.Forget(ctx, m))
	}
	return errors.Join(errs...)
}

// settleRequestsOfOthers returns the entries to rewrite and to remove, for the keys that this config has revoked for others.
func (s Survey) settleRequestsOfOthers() (next, settled []record.Memory) {
	for _, m := range s.Requests.ofOthers {
		switch {
		case s.View.Row(m.KeyID) == nil, s.isForeignKey(m.KeyID):
		case m.Config == "":
			settled = append(settled, m)
		case m.AskedAt != "":
			// That config may have a copy of this database, and must still ask it. But it need not go back to an earlier one.
			m.AskedAt = ""
			next = append(next, m)
		}
	}
	return next, settled
}

// waitsForAnotherAddress reports whether the config has been pointed away from the database that was to
// revoke a key. That the new one lacks the key proves nothing.
func (s Survey) waitsForAnotherAddress(id string) bool {
	return s.Requests.own[id].IsForAnotherAddress(s.Connection) && s.View.Row(id) == nil
}

// strandedRequests returns the IDs in revokeKeys that wait for another address, and the problem that they are.
// The deletion of a config waits for no such address, and gives up on them.
func (c *Collector) strandedRequests(s Survey) ([]string, *problem.Problem) {
	stranded := slices.DeleteFunc(s.Config.RevokeKeys(), func(id string) bool { return !s.waitsForAnotherAddress(id) })
	if len(stranded) == 0 {
		return nil, nil
	}
	if meta.WasDeleted(s.Config.Object) {
		c.Announce.unconfirmedRequest(refTo(s.Config), someOf(stranded))
		return nil, nil
	}
	return stranded, problem.New(problem.RevocationPending,
		"key %s may be valid in the database that the config pointed to before; point it back, or take the ID out of revokeKeys if that database is gone for good", someOf(stranded))
}

// confirmedRequests returns the IDs in revokeKeys that are known to be gone.
func confirmedRequests(s Survey, valid []CountedKey) []string {
	return slices.DeleteFunc(s.Config.RevokeKeys(), func(id string) bool {
		return s.isForeignKey(id) || s.waitsForAnotherAddress(id) || slices.ContainsFunc(valid, func(k CountedKey) bool { return k.ID == id })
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

package collector

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// This file has what a config says of the records that were made under it.

// OrphanProblems passes the problems of resources that are gone to their configs, which show
// them. The zero value is ready for use.
type OrphanProblems struct {
	mu sync.Mutex
	// byRecord is keyed by the name of the record's Secret.
	byRecord  map[string]orphanProblem
	listeners []func(config types.NamespacedName)
}

type orphanProblem struct {
	problem problem.Problem
	configs []types.NamespacedName
}

// Listen has wake called with each config whose problems change.
func (o *OrphanProblems) Listen(wake func(config types.NamespacedName)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.listeners = append(o.listeners, wake)
}

// set notes the problem of a record. p is nil if it has none.
func (o *OrphanProblems) set(recordName string, r record.Record, p *problem.Problem) {
	o.mu.Lock()
	defer o.mu.Unlock()
	before, had := o.byRecord[recordName]
	if !had && p == nil || had && p != nil && before.problem == *p {
		return
	}
	delete(o.byRecord, recordName)
	if p != nil {
		if o.byRecord == nil {
			o.byRecord = map[string]orphanProblem{}
		}
		o.byRecord[recordName] = orphanProblem{problem: *p, configs: recordstore.ConfigsOf(r)}
	}
	for _, config := range slices.Concat(before.configs, o.byRecord[recordName].configs) {
		for _, wake := range o.listeners {
			wake(config)
		}
	}
}

// Of returns the problems that a config is to show, or nil.
func (o *OrphanProblems) Of(config types.NamespacedName) *problem.Problem {
	o.mu.Lock()
	defer o.mu.Unlock()
	var problems []*problem.Problem
	for _, name := range slices.Sorted(maps.Keys(o.byRecord)) {
		if orphan := o.byRecord[name]; slices.Contains(orphan.configs, config) {
			problems = append(problems, &orphan.problem)
		}
	}
	problems = problem.WorstFirst(problems...)
	return problem.Join(problems[:min(len(problems), namesInAMessage)]...)
}

// CheckUnused returns a problem while a ClusterProviderConfig must not go. Without it, nobody
// could withdraw the tokens that it has granted.
func (c *Collector) CheckUnused(ctx context.Context, config *providerconfig.Config) (*problem.Problem, error) {
	records, err := c.Records.OfConfig(ctx, client.ObjectKeyFromObject(config.Object))
	if err != nil {
		return nil, err
	}
	var waitsFor []string
	for _, saved := range records {
		needs, err := c.needsGrantor(ctx, saved, config)
		if err != nil {
			return nil, err
		}
		if needs {
			waitsFor = append(waitsFor, saved.Namespace+"/"+saved.Name)
		}
	}

	// A resource that is granted may be minting at this moment, with its record not in the cache yet.
	users, err := providerconfig.TokensUsing(ctx, c.Cache, v1alpha1.ClusterProviderConfigKind, config.Object)
	if err != nil {
		return nil, err
	}
	for i := range users {
		t := &users[i]
		mayMint := !meta.WasDeleted(t) && StandingOf(t, record.Record{}) == keys.Attended
		if mayMint && config.Admits(t.Namespace, providerconfig.AskedBy(t)) {
			waitsFor = append(waitsFor, t.Namespace+"/"+t.Name)
		}
	}

	withdrawn, err := c.usersToOffboard(ctx, config, config.Status.DeploymentID)
	for _, m := range withdrawn {
		waitsFor = append(waitsFor, m.Resource.Namespace+"/"+m.Resource.Name)
	}
	if len(waitsFor) == 0 {
		return nil, err
	}
	return problem.New(problem.InUse, "the config is deleted, and goes on working while it waits for OperatorToken %s; emptying grants revokes their tokens",
		someOf(coder.SortedSet(waitsFor))), err
}

// needsGrantor reports whether a record has a key under a config's grant that is wanted or owed.
func (c *Collector) needsGrantor(ctx context.Context, saved *recordstore.Saved, config *providerconfig.Config) (bool, error) {
	owner, err := c.describeOwner(ctx, saved)
	if err != nil || owner.Standing == keys.Restored {
		return false, err
	}
	grantor := config.Grantor()
	// While an edit is not granted, a resource still mints under the config that it had.
	if owner.Standing == keys.Attended && saved.Settings.ConfigName == grantor && saved.WasLastUnder(grantor) && config.Grants().Keep(saved.Namespace, saved.User) {
		return true, nil
	}
	for _, t := range saved.Tokens {
		mayBeValid := len(t.Addresses) > 0 && t.ExpiresAt.After(time.Now())
		isLeft := owner.Standing == keys.Left && t.Owed == "" && !keys.IsGrantWithdrawn(saved.Namespace, t, owner.Grants)
		if slices.Contains(t.Grantors, grantor) && mayBeValid && !isLeft {
			return true, nil
		}
	}

	i := slices.IndexFunc(saved.Endpoints, func(e record.Endpoint) bool { return e.Grantor == grantor })
	return i >= 0 && slices.ContainsFunc(saved.Cutoffs, func(c record.Cutoff) bool { return slices.Contains(c.Addresses, saved.Endpoints[i].Address()) }), nil
}

package collector

import (
	"context"
	"maps"
	"slices"
	"strings"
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
	var waitsFor []record.Resource
	for _, saved := range records {
		needs, err := c.needsGrantor(ctx, saved, config)
		if err != nil {
			return nil, err
		}
		if needs {
			waitsFor = append(waitsFor, saved.Resource)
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
			waitsFor = append(waitsFor, IdentityOf(t))
		}
	}
	exchanges, err := c.grantedExchanges(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range exchanges {
		if e.config.Grantor() == config.Grantor() {
			waitsFor = append(waitsFor, e.Resource)
		}
	}

	withdrawn, err := c.usersToOffboard(ctx, config, config.Status.DeploymentID)
	for _, m := range withdrawn {
		waitsFor = append(waitsFor, m.Resource)
	}
	if len(waitsFor) == 0 {
		return nil, err
	}
	return problem.New(problem.InUse, "the config is deleted, and goes on working while it waits for %s; emptying grants revokes their tokens", nameByKind(waitsFor)), err
}

// nameByKind returns a text such as "OperatorToken a/b, a/c and TokenExchange d/e".
func nameByKind(resources []record.Resource) string {
	names := map[string][]string{}
	for _, r := range resources {
		kind := recordstore.KindOf(r)
		names[kind] = append(names[kind], r.Namespace+"/"+r.Name)
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		parts = append(parts, kind+" "+someOf(coder.SortedSet(names[kind])))
	}
	return strings.Join(parts, " and ")
}

// needsGrantor reports whether a record has a key under a config's grant that is wanted or owed.
func (c *Collector) needsGrantor(ctx context.Context, saved *recordstore.Saved, config *providerconfig.Config) (bool, error) {
	owner, err := c.describeOwner(ctx, saved)
	if err != nil || owner.Standing == keys.Restored {
		return false, err
	}
	grantor := config.Grantor()
	// While an edit is not granted, a resource still mints under the config that it had.
	isStillUnderIt := !saved.IsExchange() && saved.Settings.ConfigName == grantor && saved.WasLastUnder(grantor)
	if owner.Standing == keys.Attended && isStillUnderIt && config.Grants().Keep(saved.Namespace, saved.User) {
		return true, nil
	}
	for _, t := range saved.Tokens {
		isLeft := owner.Standing == keys.Left && !t.IsSeries && t.Owed == "" && !keys.IsGrantWithdrawn(saved.Namespace, t, owner.Grants)
		if slices.Contains(t.Grantors, grantor) && t.MayBeValid(time.Now()) && !isLeft {
			return true, nil
		}
	}

	i := slices.IndexFunc(saved.Endpoints, func(e record.Endpoint) bool { return e.Grantor == grantor })
	return i >= 0 && slices.ContainsFunc(saved.Cutoffs, func(c record.Cutoff) bool { return slices.Contains(c.Addresses, saved.Endpoints[i].Address()) }), nil
}

package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A Teardown is the plan for a resource that is being deleted: all its rows go
// at once, whatever holds them.
type Teardown struct {
	// Record says which rows are the resource's.
	Record record.Record
	// Databases are those that answer.
	Databases []*Database
	// Home is the database that must confirm, while it may have a token that has
	// not expired. Earlier addresses of the deployment do not hold a deletion up.
	Home *Database
	// Pending is set if Home is silent, and Abandoned for each earlier address that is.
	Pending   *problem.Problem
	Abandoned []Abandoned
	// Tokens counts those that may still exist.
	Tokens int
	// Wake is when the next of them expires.
	Wake time.Time
}

// Abandoned are tokens that an earlier address may have until they expire.
type Abandoned struct {
	Address string
	IDs     []string
}

// DecideTeardown returns what to do about a resource that is being deleted.
func DecideTeardown(f *Facts) Teardown {
	s := survey(f)
	d := Teardown{Record: s.nextRecord()}
	unexpired := slices.DeleteFunc(slices.Clone(s.tokens), func(t *token) bool { return !t.mayExist() || s.reached(t.ExpiresAt) })
	for _, p := range s.places {
		var ids []string
		for _, t := range unexpired {
			if slices.Contains(t.At, p.address) {
				ids = append(ids, t.ID)
			}
		}
		if p.silent == nil {
			d.Databases = append(d.Databases, p.Database)
		}
		switch {
		case len(ids) == 0:
		case p == s.home():
			d.Home, d.Pending = p.Database, s.whyPending(unexpired, p)
		case p.silent != nil:
			d.Abandoned = append(d.Abandoned, Abandoned{Address: p.address, IDs: ids})
		}
	}
	d.Tokens, d.Wake = len(unexpired), s.wake
	return d
}

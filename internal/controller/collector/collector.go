// Package collector is the only code that revokes a key, whether its resource is attended,
// paused, being deleted or gone. Package keys has the rules.
//
//   - dossier.go, granting.go, databases.go: reading what is known of one resource's keys
//   - collect.go: carrying out the verdict on them
//   - revoke.go: deleting rows, and taking roles away
//   - census.go, requests.go: going through all the keys that a config's database has, and its revokeKeys
//   - offboard.go: offboarding the users that only the ledger still knows
//   - demote.go: keeping users that have no token left within their grants
//   - changeuser.go: giving a user the roles that a resource asks for, if all its tokens agree
//   - owners.go, resources.go, exchanges.go: finding out who has a key, and what has become of them
//   - configs.go: what a config says of the records that were made under it
//   - announce.go: the events, the counters, and what an audit entry says of the cause
//
// The controllers of OperatorTokens and TokenExchanges call the collector for each resource that exists, and the config
// controllers for each database. The collector has two controllers of its own: orphans.go for
// the records whose resources are gone, and ledger.go for the pages of the ledger.
package collector

import (
	"context"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// Dependencies are what the collector uses. The controllers that call it use the same.
type Dependencies struct {
	// Cache is the manager's cache, and API bypasses it.
	Cache   client.Reader
	API     client.Client
	Secrets reconcile.SecretTracker

	Poller   Poller
	Database DatabaseWriter

	Events  reconcile.EventRecorder
	Metrics *metrics.Metrics
	Log     logging.Logger

	// Namespace is the provider's own, where the revocation records and the ledger are.
	Namespace string
	// ExchangeNamespace is that of the exchange service, where the permits are.
	ExchangeNamespace string
}

// A Poller reads Coder's databases. See package poller.
type Poller interface {
	Get(ctx context.Context, waker wake.Waker, req poller.Request) coder.View
	Update(waker wake.Waker, conn coder.Connection, v coder.View)
	Unsubscribe(waker wake.Waker)
	UnsubscribeExcept(waker wake.Waker, conns ...coder.Connection)
}

// A DatabaseWriter changes Coder's databases. See package coderdb.
type DatabaseWriter interface {
	List(ctx context.Context, conn coder.Connection, q coder.Query) (coder.Listing, error)
	Check(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access) (removed []string, err error)
	CheckUsers(ctx context.Context, conn coder.Connection, deploymentID string, users []coder.User) ([]*problem.Problem, error)
	EnsureUser(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access, motive coder.Motive) (coder.EnsuredUser, error)
	Mint(ctx context.Context, conn coder.Connection, deploymentID string, row coder.NewRow) (coder.Minted, error)
	ChangeUser(ctx context.Context, conn coder.Connection, deploymentID string, change coder.UserChange, approve func(validKeys []coder.Row) *problem.Problem) (*coder.Account, error)
	Revoke(ctx context.Context, conn coder.Connection, deploymentID string, r coder.Revocation) (coder.Revoked, error)
}

// A Collector is shared by all the controllers of a process.
type Collector struct {
	Dependencies

	Records  recordstore.Store
	Announce Announcer
	Orphans  OrphanProblems
}

// New returns a Collector.
func New(deps Dependencies) *Collector {
	return &Collector{
		Dependencies: deps,
		Records:      recordstore.Store{Namespace: deps.Namespace, Cache: deps.Cache, API: deps.API, Decoded: lru.New(decodedRecords)},
		Announce:     newAnnouncer(deps.Events, deps.Metrics),
	}
}

// decodedRecords is how many records are kept decoded. Each config of a database looks at all of its records.
const decodedRecords = 512

// Controllers returns the collector's own controllers.
func (c *Collector) Controllers() []reconcile.Definition {
	return []reconcile.Definition{c.orphanController(), c.ledgerController()}
}

// Unsubscribe stops polling databases and watching Secrets for a resource.
func (c *Collector) Unsubscribe(waker wake.Waker) {
	c.Poller.Unsubscribe(waker)
	c.Secrets.Untrack(waker)
}

package keys

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An endpoint is one address at which the deployment's tokens may be.
type endpoint struct {
	EndpointView

	address      string
	isConfigured bool
	// unavailable says why the endpoint does not show the deployment's rows, if so.
	unavailable *problem.Problem

	// These are about the tokens of a TokenExchange. firstExpiry is zero if none is valid.
	hasExpiredRows bool
	firstExpiry    time.Time
}

func (inv *Inventory) findEndpoints() {
	f := inv.facts
	inv.DeploymentID = cmp.Or(f.Record.DeploymentID, f.Spec.DeploymentID)
	inv.ConfigProblem = f.Configured.WhyUnavailable(inv.DeploymentID)
	if inv.ConfigProblem == nil && inv.DeploymentID == "" {
		// The first mint ties the resource to a Coder deployment for good, so it waits
		// for verifyURL. Later mints do not: tokens must renew while Coder is down.
		inv.ConfigProblem = f.Unverified
	}

	var configured *endpoint
	if inv.ConfigProblem == nil {
		inv.DeploymentID = f.Configured.DeploymentID
		configured = &endpoint{EndpointView: f.Configured, address: f.Configured.Address(), isConfigured: true}
	}
	for i, view := range f.Recorded {
		e := &endpoint{EndpointView: view, address: view.Address(), unavailable: view.WhyUnavailable(inv.DeploymentID)}
		isActive := configured == nil && i == len(f.Recorded)-1
		switch {
		case configured != nil && e.address == configured.address:
		case inv.isDropped(e, isActive):
		case inv.isRetired(e):
			inv.abandon(e)
		default:
			inv.endpoints = append(inv.endpoints, e)
		}
	}
	if configured != nil {
		inv.endpoints = append(inv.endpoints, configured)
	}
}

// isDropped reports whether an earlier address has confirmed that it has no keys, by
// saying that the database does not exist. Where Coder is running, that may be the
// first step of a restore, which brings the keys back.
func (inv *Inventory) isDropped(e *endpoint, isActive bool) bool {
	// A resource is told to retire when Coder has moved on from its database. For one that
	// is gone, the ledger remembers the tokens in case of a restore.
	isOver := inv.facts.Spec.Retire || !inv.facts.Spec.resourceExists()
	isEarlier := (!isActive || isOver) && e.address != inv.facts.Configured.Address()
	return isEarlier && e.Problem.HasCause(problem.DatabaseDropped)
}

// isRetired reports whether an address does not answer, and the config says that it
// never will. A namespace's own config cannot say so of a ClusterProviderConfig's
// address, or the namespace could keep a token whose grant is then withdrawn.
func (inv *Inventory) isRetired(e *endpoint) bool {
	f := inv.facts
	retired := f.RetiredByGrantor[e.Grantor]
	if e.Grantor == "" || f.Configured.Grantor != "" {
		retired = slices.Concat(retired, f.RetiredAddresses)
	}
	// The config's own address cannot be retired under a resource or a token that is still wanted.
	isWanted := f.Spec.resourceExists() || slices.ContainsFunc(f.Record.Tokens, func(t record.TokenEntry) bool { return t.Owed == "" })
	isLeft := e.address != f.Configured.Address() || !isWanted
	return e.hasFailed() && isLeft && slices.ContainsFunc(retired, e.Connection.HasAddress)
}

// hasFailed is false while the endpoint's first answer is awaited.
func (e *endpoint) hasFailed() bool { return e.unavailable.Unless(problem.Connecting) != nil }

// abandon notes the keys that may be valid at a retired address.
func (inv *Inventory) abandon(e *endpoint) {
	var ids []string
	for _, t := range inv.facts.Record.Tokens {
		if slices.Contains(t.Addresses, e.address) && t.MayBeValid(inv.facts.Now) {
			ids = append(ids, t.ID)
		}
	}
	if len(ids) > 0 {
		inv.abandoned = append(inv.abandoned, Abandoned{Address: e.address, IDs: ids})
	}
	for _, c := range inv.facts.Record.Cutoffs {
		if c.Insists && slices.Contains(c.Addresses, e.address) {
			inv.abandoned = append(inv.abandoned, Abandoned{Address: e.address, OtherKeysOf: c.User})
		}
	}
}

func (inv *Inventory) endpointAt(address string) *endpoint {
	return find(inv.endpoints, func(e *endpoint) bool { return e.address == address })
}

// activeEndpoint returns the endpoint that Coder is taken to be using. That is the
// configured database if it has the deployment, and otherwise the last endpoint
// that had it. It is nil if there is none.
func (inv *Inventory) activeEndpoint() *endpoint {
	if len(inv.endpoints) == 0 {
		return nil
	}
	return inv.endpoints[len(inv.endpoints)-1]
}

// isCurrent reports whether Coder may be running at an endpoint. Besides the active one, that
// is an address which the config has gone back to, and which does not answer yet.
func (inv *Inventory) isCurrent(e *endpoint) bool {
	return e == inv.activeEndpoint() || inv.mayBeConfigured(e)
}

// mayBeConfigured reports whether the config points to an endpoint, and has not found another Coder deployment there.
func (inv *Inventory) mayBeConfigured(e *endpoint) bool {
	isPointedTo := e.address == inv.facts.Configured.Address() || e.address == inv.facts.UngrantedAddress
	return isPointedTo && !e.unavailable.Has(problem.DeploymentMismatch)
}

// ActiveProblem says why the active endpoint cannot be used. It is nil if it can, or if there is none.
func (inv *Inventory) ActiveProblem() *problem.Problem {
	if active := inv.activeEndpoint(); active != nil {
		return active.unavailable
	}
	return nil
}

package plan

import (
	"cmp"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// An endpoint is one address at which the deployment's tokens may be.
type endpoint struct {
	EndpointView

	address      string
	isConfigured bool
	// unavailable says why the endpoint does not show the deployment's rows, if so.
	unavailable *problem.Problem
}

func (s *state) findEndpoints() {
	s.deploymentID = cmp.Or(s.Record.DeploymentID, s.Spec.DeploymentID)
	s.configProblem = s.Configured.WhyUnavailable(s.deploymentID)
	if s.configProblem == nil && s.deploymentID == "" {
		// The first mint ties the resource to a Coder deployment for good, so it waits
		// for verifyURL. Later mints do not: tokens must renew while Coder is down.
		s.configProblem = s.Unverified
	}

	var configured *endpoint
	if s.configProblem == nil {
		s.deploymentID = s.Configured.DeploymentID
		configured = &endpoint{EndpointView: s.Configured, address: s.Configured.Address(), isConfigured: true}
	}
	for i, db := range s.Recorded {
		e := &endpoint{EndpointView: db, address: db.Address(), unavailable: db.WhyUnavailable(s.deploymentID)}
		isActive := configured == nil && i == len(s.Recorded)-1
		switch {
		case configured != nil && e.address == configured.address:
		case s.isDropped(e, isActive):
		case s.isRetired(e):
			s.abandon(e)
		default:
			s.endpoints = append(s.endpoints, e)
		}
	}
	if configured != nil {
		s.endpoints = append(s.endpoints, configured)
	}
}

// isDropped reports whether an earlier address has confirmed that it has no tokens, by
// saying that the database does not exist. Where Coder is running, that may be the
// first step of a restore, which brings the tokens back.
func (s *state) isDropped(e *endpoint, isActive bool) bool {
	// A resource is told to retire when Coder has moved on from its database.
	isEarlier := (!isActive || s.Spec.Retire) && e.address != s.Configured.Address()
	return isEarlier && e.Problem.HasCause(problem.DatabaseDropped)
}

// isRetired reports whether an address does not answer, and the config says that it
// never will. A namespace's own config cannot say so of a ClusterProviderConfig's
// address, or the namespace could keep a token whose grant is then withdrawn.
func (s *state) isRetired(e *endpoint) bool {
	hasFailed := e.unavailable != nil && !e.unavailable.Has(problem.Connecting)
	retired := s.RetiredByGrantor[e.Grantor]
	if e.Grantor == "" || s.Configured.Grantor != "" {
		retired = slices.Concat(retired, s.RetiredAddresses)
	}
	return hasFailed && e.address != s.Configured.Address() && slices.ContainsFunc(retired, e.Connection.HasAddress)
}

func (s *state) abandon(e *endpoint) {
	var ids []string
	for _, t := range s.Record.Tokens {
		if slices.Contains(t.Addresses, e.address) && !s.reached(t.ExpiresAt) {
			ids = append(ids, t.ID)
		}
	}
	if len(ids) > 0 {
		s.abandoned = append(s.abandoned, Abandoned{Address: e.address, IDs: ids})
	}
}

// activeEndpoint returns the endpoint that Coder is taken to be using. That is the
// configured database if it has the deployment, and otherwise the last endpoint
// that had it. It is nil if there is none.
func (s *state) activeEndpoint() *endpoint {
	if len(s.endpoints) == 0 {
		return nil
	}
	return s.endpoints[len(s.endpoints)-1]
}

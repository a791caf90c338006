package plan

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A Grantor is what a ClusterProviderConfig that granted a token says today.
type Grantor struct {
	record.Endpoint

	RetiredAddresses []string
}

// Unattended is a revocation for a resource that does not look after its own tokens.
type Unattended struct {
	Revocation

	Endpoint record.Endpoint
	// IsRetired is set if a failure there is only to be reported, and not waited for.
	IsRetired bool

	// isEarlier is set if Coder has moved on from the endpoint, and isRecorded if the tokens are known to have been there.
	isEarlier, isRecorded bool
}

// endpointsToRevokeAt returns where a record's tokens may be. Nobody keeps an unattended record up to
// date, so that includes where the grantors lead now: a dump may have taken the tokens there.
func endpointsToRevokeAt(r record.Record, grantors []Grantor) []Unattended {
	var endpoints []Unattended
	for i, e := range r.Endpoints {
		isConfigured := slices.ContainsFunc(grantors, func(g Grantor) bool { return g.Address() == e.Address() })
		isListed := slices.ContainsFunc(grantors, func(g Grantor) bool { return slices.ContainsFunc(g.RetiredAddresses, e.Connection.HasAddress) })
		hasSuccessor := i < len(r.Endpoints)-1 || e.Grantor != "" && len(grantors) > 0
		endpoints = append(endpoints, Unattended{Endpoint: e, isRecorded: true, isEarlier: hasSuccessor && !isConfigured, IsRetired: isListed && !isConfigured})
	}
	for _, g := range grantors {
		if !slices.ContainsFunc(endpoints, func(u Unattended) bool { return u.Endpoint.Address() == g.Address() }) {
			endpoints = append(endpoints, Unattended{Endpoint: g.Endpoint})
		}
	}
	return endpoints
}

// IsConfirmedBy reports whether a failure shows that the endpoint has none of the tokens.
func (u Unattended) IsConfirmedBy(err error) bool {
	if !u.isRecorded {
		return problem.From(err).Has(problem.DeploymentMismatch)
	}
	return u.isEarlier && problem.From(err).HasCause(problem.DatabaseDropped)
}

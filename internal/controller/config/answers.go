package config

import (
	"cmp"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
)

// answers are those of a config's Coders. Each is nil for yes, and if the Coder was not asked.
type answers struct {
	atURL *problem.Problem
	// objection is the first of them that speaks against the database.
	objection *problem.Problem
}

// urlToPublish returns the URL that goes with the config's tokens from now on.
func (a answers) urlToPublish(config *providerconfig.Config, deploymentID string) v1alpha1.PublishedURL {
	last, next := config.Status.PublishedURL, v1alpha1.PublishedURL{URL: string(config.Spec.URL), DeploymentID: deploymentID}
	isMove := last.DeploymentID != deploymentID
	isPublished := !isMove && last.URL == next.URL
	isSilent, isRefused := a.atURL.Has(problem.CoderUnreachable), !isMove && a.atURL.Has(problem.CoderMismatch)
	switch {
	case isRefused && isPublished && last.Earlier != "":
		// It was published with no answer, and has turned out to be another Coder's.
		next.URL, next.Refused = last.Earlier, next.URL
	case isRefused:
		last.Refused = next.URL
		return last
	case a.objection != nil, isSilent && isPublished:
		return last
	case isSilent && isMove:
		next.Unconfirmed = true
	case isSilent:
		next.Unconfirmed, next.Earlier = true, cmp.Or(last.Earlier, last.URL)
	}
	return next
}

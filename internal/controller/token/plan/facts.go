package plan

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// Facts are everything that a decision rests on. The resource's status is not
// among them, so losing it changes nothing.
type Facts struct {
	// Now is the time by the database's clock.
	Now  time.Time
	Spec Spec

	// Record is the resource's revocation record. If RecordIsSaved is false, it has
	// only the resource's identity, or was inherited from a predecessor.
	Record        record.Record
	RecordIsSaved bool

	// Configured is the database that the resource's config points to now.
	Configured EndpointView
	// Recorded has a database for each endpoint in the record, in the same order. Before
	// those come the copies to which a config that the resource no longer uses has moved on.
	Recorded []EndpointView
	// Unverified says why the config's verifyURL does not confirm Configured, if so.
	Unverified *problem.Problem
	// RetiredAddresses are those that the config says are gone for good.
	RetiredAddresses []string
	// RetiredByGrantor has the same for each config in Grants, which may no longer grant the resource.
	RetiredByGrantor map[string][]string
	// Grants has the grants of each ClusterProviderConfig that the resource or its record
	// names, and that still exists.
	Grants map[string]coder.Grants
	// AccessCheck is nil until the configured database has been asked whether it
	// knows the scopes, roles and organizations in the spec.
	AccessCheck *Check
	// RefusedUserChange is nil unless this reconcile has tried to change the user, and could not.
	RefusedUserChange *problem.Problem
	// FailedMint is nil unless the last mint failed.
	FailedMint *FailedMint
	// SecretCheck is nil until Kubernetes has been asked whether it would accept a
	// new token's Secret.
	SecretCheck *Check

	TokenSecrets []TokenSecret
	// Published are the resource's own published Secrets. A resource that is
	// published only by TokenPublications has none, and wants none.
	Published naming.Secrets
	// TemplateProblem says why some key of secretTemplate.data cannot be rendered, if so.
	TemplateProblem *problem.Problem
	// Copies are the other Secrets in the namespace that are labelled with the ID
	// of one of the tokens. CopiesConfirmed is set if they were read from the API
	// server, and not from a cache.
	Copies          []Copy
	CopiesConfirmed bool

	// OtherRecords belong to other OperatorTokens that still exist, and list a
	// token that this resource might otherwise adopt.
	OtherRecords []record.Record
	// Undeliverable has the IDs of tokens that this reconcile minted, and whose
	// Secrets it then failed to write.
	Undeliverable []string
}

// Spec is what the resource asks for.
type Spec struct {
	coder.Access
	coder.Timings

	// DeploymentID is empty if any Coder deployment will do.
	DeploymentID string
	ExternalName string
	// RevokeOtherKeys is set if the user's other keys end with its tokens.
	RevokeOtherKeys bool
	// Retire is set if the resource is to mint no more, and let its last token go.
	Retire bool
	// CreatedAt is when the resource was created.
	CreatedAt time.Time
}

// An EndpointView is what was seen through one connection. That it cannot be reached,
// or belongs to another Coder deployment, is a fact like any other.
type EndpointView struct {
	record.Endpoint
	coder.View
}

// WhyUnavailable says why the database does not show the rows of this Coder
// deployment, or returns nil if it does.
func (d EndpointView) WhyUnavailable(deploymentID string) *problem.Problem {
	if d.Problem != nil {
		return d.Problem
	}
	return d.CheckDeployment(deploymentID, d.Connection)
}

// A Check is the answer to a question that is asked before a mint.
type Check struct {
	// Problem is nil if the mint can go ahead.
	Problem *problem.Problem
}

// A FailedMint is a mint that failed after its first write. That write wakes the
// resource, so the controller's back-off would not delay the next try.
type FailedMint struct {
	Problem *problem.Problem
	// RetryAt is the end of the back-off.
	RetryAt time.Time
	// LostItsSecret is set if the row was inserted, and the Secret could not be written.
	LostItsSecret bool
}

// A TokenSecret is the immutable Secret of one token.
type TokenSecret struct {
	Key          coder.Key
	DeploymentID string
	IssuedAt     time.Time
	// Holders are the names in the Secret's hold finalizers.
	Holders     []string
	Terminating bool
	// UpToDate is set if its labels, annotations and owner are as they should be.
	UpToDate bool
	// Controlled is set if its owner reference has this resource's UID. That is not
	// so in a Secret that was restored, or left by an earlier resource.
	Controlled bool
}

// A Copy is someone else's Secret that is labelled with the ID of a token.
type Copy struct {
	Name    string
	TokenID string
	// Follows is set if it is another resource's published Secret, such as a
	// TokenPublication's, which will be updated to the next token.
	Follows bool
}

package keys

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// Facts are everything that a verdict rests on. The resource's status is not
// among them, so losing it changes nothing.
type Facts struct {
	// Now is the time by the database's clock.
	Now      time.Time
	Standing Standing
	Spec     Spec
	// RefusedEdit says why the resource does not get the user or the config that it now asks
	// for, if so. Spec then has those that it had before, and the record's scopes.
	RefusedEdit *problem.Problem

	// Record is the resource's revocation record. If RecordUID is empty, the record is not
	// saved: it has only the resource's identity, or was inherited from a predecessor.
	Record record.Record
	// RecordUID is the UID of the Secret that the record is in.
	RecordUID string

	// Configured is the database that the resource's config points to now.
	Configured EndpointView
	// UngrantedAddress is where that config points if it no longer grants the resource. Configured then has no connection.
	UngrantedAddress string
	// Recorded has a view for each endpoint in the record, in the same order. Before those come
	// the copies to which a config that the resource no longer uses has moved on.
	Recorded []EndpointView
	// Unverified says why the config's Coder does not confirm Configured, if so.
	Unverified *problem.Problem
	// RetiredAddresses are those that the config says are gone for good.
	RetiredAddresses []string
	// RetiredByGrantor has the same for each config in Grants, which may no longer grant the resource.
	RetiredByGrantor map[string][]string
	// Grants has the grants of each ClusterProviderConfig that the resource or its record
	// names, and that still exists.
	Grants map[string]coder.Grants
	// StillNamed has those of the record's granted users that the namespace has lost, and
	// that some grant for the same Coder deployment still names.
	StillNamed []string
	// IsUserOffboarded is set if the user in the spec has no roles, and the ledger says that an offboarding has taken them.
	IsUserOffboarded bool

	// OtherRecords belong to other resources, and list a token that this one has or might adopt.
	OtherRecords []OtherRecord
	// RevokedEarlier has the IDs of the tokens and rows that the ledger remembers as revoked.
	RevokedEarlier []string

	// Permitted is the series that the permit of a TokenExchange names, or "". It is read before the databases are.
	Permitted string

	// The facts about Secrets are empty if the resource is gone.
	TokenSecrets []TokenSecret
	// Published are the resource's own published Secrets. A resource that is
	// published only by TokenPublications has none, and wants none.
	Published naming.Secrets
	// Copies are the other Secrets in the namespace that are labelled with the ID
	// of one of the tokens. CopiesConfirmed is set if they were read from the API
	// server, and not from a cache.
	Copies          []Copy
	CopiesConfirmed bool

	// The rest is what has happened in this reconcile.

	// Undeliverable has the IDs of tokens that were minted, and whose Secrets could not be written.
	Undeliverable []string
	// JustPermitted is the series whose permit has been withdrawn or replaced.
	JustPermitted string
	// RevokedAt has the addresses at which a Revocation has succeeded.
	RevokedAt []string
	// Swept has the sweeps that have succeeded.
	Swept []SweepID
	// LeftToGrantors has the users that have been put in the ledger, for their configs to offboard.
	LeftToGrantors []record.GrantedUser
	// CannotDemote has the IDs of accounts whose roles the database role may not change.
	CannotDemote []string
	// RevokedFor has the cause of each token that has been revoked, by its ID. Without its row, a token would look revoked in Coder.
	RevokedFor map[string]record.Cause
}

// A Standing is what has become of the resource that a record is for.
type Standing int

const (
	// Attended is a resource that renews its token.
	Attended Standing = iota
	// Unattended is a resource that is paused or only observes.
	Unattended
	// Deleted is a resource that is being deleted under management policies with Delete, or is gone after that.
	Deleted
	// Left is the same without Delete, or a Coder deployment from which a TokenExchange has moved on.
	Left
	// Vanished is a resource that went without its finalizer having run.
	Vanished
	// Restored is a record from a backup, whose resource has never been in this cluster.
	Restored
)

// HasEnded reports whether the resource is gone or on its way out.
func (s Standing) HasEnded() bool { return s != Attended && s != Unattended }

// StandingWithoutResource returns the standing of a record whose resource is gone. recordUID is
// the UID of the record's Secret.
func StandingWithoutResource(r record.Record, recordUID string) Standing {
	switch {
	case r.End == record.Deleted:
		return Deleted
	case r.SecretUID != "" && r.SecretUID != recordUID:
		return Restored
	case r.IsExchange() && r.RetiredAt.IsZero():
		return Vanished
	case r.IsExchange():
		// The finalizer of a TokenExchange sees only to the record that is in use.
		return Deleted
	case r.SecretUID == "":
		// An earlier release wrote it, and did not say how the resource ended. Its tokens may be in use.
		return Left
	case r.End == record.Left, r.Settings.SparedOnDeletion:
		return Left
	}
	return Vanished
}

// Spec is what the resource asks for.
type Spec struct {
	coder.Access
	coder.Timings

	ConfigKind, ConfigName string
	// DeploymentID is empty if any Coder deployment will do.
	DeploymentID string
	ExternalName string
	OtherKeys    record.OtherKeysPolicy
	// SparedOnDeletion is set under management policies without Delete.
	SparedOnDeletion bool
	// Terms is a digest of what a TokenExchange's tokens do not outlast an edit of.
	Terms string
	// Retire is set if the resource is to mint no more, and let its last token go.
	Retire bool
	// CreatedAt is when the resource was created. It is zero if the resource is gone.
	CreatedAt time.Time
}

// SpecWithoutResource returns what a record remembers of its resource's spec.
func SpecWithoutResource(r record.Record) Spec {
	s := r.Settings
	return Spec{
		Access: coder.Access{User: r.User}, Timings: coder.Timings{Overlap: s.Overlap},
		ConfigKind: s.ConfigKind, ConfigName: s.ConfigName, OtherKeys: s.OtherKeys, SparedOnDeletion: s.SparedOnDeletion,
	}
}

func (s Spec) resourceExists() bool { return !s.CreatedAt.IsZero() }

// An EndpointView is what was seen through one connection. That it cannot be reached,
// or belongs to another Coder deployment, is a fact like any other.
type EndpointView struct {
	record.Endpoint
	coder.View
}

// WhyUnavailable says why the database does not show the rows of this Coder
// deployment, or returns nil if it does.
func (v EndpointView) WhyUnavailable(deploymentID string) *problem.Problem {
	if v.Problem != nil {
		return v.Problem
	}
	return v.CheckDeployment(deploymentID, v.Connection)
}

// An OtherRecord is the record of another resource.
type OtherRecord struct {
	record.Record

	ResourceExists bool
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

// HolderName is how a status names the copy among the holders of a token.
func (c Copy) HolderName() string { return "Secret/" + c.Name }

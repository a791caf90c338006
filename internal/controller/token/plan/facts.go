// Package plan decides what an OperatorToken does next. It does no I/O and has
// no clock: Decide turns Facts into a Plan.
//
// revoke.go says when a token is revoked, mint.go when one is minted, and
// publish.go what is published.
package plan

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/timing"
)

// Facts are everything that a decision rests on. The resource's status is not
// among them.
type Facts struct {
	// Now is the time by the database's clock.
	Now  time.Time
	Spec Spec
	// Record is as it is stored. If none is, it only names the resource.
	Record record.Record

	// Configured is where the resource's config leads, and Remembered are the
	// places in the record.
	Configured Database
	Remembered []Database

	// Tokens are the resource's token Secrets, and Published its published ones.
	Tokens    []TokenSecret
	Published []PublishedSecret
	// Copies are all other Secrets that are labelled with a token's ID.
	Copies []Copy
	// SecretConflict is set if someone else's Secret has the wanted name.
	SecretConflict bool

	// Withdrawn has the tokens whose grant has been withdrawn, and Claimed those
	// that belong to another resource that still exists.
	Withdrawn, Claimed []string
	// Refusal is what the database has against the token that the spec asks for.
	Refusal *problem.Problem
}

// Spec is what the resource asks for.
type Spec struct {
	coder.Access
	timing.Timings

	// DeploymentID is empty while any deployment would do.
	DeploymentID string
	SecretName   string
	ExternalName string
	// Retire is set if the resource is to mint no more and give up its tokens.
	Retire bool
	// CreatedAt is when the resource was created.
	CreatedAt time.Time
}

// A Database is what was seen through one connection. That it cannot be reached,
// or has another deployment, is a fact like any other.
type Database struct {
	record.Place
	monitor.View
}

// Address names the database's hosts, ports and name.
func (d *Database) Address() string { return d.Connection.Address() }

// A TokenSecret is the Secret of one token.
type TokenSecret struct {
	secrets.Token

	// Intact is set if its metadata is as it should be.
	Intact bool
}

// A PublishedSecret has, or had, the name that the spec asks for.
type PublishedSecret struct {
	Name string
	// Key is zero if the Secret has no token.
	Key         apikey.Key
	ReplacedAt  time.Time
	Terminating bool
	// Intact is set if everything else in it is as it should be for that token.
	Intact bool
}

// A Copy is someone else's Secret with one of the resource's tokens.
type Copy struct {
	Name, TokenID string
	// Follows is set if it is a published Secret, such as a ControlPlane's, and
	// so will move on to the next token.
	Follows bool
}

package coder

import (
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A TokenExchange issues tokens without telling the provider. So they are not recorded one by one, but
// as a series: all the tokens that it has issued at one address, under one set of terms. Each
// row has its series in its name, and a series is revoked as a whole.

// seriesMark comes between the owner and the series in a row's name.
const seriesMark = "-exchange."

const (
	// MaxExchangeDuration is the longest that a token of a series can live.
	MaxExchangeDuration = time.Hour
	// MaxLiveExchanged is how many valid tokens one TokenExchange may have.
	MaxLiveExchanged = 2000
)

// TooManyExchanged is the problem of a TokenExchange that has reached that limit.
func TooManyExchanged() *problem.Problem {
	return problem.New(problem.TooManyTokens, "the TokenExchange has %d valid tokens, and issues no more until some expire; shorten its duration, or split its jobs among several", MaxLiveExchanged)
}

// An Exchange is what a mint for a TokenExchange has besides.
type Exchange struct {
	Series string
	// Identity is a digest of the identity token, or "" if that may be traded again. The database
	// keeps the digest until SpentUntil, and refuses a second mint with it.
	Identity   string
	SpentUntil time.Time
	// IssuedAt is that of the identity token, and Markers says where its digest would be if it were spent.
	IssuedAt time.Time
	Markers  MarkerStore
	// IsRepeat is set if the same request has spent the identity token on a token that nobody got.
	IsRepeat bool
}

// A MarkerStore is where the markers of spent identity tokens are: in one copy of one database, under one user.
// A move, a restore and the deletion of that user each begin another store, which may lack some markers.
type MarkerStore struct {
	Address, DeploymentID, LoadID, UserID string
}

// MarkerStoreOf returns the store of a user, which is nil if it does not exist.
func MarkerStoreOf(conn Connection, database Identity, user *Account) MarkerStore {
	store := MarkerStore{Address: conn.Address(), DeploymentID: database.DeploymentID, LoadID: database.LoadID}
	if user != nil {
		store.UserID = user.ID
	}
	return store
}

// MarkersAreLost is the problem of a mint in another store than the one that its permit names.
func MarkersAreLost() *problem.Problem {
	return problem.New(problem.Restoring, "the database has been restored or the user deleted, and the provider has yet to see that")
}

// A Caller is the job that an identity token describes. Its issuer has chosen these texts.
type Caller struct {
	Issuer, Subject      string
	Repository, Ref, Run string
}

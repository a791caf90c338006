package exchange

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

const (
	// maxAge bounds how long the database must remember an identity token that works once.
	maxAge = 24 * time.Hour
	// maxAttempts is for a permit that keeps changing under a request.
	maxAttempts = 3
	// secondLooksPerSecond limits what refused callers can make the service ask of the API server.
	secondLooksPerSecond = 10
	// rereadPause is the wait before the permit is read again, if the API server has failed after a mint.
	rereadPause = 250 * time.Millisecond
)

// Permits reads the permits. Either method returns permit.ErrNone for a TokenExchange that has none.
type Permits interface {
	// Cached may be behind, and Read asks the API server.
	Cached(exchange types.NamespacedName) (permit.Permit, error)
	Read(ctx context.Context, exchange types.NamespacedName) (permit.Permit, error)
}

// A Database mints as it does for the provider. See package coderdb.
type Database interface {
	Mint(ctx context.Context, conn coder.Connection, deploymentID string, row coder.NewRow) (coder.Minted, error)
}

// A Trader gives Coder tokens for the identities that permits trust.
type Trader struct {
	permits     Permits
	database    Database
	queues      queues
	identities  *spentIdentities
	secondLooks *rate.Limiter
}

// NewTrader returns a Trader.
func NewTrader(permits Permits, database Database) *Trader {
	return &Trader{permits: permits, database: database, identities: newSpentIdentities(), secondLooks: rate.NewLimiter(secondLooksPerSecond, 2*secondLooksPerSecond)}
}

// A Token is what a job gets.
type Token struct {
	Key       coder.Key
	ExpiresAt time.Time
	Scopes    []string
	CoderURL  string
}

// Trade returns a new token, or says why the identity gets none.
func (t *Trader) Trade(ctx context.Context, exchange types.NamespacedName, id Identity) (token Token, refusal *Refusal) {
	p, err := t.permits.Cached(exchange)
	if (err != nil || admit(p, id) != nil) && t.secondLooks.Allow() {
		// The TokenExchange may have become ready a moment ago.
		p, err = t.permits.Read(ctx, exchange)
	}
	if refusal = admitIfRead(exchange, p, err, id); refusal != nil {
		return Token{}, refusal
	}
	if !p.Reusable {
		if refusal = t.identities.begin(id.digest()); refusal != nil {
			return Token{}, refusal
		}
		defer func() { t.identities.end(id.digest(), refusal) }()
	}
	return t.mintAndConfirm(ctx, p, id)
}

// mintAndConfirm mints under a permit that admits the identity, or under the one that takes its place meanwhile.
//
// Safety: read the permit again after the commit. The provider withdraws a permit before it revokes its series. So if
// the permit is still there, that revocation is going to find the row. If not, nobody ever learns the token's value.
func (t *Trader) mintAndConfirm(ctx context.Context, used permit.Permit, id Identity) (Token, *Refusal) {
	hasSpent := false
	for range maxAttempts {
		token, mintRefusal := t.mint(ctx, used, id, hasSpent)
		if mintRefusal != nil && mintRefusal.result != unavailable {
			return Token{}, mintRefusal
		}
		current, err := t.readAgain(ctx, used.Exchange)
		if mintRefusal != nil && (ctx.Err() != nil || reflect.DeepEqual(current, used)) {
			return Token{}, mintRefusal
		}
		if refusal := admitIfRead(used.Exchange, current, err, id); refusal != nil {
			return Token{}, refusal
		}
		lacksMarker := used.Reusable && !current.Reusable
		if mintRefusal == nil && current.Series == used.Series && !lacksMarker {
			return token, nil
		}
		// In another store, a marker would not be this request's own.
		hasSpent = (hasSpent || mintRefusal == nil && !used.Reusable) && current.Markers == used.Markers
		used = current
	}
	return Token{}, cannotNow(nil, "the TokenExchange keeps changing")
}

// readAgain keeps trying while the API server fails, since a job that gives up now has spent its identity token for nothing.
func (t *Trader) readAgain(ctx context.Context, exchange types.NamespacedName) (permit.Permit, error) {
	for {
		p, err := t.permits.Read(ctx, exchange)
		if err == nil || errors.Is(err, permit.ErrNone) {
			return p, err
		}
		select {
		case <-ctx.Done():
			return p, err
		case <-time.After(rereadPause):
		}
	}
}

// admitIfRead is admit for a permit that was read with the error err.
func admitIfRead(exchange types.NamespacedName, p permit.Permit, err error, id Identity) *Refusal {
	switch {
	case errors.Is(err, permit.ErrNone):
		return invalidTarget(refused, "no TokenExchange %s is ready; see its status", exchange)
	case err != nil:
		return cannotNow(err, "the TokenExchange cannot be read")
	}
	return admit(p, id)
}

// admit says why a permit does not trust an identity, if so. It names the claim, but not the value that would do.
func admit(p permit.Permit, id Identity) *Refusal {
	if id.Issuer != p.Trust.Issuer {
		return invalid(refused, "the TokenExchange does not trust the claim iss, which is '%s'", id.Issuer)
	}
	for _, rule := range p.Trust.Rules {
		value, isString := id.Claims[rule.Claim]
		if !isString {
			return invalid(refused, "the TokenExchange needs the claim %s, which is missing or is not a string", rule.Claim)
		}
		if !slices.Contains(rule.OneOf, value) {
			return invalid(refused, "the TokenExchange does not trust the claim %s, which is '%s'", rule.Claim, tidy(value))
		}
	}
	switch {
	case id.IssuedAt.Before(p.IssuedFrom):
		return invalid(refused, "the claim iat is not after the revokeAt of the TokenExchange; get a new identity token")
	case p.Reusable:
	case id.ID == "":
		return invalid(refused, "the identity token needs the claim jti, unless the TokenExchange is reusable")
	case time.Since(id.IssuedAt) > maxAge:
		return invalid(refused, "the claim iat is more than a day ago; get a new identity token")
	case id.IssuedAt.Before(p.MarkedFrom):
		return mayBeTradedBefore()
	}
	return nil
}

func (t *Trader) mint(ctx context.Context, p permit.Permit, id Identity, hasSpent bool) (Token, *Refusal) {
	leave, refusal := t.queues.enter(ctx, p.Exchange)
	if refusal != nil {
		return Token{}, refusal
	}
	defer leave()

	key, now := coder.GenerateKey(), time.Now()
	row := coder.NewRow{
		Access: p.Access, Owner: p.Owner, ID: key.ID(), Hash: key.Hash(), CreatedAt: now, ExpiresAt: now.Add(min(p.Duration, coder.MaxExchangeDuration)),
		Exchange: &coder.Exchange{Series: p.Series, IsRepeat: hasSpent},
		Motive:   coder.Motive{Resource: v1alpha1.TokenExchangeKind + " " + p.Exchange.String(), Cause: string(record.CauseExchanged), Caller: id.Caller()},
	}
	if !p.Reusable {
		lastAccepted := slices.MinFunc([]time.Time{id.ExpiresAt.Add(skew), id.IssuedAt.Add(maxAge)}, time.Time.Compare)
		// Another replica may have accepted it at the last moment, by its own clock, and still be waiting to mint.
		row.Exchange.Identity, row.Exchange.SpentUntil = id.digest(), lastAccepted.Add(skew+RequestTimeout)
		row.Exchange.IssuedAt, row.Exchange.Markers = id.IssuedAt, p.Markers
	}

	_, err := t.database.Mint(ctx, p.Connection, p.DeploymentID, row)
	switch failure := problem.From(err); {
	case err == nil:
		return Token{Key: key, ExpiresAt: row.ExpiresAt, Scopes: p.Access.Scopes, CoderURL: p.URL}, nil
	case failure.HasCause(problem.IdentitySpent):
		return Token{}, tradedBefore()
	case failure.HasCause(problem.IdentityMayBeSpent):
		return Token{}, mayBeTradedBefore()
	case failure.Has(problem.TooManyTokens):
		return Token{}, tooMany("%s", failure.Message)
	default:
		return Token{}, cannotNow(err, "no token can be minted just now (%s); see the status of the TokenExchange", failure.Reason)
	}
}

package keys

import (
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// The record of a TokenExchange has a series where an OperatorToken's has a token, and the rules in
// owed.go apply to the series as a whole. This file has what differs.
//
// A series is open while the exchange service may add tokens to it, and no address can confirm that it
// is gone. It closes when its permit is withdrawn, and expires when a token of that moment would.
//
// Safety: withdraw the permit first, and then revoke. The service reads the permit again after its commit,
// and hands the token out only if the series is still the same. So a revocation that follows the
// withdrawal finds every token that anyone has, however long a mint was under way.

// maxRememberedSeries bounds the record of a TokenExchange that is edited again and again.
const maxRememberedSeries = 32

// SeriesID returns the ID of a new series. It starts with the terms, so a row says
// under which it was issued even if the record is lost.
func SeriesID(terms, random string) string { return terms + random }

// hasOtherTerms reports whether the spec has been edited in a way that ends a series.
func (j *judge) hasOtherTerms(t *Token) bool {
	return j.facts.Spec.resourceExists() && !strings.HasPrefix(t.ID, j.facts.Spec.Terms)
}

// matchExchangedRow gives a row to its series, which it adds if the record lacks it.
func (inv *Inventory) matchExchangedRow(e *endpoint, row *coder.Row) {
	if !inv.facts.Record.Owns(*row) {
		return
	}
	// The tokens of a burst expire together, and are removed in a few large steps.
	const step = 2 * time.Second
	removeAt := row.ExpiresAt.Add(step).Truncate(step)
	if inv.reached(removeAt) {
		e.hasExpiredRows = true
		return
	}
	e.firstExpiry = FirstAfter(inv.facts.Now, e.firstExpiry, removeAt)

	t := inv.Token(row.Series())
	if t == nil && !inv.listsEveryMint() {
		return
	}
	if t == nil {
		t = inv.addToken(e, row)
		t.ID, t.Hash, t.IsSeries, t.Delivered, t.ExpiresAt = row.Series(), "", true, true, inv.expiryOfClosingSeries()
	}
	if row.CreatedAt.Before(t.CreatedAt) {
		t.CreatedAt = row.CreatedAt
	}
	// Any of its rows will do to say that an endpoint has the series, and for which user.
	t.rows[e] = row
	if e == inv.activeEndpoint() {
		t.Row = row
		inv.LiveExchanged++
		inv.LastExchange = Later(inv.LastExchange, row.CreatedAt)
	}
}

// findOpenSeries gives each series the time by which its tokens will have expired.
//
// The last series of a working TokenExchange stays open even without a permit. Otherwise each
// attempt at writing the permit would close one series, and record another.
func (inv *Inventory) findOpenSeries() {
	for i, t := range inv.Tokens {
		if !t.IsSeries {
			continue
		}
		isInUse := i == len(inv.Tokens)-1 && t.ExpiresAt.IsZero() && t.Owed == "" && inv.facts.Standing == Attended
		t.isOpen = isInUse || t.ID == inv.facts.Permitted
		if t.isOpen || t.ExpiresAt.IsZero() {
			t.ExpiresAt = inv.expiryOfClosingSeries()
		}
	}
}

// expiryOfClosingSeries is rounded up, so that a message which has it stays the same for a while.
func (inv *Inventory) expiryOfClosingSeries() time.Time {
	const step = 5 * time.Minute
	return inv.facts.Now.Add(Grace + step).Truncate(step).Add(coder.MaxExchangeDuration)
}

// isSeriesGoneFrom is for an address that answers, and shows no token of the series.
func (j *judge) isSeriesGoneFrom(address string, t *Token) bool {
	if t.ID == j.facts.JustPermitted {
		// The rows were read while the permit was still there.
		return t.Owed != "" && slices.Contains(j.facts.RevokedAt, address)
	}
	return !t.isOpen
}

// mustRememberSeries keeps a series that is owed, in case of a restore, or of a row that its permit came too late for.
func (j *judge) mustRememberSeries(t *Token) bool {
	isRecent := slices.Index(j.Tokens, t) >= len(j.Tokens)-maxRememberedSeries
	return t.isOpen || t.MayExist() || t.Owed != "" && isRecent && !j.reached(t.ExpiresAt)
}

// mustWithdrawPermit reports whether the service may still add to a series that is owed, or whose resource is gone.
func (j *judge) mustWithdrawPermit() bool {
	t := j.Token(j.facts.Permitted)
	return t != nil && (t.Owed != "" || j.facts.Standing == Restored)
}

// SeriesAtHome returns the ID of the open series that new tokens belong to, or "" if a new one is needed.
func (inv *Inventory) SeriesAtHome() string {
	if len(inv.Tokens) == 0 {
		return ""
	}
	t, home := inv.Tokens[len(inv.Tokens)-1], inv.Home
	isAtHome := slices.Equal(t.Addresses, []string{home.Address()}) && slices.Equal(t.Grantors, WithGrantor(nil, home.Grantor))
	if !t.isOpen || t.Owed != "" || !isAtHome || !t.User.IsSameAccount(home.MintFor) {
		return ""
	}
	return t.ID
}

// WithNewSeries returns a record with a series that is open at Home. It must be saved before its permit is written.
func (inv *Inventory) WithNewSeries(r record.Record, id string) record.Record {
	series := record.TokenEntry{
		ID: id, IsSeries: true, Delivered: true, User: inv.Home.MintFor, IssuedAt: inv.facts.Now, CreatedAt: inv.facts.Now,
		Addresses: []string{inv.Home.Address()}, Grantors: WithGrantor(nil, inv.Home.Grantor),
	}
	// The record may have a revokeAt whose second is not over yet. The permit refuses identity tokens until it is.
	series.CreatedAt = Later(series.CreatedAt, EndOfSecond(r.RevokeAt))
	for _, t := range r.Tokens {
		series.IssuedAt = Later(series.IssuedAt, t.IssuedAt.Add(time.Microsecond))
	}
	r.Tokens = append(slices.Clone(r.Tokens), series)
	return WithTimesOf(r.WithGrantedUserOf(series), series)
}

// grantsFor returns those of a config's grants that count for a token or a series.
func grantsFor(t record.TokenEntry, grants coder.Grants) coder.Grants {
	if t.IsSeries {
		return grants.ForExchanges()
	}
	return grants
}

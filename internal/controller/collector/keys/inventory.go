package keys

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Grace is longer than a reconcile can last. Until it has passed, a mint may
// still be on its way from the record to the row, or from the row to the Secret.
const Grace = 25 * time.Second

// An Inventory is the facts sorted by endpoint and by token. Its exported part is all that
// minting and publishing get to see of revocation. The facts themselves are never changed.
type Inventory struct {
	facts Facts

	// DeploymentID is the Coder deployment that the resource belongs to. It is
	// empty until one has been named or reached.
	DeploymentID string
	// ConfigProblem says why the configured database cannot be used, if so.
	ConfigProblem *problem.Problem
	// endpoints has each address once. See activeEndpoint for the last of them.
	endpoints []*endpoint
	// abandoned has the keys that are given up on.
	abandoned []Abandoned

	// UpgradedAt is the record's, or now for one that is being migrated.
	UpgradedAt time.Time
	// AgreedUser is what the spec last asked for while the database agreed, or the zero User.
	AgreedUser coder.User
	// Home is where the next token would be minted, and for whom.
	Home Home

	// Tokens are oldest first.
	Tokens []*Token
	// NewestDelivered is the newest token that anyone may have.
	NewestDelivered *Token
	// Current is the token to publish. It is NewestDelivered, provided that is
	// not owed and a Secret still has its value. An older token never stands in,
	// because readers may already have moved on from it.
	Current *Token
	// UnmatchedSecrets are token Secrets for which there is no row and no entry
	// in the record.
	UnmatchedSecrets []*TokenSecret
	// ceded has the IDs of the tokens that a successor has adopted. They are not among Tokens.
	ceded []string

	// LiveExchanged counts the valid tokens of a TokenExchange at the active endpoint.
	// LastExchange is when the newest of them was issued.
	LiveExchanged int64
	LastExchange  time.Time
}

// A Token joins what the record, the databases and the Secrets say about one token.
type Token struct {
	record.TokenEntry

	// Row is the token's row at the active endpoint, or nil.
	Row *coder.Row
	// rows has the token's row at each endpoint that shows one.
	rows map[*endpoint]*coder.Row
	// Secret is the token's own Secret, or nil.
	Secret *TokenSecret
	// Key is the token's value, if any of the resource's Secrets has it.
	Key *coder.Key

	// Due is the cause if the token is to be revoked now. Unlike Owed, it goes away again
	// if a hold arrives before the token's Secret is deleted.
	Due record.Cause
	// becameOwed is set if the record did not have the token as owed yet.
	becameOwed bool
	// isOpen is set for a series that can get more tokens.
	isOpen bool
	// OverlapEnd is zero until the token's overlap has begun.
	OverlapEnd time.Time
	HeldBy     []string
}

func takeInventory(f Facts) *Inventory {
	inv := &Inventory{facts: f, UpgradedAt: f.Record.UpgradedAt}
	if f.Record.AwaitsMigration() && len(f.Record.Tokens) > 0 {
		inv.UpgradedAt = f.Now
	}
	inv.findEndpoints()
	for _, entry := range f.Record.Tokens {
		if inv.isCeded(entry) {
			inv.ceded = append(inv.ceded, entry.ID)
			continue
		}
		entry.Addresses = slices.Clone(entry.Addresses)
		inv.Tokens = append(inv.Tokens, &Token{TokenEntry: entry, rows: map[*endpoint]*coder.Row{}})
	}
	inv.matchRows()
	inv.matchSecrets()
	slices.SortStableFunc(inv.Tokens, func(a, b *Token) int { return a.IssuedAt.Compare(b.IssuedAt) })
	inv.findOpenSeries()

	for _, t := range inv.Tokens {
		// Users can delete Secrets. The record remembers a delivery, or losing its
		// Secret would revoke a token with no overlap.
		t.Delivered = t.Delivered || t.ID == f.Spec.ExternalName || inv.isInASecret(t)
	}
	return inv
}

// matchRows gives each row that the resource owns, or can adopt, to its token.
func (inv *Inventory) matchRows() {
	for _, e := range inv.endpoints {
		if e.unavailable != nil {
			continue
		}
		for i := range e.Rows {
			row := &e.Rows[i]
			if row.Series() != "" {
				inv.matchExchangedRow(e, row)
				continue
			}
			t := inv.tokenOfRow(e, row)
			if t == nil {
				continue
			}
			t.rows[e] = row
			t.ExpiresAt = Later(t.ExpiresAt, row.ExpiresAt)
			if e == inv.activeEndpoint() {
				t.Row = row
			}
		}
	}
}

// tokenOfRow returns the token that a row belongs to, and adds the token if the
// record lacks it. It returns nil for a row that is not the resource's.
func (inv *Inventory) tokenOfRow(e *endpoint, row *coder.Row) *Token {
	known, owned := inv.Token(row.ID), inv.facts.Record.Owns(*row)
	switch {
	case known != nil && (owned || known.Hash == row.Hash):
		return known
	case known != nil, slices.Contains(inv.ceded, row.ID):
		return nil
	case owned && inv.listsEveryMint():
		return inv.addToken(e, row)
	case e.isConfigured && inv.adopts(row):
		return inv.adopt(e, row)
	}
	return nil
}

// listsEveryMint reports whether a row that is named after the resource, and that the record
// lacks, is the resource's to judge. A record from a backup may be older than that row.
func (inv *Inventory) listsEveryMint() bool {
	return inv.facts.Spec.resourceExists() || inv.facts.Standing == Deleted || inv.facts.Record.SecretUID == inv.facts.RecordUID
}

func (inv *Inventory) addToken(e *endpoint, row *coder.Row) *Token {
	user := inv.facts.Spec.User
	if account := row.User; account != nil && !strings.EqualFold(account.CreatedAs, user.Name) {
		// A grant names the user as it was created, whatever it has been renamed to.
		user = account.User
		user.Name = cmp.Or(account.CreatedAs, account.Name)
		// A grant may describe the same user in other words, or without an organization that it has joined.
		for _, g := range inv.facts.Grants[e.Grantor].For(inv.facts.Record.Namespace) {
			if g.User != nil && account.Matches(*g.User) {
				user = *g.User
			}
		}
	}
	t := &Token{rows: map[*endpoint]*coder.Row{}, TokenEntry: record.TokenEntry{
		ID: row.ID, Hash: row.Hash, User: user,
		IssuedAt: row.CreatedAt, CreatedAt: row.CreatedAt, Addresses: []string{e.address}, Grantors: WithGrantor(nil, e.Grantor),
	}}
	// If a clock went back before the mint, only the Secret has the true order.
	if secret := inv.tokenSecret(row.ID); secret != nil && secret.IssuedAt.Before(row.ExpiresAt) {
		t.IssuedAt = Later(t.IssuedAt, secret.IssuedAt)
	}
	inv.Tokens = append(inv.Tokens, t)
	return t
}

// matchSecrets gives each token its Secret, and its value if some Secret has it.
func (inv *Inventory) matchSecrets() {
	for i := range inv.facts.TokenSecrets {
		secret := &inv.facts.TokenSecrets[i]
		t := inv.Token(secret.Key.ID())
		if t == nil {
			inv.UnmatchedSecrets = append(inv.UnmatchedSecrets, secret)
			continue
		}
		t.Secret = secret
		if secret.Key.Hash() == t.Hash {
			t.Key = &secret.Key
		}
	}
	for _, secret := range inv.facts.Published.Existing {
		if t := inv.Token(secret.Key.ID()); t != nil && secret.Key.Hash() == t.Hash {
			t.Key = &secret.Key
		}
	}
}

func (inv *Inventory) findCurrent() {
	for _, t := range inv.Tokens {
		if t.Delivered {
			inv.NewestDelivered = t
		}
	}
	if t := inv.NewestDelivered; t != nil && t.Owed == "" && t.Key != nil && t.ReplacedAt.IsZero() {
		inv.Current = t
	}
}

// IsCurrentPublished reports whether the resource's own published Secrets all have the current token.
func (inv *Inventory) IsCurrentPublished() bool {
	return inv.Current != nil && inv.facts.Published.AllHave(*inv.Current.Key)
}

// MustEndWithoutToken reports whether the resource is retiring, or has lost its grant.
func (inv *Inventory) MustEndWithoutToken() bool {
	return inv.facts.Spec.Retire || inv.ConfigProblem.Has(problem.NotGranted)
}

// KnowsAllTokens reports whether Tokens is complete. It may not be if there is no
// record, and the database cannot be read.
func (inv *Inventory) KnowsAllTokens() bool {
	return inv.ConfigProblem == nil || inv.facts.RecordUID != "" || len(inv.facts.Record.Endpoints) > 0
}

func (inv *Inventory) isInASecret(t *Token) bool {
	return t.Secret != nil || t.Key != nil || slices.ContainsFunc(inv.facts.Copies, func(c Copy) bool { return c.TokenID == t.ID })
}

// mayBeInFlight reports whether another reconcile may still be about to insert
// the token's row, or to write its Secret.
func (inv *Inventory) mayBeInFlight(t *Token) bool {
	hasFailed := t.Owed == record.CauseStray || inv.isUndeliverable(t)
	return !t.Delivered && !t.Adopted && !hasFailed && !inv.reached(t.CreatedAt.Add(Grace))
}

// isUndeliverable reports whether this reconcile minted the token and could not
// write its Secret. The value is lost when the reconcile ends, so there is no
// need to wait for Grace.
func (inv *Inventory) isUndeliverable(t *Token) bool {
	return slices.Contains(inv.facts.Undeliverable, t.ID)
}

// MayExist reports whether some endpoint has the token's row, or might have it.
func (t *Token) MayExist() bool { return len(t.Addresses)+len(t.rows) > 0 }

// mayBeAt reports whether an endpoint has the token's row, or might have it.
func (t *Token) mayBeAt(e *endpoint) bool {
	return t.rows[e] != nil || slices.Contains(t.Addresses, e.address)
}

// mayBeValid reports whether Coder might accept the token at some endpoint.
func (inv *Inventory) mayBeValid(t *Token) bool { return t.MayExist() && !inv.reached(t.ExpiresAt) }

// Expiry returns when the token stops working at the active endpoint.
func (t *Token) Expiry() time.Time {
	if t.Row != nil {
		return t.Row.ExpiresAt
	}
	return t.ExpiresAt
}

// LastUsedAt returns the latest use that any endpoint shows, or zero.
func (t *Token) LastUsedAt() (last time.Time) {
	for _, row := range t.rows {
		last = Later(last, row.LastUsedAt)
	}
	return last
}

// StateOf returns why one of the resource's tokens is valid.
func (inv *Inventory) StateOf(t *Token) State {
	switch {
	case t.Due != "":
		return Owed
	case inv.facts.Standing == Attended:
		return Wanted
	}
	return Kept
}

// LatestRowOf returns a token's row at the last endpoint that shows one, or nil.
func (inv *Inventory) LatestRowOf(t *Token) *coder.Row {
	for _, e := range slices.Backward(inv.endpoints) {
		if row := t.rows[e]; row != nil {
			return row
		}
	}
	return nil
}

// IsCoveredBy reports whether a rotateAt or revokeAt covers the token.
func (t *Token) IsCoveredBy(second time.Time) bool { return t.CreatedAt.Before(EndOfSecond(second)) }

// Token returns the token with this ID, or nil.
func (inv *Inventory) Token(id string) *Token {
	return find(inv.Tokens, func(t *Token) bool { return t.ID == id })
}

// TokensWhere returns the tokens that match, oldest first.
func (inv *Inventory) TokensWhere(match func(*Token) bool) []*Token {
	return slices.DeleteFunc(slices.Clone(inv.Tokens), func(t *Token) bool { return !match(t) })
}

func (inv *Inventory) tokenSecret(id string) *TokenSecret {
	if i := slices.IndexFunc(inv.facts.TokenSecrets, func(t TokenSecret) bool { return t.Key.ID() == id }); i >= 0 {
		return &inv.facts.TokenSecrets[i]
	}
	return nil
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func idsOf(tokens []*Token) []string {
	ids := make([]string, len(tokens))
	for i, t := range tokens {
		ids[i] = t.ID
	}
	return ids
}

package keys

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A resource that is restored from a backup, or deleted and created again, has a
// new UID, so its earlier rows are no longer named after it. It adopts a row if
// one of its Secrets has the token's value. Knowing a token's ID is never enough.
//
// One record has the authority over a token. The successor takes over all that its
// predecessor knew of the token, and the predecessor then cedes it.

// adopts reports whether the resource takes over a row that it did not mint.
func (inv *Inventory) adopts(row *coder.Row) bool {
	secret := inv.tokenSecret(row.ID)
	return secret != nil && inv.entitlesTo(secret.Key, row)
}

// entitlesTo reports whether having key lets the resource adopt a row.
func (inv *Inventory) entitlesTo(key coder.Key, row *coder.Row) bool {
	return key.ID() == row.ID && key.Hash() == row.Hash && inv.IsAdoptable(row)
}

// IsAdoptable reports whether a row is a valid token of the spec's user, has no owner, and is
// not owed. Having a copy of a token is no right to take it from its resource.
func (inv *Inventory) IsAdoptable(row *coder.Row) bool {
	f := inv.facts
	isTaken := slices.ContainsFunc(f.OtherRecords, func(other OtherRecord) bool {
		entry := other.Token(row.ID)
		isOwed := other.End == record.Deleted || entry != nil && entry.Owed != ""
		return other.Owns(*row) && (other.ResourceExists || isOwed)
	})
	mayAdopt := (f.Standing == Attended || f.Standing == Deleted) && row.Series() == ""
	return mayAdopt && row.User.IsProviderUser(f.Spec.User.Name) && !inv.reached(row.ExpiresAt) && !isTaken && !slices.Contains(f.RevokedEarlier, row.ID)
}

// adopt adds a token with the grants and addresses that a predecessor had for it.
func (inv *Inventory) adopt(e *endpoint, row *coder.Row) *Token {
	t := inv.addToken(e, row)
	t.Adopted, t.AdoptedAt = true, inv.facts.Now
	for _, predecessor := range inv.facts.OtherRecords {
		entry := predecessor.Token(row.ID)
		if entry == nil || entry.Hash != row.Hash || predecessor.DeploymentID != inv.DeploymentID {
			continue
		}
		if len(entry.Grantors) > 0 {
			// The grants judge the user that they allowed, whatever this resource's database claims.
			t.User = entry.User
			t.Grantors = coder.SortedSet(slices.Concat(t.Grantors, entry.Grantors))
		}
		// Another namespace's connections are not this one's to use.
		if predecessor.Namespace == inv.facts.Record.Namespace {
			inv.inheritAddresses(t, predecessor.Record, entry.Addresses)
		}
	}
	return t
}

func (inv *Inventory) inheritAddresses(t *Token, predecessor record.Record, addresses []string) {
	for _, inherited := range predecessor.Endpoints {
		address := inherited.Address()
		if !slices.Contains(addresses, address) || slices.Contains(t.Addresses, address) {
			continue
		}
		t.Addresses = append(t.Addresses, address)
		if inv.endpointAt(address) == nil {
			// It is read once the record has it.
			unread := problem.New(problem.Connecting, "connecting to the database at %s", address)
			inv.endpoints = slices.Insert(slices.Clone(inv.endpoints), 0, &endpoint{EndpointView: EndpointView{Endpoint: inherited}, address: address, unavailable: unread})
		}
	}
}

// isCeded reports whether a successor has the authority over one of the record's tokens.
func (inv *Inventory) isCeded(entry record.TokenEntry) bool {
	r := inv.facts.Record
	return !inv.facts.Spec.resourceExists() && entry.Owed == "" && slices.ContainsFunc(inv.facts.OtherRecords, func(successor OtherRecord) bool {
		adopted := successor.Token(entry.ID)
		if adopted == nil || !adopted.Adopted || adopted.Hash != entry.Hash || successor.DeploymentID != r.DeploymentID {
			return false
		}
		isLater := successor.ResourceExists || !entry.Adopted || adopted.AdoptedAt.After(entry.AdoptedAt)
		// Anyone with the token's value can adopt it in a database of their own making. That
		// must not put the token in the real database beyond reach.
		reachesIt := successor.Namespace == r.Namespace || slices.ContainsFunc(entry.Addresses, func(a string) bool { return slices.Contains(adopted.Addresses, a) })
		keepsItsGrants := !slices.ContainsFunc(entry.Grantors, func(g string) bool { return !slices.Contains(adopted.Grantors, g) })
		return isLater && reachesIt && keepsItsGrants
	})
}

// RecoverableToken returns the token Secret to write if only a published Secret
// was restored, or nil. Once that is written, the token is adopted like any other.
func (inv *Inventory) RecoverableToken() *TokenSecret {
	if len(inv.Tokens) > 0 || inv.ConfigProblem != nil {
		return nil
	}
	for _, secret := range inv.facts.Published.Existing {
		row := inv.facts.Configured.Row(secret.Key.ID())
		if row != nil && inv.entitlesTo(secret.Key, row) && inv.tokenSecret(row.ID) == nil {
			return &TokenSecret{Key: secret.Key, DeploymentID: inv.DeploymentID, IssuedAt: row.CreatedAt}
		}
	}
	return nil
}

// RecoverMissingRecord returns the facts to go on with for a resource that has no saved
// record. earlier are the records of other resources that list any of its tokens.
//
// If the record was lost, the resource's Secrets keep it on the Coder deployment
// that it minted in. If the resource was restored, it inherits from the record of
// its predecessor. That lets it revoke in a database that its config no longer
// points to.
func RecoverMissingRecord(f Facts, earlier []record.Record) Facts {
	if i := slices.IndexFunc(f.TokenSecrets, func(s TokenSecret) bool { return s.Controlled }); i >= 0 {
		f.Spec.DeploymentID = cmp.Or(f.Spec.DeploymentID, f.TokenSecrets[i].DeploymentID)
	}
	for _, r := range earlier {
		if r.Namespace != f.Record.Namespace || r.Name != f.Record.Name || r.DeploymentID != f.Spec.DeploymentID {
			continue
		}
		if tokens := provenTokens(r, f); len(tokens) > 0 {
			// What the predecessor owes beside these tokens stays with its own record.
			r.Resource, r.Tokens = f.Record.Resource, tokens
			r.End, r.EndedAt, r.SecretUID, r.Cutoffs, r.Ceded = "", f.Record.EndedAt, "", nil, nil
			// The predecessor may be from an older backup, and the resource may have been active again since.
			r.RetiredAt = time.Time{}
			f.Record = r
			break
		}
	}
	return f
}

// provenTokens returns, as adopted, the record's tokens whose values the resource's Secrets have.
func provenTokens(r record.Record, f Facts) []record.TokenEntry {
	var proven []record.TokenEntry
	for _, t := range r.Tokens {
		hasValue := slices.ContainsFunc(f.TokenSecrets, func(s TokenSecret) bool { return s.Key.ID() == t.ID && s.Key.Hash() == t.Hash })
		// An expired token leaves nothing in the ledger, so a deletion would inherit it again in each reconcile.
		isOver := f.Standing.HasEnded() && !t.ExpiresAt.After(f.Now)
		if hasValue && !isOver {
			t.Adopted, t.AdoptedAt = true, f.Now
			proven = append(proven, t)
		}
	}
	return proven
}

package keys

import (
	"slices"
	"time"
)

// startOverlaps starts the overlap of each token that readers can no longer pick
// up. The start is the moment at which the provider sees the successor published.
// So a crash can lengthen an overlap, but never shorten it.
func (j *judge) startOverlaps() {
	if j.facts.Standing != Attended || j.facts.Record.IsExchange() {
		return
	}
	successorIsPublished := j.IsCurrentPublished()
	for _, t := range j.Tokens {
		if t == j.NewestDelivered || t.Owed != "" || !t.Delivered {
			continue
		}
		if j.isPublishedByOthers(t) {
			t.ReplacedAt = time.Time{}
		} else if t.ReplacedAt.IsZero() && successorIsPublished {
			t.ReplacedAt = j.overlapStart()
		}
	}

	// The last token of a retiring resource has its successor in another resource.
	if !j.facts.Spec.Retire || slices.ContainsFunc(j.Tokens, j.isPublishedByOthers) {
		j.next.RetiredAt = time.Time{}
	} else if j.next.RetiredAt.IsZero() {
		j.next.RetiredAt = j.overlapStart()
	}
}

// overlapStart returns the start of an overlap that is due, or zero if it has to wait.
//
// Safety: confirm the copies first. A TokenPublication may just have published the old
// token. If the provider stopped before its cache showed that, the overlap would run
// out while readers were still getting the token.
func (j *judge) overlapStart() time.Time {
	if !j.facts.CopiesConfirmed && len(j.Tokens) > 0 {
		j.overlapAwaitsCopies = true
		return time.Time{}
	}
	return j.facts.Now
}

// overlapEnd returns when a token's overlap ends, or zero if it has not begun.
func (j *judge) overlapEnd(t *Token) time.Time {
	for _, start := range []time.Time{t.ReplacedAt, j.next.RetiredAt} {
		if !start.IsZero() {
			return start.Add(j.OverlapOf(t))
		}
	}
	return time.Time{}
}

// OverlapOf returns the spec's overlap, fitted to the life that a grant allows. That limit is for
// new tokens, and must not cut the overlap of one from before the limit, or from before the upgrade.
func (inv *Inventory) OverlapOf(t *Token) time.Duration {
	timings := inv.facts.Spec.Timings
	if t.ExpiresAt.Sub(t.CreatedAt) <= inv.Home.MaxDuration && !t.CreatedAt.Before(inv.UpgradedAt) {
		timings.MaxDuration = inv.Home.MaxDuration
	}
	return timings.ForNewTokens().Overlap
}

// isPublishedByOthers reports whether another resource's published Secret still has
// this token, or an earlier one.
func (inv *Inventory) isPublishedByOthers(t *Token) bool {
	return slices.ContainsFunc(inv.facts.Copies, func(c Copy) bool { return c.Follows && inv.copyCovers(c, t) })
}

// holdersOf returns who holds a token. A hold on one token covers every later
// token too, since a pod that started in the meantime may have read any of them.
func (inv *Inventory) holdersOf(t *Token) []string {
	var holders []string
	for _, secret := range inv.facts.TokenSecrets {
		issuedAt := secret.IssuedAt
		if held := inv.Token(secret.Key.ID()); held != nil {
			issuedAt = held.IssuedAt
		}
		if !issuedAt.After(t.IssuedAt) {
			holders = append(holders, secret.Holders...)
		}
	}
	for _, c := range inv.facts.Copies {
		if inv.copyCovers(c, t) {
			holders = append(holders, c.HolderName())
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

// copyCovers reports whether a copy has the token, or an earlier one.
func (inv *Inventory) copyCovers(c Copy, t *Token) bool {
	copied := inv.Token(c.TokenID)
	return copied != nil && !copied.IssuedAt.After(t.IssuedAt)
}

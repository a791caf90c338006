package keys

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Pending is what should be revoked, and may still be valid.
type Pending struct {
	// Count is the number of such tokens, and one more for each user with such other keys.
	Count int
	// IsAtCurrentAddress is set if some of it is at the address that Coder is using. A deletion
	// waits for that part, and so do the new roles of a TokenExchange.
	IsAtCurrentAddress bool

	// unreachable explains the part that is at an endpoint which does not answer.
	unreachable *problem.Problem
	// inReach names the part that the verdict is about to revoke.
	inReach string
}

// Problem returns the problem to report, or nil. failure is why the verdict could not be
// carried out, and is nil if it has not been tried.
func (p Pending) Problem(failure *problem.Problem) *problem.Problem {
	if failure == nil || p.inReach == "" {
		return problem.Join(p.unreachable, failure)
	}
	return problem.Join(problem.New(problem.RevocationPending, "cannot revoke %s: %s", p.inReach, failure.Message), p.unreachable)
}

// Abandoned are keys that may stay valid, and that the provider no longer tries to revoke.
type Abandoned struct {
	// Address is empty if it was lost with the record.
	Address string
	IDs     []string
	// OtherKeysOf names a user, instead of IDs, whose other keys stay valid.
	OtherKeysOf string
}

func (j *judge) pending() Pending {
	due := j.TokensWhere(func(t *Token) bool { return t.Due != "" && j.mayBeValid(t) })
	p := Pending{Count: len(due)}
	for _, c := range j.next.Cutoffs {
		if slices.ContainsFunc(j.endpoints, func(e *endpoint) bool { return j.owesOtherKeys(c, e) }) {
			p.Count++
		}
	}

	var inReach []string
	for _, e := range j.endpoints {
		tokens := slices.DeleteFunc(slices.Clone(due), func(t *Token) bool { return !t.mayBeAt(e) })
		cutoffs := slices.DeleteFunc(slices.Clone(j.next.Cutoffs), func(c record.Cutoff) bool { return !j.owesOtherKeys(c, e) })
		if len(tokens)+len(cutoffs) == 0 {
			continue
		}
		if j.isCurrent(e) && (len(tokens) > 0 || j.waitsForOtherKeysAt(e) || j.waitsForRevokeAt(cutoffs)) {
			p.IsAtCurrentAddress = true
		}
		if e.unavailable == nil {
			inReach = append(inReach, describe(tokens, cutoffs))
		} else {
			// The current address is the one to hear of first, and the last in the list.
			p.unreachable = problem.Join(j.whyUnreachable(e, tokens, cutoffs), p.unreachable)
		}
	}
	p.inReach = strings.Join(slices.Compact(inReach), ", and ")

	// The config may have been pointed at a copy of the database a moment ago.
	if connecting := j.facts.Configured.Problem; j.facts.Standing == Deleted && connecting.Has(problem.Connecting) {
		p.IsAtCurrentAddress, p.unreachable = true, cmp.Or(p.unreachable, connecting)
	}
	return p
}

// waitsForOtherKeysAt reports whether a deletion waits for the other keys at an endpoint. They may
// never expire, so it does only if the spec asks for that, and not where the database has been replaced.
func (j *judge) waitsForOtherKeysAt(e *endpoint) bool {
	isReplaced := e.unavailable.Has(problem.DeploymentMismatch) || e.unavailable.HasCause(problem.DatabaseDropped)
	return j.facts.Spec.OtherKeys == record.RevokeOtherKeys && !isReplaced
}

// waitsForRevokeAt reports whether a deletion waits for some cutoffs as it would have for the tokens. A
// ControlPlane confirms a revokeAt when no OperatorToken is left that has not.
func (j *judge) waitsForRevokeAt(cutoffs []record.Cutoff) bool {
	hasRevokeAt := slices.ContainsFunc(cutoffs, func(c record.Cutoff) bool { return c.Cause == record.CauseRevokeAt })
	return hasRevokeAt && !j.reached(j.facts.Record.LastExpiry)
}

func (j *judge) whyUnreachable(e *endpoint, tokens []*Token, cutoffs []record.Cutoff) *problem.Problem {
	var lastExpiry time.Time
	for _, t := range tokens {
		lastExpiry = Later(lastExpiry, t.ExpiresAt)
	}
	p := cannotRevoke(describe(tokens, cutoffs), lastExpiry, e.unavailable)
	if configured := j.facts.Configured; configured.Problem == nil && e.address != configured.Address() {
		p.Message += fmt.Sprintf("; if that server is gone for good, add %q to database.retiredAddresses", e.address)
	}
	return p
}

// describe names tokens, and the other keys of users if there are no tokens to name or those are known to exist.
func describe(tokens []*Token, cutoffs []record.Cutoff) string {
	var parts []string
	if len(tokens) > 0 {
		parts = append(parts, NameTokens(idsOf(tokens), tokens[0].IsSeries))
	}
	for _, c := range cutoffs {
		if part := otherKeysOf(c.User); (c.Insists || len(tokens) == 0) && !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, " and ")
}

// NameTokens names tokens for a message. The IDs of series mean nothing to users.
func NameTokens(ids []string, areSeries bool) string {
	if areSeries {
		return "each exchanged token"
	}
	return "token " + strings.Join(ids, ", ")
}

func otherKeysOf(user string) string { return fmt.Sprintf("the other keys of user %q", user) }

// cannotRevoke says that some keys are pending. lastExpiry is zero if they include no token.
func cannotRevoke(what string, lastExpiry time.Time, cause *problem.Problem) *problem.Problem {
	var until string
	if !lastExpiry.IsZero() {
		until = " until it expires at " + lastExpiry.UTC().Format(time.RFC3339)
	}
	return problem.New(problem.RevocationPending, "cannot revoke %s, and will keep trying%s: %s", what, until, cause.Message)
}

// Reported are the tokens that a resource's status lists. They are the last trace of
// its tokens if the record is lost.
type Reported struct {
	IDs       []string
	ExpiresAt time.Time
}

// JudgeWithoutRecord is for the deletion of a resource whose record is lost, and whose config does not
// show its database. It waits if that database may yet answer. If the config is gone, or leads
// to another Coder deployment, nothing ever will.
func JudgeWithoutRecord(f Facts, reported Reported) Verdict {
	var tokens, what []string
	if len(reported.IDs) > 0 && reported.ExpiresAt.After(f.Now) {
		tokens, what = reported.IDs, []string{"token " + strings.Join(reported.IDs, ", ")}
	} else {
		reported.ExpiresAt = time.Time{}
	}
	owesOtherKeys := len(reported.IDs) > 0 && f.Spec.OtherKeys == record.RevokeOtherKeys
	if owesOtherKeys {
		what = append(what, otherKeysOf(f.Spec.User.Name))
	}

	v := Verdict{Record: f.Record}
	switch mayAnswer := len(f.Configured.Connection.Hosts) > 0 && f.Configured.Problem != nil; {
	case len(what) == 0:
		return v
	case mayAnswer:
		v.Pending = Pending{Count: max(1, len(tokens)), IsAtCurrentAddress: true, unreachable: cannotRevoke(strings.Join(what, " and "), reported.ExpiresAt, f.Configured.Problem)}
		v.Wake = reported.ExpiresAt
		return v
	}

	v.Close = true
	if len(tokens) > 0 {
		// If some config comes to show the tokens, the ledger has them revoked.
		v.Abandoned = []Abandoned{{IDs: tokens}}
		v.Memories = []record.Memory{record.MemoryOfResource(f.Record.Resource, reported.ExpiresAt, nil)}
	}
	if owesOtherKeys {
		v.Abandoned = append(v.Abandoned, Abandoned{OtherKeysOf: f.Spec.User.Name})
	}
	return v
}

package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A Deletion is the plan for a resource that is being deleted.
//
// The resource stays until the active endpoint and the config's address have confirmed
// that its tokens are gone, or they have expired. Earlier addresses of the database get one
// try. They are often shut down for good, so a failure there is reported, and not waited for.
type Deletion struct {
	Revocations []Revocation

	// Pending says why the resource cannot go yet, even if the revocations succeed.
	Pending *problem.Problem
	// Abandoned has the earlier addresses that did not answer.
	Abandoned []Abandoned
	// LiveTokens counts the tokens that have not expired, and may still have a row.
	LiveTokens int
	// Wake is when to decide again, such as when the next of them expires.
	Wake time.Time

	// mustConfirm is the address of the active endpoint, if it may have a live token.
	mustConfirm string
	// mustConfirmOtherKeys is the address of the active endpoint, if the user's other keys
	// are to be revoked there.
	mustConfirmOtherKeys string
	// mayHaveOtherKeys is set unless that endpoint shows that there are none.
	mayHaveOtherKeys bool
}

// Abandoned are tokens that may stay valid at an earlier address until they expire.
type Abandoned struct {
	// Address is empty if it was lost with the record.
	Address string
	IDs     []string
	// OtherKeysOf names a user, instead of IDs, whose other keys stay valid.
	OtherKeysOf string
}

// Reported are the tokens that a resource's status lists. They are the last trace of
// its tokens if the record is lost, and stay until a deletion has nothing left to do.
type Reported struct {
	IDs       []string
	ExpiresAt time.Time
}

// DecideDeletion returns what to do about a resource that is being deleted.
func DecideDeletion(f Facts, reported Reported) Deletion {
	s := newState(f)
	hadTokens := len(reported.IDs) > 0
	if !s.knowsAllTokens() && hadTokens {
		return s.deletionWithoutRecord(reported)
	}
	live := s.tokensWhere(func(t *token) bool { return t.mayExist() && !s.reached(t.ExpiresAt) })
	d := Deletion{Revocations: s.revokeForDeletion(), LiveTokens: len(live), Wake: s.nextWake(), Abandoned: s.abandoned}

	for _, e := range s.endpoints {
		ids := idsOf(tokensAt(e, live))
		switch {
		case len(ids) == 0:
		case e == s.activeEndpoint():
			d.mustConfirm = e.address
			d.Pending = cmp.Or(s.whyRevocationIsPending(e, live), d.Pending)
		case e.unavailable == nil:
		case e.address == s.Configured.Address() && !e.unavailable.Has(problem.DeploymentMismatch):
			// The config has gone back to this address, so Coder may run there again.
			d.Pending = s.whyRevocationIsPending(e, live)
		default:
			d.Abandoned = append(d.Abandoned, Abandoned{Address: e.address, IDs: ids})
		}
	}
	if s.RecordIsSaved || hadTokens || len(live) > 0 {
		d = s.withOtherKeys(d)
	}
	// A database that is slow to give its first answer has not had its one try yet.
	for _, db := range append([]EndpointView{f.Configured}, f.Recorded...) {
		if d.Pending == nil && db.Problem.Has(problem.Connecting) {
			d.Pending = db.Problem
		}
	}
	return d
}

// deletionWithoutRecord waits for the configured database if that may still show the tokens
// or the other keys. If the config is gone, or leads to another Coder deployment, nothing ever will.
func (s *state) deletionWithoutRecord(reported Reported) Deletion {
	var d Deletion
	mayAnswer := len(s.Configured.Connection.Hosts) > 0 && s.Configured.Problem != nil
	switch {
	case !s.Spec.RevokeOtherKeys:
	case mayAnswer && !s.Configured.Problem.Has(problem.DatabaseNotFound):
		d = Deletion{Pending: cannotRevokeOtherKeys(s.Spec.User, s.Configured.Problem.Message), mayHaveOtherKeys: true}
	default:
		d.Abandoned = []Abandoned{{OtherKeysOf: s.Spec.User.Name}}
	}

	switch {
	case s.reached(reported.ExpiresAt):
	case mayAnswer:
		d.Pending = cannotRevoke(reported.IDs, reported.ExpiresAt, s.Configured.Problem)
		d.LiveTokens, d.Wake, d.mustConfirm = len(reported.IDs), reported.ExpiresAt, s.Configured.Address()
	default:
		d.Abandoned = append(d.Abandoned, Abandoned{IDs: reported.IDs})
	}
	return d
}

// HasKeysToRevoke reports whether the active endpoint may still have a live token, or other
// keys that are to go with the resource.
func (d Deletion) HasKeysToRevoke() bool { return d.mustConfirm != "" || d.mayHaveOtherKeys }

// AfterFailure returns the deletion as it stands after one of its revocations failed.
func (d Deletion) AfterFailure(r Revocation, err error) Deletion {
	address, ids := r.Connection.Address(), r.Record.TokenIDs()
	if address == d.mustConfirm {
		d.Pending = problem.New(problem.RevocationPending, "cannot revoke token %s: %v", strings.Join(ids, ", "), err)
		return d
	}
	if address == d.mustConfirmOtherKeys {
		d.Pending = problem.New(problem.RevocationPending, "cannot revoke the user's other keys: %v", err)
		return d
	}
	d.Abandoned = append(slices.Clone(d.Abandoned), Abandoned{Address: address, IDs: ids})
	return d
}

// OutlivesResource reports whether a record stays when its resource is deleted
// under management policies that leave the tokens valid. It stays if a grant
// allowed the tokens, so that withdrawing the grant can still revoke them.
func OutlivesResource(r record.Record) bool { return len(r.Grantors()) > 0 }

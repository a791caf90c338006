package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A resource that is restored from a backup, or deleted and created again, has a
// new UID, so its earlier rows are no longer named after it. It adopts a row if
// one of its Secrets has the token's value. Knowing a token's ID is never enough.

// RestoreWait is how long a new resource whose external name is a token's ID waits
// for that token's Secrets before it mints. A restore creates objects in any order.
const RestoreWait = 10 * time.Second

// adopts reports whether the resource takes over a row that it did not mint.
func (s *state) adopts(row *coder.Row) bool {
	secret := s.tokenSecret(row.ID)
	return secret != nil && s.entitlesTo(secret.Key, row)
}

// entitlesTo reports whether having key lets the resource adopt a row.
func (s *state) entitlesTo(key coder.Key, row *coder.Row) bool {
	return key.ID() == row.ID && key.Hash() == row.Hash && s.isAdoptable(row)
}

// isAdoptable reports whether a row is a live token of the spec's user, and has
// no owner. Having a copy of a token is no right to take it from its resource.
func (s *state) isAdoptable(row *coder.Row) bool {
	ownedByAnother := slices.ContainsFunc(s.OtherRecords, func(r record.Record) bool { return r.Owns(*row) })
	return row.User.IsProviderUser(s.Spec.User.Name) && !s.reached(row.ExpiresAt) && !ownedByAnother
}

// recoverableToken returns the token Secret to write if only a published Secret
// was restored, or nil. Once that is written, the token is adopted like any other.
func (s *state) recoverableToken() *TokenSecret {
	if len(s.tokens) > 0 || s.configProblem != nil {
		return nil
	}
	for _, secret := range s.Published.Existing {
		row := s.Configured.Row(secret.Key.ID())
		if row != nil && s.entitlesTo(secret.Key, row) && s.tokenSecret(row.ID) == nil {
			return &TokenSecret{Key: secret.Key, DeploymentID: s.deploymentID, IssuedAt: row.CreatedAt}
		}
	}
	return nil
}

// mayBeRestoring reports whether the resource is new and already names a token
// that it does not have, as a restored one does until its Secrets are back.
func (s *state) mayBeRestoring() bool {
	return s.newestDelivered == nil && s.Spec.ExternalName != "" && !s.reached(s.restoreDeadline())
}

func (s *state) restoreDeadline() time.Time { return s.Spec.CreatedAt.Add(RestoreWait) }

// awaitsRestoredSecret reports whether a Secret may yet come that would let the
// resource adopt the token in its external name.
func (s *state) awaitsRestoredSecret() bool {
	row := s.Configured.Row(s.Spec.ExternalName)
	return s.mayBeRestoring() && row != nil && s.isAdoptable(row)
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
		if tokens := provenTokens(r, f.TokenSecrets); len(tokens) > 0 {
			r.Resource = f.Record.Resource
			r.Tokens = tokens
			f.Record = r
			break
		}
	}
	return f
}

// provenTokens returns, as adopted, the record's tokens whose values the Secrets have.
func provenTokens(r record.Record, secrets []TokenSecret) []record.TokenEntry {
	var proven []record.TokenEntry
	for _, t := range r.Tokens {
		if slices.ContainsFunc(secrets, func(s TokenSecret) bool { return s.Key.ID() == t.ID && s.Key.Hash() == t.Hash }) {
			t.Adopted = true
			proven = append(proven, t)
		}
	}
	return proven
}

package plan

import (
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// restoreWait is how long a new resource waits for the Secrets of the token in
// its external name. A restore creates objects in any order.
const restoreWait = 10 * time.Second

// adopts reports whether the resource takes over a row that another one minted.
func (s *state) adopts(row *coder.Row) bool {
	secret := s.tokenSecret(row.ID)
	return secret != nil && s.proves(secret.Key, row)
}

// proves reports whether having key entitles the resource to a row. Knowing an
// ID never does.
func (s *state) proves(key apikey.Key, row *coder.Row) bool {
	return key.ID() == row.ID && key.Hash() == row.Hash && s.adoptable(row)
}

func (s *state) adoptable(row *coder.Row) bool {
	return row.User.Is(s.Spec.User.Name) && !slices.Contains(s.Claimed, row.ID) && row.ExpiresAt.After(s.Now)
}

// recoverable returns a token that only a published Secret has, if the resource
// has none of its own. Once it has a Secret of its own it is adopted like any other.
func (s *state) recoverable() (secrets.Token, bool) {
	if len(s.tokens) > 0 || s.unusable != nil {
		return secrets.Token{}, false
	}
	for _, p := range s.Published {
		for i := range s.Configured.Rows {
			if row := &s.Configured.Rows[i]; s.proves(p.Key, row) && s.tokenSecret(row.ID) == nil {
				return secrets.Token{Key: p.Key, DeploymentID: s.next.DeploymentID, IssuedAt: row.CreatedAt}, true
			}
		}
	}
	return secrets.Token{}, false
}

// mayBeRestoring reports whether the resource is new and already names a token,
// as a restored one does.
func (s *state) mayBeRestoring() bool {
	return s.head == nil && s.Spec.ExternalName != "" && !s.reached(s.Spec.CreatedAt.Add(restoreWait))
}

// awaitsSecret reports whether the resource looks restored, and the Secret that
// would let it adopt its token may yet come.
func (s *state) awaitsSecret() bool {
	named := func(row coder.Row) bool { return row.ID == s.Spec.ExternalName && s.adoptable(&row) }
	return slices.ContainsFunc(s.Configured.Rows, named) && s.mayBeRestoring()
}

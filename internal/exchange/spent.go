package exchange

import (
	"sync"

	"k8s.io/utils/lru"
)

// maxRemembered bounds the memory of spent identity tokens to about a megabyte.
const maxRemembered = 4096

// spentIdentities keeps the replays of an identity token out of the line in which jobs wait for the
// database. It knows only what this replica has seen lately, so the database still has the last word.
type spentIdentities struct {
	mu      sync.Mutex
	trading map[string]bool
	spent   *lru.Cache
}

func newSpentIdentities() *spentIdentities {
	return &spentIdentities{trading: map[string]bool{}, spent: lru.New(maxRemembered)}
}

// begin lets one request at a time trade an identity token. Unless it refuses, the caller must call end.
func (s *spentIdentities) begin(digest string) *Refusal {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isSpent := s.spent.Get(digest); isSpent {
		return tradedBefore()
	}
	if s.trading[digest] {
		return tooMany("another request is trading this identity token")
	}
	s.trading[digest] = true
	return nil
}

// end notes how a trade ended. refusal is nil if it gave a token.
func (s *spentIdentities) end(digest string, refusal *Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.trading, digest)
	if refusal == nil || refusal.result == replayed {
		s.spent.Add(digest, nil)
	}
}

func tradedBefore() *Refusal {
	return invalid(replayed, "the identity token has been traded before; get a new one")
}

func mayBeTradedBefore() *Refusal {
	return invalid(refused, "the identity token is older than the TokenExchange, or than a change to it, its database or its user, so it may have been traded before; get a new one")
}

package simulation

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This part of the judge follows an ID in revokeKeys that could not be revoked at first.

type requestID struct {
	config types.NamespacedName
	key    string
}

// A request is what has happened since a config of one name first listed a key.
type request struct {
	// hosts are those that the config has led to meanwhile. wasAbsent is set if one of them has lacked the key.
	hosts     map[string]bool
	wasAbsent bool
	// waitsFor is the server that has the key, once the provider is sure to have noted that it could not revoke it there.
	waitsFor *server
}

func idOfRequest(c anyConfig, key string) requestID {
	return requestID{config: client.ObjectKeyFromObject(c.Object), key: key}
}

// noteRequests is called after each action of the user's.
func (s *simulation) noteRequests() {
	for _, c := range s.configs() {
		for _, key := range c.revokeKeys {
			id := idOfRequest(c, key)
			if s.requests[id] == nil {
				s.requests[id] = &request{hosts: map[string]bool{}}
			}
			db, _ := s.leadsTo(c)
			r := s.requests[id]
			r.hosts[db.host], r.wasAbsent = true, r.wasAbsent || !db.hasValid(key)
		}
	}
}

// forgetRequests is called when the cluster may have lost its ledger.
func (s *simulation) forgetRequests() {
	for _, r := range s.requests {
		r.waitsFor = nil
	}
}

// judgeRequests is called when things have settled.
func (s *simulation) judgeRequests() {
	for _, c := range s.configs() {
		for _, key := range c.revokeKeys {
			r, k := s.requests[idOfRequest(c, key)], s.keys[key]
			if db, _ := s.leadsTo(c); r != nil && len(r.hosts) == 1 && !r.wasAbsent && k.kind != personsKey && s.canRemember() {
				r.waitsFor = db
			}
		}
	}
	for id, r := range s.requests {
		if r.waitsFor == nil || !r.waitsFor.hasValid(id.key) || !s.keys[id.key].lastRevoked.IsZero() {
			r.waitsFor = nil
			continue
		}
		for _, c := range s.configs() {
			s.judgeWaitingRequest(c, id, r.waitsFor)
		}
	}
}

func (s *simulation) judgeWaitingRequest(c anyConfig, id requestID, db *server) {
	switch {
	case idOfRequest(c, id.key) == id && slices.Contains(c.status.RevokedKeys, id.key):
		s.fail("config %s has key %s in revokedKeys, and it is valid at %s, where it was asked for", c.GetName(), id.key, db.host)
	case c.GetNamespace() == id.config.Namespace && s.reachedBy(c) == db && db.takesWrites():
		s.fail("key %s is valid at %s, although config %s has listed it, and config %s can revoke it", id.key, db.host, id.config.Name, c.GetName())
	}
}

// mayHaveStrandedRequest reports whether a config lists a key that it may have asked another server to revoke.
func (s *simulation) mayHaveStrandedRequest() bool {
	return slices.ContainsFunc(s.configs(), func(c anyConfig) bool {
		return slices.ContainsFunc(c.revokeKeys, func(key string) bool { r := s.requests[idOfRequest(c, key)]; return r != nil && len(r.hosts) > 1 })
	})
}

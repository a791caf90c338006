package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// This part of the model follows each key from its creation to its end.

type keyKind string

const (
	tokenKey     keyKind = "token"
	exchangedKey keyKind = "exchanged token"
	sessionKey   keyKind = "session"
	workspaceKey keyKind = "workspace's key"
	personsKey   keyKind = "person's key"
)

// A key is what has happened to one key.
type key struct {
	id, user             string
	kind                 keyKind
	createdAt, expiresAt time.Time

	// excuse says why the key may end, and owed why it must. Neither is ever taken back, unless
	// the cluster loses its memory.
	excuse, owed string
	// revokedAt has the hosts from which a provider has deleted the key, with no restore since.
	revokedAt   map[string]bool
	lastRevoked time.Time
	// usedAt has each use that a Coder has noted.
	usedAt []time.Time

	// issuer is the TokenExchange of an exchanged token, and terms what its spec had then, or "".
	issuer *exchangeHistory
	terms  string
	// isUnderGrant is set if that was issued through the ClusterProviderConfig, and exchangeOwed says why it must end.
	isUnderGrant bool
	exchangeOwed string

	// The rest is only for tokens.

	deploymentID string
	// claimants are the resource that minted the token, and each successor that got its Secret.
	claimants []*resource
	// owner is the one that has it, or nil while that is not certain.
	owner *resource
	// isForgotten is set if the cluster that minted it has been lost, with no backup.
	isForgotten bool
	// hasLostRecord is set from the loss of its record until its owner is sure to know of it again.
	hasLostRecord bool
	// recordedAt has the hosts at which the owner is sure to know of the token, with the login that it knows.
	recordedAt map[string]string

	// mayBeGranted is set if the token may count as used under the ClusterProviderConfig, and isGranted if it does.
	mayBeGranted, isGranted bool
	// mayBeFor has the users, with their roles, that the grant may be asked about.
	mayBeFor map[identity]bool
	// mayFollowGrant is set if the token's spec may have left its roles to the grant, and followsGrant if it has.
	mayFollowGrant, followsGrant bool
	// mintedFor is the user as it was then.
	mintedFor identity

	// wasHandedOut is set once the token has been published, or been in an external name.
	wasHandedOut  bool
	lastPublished time.Time
	// isHeld is set while the user holds the token, and isInPod while a consumer does for a pod that has read it.
	isHeld, isInPod bool
}

func newKey(row coder.Row, kind keyKind, user string) *key {
	return &key{
		id: row.ID, kind: kind, user: user, createdAt: row.CreatedAt, expiresAt: row.ExpiresAt,
		revokedAt: map[string]bool{}, recordedAt: map[string]string{}, mayBeFor: map[identity]bool{},
	}
}

func (k *key) excuseBy(reason string) { k.excuse = cmp.Or(k.excuse, reason) }

const untilNextCensus = 3 * time.Minute

// isJustRevoked reports whether the config of a copy of the database may not know of the revocation yet.
func (k *key) isJustRevoked() bool { return time.Since(k.lastRevoked) < untilNextCensus }

func (k *key) isOf(r *resource) bool { return slices.Contains(k.claimants, r) }

// sharesOwnerWith reports whether one resource may have both tokens.
func (k *key) sharesOwnerWith(other *key) bool { return slices.ContainsFunc(k.claimants, other.isOf) }

// isUnmanagedIn reports whether a cluster is sure to know nothing of a token.
func (k *key) isUnmanagedIn(s *simulation) bool {
	return k.kind == tokenKey && (k.isForgotten || k.claimants[0].cluster != s)
}

// forget notes that the cluster has lost what it knew of the key.
func (k *key) forget() {
	k.owed, k.owner, k.isGranted, k.followsGrant = "", nil, false, false
	clear(k.recordedAt)
}

// keysWhere returns the keys that match, in the order of their IDs.
func (m *model) keysWhere(match func(*key) bool) []*key {
	var found []*key
	for _, k := range m.keys {
		if match(k) {
			found = append(found, k)
		}
	}
	slices.SortFunc(found, func(a, b *key) int { return cmp.Compare(a.id, b.id) })
	return found
}

// validKeysOf returns a user's valid keys at one server.
func (m *model) validKeysOf(user string, db *server) []*key {
	return m.keysWhere(func(k *key) bool { return k.user == user && db.hasValid(k.id) })
}

func isToken(k *key) bool { return k.kind == tokenKey }

func (s *simulation) noteMint(db *server, row coder.Row, user coder.User, isGranted bool) {
	r, k := s.resources[types.UID(row.Owner())], newKey(row, tokenKey, user.Name)
	k.deploymentID, k.claimants, k.owner = db.deploymentID, []*resource{r}, r
	k.recordedAt[db.host], k.mayBeFor[identityInCoder(user)] = db.password, true
	k.isGranted, k.mayBeGranted, k.mintedFor = isGranted, isGranted, identityInCoder(user)
	k.mayFollowGrant, k.followsGrant = r.hasLeftRolesToGrant, isGranted && !r.hasWrittenRoles
	// A first record is complete only after its second write.
	r.users[k.user], r.settledGeneration = true, 0
	s.keys[k.id] = k
	for _, lost := range s.keysWhere(func(k *key) bool { return k.isOf(r) && k.hasLostRecord && len(k.recordedAt) == 0 && !db.hasValid(k.id) }) {
		// The config has moved on before the record was made again.
		lost.excuseBy("only the lost record knew that it was in use")
	}
	s.noteGrants()
	s.noteMintFor(k.user)
	if !isGranted && k.mintedFor == r.writtenUser() {
		r.noteAgreement(db)
	}
}

const revokedBefore = "it has been revoked before"

func (s *simulation) noteRevocation(db *server, k *key) {
	s.noteEndOf(k)
	k.excuseBy(revokedBefore)
	k.revokedAt[db.host], k.lastRevoked = true, time.Now()
	delete(k.recordedAt, db.host)
	// A fault can come between a revocation and the note of it.
	if !s.faulty && s.canRemember() && s == s.clusters[0] {
		k.owed = cmp.Or(k.owed, revokedBefore)
	}
}

// noteLoss notes that someone other than a provider has removed a row.
func (s *simulation) noteLoss(db *server, k *key) {
	s.noteEndOf(k)
	k.excuseBy("it was removed from a database")
	delete(k.recordedAt, db.host)
}

func (s *simulation) noteRestore(db *server) {
	for k := range maps.Values(s.keys) {
		delete(k.revokedAt, db.host)
	}
	s.breakPromises(func(p *promise) bool { return p.db == db })
}

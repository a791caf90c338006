package simulation

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// The model is what the judge knows. It follows from what the user does, and from the rows and
// Secrets that anyone could see. It reads no revocation record, and calls no rule of the provider's.
//
// A provider may miss something that the user does and soon undoes. So the model has two bounds.
// A key *may* end from the moment that the user gives a reason (judge_revocations_test.go). It
// *must* end once that reason has lasted for a while (judge_owed_test.go).
type model struct {
	keys      map[string]*key
	resources map[types.UID]*resource
	promises  []*promise
	// offboardedUntil has the users that have lost a grant. Their keys from before that time may end.
	offboardedUntil map[string]time.Time
	// secrets has each published Secret as it was last stored.
	secrets map[types.UID]*corev1.Secret
	// pairedURLs has each url with each Coder deployment that its config has led to at the same time.
	pairedURLs map[[2]string]bool
	// trustedURLs are those of them that a config has had before it was first ready.
	trustedURLs map[[2]string]bool
	// pod is what the team's pod has read, or nil.
	pod *corev1.Secret
	// warnedOf has the reasons of the warnings so far.
	warnedOf map[string]bool
	// guardedConfigs are the ClusterProviderConfigs that have been healthy before their deletion.
	guardedConfigs map[types.UID]bool
	requests       map[requestID]*request

	// judge_exchanges_test.go keeps the rest.

	exchanges map[types.UID]*exchangeHistory
	// usersOfExchanges has each user that a TokenExchange has asked for, and endedByExchanges those whose other keys one may end.
	usersOfExchanges, endedByExchanges map[string]bool
	lastPermittedHost                  string
}

func newModel() model {
	return model{
		keys: map[string]*key{}, resources: map[types.UID]*resource{},
		offboardedUntil: map[string]time.Time{}, warnedOf: map[string]bool{}, guardedConfigs: map[types.UID]bool{},
		secrets: map[types.UID]*corev1.Secret{}, pairedURLs: map[[2]string]bool{}, trustedURLs: map[[2]string]bool{}, requests: map[requestID]*request{},
		exchanges: map[types.UID]*exchangeHistory{}, usersOfExchanges: map[string]bool{}, endedByExchanges: map[string]bool{},
	}
}

// never is the end of something that still lasts.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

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

// A resource is what has happened to one OperatorToken.
type resource struct {
	// OperatorToken is as it was last stored.
	*v1alpha1.OperatorToken

	cluster *simulation
	end     end
	endedAt time.Time
	// finishedAt is when the provider had certainly done all that the end calls for, or never.
	finishedAt time.Time
	// isUnwanted is set if the user has deleted it or its ControlPlane, or has disabled that.
	isUnwanted bool
	// isDeletedByHand is set if the user has deleted it or its ControlPlane.
	isDeletedByHand bool
	// settledGeneration is the last one that the provider has certainly recorded.
	settledGeneration int64

	// The rest has what any version of the spec has asked for.

	users, grantedUsers map[string]bool
	revokeAts           map[time.Time]bool
	otherKeys           map[v1alpha1.OtherKeysPolicy]bool
	shortestOverlap     time.Duration
	// hasAllowedDelete is about any time, and the other two about the time since its deletion began.
	hasAllowedDelete, wasDeletedWithDelete, wasLeft bool
	// isLosingRecord is set while only another controller's finalizer keeps a record that the user has deleted.
	isLosingRecord                       bool
	hasWrittenRoles, hasLeftRolesToGrant bool
	// identities has the users that it has written out, or has had by default.
	identities map[identity]bool
	// accesses has each user's name, or "" for the grant's, with the scopes and the allow list that went with it.
	accesses map[access]bool
	// agreement is nil unless the provider is sure to know what the resource's user has been.
	agreement *agreement
}

type end string

const (
	finalized end = "finalized"
	vanished  end = "vanished"
	lost      end = "lost with its cluster"
)

func (r *resource) allows(action xpv2.ManagementAction) bool {
	return slices.Contains(r.Spec.ManagementPolicies, action) || slices.Contains(r.Spec.ManagementPolicies, xpv2.ManagementActionAll)
}

func (r *resource) isPaused() bool { return meta.IsPaused(r) || len(r.Spec.ManagementPolicies) == 0 }

func (r *resource) isAttended() bool {
	return r.end == "" && !meta.WasDeleted(r) && !r.isPaused() && r.allows(xpv2.ManagementActionCreate)
}

func (r *resource) isComposed() bool { return r.Labels[v1alpha1.LabelControlPlane] != "" }

func (r *resource) usesGrant() bool {
	return r.Spec.ProviderConfigRef.Kind == v1alpha1.ClusterProviderConfigKind
}

func (r *resource) isReadyAndHealthy() bool {
	return r.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue && r.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionTrue
}

func (r *resource) mayEndOtherKeys() bool {
	return r.otherKeys[""] || r.otherKeys[v1alpha1.OtherKeysRevoke]
}

// covers reports whether a revokeAt has come, and is about a key.
func covers(revokeAt time.Time, k *key) bool {
	end := revokeAt.Add(time.Second)
	return !end.After(time.Now()) && k.createdAt.Before(end)
}

func timeOf(t v1alpha1.Time) time.Time {
	parsed, _ := time.Parse(time.RFC3339, string(t))
	return parsed
}

// noteStored is called with each object that anyone has changed.
func (s *simulation) noteStored(o client.Object) {
	s.notePublished()
	s.noteURLs(o)
	switch o := o.(type) {
	case *v1alpha1.OperatorToken:
		s.noteResource(copyOf(o))
		s.noteGrants()
		if k := s.keys[meta.GetExternalName(o)]; k != nil {
			k.wasHandedOut = true
		}
	case *v1alpha1.TokenExchange:
		s.noteExchange(copyOf(o))
	case *v1alpha1.ClusterProviderConfig:
		s.noteGrants()
		s.noteExchangeGrants()
	case *corev1.Secret:
		s.notePermit(o)
		// A record that the user has deleted is lost only when its last finalizer goes.
		r := s.resources[types.UID(strings.TrimPrefix(o.Name, recordstore.SecretName("")))]
		if r != nil && r.end == "" && !s.isReconciling && meta.WasDeleted(o) && len(o.Finalizers) == 0 {
			s.noteLostRecord(r)
		}
	}
}

func (s *simulation) noteResource(t *v1alpha1.OperatorToken) {
	r := s.resources[t.UID]
	if r == nil {
		r = &resource{
			OperatorToken: t, cluster: s, finishedAt: never, shortestOverlap: overlap,
			users: map[string]bool{}, grantedUsers: map[string]bool{}, revokeAts: map[time.Time]bool{}, otherKeys: map[v1alpha1.OtherKeysPolicy]bool{},
			identities: map[identity]bool{}, accesses: map[access]bool{},
		}
		s.resources[t.UID] = r
		s.noteSuccessor(r)
	}
	if r.end != "" {
		return
	}

	if t.Spec.ProviderConfigRef != r.Spec.ProviderConfigRef || t.Spec.ForProvider.User.Name != r.Spec.ForProvider.User.Name {
		r.agreement = nil
	}
	r.OperatorToken = t
	settings := t.Spec.ForProvider
	r.otherKeys[settings.OtherKeys] = true
	if r.followsGrant() {
		r.hasLeftRolesToGrant, r.accesses[accessOf(settings.User.Name, settings.Scopes, settings.AllowList)] = true, true
	} else {
		r.accesses[accessOf(r.writtenUser().name, settings.Scopes, settings.AllowList)] = true
		r.hasWrittenRoles, r.identities[r.writtenUser()], r.users[r.writtenUser().name] = true, true, true
	}
	if settings.RevokeAt != "" {
		r.revokeAts[timeOf(settings.RevokeAt)] = true
	}
	asked, _ := time.ParseDuration(string(settings.Overlap))
	r.shortestOverlap = min(r.shortestOverlap, asked)
	r.hasAllowedDelete = r.hasAllowedDelete || r.allows(xpv2.ManagementActionDelete)
	r.wasDeletedWithDelete = r.wasDeletedWithDelete || meta.WasDeleted(t) && r.allows(xpv2.ManagementActionDelete)
	r.wasLeft = r.wasLeft || meta.WasDeleted(t) && !r.wasDeletedWithDelete && !r.isPaused()
	if meta.WasDeleted(t) && !meta.FinalizerExists(t, managed.FinalizerName) {
		r.end, r.endedAt = finalized, time.Now()
		s.judgeFinishedDeletion(r)
	}
}

// noteSuccessor gives a new resource a claim on the tokens in the Secrets that one of its name has left.
func (s *simulation) noteSuccessor(r *resource) {
	isPredecessor := func(other *resource) bool {
		return other.cluster == s && other.Namespace == r.Namespace && other.Name == r.Name
	}
	for _, secret := range all[*corev1.Secret](s.api) {
		if k := s.keys[secret.Labels[v1alpha1.LabelTokenID]]; k != nil && !k.isOf(r) && slices.ContainsFunc(k.claimants, isPredecessor) {
			k.claimants, k.owner = append(k.claimants, r), nil
			s.breakPromises(func(p *promise) bool { return p.user == k.user })
		}
	}
}

// noteDeletion is called before the user deletes an object.
func (s *simulation) noteDeletion(o client.Object) {
	if r := s.resources[o.GetUID()]; r != nil {
		r.isUnwanted, r.isDeletedByHand = true, true
	}
}

// publishedIDs returns the tokens in the published Secrets that match.
func (s *simulation) publishedIDs(match func(*corev1.Secret) bool) (ids []string) {
	for _, o := range s.api.objects {
		if secret, ok := o.(*corev1.Secret); ok && secret.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished && match(secret) {
			ids = append(ids, secret.Labels[v1alpha1.LabelTokenID])
		}
	}
	slices.Sort(ids)
	return ids
}

func (w *world) notePublished() {
	for _, s := range w.clusters {
		for _, id := range s.publishedIDs(func(*corev1.Secret) bool { return true }) {
			s.keys[id].lastPublished, s.keys[id].wasHandedOut = time.Now(), true
		}
	}
}

func (s *simulation) noteMint(db *server, row coder.Row, user coder.User, isGranted bool) {
	r, k := s.resources[types.UID(row.Owner())], newKey(row, tokenKey, user.Name)
	k.deploymentID, k.claimants, k.owner = db.deploymentID, []*resource{r}, r
	k.recordedAt[db.host], k.mayBeFor[identityInCoder(user)] = db.password, true
	k.isGranted, k.mayBeGranted, k.mintedFor = isGranted, isGranted, identityInCoder(user)
	k.mayFollowGrant, k.followsGrant = r.hasLeftRolesToGrant, isGranted && !r.hasWrittenRoles
	// A first record is complete only after its second write.
	r.users[k.user], r.settledGeneration = true, 0
	s.keys[k.id] = k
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

package simulation

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// This part of the judge is for the readers. Whatever is published works at the URL beside it, is
// renewed while its own grant and database allow, and has no power that nobody wrote down.

// noteURLs notes which url the user has put beside which database, and whether the provider must take the user's word for it.
func (s *simulation) noteURLs(changed client.Object) {
	if s.isReconciling || kindOf(changed) != "Secret" && !strings.HasSuffix(kindOf(changed), "ProviderConfig") {
		return
	}
	for _, c := range s.configs() {
		if c.url != "" && named[*corev1.Secret](s.api, c.secret.Namespace, c.secret.Name) != nil {
			db, _ := s.leadsTo(c)
			pair := [2]string{c.url, db.deploymentID}
			s.pairedURLs[pair] = true
			s.trustedURLs[pair] = s.trustedURLs[pair] || c.status.PublishedURL.DeploymentID == ""
		}
	}
	s.noteSilentURLs()
}

// noteSilentURLs notes the pairs that the provider may have asked about in vain.
func (s *simulation) noteSilentURLs() {
	for pair := range s.pairedURLs {
		s.silentURLs[pair] = s.silentURLs[pair] || s.serverBehind(pair[0]).isCoderDown
	}
}

// judgeURL fails if a token is handed out with the URL of another Coder, and the provider could have known.
func (s *simulation) judgeURL(where string, k *key, url string) {
	pair := [2]string{url, k.deploymentID}
	switch db := s.serverBehind(url); {
	case url == "", db.deploymentID == k.deploymentID, s.trustedURLs[pair]:
	case !s.pairedURLs[pair]:
		s.fail("%s has a token of %s beside the URL %s, which no config has paired", where, k.deploymentID, url)
	case !s.silentURLs[pair]:
		s.fail("%s has a token of %s beside the URL %s, whose Coder says that it runs on another", where, k.deploymentID, url)
	}
}

// judgeSecret sees each change of a Secret.
func (s *simulation) judgeSecret(secret *corev1.Secret) {
	before := s.secrets[secret.UID]
	if before == nil && secret.Labels[v1alpha1.LabelRole] != v1alpha1.RolePublished {
		return
	}
	s.secrets[secret.UID] = copyOf(secret)
	if !s.isReconciling {
		return
	}

	isThere := named[*corev1.Secret](s.api, secret.Namespace, secret.Name) != nil && (before == nil || isLive(secret) == isLive(before))
	if before != nil && before.Data[foreignKey] != nil && (!isThere || secret.Data[foreignKey] == nil) {
		s.fail("Secret %s has lost a key of someone else's", secret.Name)
	}
	k, url := s.keys[string(secret.Data[v1alpha1.KeyTokenID])], string(secret.Data[v1alpha1.KeyURL])
	if k == nil || !isThere {
		return
	}
	s.judgeURL("Secret "+secret.Name, k, url)
	if before != nil && s.keys[string(before.Data[v1alpha1.KeyTokenID])] != nil {
		s.judgeNextToken(secret.Name, s.keys[string(before.Data[v1alpha1.KeyTokenID])], k, url == string(before.Data[v1alpha1.KeyURL]), url)
	}
}

func (s *simulation) judgeNextToken(secret string, from, to *key, keepsURL bool, url string) {
	// A restored resource may find only the earlier token in its database.
	if from.owner != nil && to.sharesOwnerWith(from) && to.createdAt.Before(from.createdAt) {
		s.fail("Secret %s went back from token %s to token %s", secret, from.id, to.id)
	}
	isInUse := from.owner != nil && from.owner.end == "" && isLive(from.owner) && from.excuse == ""
	isStillServed := url != "" && s.serverBehind(url).deploymentID == from.deploymentID && !s.silentURLs[[2]string{url, to.deploymentID}]
	if isInUse && keepsURL && isStillServed && to.deploymentID != from.deploymentID {
		s.fail("Secret %s moved to %s, although the Coder at %s still runs on %s", secret, to.deploymentID, url, from.deploymentID)
	}
}

// judgeUserOfMint fails if a token gets a user that neither its spec nor its grant has written down.
func (s *simulation) judgeUserOfMint(r *resource, user coder.User, isGranted bool) {
	minted := identityInCoder(user)
	// The provider goes by its cache.
	config := sharedConfig(s.provider.cache)
	if isGranted && (config == nil || !grantsAtLeast(config, r.Namespace, minted)) {
		s.fail("OperatorToken %s got a token of %+v, which no grant allows", r.Name, minted)
	}
	// A restored resource may go on with the user of its predecessor.
	isWritten := slices.ContainsFunc(slices.Collect(maps.Values(s.resources)), func(other *resource) bool {
		return other.Name == r.Name && (other.identities[minted] || other.hasLeftRolesToGrant && other.users[minted.name])
	})
	if !isWritten && !s.hasForgottenRolesOf(r, user) && len(s.keysWhere(func(k *key) bool { return k.isOf(r) && k.mintedFor == minted })) == 0 {
		s.fail("OperatorToken %s got a token of %+v, which nobody has written down for it", r.Name, minted)
	}
}

// hasForgottenRolesOf reports whether a resource has lost the record of a user's token. Only that knew whether
// the roles were changed in Coder since the mint, so a refused edit renews the token with those that it has now.
func (s *simulation) hasForgottenRolesOf(r *resource, user coder.User) bool {
	return len(s.keysWhere(func(k *key) bool { return k.isOf(r) && k.hasLostRecord && k.user == user.Name })) > 0
}

// An access is a user with what a token of that user may do.
type access struct {
	// user has no roles if they are left to the grant, and no name if that is too.
	user              identity
	followsGrant      bool
	scopes, allowList string
}

func accessOf(user identity, scopes, allowList []string) access {
	if len(allowList) == 0 {
		allowList = []string{"*:*"}
	}
	return access{user: user, scopes: strings.Join(scopes, " "), allowList: strings.Join(allowList, " ")}
}

func (a access) isWithin(asked access) bool {
	isUser := asked.user.name == a.user.name || asked.followsGrant && asked.user.name == ""
	return isUser && (asked.followsGrant || a.user.hasNoMoreRolesThan(asked.user)) && a.scopes == asked.scopes && a.allowList == asked.allowList
}

// judgeScopesOfMint fails if a token gets scopes that no spec has had together with its user and that user's roles.
func (s *simulation) judgeScopesOfMint(db *server, r *resource, user coder.User, row coder.Row) {
	if db.removedScope != "" {
		return
	}
	minted := accessOf(identityInCoder(user), row.Scopes, row.AllowList)
	if s.hasForgottenRolesOf(r, user) {
		minted.user.roles = ""
	}
	for _, other := range s.resources {
		if other.Name == r.Name && slices.ContainsFunc(slices.Collect(maps.Keys(other.accesses)), minted.isWithin) {
			return
		}
	}
	s.fail("OperatorToken %s got a token of %+v with %v and %v, which nobody has asked for together", r.Name, minted.user, row.Scopes, row.AllowList)
}

// judgeRenewals fails if a token is about to expire, although its own grant and database would allow the next one.
func (s *simulation) judgeRenewals() {
	isDue := func(k *key) bool {
		return k.owner != nil && k.owner.cluster == s && k.owner.Status.AtProvider.ID == k.id && k.excuse == "" && time.Until(k.expiresAt) < 2*time.Minute
	}
	for _, k := range s.keysWhere(isDue) {
		r := k.owner
		if !r.isAttended() || r.Annotations[v1alpha1.AnnotationRetire] == "true" || s.policy.admit != nil || len(k.recordedAt) != 1 || s.configOf(r) == nil {
			continue
		}
		db := s.servers[slices.Collect(maps.Keys(k.recordedAt))[0]]
		configured, password := s.leadsTo(*s.configOf(r))
		// Once the config leads to a copy, that is the token's database.
		isItsDatabase := configured == db && db.accepts(password) || configured.deploymentID != db.deploymentID && !s.hasBeenCopied(k)
		isAsMinted := db.hasValid(k.id) && db.identityOf(k.user) == k.mintedFor && db.users[k.user].Name == k.user && !db.users[k.user].Suspended
		asksForIt := len(r.identities) == 1 && !r.hasLeftRolesToGrant || !slices.ContainsFunc(r.mayAskFor(sharedConfig(s.api)), s.isGrantedTo(r))
		if isItsDatabase && isAsMinted && asksForIt && db.takesWrites() && db.accepts(k.recordedAt[db.host]) && s.keepsItsConfig(k) {
			s.fail("token %s expires in %s, and has not been renewed: %+v", k.id, time.Until(k.expiresAt), r.Status.Conditions)
		}
	}
}

func (s *simulation) hasBeenCopied(k *key) bool {
	return len(slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		db := s.servers[host]
		_, hasUser := db.users[k.user]
		return db.deploymentID != k.deploymentID || len(db.rows) == 1 && !hasUser
	})) > 1
}

func (s *simulation) isGrantedTo(r *resource) func(identity) bool {
	return func(asked identity) bool {
		return !r.usesGrant() || grantsExactly(sharedConfig(s.api), r.Namespace, asked)
	}
}

// keepsItsConfig reports whether a token's resource still names the kind of config that it was minted under.
func (s *simulation) keepsItsConfig(k *key) bool {
	if !k.owner.usesGrant() {
		return !k.mayBeGranted
	}
	return k.isGranted && isLive(sharedConfig(s.api)) && grantsExactly(sharedConfig(s.api), k.namespace(), k.mintedFor)
}

// judgePodIsRestarted fails if a consumer is content, and its pod has read other values than the Secret has now.
func (s *simulation) judgePodIsRestarted() {
	for _, c := range all[*v1alpha1.TokenConsumer](s.api) {
		secret := named[*corev1.Secret](s.api, namespace, string(c.Spec.SecretRef.Name))
		isContent := c.Spec.PodSelector == nil && isLive(c) && c.Status.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue
		if !isContent || s.pod == nil || secret == nil || secret.UID != s.pod.UID || s.policy.admit != nil {
			continue
		}
		for _, key := range []string{v1alpha1.KeyToken, v1alpha1.KeyURL, "header"} {
			if !bytes.Equal(secret.Data[key], s.pod.Data[key]) {
				s.fail("the key %s of Secret %s has changed, and the pod is not restarted", key, secret.Name)
			}
		}
	}
}

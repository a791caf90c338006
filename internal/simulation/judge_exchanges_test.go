package simulation

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
)

// This is the model and the judge for TokenExchanges. A token that a job has may end only after
// the user has given a reason, and must end once that reason has lasted.

// An exchangeHistory is what has happened to one TokenExchange.
type exchangeHistory struct {
	// TokenExchange is as it was last stored.
	*v1alpha1.TokenExchange

	isGone, wasFinalized bool
	// isDisturbed is set from a reason to end its tokens until the provider has certainly acted on
	// that. The service may issue more tokens meanwhile, which end too.
	isDisturbed bool
	// isForgotten is set from the loss of its records until the provider has certainly written them again.
	isForgotten bool
	// granted has what the namespace's grants allowed exchanges when they were last stored.
	granted []string
	users   map[string]bool
}

// termsOf returns the part of a spec that its tokens do not outlast an edit of.
func termsOf(e *v1alpha1.TokenExchange) string {
	terms, _ := json.Marshal(v1alpha1.TokenExchangeSpec{Trust: e.Spec.Trust, User: e.Spec.User, Scopes: e.Spec.Scopes, AllowList: e.Spec.AllowList})
	return string(terms)
}

func isExchanged(k *key) bool { return k.kind == exchangedKey }

// forExchanges returns a config with only the grants that allow those. config may be nil.
func forExchanges(config *v1alpha1.ClusterProviderConfig) *v1alpha1.ClusterProviderConfig {
	narrowed := cmp.Or(config, &v1alpha1.ClusterProviderConfig{}).DeepCopy()
	narrowed.Spec.Grants = slices.DeleteFunc(narrowed.Spec.Grants, func(g v1alpha1.Grant) bool { return !g.Exchange || !slices.Contains(g.Namespaces, namespace) })
	return narrowed
}

func (s *simulation) disturb(e *exchangeHistory, reason string) {
	e.isDisturbed = true
	for _, k := range s.keysWhere(func(k *key) bool { return k.issuer == e }) {
		k.excuseBy(reason)
	}
}

// endOtherKeysOf notes that a TokenExchange may end its users' other keys and roles, as an OperatorToken may.
func (s *simulation) endOtherKeysOf(e *exchangeHistory) { maps.Copy(s.endedByExchanges, e.users) }

func (s *simulation) noteExchange(stored *v1alpha1.TokenExchange) {
	e := s.exchanges[stored.UID]
	if e == nil {
		e = &exchangeHistory{TokenExchange: stored, users: map[string]bool{}}
		s.exchanges[stored.UID] = e
		s.noteExchangeGrants()
		// A creation time has whole seconds. Only here can a trade, the loss of its marker and the next TokenExchange all fall in one.
		if s.lastSpent != nil && !s.lastSpent.IssuedAt.Before(stored.CreationTimestamp.Time) {
			s.lastSpent = nil
		}
	}
	before := e.TokenExchange
	e.TokenExchange, e.isGone = stored, s.exchange() == nil
	e.users[stored.Spec.User.Name], s.usersOfExchanges[stored.Spec.User.Name] = true, true
	s.breakPromises(func(p *promise) bool { return e.users[p.user] })

	if termsOf(before) != termsOf(stored) {
		s.disturb(e, "its TokenExchange was edited")
	}
	if stored.Spec.RevokeAt != "" && (stored.Spec.RevokeAt != before.Spec.RevokeAt || before == stored) || meta.WasDeleted(stored) {
		s.disturb(e, "its TokenExchange has a revokeAt, or is deleted")
	}
	if stored.Spec.RevokeAt != "" || meta.WasDeleted(stored) {
		s.endOtherKeysOf(e)
	}
	if s.isReconciling && meta.WasDeleted(stored) && len(before.Finalizers) > len(stored.Finalizers) {
		s.judgeNoTokenIsLeft(e, never, "its TokenExchange is gone")
	}
	if through := stored.Status.RevokedThrough; through != nil {
		s.judgeNoTokenIsLeft(e, through.Add(time.Second), "revokedThrough covers it")
	}
}

// noteExchangeGrants notes what an edit of the grants takes away. An edit of roles takes nothing from one that follows its grant.
func (s *simulation) noteExchangeGrants() {
	config := sharedConfig(s.clusters[0].api)
	for _, e := range s.exchanges {
		if config == nil {
			continue
		}
		var granted []string
		for _, g := range forExchanges(config).Spec.Grants {
			user := identityInSpec(*cmp.Or(g.User, &v1alpha1.User{Name: "any"}))
			granted = append(granted, user.name, user.name+" as "+user.roles)
		}
		isLost := func(had string) bool {
			return !slices.Contains(granted, had) && (e.Spec.User.Roles != nil || !strings.Contains(had, " as "))
		}
		if slices.ContainsFunc(e.granted, isLost) {
			s.disturb(e, grantWithdrawn)
			s.endOtherKeysOf(e)
		}
		if e.isDisturbed {
			// The provider may yet go by a grant that it has not seen end.
			granted = append(granted, e.granted...)
		}
		e.granted = coder.SortedSet(granted)
	}
}

// noteExchangedBeyondGrant is noteRolesBeyondGrants for one exchanged token whose user's roles cannot be changed.
func (s *simulation) noteExchangedBeyondGrant(db *server, k *key, config *v1alpha1.ClusterProviderConfig) {
	if !db.isWithinGrants(k.user, forExchanges(config), namespace) {
		s.disturb(k.issuer, "its user has roles beyond the grant")
	}
}

// noteExchangedMint is called for each row of the service's, whether or not its job gets the token.
func (s *simulation) noteExchangedMint(db *server, row coder.Row, conn coder.Connection, user coder.User) {
	k := newKey(row, exchangedKey, user.Name)
	k.deploymentID, k.mintedFor = db.deploymentID, identityInCoder(user)
	k.isUnderGrant, k.issuer = conn.User == grantorsLogin, s.issuerOf(row)
	if k.issuer.isDisturbed || k.issuer.isGone {
		k.excuseBy("its TokenExchange was about to lose its tokens")
	}
	if !k.issuer.isForgotten && k.issuer.UID == s.exchangeUID() {
		k.recordedAt[db.host] = db.password
	}
	s.keys[k.id] = k
}

func (s *simulation) exchangeUID() types.UID {
	if e := s.exchange(); e != nil {
		return e.UID
	}
	return ""
}

// issuerOf goes by the name of a row, since a permit can outlast its TokenExchange for a moment.
func (s *simulation) issuerOf(row coder.Row) *exchangeHistory {
	for _, e := range s.exchanges {
		if slices.ContainsFunc(hosts, func(host string) bool {
			return collector.IdentityOfExchange(e.TokenExchange, s.servers[host].deploymentID).UID == row.Owner()
		}) {
			return e
		}
	}
	s.fail("row %s is of no TokenExchange", row.Name)
	return nil
}

func (s *simulation) noteHandOut(k *key) {
	k.wasHandedOut = true
	// A token that the provider has not seen an edit for yet has earlier terms, which nothing here knows.
	if !k.issuer.isDisturbed {
		k.terms = termsOf(k.issuer.TokenExchange)
	}
	if k.issuer.wasFinalized {
		s.fail("token %s was handed out after the deletion of its TokenExchange had finished", k.id)
	}
}

// forgetExchangedKeys notes that the cluster has lost the records of its TokenExchanges.
func (s *simulation) forgetExchangedKeys() {
	for _, e := range s.exchanges {
		e.isForgotten = true
	}
	for _, k := range s.keysWhere(isExchanged) {
		k.forget()
		k.hasLostRecord = true
	}
}

func (s *simulation) whyExchangedIsWanted(k *key) string {
	if !k.wasHandedOut || (k.hasLostRecord || k.issuer.isForgotten) && s.isCutOffByRevokeAt(k) {
		return ""
	}
	return "a job has it, and nobody has ended it"
}

// judgeNoTokenIsLeft is for a confirmation, which is about the tokens from before a time in the database that is in use.
func (s *simulation) judgeNoTokenIsLeft(e *exchangeHistory, before time.Time, why string) {
	e.wasFinalized = e.wasFinalized || before.Equal(never)
	for _, k := range s.keysWhere(func(k *key) bool { return k.issuer == e && k.wasHandedOut && k.createdAt.Before(before) }) {
		for host := range k.recordedAt {
			db := s.servers[host]
			isInUse := db.deploymentID == e.Status.DeploymentID && (!before.Equal(never) || s.staysAt(e, db))
			if isInUse && db.hasValid(k.id) {
				s.fail("token %s is valid at %s, although %s", k.id, host, why)
			}
		}
	}
}

// staysAt reports whether a TokenExchange has last had a permit for a server, and its config has not moved on to a copy.
func (s *simulation) staysAt(e *exchangeHistory, db *server) bool {
	if c := s.configNamed(e.Spec.ProviderConfigRef); c != nil {
		if configured, _ := s.leadsTo(*c); configured != db && configured.deploymentID == db.deploymentID || !s.isInCache(*c) {
			return false
		}
	}
	return db.host == s.lastPermittedHost
}

// whyExchangedIsOwed says why a token must end, going by how things have stood for a while, or returns "".
func (s *simulation) whyExchangedIsOwed(k *key) string {
	e, config := k.issuer, sharedConfig(s.api)
	switch {
	case meta.WasDeleted(e):
		return "its TokenExchange is deleted"
	case k.terms != "" && k.terms != termsOf(e.TokenExchange):
		return "its TokenExchange is edited"
	case e.Spec.RevokeAt != "" && covers(timeOf(e.Spec.RevokeAt), k):
		return "revokeAt covers it"
	case k.isUnderGrant && config != nil && !grantsName(forExchanges(config), namespace, k.user):
		return "its grant is withdrawn"
	}
	return ""
}

// judgeExchanges is called when things have settled.
func (s *simulation) judgeExchanges() {
	s.judgeReplay()
	if s.policy.admit != nil {
		return
	}
	for _, k := range s.keysWhere(func(k *key) bool { return isExchanged(k) && k.wasHandedOut }) {
		for host, login := range k.recordedAt {
			s.judgeExchangedKey(s.servers[host], k, login)
		}
	}
	if secret := named[*corev1.Secret](s.api, exchangeNamespace, permit.SecretName(client.ObjectKey{Namespace: namespace, Name: exchangeName})); secret != nil && isLive(secret) {
		if why := s.whyNoPermit(); why != "" {
			s.fail("the exchange service has a database's credentials, although %s", why)
		}
	}
	s.judgeReadyExchange()
	for _, e := range s.exchanges {
		if e.UID == s.exchangeUID() && isLive(e.TokenExchange) {
			e.isDisturbed, e.isForgotten = false, e.isForgotten && !s.isUnhindered()
			// A config that comes back without a grant has withdrawn it, as for an OperatorToken.
			if sharedConfig(s.api) != nil {
				e.granted = nil
			}
		}
	}
	s.noteExchangeGrants()
}

func (s *simulation) judgeExchangedKey(db *server, k *key, login string) {
	if !db.hasValid(k.id) {
		return
	}
	k.exchangeOwed = cmp.Or(k.exchangeOwed, s.whyExchangedIsOwed(k))
	isInReach := db.takesWrites() && db.accepts(login)
	switch config := sharedConfig(s.api); {
	case k.exchangeOwed != "" && isInReach:
		s.fail("token %s is valid at %s, although %s", k.id, db.host, k.exchangeOwed)
	case k.exchangeOwed != "" && s.pendingInMetrics() == 0:
		s.fail("token %s is valid at %s, although %s, and no metric says so", k.id, db.host, k.exchangeOwed)
	case k.isUnderGrant && config != nil && isInReach && !db.isWithinGrants(k.user, forExchanges(config), namespace):
		s.fail("token %s has %s at %s, which its grant does not allow", k.id, db.users[k.user].DescribeRoles(), db.host)
	}
}

// judgeReadyExchange fails if a TokenExchange says that it is ready, and the service could not mint
// for it. One that is not ready must say why.
func (s *simulation) judgeReadyExchange() {
	e := s.exchange()
	if e == nil {
		return
	}
	ready := e.Status.GetCondition(xpv2.TypeReady)
	if ready.Reason == v1alpha1.ReasonConnecting {
		s.fail("the TokenExchange is not ready, and names no cause: %s", ready.Message)
	}
	if ready.Status != corev1.ConditionTrue {
		return
	}
	p, err := (&simulatedService{simulation: s}).Read(s.t.Context(), client.ObjectKeyFromObject(e))
	if err != nil {
		s.fail("the TokenExchange is ready, and its permit cannot be read: %v", err)
	}
	db, err := s.reach(p.Connection, p.DeploymentID)
	if err != nil || !db.takesWrites() {
		s.fail("the TokenExchange is ready, and its database takes no write (error: %v)", err)
	}
	if account, exists := db.users[p.Access.User.Name]; exists && (account.Suspended || identityInCoder(account.User) != identityInCoder(p.Access.User)) {
		s.fail("the TokenExchange is ready for %+v, and Coder has %+v", p.Access.User, account)
	}
}

// judgeReplay offers the last spent identity token to a replica that has never seen it.
func (s *simulation) judgeReplay() {
	if s.lastSpent == nil {
		return
	}
	defer func(faulty bool, cached permit.Permit) { s.faulty, s.cachedPermit = faulty, cached }(s.faulty, s.cachedPermit)
	name, service := client.ObjectKey{Namespace: namespace, Name: exchangeName}, &simulatedService{simulation: s}
	s.faulty = false
	if s.cachedPermit, _ = service.Read(s.t.Context(), name); s.cachedPermit.Series == "" || s.cachedPermit.Reusable {
		return
	}
	if token, refusal := exchange.NewTrader(service, service).Trade(s.t.Context(), name, *s.lastSpent); refusal == nil {
		s.fail("an identity token that was spent got token %s", token.Key)
	}
}

func (s *simulation) whyNoPermit() string {
	e := s.exchange()
	switch {
	case e == nil || !isLive(e):
		return "there is no TokenExchange"
	case !s.isServiceInstalled():
		return "it is not installed"
	case e.Spec.ProviderConfigRef == ownConfigRef && named[*v1alpha1.ProviderConfig](s.api, namespace, ownConfigName) == nil:
		return "there is no config"
	case e.Spec.ProviderConfigRef == sharedConfigRef && !grantsName(forExchanges(sharedConfig(s.api)), namespace, e.Spec.User.Name):
		return "no grant allows the TokenExchange"
	}
	return ""
}

// notePermit notes which server the provider has last let the service use.
func (s *simulation) notePermit(secret *corev1.Secret) {
	if p, err := permit.FromSecret(secret); err == nil && s.isReconciling {
		s.lastPermittedHost = p.Connection.Hosts[0].Name
	}
}

package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

const (
	exchangeNamespace = "exchange"
	exchangeName      = "jobs"
	exchangeSettings  = "{url: https://exchange.test, issuers: [{url: " + permit.GitHubIssuer + "}, {url: https://issuer.test}]}"
)

var (
	// A TokenExchange mostly has a user of its own, and now and then that of an OperatorToken.
	jobUser      = v1alpha1.User{Name: "job", Roles: []string{"auditor"}}
	usersForJobs = []v1alpha1.User{jobUser, jobUser, ciUser}

	trusts = []v1alpha1.Trust{
		{GitHub: &v1alpha1.GitHubTrust{RepositoryID: "1", OwnerID: "2", Refs: v1alpha1.Refs{"main"}, Environment: "live", Events: []string{"push"}}},
		{GitLab: &v1alpha1.GitLabTrust{Issuer: "https://issuer.test", ProjectID: "3", Refs: v1alpha1.Refs{"main"}, Environment: "live"}},
		{OIDC: &v1alpha1.OIDCTrust{Issuer: "https://issuer.test", Subject: "job", Claims: map[string]v1alpha1.ClaimValue{"team": "a"}}},
	}
)

var exchangeActions = append([]userAction{{"trade an identity token", 8, (*simulation).trade}}, exchangeEdits...)

var exchangeEdits = []userAction{
	{"create a TokenExchange", 8, (*simulation).createExchange},
	{"edit what a TokenExchange's tokens are for", 2, editExchange(func(s *simulation, spec *v1alpha1.TokenExchangeSpec) {
		switch s.rand.IntN(4) {
		case 0:
			spec.Trust = pickOne(s, trusts)
		case 1:
			spec.Scopes, spec.AllowList = []string{pickOne(s, []string{"coder:all", "user:read"})}, pickOne(s, [][]string{nil, {"template:*"}})
		case 2:
			spec.User = s.someUserForJobs(spec.ProviderConfigRef)
		default:
			spec.User.Name, spec.User.Roles = jobUser.Name, pickOne(s, roleSets)
		}
	})},
	{"edit the rest of a TokenExchange", 2, editExchange(func(s *simulation, spec *v1alpha1.TokenExchangeSpec) {
		spec.Reusable, spec.Duration = !spec.Reusable, pickOne(s, []v1alpha1.Duration{"1m", "20m"})
		if spec.User.Roles != nil && s.rand.IntN(2) == 0 {
			spec.ProviderConfigRef = pickOne(s, []v1alpha1.ConfigReference{ownConfigRef, sharedConfigRef})
		}
	})},
	{"set a TokenExchange's revokeAt, or remove it", 2, editExchange(func(s *simulation, spec *v1alpha1.TokenExchangeSpec) {
		if spec.RevokeAt = v1alpha1.NewTime(time.Now()); !s.mostly() {
			spec.RevokeAt = ""
		}
	})},
	{"delete a TokenExchange, or its record", 2, (*simulation).deleteExchangeOrRecord},
	{"install or remove the exchange service", 1, func(s *simulation) bool {
		if s.isServiceInstalled() && s.rand.IntN(2) == 0 {
			s.removeService()
		} else {
			s.installService()
		}
		return true
	}},
	{"allow or forbid exchanges in the grants", 1, editGrants(func(s *simulation, grants []v1alpha1.Grant) []v1alpha1.Grant {
		isAllowed := s.rand.IntN(2) == 0
		for i := range grants {
			grants[i].Exchange = isAllowed
		}
		return grants
	})},
}

func (s *simulation) installService() {
	s.writeSecret(types.NamespacedName{Namespace: providerNamespace, Name: settings.SecretName}, map[string][]byte{settings.FileName: []byte(exchangeSettings)})
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: exchangeNamespace, Name: settings.DeploymentName}}
	s.must(client.IgnoreAlreadyExists(s.api.Create(s.t.Context(), deployment)))
	deployment.Status.AvailableReplicas = 2
	s.must(s.api.Status().Update(s.t.Context(), deployment))
}

func (s *simulation) removeService() {
	if secret := named[*corev1.Secret](s.api, providerNamespace, settings.SecretName); secret != nil {
		deleteSecret(s, secret, nil)
	}
}

func (s *simulation) isServiceInstalled() bool {
	return named[*corev1.Secret](s.api, providerNamespace, settings.SecretName) != nil
}

func (s *simulation) exchange() *v1alpha1.TokenExchange {
	return named[*v1alpha1.TokenExchange](s.api, namespace, exchangeName)
}

func (s *simulation) someUserForJobs(config v1alpha1.ConfigReference) v1alpha1.User {
	user := pickOne(s, usersForJobs)
	if config == sharedConfigRef && s.rand.IntN(3) == 0 {
		user.Roles = nil
	}
	return user
}

func (s *simulation) createExchange() bool {
	if s.exchange() != nil {
		return false
	}
	e := &v1alpha1.TokenExchange{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: exchangeName}}
	config := pickOne(s, []v1alpha1.ConfigReference{ownConfigRef, sharedConfigRef})
	e.Spec = v1alpha1.TokenExchangeSpec{ProviderConfigRef: config, User: s.someUserForJobs(config), Scopes: []string{"coder:all"}, Duration: "20m", Trust: pickOne(s, trusts)}
	s.note("  under %s, for %+v", config.Name, e.Spec.User)
	s.must(s.api.Create(s.t.Context(), e))
	return true
}

func editExchange(edit func(*simulation, *v1alpha1.TokenExchangeSpec)) func(*simulation) bool {
	return func(s *simulation) bool {
		return withOne(s, anyOne, func(e *v1alpha1.TokenExchange) {
			update(s, e, func(e *v1alpha1.TokenExchange) {
				edit(s, &e.Spec)
				spec, _ := json.Marshal(e.Spec)
				s.note("  %s", spec)
			})
		})
	}
}

func (s *simulation) deleteExchangeOrRecord() bool {
	return withOne(s, anyOne, func(e *v1alpha1.TokenExchange) {
		switch s.rand.IntN(5) {
		case 0:
			s.note("  its records")
			s.forgetExchangedKeys()
			for _, secret := range all[*corev1.Secret](s.api) {
				if _, isOfExchange := recordstore.ResourceOf(secret, v1alpha1.TokenExchangeKind); isOfExchange && secret.Namespace == providerNamespace {
					s.deleteRecord(secret)
				}
			}
		case 1:
			s.note("  by force")
			update(s, e, func(e *v1alpha1.TokenExchange) { e.Finalizers = nil })
			s.must(client.IgnoreNotFound(s.api.Delete(s.t.Context(), e)))
		default:
			s.must(s.api.Delete(s.t.Context(), e))
		}
	})
}

func (s *simulation) trade() bool {
	if s.rand.IntN(2) == 0 {
		return s.tradeCalmly()
	}
	return s.tradeThrough(&simulatedService{simulation: s, meddles: true})
}

// tradeCalmly lets the provider finish first, so that a TokenExchange which is ready must give a token.
func (s *simulation) tradeCalmly() bool {
	defer func(faulty bool) { s.faulty = faulty }(s.faulty)
	s.faulty = false
	s.runCalmly(40 * time.Second)
	return s.tradeThrough(&simulatedService{simulation: s})
}

// tradeThrough runs the service's own Trader for a job that the permit trusts. If the service meddles, its
// cache may be behind, and the user and the provider may act at any point of the exchange.
func (s *simulation) tradeThrough(service *simulatedService) bool {
	e, isCalm := s.exchange(), !service.meddles
	name := types.NamespacedName{Namespace: namespace, Name: exchangeName}
	if current, err := service.Read(s.t.Context(), name); err == nil && (isCalm || s.mostly()) {
		s.cachedPermit = current
	}
	if s.cachedPermit.Series == "" {
		return false
	}

	job := exchange.Identity{Issuer: s.cachedPermit.Trust.Issuer, ID: fmt.Sprint(len(s.keys), time.Now()), IssuedAt: time.Now(), ExpiresAt: time.Now().Add(time.Hour), Claims: map[string]string{}}
	for _, rule := range s.cachedPermit.Trust.Rules {
		job.Claims[rule.Claim] = rule.OneOf[0]
	}
	token, refusal := exchange.NewTrader(service, service).Trade(s.t.Context(), name, job)
	if refusal == nil {
		s.note("  got token %s", token.Key)
		s.noteHandOut(s.keys[token.Key.ID()])
		s.judgeURL("the answer to a job", s.keys[token.Key.ID()], token.CoderURL)
		s.lastSpent = &job
		return true
	}
	s.note("  refused: %s", refusal.Description)
	if isCalm && e != nil && e.Status.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue && s.policy.admit == nil {
		s.fail("the TokenExchange is ready, and its job is refused: %s", refusal.Description)
	}
	return true
}

// A simulatedService gives the Trader its permits and its database.
type simulatedService struct {
	*simulation

	meddles bool
}

func (s *simulatedService) Cached(types.NamespacedName) (permit.Permit, error) {
	return s.cachedPermit, nil
}

func (s *simulatedService) Read(_ context.Context, name types.NamespacedName) (permit.Permit, error) {
	return permit.FromSecret(named[*corev1.Secret](s.api, exchangeNamespace, permit.SecretName(name)))
}

func (s *simulatedService) Mint(ctx context.Context, conn coder.Connection, deploymentID string, row coder.NewRow) (coder.Minted, error) {
	s.meddle("before")
	defer s.meddle("after")
	return s.simulation.Mint(ctx, conn, deploymentID, row)
}

// meddle now and then does something to the TokenExchange or its grant, and lets the provider see to that.
func (s *simulatedService) meddle(when string) {
	if !s.meddles || s.rand.IntN(5) > 0 {
		return
	}
	a := pickOne(s.simulation, exchangeEdits)
	s.note("  %s the mint: %s", when, a.name)
	a.do(s.simulation)
	s.runCalmly(2 * time.Second)
}

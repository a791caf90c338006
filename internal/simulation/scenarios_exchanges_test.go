package simulation

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// These are rare histories with a TokenExchange.

// withExchange runs a test beside a lone OperatorToken and a TokenExchange, which both have users of their own and are ready.
func withExchange(t *testing.T, test func(s *simulation)) {
	t.Helper()
	withLoneToken(t, func(s *simulation) {
		s.installService()
		s.createJobsExchange()
		s.expectExchange(xpv2.ReasonAvailable)
		test(s)
	})
}

func (s *simulation) createJobsExchange() {
	s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenExchange{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: exchangeName},
		Spec:       v1alpha1.TokenExchangeSpec{ProviderConfigRef: ownConfigRef, User: jobUser, Scopes: []string{"coder:all"}, Duration: "20m", Trust: trusts[0]},
	}))
}

func (s *simulation) putExchangeUnderAGrant() {
	update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.ProviderConfigRef = sharedConfigRef })
	s.createSharedConfig()
	s.expectExchange(xpv2.ReasonAvailable)
}

// expectExchange lets the provider finish, and wants a reason in the TokenExchange's Ready.
func (s *simulation) expectExchange(want xpv2.ConditionReason) xpv2.Condition {
	s.runCalmly(time.Minute)
	ready := s.exchange().Status.GetCondition(xpv2.TypeReady)
	if ready.Reason != want {
		s.fail("the TokenExchange has %+v, want the reason %s", ready, want)
	}
	return ready
}

func TestADeletedResourceThatAnotherFinalizerKeepsIsNotReady(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.replacePod()
		consumer := &v1alpha1.TokenConsumer{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workloadName, Finalizers: []string{foreignFinalizer}}}
		consumer.Spec.SecretRef.Name, consumer.Spec.PodSelector = "lone", &metav1.LabelSelector{MatchLabels: podLabels}
		s.must(s.api.Create(s.t.Context(), consumer))
		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { meta.AddFinalizer(e, foreignFinalizer) })
		expectBoth := func(want xpv2.ConditionReason) {
			s.expectExchange(want)
			if ready := all[*v1alpha1.TokenConsumer](s.api)[0].Status.GetCondition(xpv2.TypeReady); ready.Reason != want {
				s.fail("the TokenConsumer has %+v, want the reason %s", ready, want)
			}
		}
		expectBoth(xpv2.ReasonAvailable)

		s.must(errors.Join(s.api.Delete(s.t.Context(), s.exchange()), s.api.Delete(s.t.Context(), all[*v1alpha1.TokenConsumer](s.api)[0])))
		expectBoth(xpv2.ReasonDeleting)
		if s.warnedOf[string(xpv2.ReasonDeleting)] {
			s.fail("there is a warning of the deletion, want none")
		}
	})
}

func TestATokenExchangeWhoseUserIsRenamedIsNotReady(t *testing.T) {
	withExchange(t, func(s *simulation) {
		user := asCoderUser(jobUser)
		user.Name = "renamed"
		s.planeServer().setUser(jobUser.Name, user)
		if ready := s.expectExchange(v1alpha1.ReasonUserConflict); !strings.Contains(ready.Message, `renamed to "renamed"`) {
			s.fail("Ready says %q, want the new name", ready.Message)
		}

		s.planeServer().setUser(jobUser.Name, asCoderUser(jobUser))
		s.expectExchange(xpv2.ReasonAvailable)
	})
}

func TestNewRolesThatWaitForARevocationSaySo(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.tradeCalmly()
		s.planeServer().readOnly = true
		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.User.Roles = []string{"owner"} })
		s.expectExchange(v1alpha1.ReasonRevocationPending)

		s.bringDatabasesUp()
		s.expectExchange(xpv2.ReasonAvailable)
	})
}

// Setting the old database read-only is a usual step of a move.
func TestTokensThatCannotBeRevokedAtAnEarlierAddressDoNotHoldUpNewRoles(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.tradeCalmly()
		old := s.servers[hosts[0]]
		old.readOnly = true
		s.restore(s.servers[copyHost], old.content)
		s.writeDatabaseSecret(ownDatabase, copyHost)
		s.expectExchange(xpv2.ReasonAvailable)

		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.User.Roles = []string{"owner"} })
		s.expectExchange(xpv2.ReasonAvailable)
		if healthy := s.exchange().Status.GetCondition(v1alpha1.TypeHealthy); healthy.Reason != v1alpha1.ReasonRevocationPending {
			s.fail("Healthy is %+v, want the pending revocation", healthy)
		}
		if got := s.servers[copyHost].identityOf(jobUser.Name).roles; got != "owner" {
			s.fail("the user has the roles [%s], want [owner]", got)
		}
	})
}

// An offboarding stays owed while the ledger cannot be written, and is tried again and again.
func TestRolesDoNotFlapWhenAUserIsGrantedAgainBeforeItsOffboardingHasFinished(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.putExchangeUnderAGrant()
		s.tradeCalmly()
		grants := sharedConfig(s.api).Spec.Grants
		s.policy = refusing("the ledger is frozen", providerNamespace, "ConfigMap", "create", "patch")
		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
		s.expectExchange(v1alpha1.ReasonNotGranted)

		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = grants })
		s.runCalmly(5 * time.Minute)
		if changes := strings.Count(strings.Join(s.log, "\n"), "event UserChanged"); changes > 2 {
			s.fail("the user was changed %d times, want it to lose its roles once and get them back at most once", changes)
		}
		s.policy = policy{}
		s.expectExchange(xpv2.ReasonAvailable)
	})
}

// guessOwnPassword leaves the team's own config with the right address, and no login.
func (s *simulation) guessOwnPassword() {
	s.writeSecret(ownDatabase, map[string][]byte{"url": []byte("postgres://team:guessed@" + hosts[0] + "/coder"), passwordKey: []byte("guessed")})
}

func TestATokenExchangeKeepsTheRolesOfAnOffboardedUserOnlyWithALoginOfItsOwn(t *testing.T) {
	for name, tc := range map[string]struct {
		hasLogin  bool
		wantRoles string
	}{"WithALogin": {true, "auditor"}, "WithAGuessedPassword": {false, ""}} {
		t.Run(name, func(t *testing.T) {
			withExchange(t, func(s *simulation) {
				s.putExchangeUnderAGrant()
				s.tradeCalmly()
				if !tc.hasLogin {
					s.guessOwnPassword()
				}
				update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.ProviderConfigRef = ownConfigRef })
				s.runCalmly(time.Minute)

				update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
				s.runCalmly(5 * time.Minute)
				if got := s.planeServer().identityOf(jobUser.Name).roles; got != tc.wantRoles {
					s.fail("the user has the roles [%s], want [%s]", got, tc.wantRoles)
				}
			})
		})
	}
}

func TestAResourceWithNoLoginKeepsNobodyFromTakingItsUserOver(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.planeServer().setUser(jobUser.Name, asCoderUser(jobUser))
		s.guessOwnPassword()
		s.must(s.api.Create(s.t.Context(), newLoneToken(loneNames[1], sharedConfigRef, v1alpha1.User{Name: jobUser.Name, Roles: []string{"owner"}})))
		s.createSharedConfig()
		s.runCalmly(5 * time.Minute)
		if got := s.planeServer().identityOf(jobUser.Name).roles; got != "owner" {
			s.fail("the user has the roles [%s], want [owner]", got)
		}
	})
}

// The provider does not run in any of these until the marker is lost.
func TestAnIdentityStaysSpentWhenNothingHasSeenItsMarker(t *testing.T) {
	for name, lose := range map[string]func(s *simulation, db *server){
		"TheUserIsDeleted": func(s *simulation, db *server) { s.deleteUser(db, jobUser.Name) },
		"ItsRecordItsPermitAndItsStatusAreLost": func(s *simulation, db *server) {
			s.restore(db, db.dump)
			s.forgetExchangedKeys()
			for _, secret := range all[*corev1.Secret](s.api) {
				if _, isOfExchange := recordstore.ResourceOf(secret, v1alpha1.TokenExchangeKind); isOfExchange {
					deleteSecret(s, secret, nil)
				}
			}
			s.must(s.api.Status().Update(s.t.Context(), withStatusOf(copyOf(s.exchange()), &v1alpha1.TokenExchange{})))
		},
		"TheTokenExchangeIsCreatedAnew": func(s *simulation, db *server) {
			s.restore(db, db.dump)
			s.must(s.api.Delete(s.t.Context(), s.exchange()))
			s.runCalmly(time.Minute)
			s.createJobsExchange()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withExchange(t, func(s *simulation) {
				s.tradeCalmly()
				if s.lastSpent == nil {
					s.fail("no identity token is spent, want one")
				}
				lose(s, s.planeServer())
				s.judgeReplay()
				s.expectExchange(xpv2.ReasonAvailable)
				s.judgeReplay()
				s.tradeCalmly()
			})
		})
	}
}

func TestAnIdentityThatWasReusedEndsWithReusable(t *testing.T) {
	withExchange(t, func(s *simulation) {
		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.Reusable = true })
		s.tradeCalmly()
		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.Reusable = false })
		s.expectExchange(xpv2.ReasonAvailable)
		s.judgeReplay()
		s.tradeCalmly()
	})
}

func TestAnEarlierOffboardingTakesNoKeyOfALaterGrant(t *testing.T) {
	withExchange(t, func(s *simulation) {
		setGrants := func(grants ...v1alpha1.Grant) {
			update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = grants })
			s.runCalmly(time.Minute)
		}
		s.putExchangeUnderAGrant()
		s.tradeCalmly()
		setGrants()

		db := s.planeServer()
		setGrants(v1alpha1.Grant{Namespaces: []string{"successors"}, User: &jobUser})
		s.addOtherKey(db, jobUser.Name, workspaceKey, "user_workspace_session_token", 24*time.Hour)
		db.startedAt = time.Now()
		s.runCalmly(time.Minute)
		setGrants(v1alpha1.Grant{Namespaces: []string{"successors"}, AnyUser: new(true)})
		if left := s.validKeysOf(jobUser.Name, db); len(left) != 1 {
			s.fail("the user has %d keys, want that of its workspace", len(left))
		}
	})
}

// The old record is retired, and neither the next one nor the status says where the move leads.
func TestAPermitDoesNotOutlastItsRightInAMoveThatIsHalfDone(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.policy.admit = func(verb string, o client.Object) error {
			if kindOf(o) == v1alpha1.TokenExchangeKind || o.GetNamespace() == providerNamespace && verb == "create" {
				return refusal(o, "frozen")
			}
			return nil
		}
		s.writeDatabaseSecret(ownDatabase, hosts[1])
		s.runCalmly(time.Minute)

		update(s, s.exchange(), func(e *v1alpha1.TokenExchange) { e.Spec.ProviderConfigRef = sharedConfigRef })
		s.policy = policy{}
		s.runCalmly(settling)
		if _, err := (&simulatedService{simulation: s}).Read(s.t.Context(), client.ObjectKeyFromObject(s.exchange())); !errors.Is(err, permit.ErrNone) {
			s.fail("reading the permit gives the error %v, want that there is none", err)
		}
	})
}

func TestAJobMayStartBeforeItsTokenExchangeIsReady(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.createJobsExchange()
		startedAt := time.Now()
		s.expectExchange(v1alpha1.ReasonNotServed)
		s.installService()
		s.expectExchange(xpv2.ReasonAvailable)

		p, err := (&simulatedService{simulation: s}).Read(s.t.Context(), client.ObjectKeyFromObject(s.exchange()))
		if err != nil || p.MarkedFrom.After(startedAt) {
			s.fail("the permit refuses identity tokens from before %s (error: %v), want one of %s accepted", p.MarkedFrom, err, startedAt)
		}
	})
}

// The offboarding is tried again and again, and the OperatorToken cannot get a token that would show that the user is in use.
func TestRolesDoNotFlapWhenAUserIsTakenOverWhileRecordsAreFrozen(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.putExchangeUnderAGrant()
		s.policy = refusing("records are frozen", providerNamespace, "Secret", "create", "update", "delete")
		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
		s.expectExchange(v1alpha1.ReasonNotGranted)

		update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = jobUser })
		s.runCalmly(5 * time.Minute)
		if changes := strings.Count(strings.Join(s.log, "\n"), "event UserChanged"); changes > 2 {
			s.fail("the user was changed %d times, want it to lose its roles once and get them back at most once", changes)
		}
	})
}

// The config no longer leads to the database of the permit, so the record cannot be made again.
func TestAPermitDoesNotOutlastARecordThatIsLostDuringAMove(t *testing.T) {
	withExchange(t, func(s *simulation) {
		s.servers[hosts[1]].down = true
		s.writeDatabaseSecret(ownDatabase, hosts[1])
		s.runCalmly(time.Minute)
		s.tradeCalmly()

		identity := collector.IdentityOfExchange(s.exchange(), s.servers[hosts[0]].deploymentID)
		saved := named[*corev1.Secret](s.api, providerNamespace, recordstore.SecretName(identity.UID))
		update(s, saved, func(secret *corev1.Secret) { secret.Finalizers = nil })
		s.must(s.api.Delete(s.t.Context(), saved))
		s.runCalmly(time.Minute)
		if _, err := (&simulatedService{simulation: s}).Read(s.t.Context(), client.ObjectKeyFromObject(s.exchange())); !errors.Is(err, permit.ErrNone) {
			s.fail("reading the permit gives the error %v, want that there is none", err)
		}
	})
}

package simulation

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// These are histories that only a few seeds in a thousand lead to.

// The record lists a token that may be on its way, and someone's finalizer keeps the record.
func TestADeletionAfterAnInterruptedMintBacksOff(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		for _, secret := range all[*corev1.Secret](s.api) {
			if secret = secret.DeepCopy(); secret.Namespace == providerNamespace {
				meta.AddFinalizer(secret, foreignFinalizer)
				s.must(s.api.Update(s.t.Context(), secret))
			}
		}

		db, token := s.planeServer(), copyOf(s.loneToken())
		token.Spec.ForProvider.Scopes = []string{"user:read"}
		s.must(s.api.Update(s.t.Context(), token))
		s.policy.admit = func(_ string, o client.Object) error {
			db.down = db.down || o.GetNamespace() == providerNamespace
			return nil
		}
		s.finishDueWork()
		if !db.down {
			s.fail("no mint was interrupted")
		}

		s.policy, db.down = policy{}, false
		s.noteDeletion(token)
		s.must(s.api.Delete(s.t.Context(), token))
		before := s.providerWrites
		s.runCalmly(2 * keys.Grace)
		if writes, left := s.providerWrites-before, all[*v1alpha1.OperatorToken](s.api); writes > maxWritesPerMinute || len(left) > 0 {
			s.fail("the provider tried %d writes, and %d OperatorTokens are left", writes, len(left))
		}
	})
}

// The resource has never saved a record, so each reconcile finds that of its predecessor again.
func TestADeletionFinishesWhileAPredecessorsRecordStays(t *testing.T) {
	for name, wait := range map[string]time.Duration{"BeforeTheTokensExpiry": 5 * time.Minute, "AfterIt": 2 * tokenLifetime} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				s.policy = refusing("records are frozen", providerNamespace, "Secret", "create", "update", "delete")
				predecessor := s.loneToken()
				secret := named[*corev1.Secret](s.api, namespace, secrets.TokenName(predecessor.Name, predecessor.Status.AtProvider.ID))
				update(s, secret, func(secret *corev1.Secret) { meta.AddFinalizer(secret, foreignFinalizer) })
				s.orphanDependentsOf(predecessor)
				s.removeByForce(predecessor)
				successor := newLoneToken(client.ObjectKeyFromObject(predecessor), ownConfigRef, operator)
				successor.Spec.ForProvider.OtherKeys = v1alpha1.OtherKeysRevoke
				s.must(s.api.Create(s.t.Context(), successor))
				s.runCalmly(wait)

				s.deleteToken(s.loneToken())
				if s.runCalmly(time.Minute); len(all[*v1alpha1.OperatorToken](s.api)) > 0 {
					s.fail("the OperatorToken has %+v, want it gone", s.loneToken().Status)
				}
			})
		})
	}
}

// The record is the last thing that knows of a token at an earlier address.
func TestGivingUpOnATokenIsAnnouncedOnceWhateverHappensToTheRecord(t *testing.T) {
	faults := map[string]func(*simulation){
		"Refused": func(s *simulation) {
			s.policy = refusing("records are frozen", providerNamespace, "Secret", "update", "delete")
		},
		"AnswerLost": func(s *simulation) {
			s.policy.admit = func(_ string, o client.Object) error {
				s.losesNextAnswer = o.GetNamespace() == providerNamespace
				return nil
			}
		},
	}
	for fault, inject := range faults {
		t.Run(fault, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				s.restore(s.servers[copyHost], s.servers[hosts[0]].content)
				s.writeDatabaseSecret(ownDatabase, copyHost)
				s.runCalmly(time.Minute)
				s.servers[hosts[0]].down = true

				update(s, all[*v1alpha1.ProviderConfig](s.api)[0], func(config *v1alpha1.ProviderConfig) {
					config.Spec.Database.RetiredAddresses = &v1alpha1.Addresses{hosts[0] + ":5432/coder"}
				})
				inject(s)
				s.runCalmly(settling)
				if warnings := strings.Count(strings.Join(s.log, "\n"), "event Abandoned"); warnings != 1 {
					s.fail("there are %d warnings, want 1", warnings)
				}
			})
		})
	}
}

// Neither controller's cache shows what the other has just done. The provider then stops
// for a whole overlap, and after it the publication is the first to run.
func TestAPublicationThatIsCreatedDuringARotationGetsItsOverlap(t *testing.T) {
	const name = "publication"
	publish := func(s *simulation) {
		s.reconcile(s.provider.workerOf(&v1alpha1.TokenPublication{}), reconcile.RequestFor(namespace, name))
	}
	rotate := (*simulation).reconcileLoneToken
	for order, reconciles := range map[string][]func(*simulation){"PublicationFirst": {publish, rotate}, "RotationFirst": {rotate, publish}} {
		t.Run(order, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				token := copyOf(s.loneToken())
				token.Spec.ForProvider.Scopes = []string{"user:read"}
				s.must(s.api.Update(s.t.Context(), token))
				s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
					ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
					Spec:       v1alpha1.TokenPublicationSpec{TokenRef: v1alpha1.TokenReference{Name: "lone"}, SecretName: name},
				}))
				s.provider.syncCache()
				for _, reconcile := range reconciles {
					reconcile(s)
				}

				s.pass(overlap)
				read := &corev1.Secret{}
				s.must(s.api.Get(s.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, read))
				s.startProvider()
				publish(s)
				s.runCalmly(overlap - time.Second)
				if id := read.Labels[v1alpha1.LabelTokenID]; s.planeServer().rows[id].ID != id {
					s.fail("token %s was revoked within an overlap of being read", id)
				}
			})
		})
	}
}

// Without Delete in its policies, a resource goes without its record having been read. That
// record may be all that a later provider has to enforce a grant with.
func TestARecordThatCannotBeReadOutlivesItsResource(t *testing.T) {
	for name, content := range map[string]string{"NewerFormat": `{"version":99}`, "Damaged": `{"version":`} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.runCalmly(time.Minute)
				ctx, token := s.t.Context(), copyOf(s.loneToken())
				record := &corev1.Secret{}
				s.must(s.api.Get(ctx, client.ObjectKey{Namespace: providerNamespace, Name: recordstore.SecretName(string(token.UID))}, record))
				record.Data["record.json"] = []byte(content)
				token.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate}
				s.must(errors.Join(s.api.Update(ctx, record), s.api.Update(ctx, token), s.api.Delete(ctx, token)))
				s.runCalmly(time.Minute)

				if left := all[*v1alpha1.OperatorToken](s.api); len(left) > 0 {
					s.fail("%d OperatorTokens are left, want none", len(left))
				}
				err := s.api.Get(ctx, client.ObjectKeyFromObject(record), record)
				if got := string(record.Data["record.json"]); err != nil || got != content {
					s.fail("the record is %s (error: %v), want it left as %s", got, err, content)
				}
				if warnings := strings.Count(strings.Join(s.log, "\n"), "event RecordUnreadable"); warnings != 1 {
					s.fail("there are %d warnings of the record, want 1", warnings)
				}
			})
		})
	}
}

// Both kinds have the reason KubernetesRefused here, and only one of them has the problem.
func TestOnlyTheResourceThatHasAProblemWarnsOfIt(t *testing.T) {
	for _, kind := range []string{v1alpha1.OperatorTokenKind, v1alpha1.TokenPublicationKind} {
		t.Run(kind, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
					ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "publication"},
					Spec:       v1alpha1.TokenPublicationSpec{TokenRef: v1alpha1.TokenReference{Name: "lone"}, SecretName: "publication"},
				}))
				s.policy.admit = func(_ string, o client.Object) error {
					if secrets.OwnerName(o, kind) != "" && o.GetNamespace() == namespace {
						return refusal(o, "not of this kind")
					}
					return nil
				}
				s.runCalmly(time.Minute)

				if healthy := all[*v1alpha1.TokenPublication](s.api)[0].Status.GetCondition(v1alpha1.TypeHealthy); healthy.Reason != v1alpha1.ReasonKubernetesRefused {
					s.fail("the publication's Healthy is %+v, want the refusal", healthy)
				}
				warnings := slices.DeleteFunc(slices.Clone(s.log), func(line string) bool { return !strings.Contains(line, "event KubernetesRefused") })
				if len(warnings) != 1 || !strings.Contains(warnings[0], " on "+kind) {
					s.fail("the warnings are %q, want one on the %s", warnings, kind)
				}
			})
		})
	}
}

// Of several grants, a spec without a user gets the one for the user that it has had.
func TestASwitchToAGrantKeepsItsUserWhileTheDatabaseIsDown(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.createSharedConfig()
		update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) {
			config.Spec.Grants = []v1alpha1.Grant{{Namespaces: []string{namespace}, User: &ciUser}, {Namespaces: []string{namespace}, User: &operator}}
		})
		s.runCalmly(time.Minute)
		before := s.loneToken().Status.AtProvider.ID

		s.planeServer().down = true
		s.runCalmly(time.Minute)
		update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) {
			t.Spec.ProviderConfigRef, t.Spec.ForProvider.User = sharedConfigRef, v1alpha1.User{}
		})
		s.runCalmly(time.Minute)
		s.bringDatabasesUp()
		s.runCalmly(settling)

		if r := s.resources[s.loneToken().UID]; !r.isReadyAndHealthy() || r.Status.AtProvider.ID != before {
			s.fail("the OperatorToken has %+v, want it healthy with token %s", r.Status, before)
		}
	})
}

func TestADeletionWithoutDeleteThatIsHeldUpShowsAnOwedToken(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) {
			t.Spec.ManagementPolicies = []xpv2.ManagementAction{xpv2.ManagementActionObserve, xpv2.ManagementActionCreate, xpv2.ManagementActionUpdate}
		})
		s.runCalmly(time.Minute)
		s.policy = refusing("records are frozen", providerNamespace, "Secret", "update", "delete")
		s.planeServer().readOnly = true
		update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.RevokeAt = v1alpha1.NewTime(time.Now()) })
		s.noteDeletion(s.loneToken())
		s.must(s.api.Delete(s.t.Context(), s.loneToken()))
		s.runCalmly(time.Minute)

		token := s.loneToken()
		if healthy := token.GetCondition(v1alpha1.TypeHealthy); healthy.Reason != v1alpha1.ReasonRevocationPending || !strings.Contains(healthy.Message, token.Status.AtProvider.ID) {
			s.fail("Healthy is %+v, want the pending revocation of token %s", healthy, token.Status.AtProvider.ID)
		}
	})
}

// The token is gone before the deletion could revoke it, so only the sweep is left.
func TestASecretThatCannotBeLeftSavesNoOtherKey(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		db, token := s.planeServer(), s.loneToken()
		s.addOtherKey(db, operator.Name, sessionKey, "", 24*time.Hour)
		update(s, named[*corev1.Secret](s.api, namespace, "lone"), func(secret *corev1.Secret) { secret.Data[foreignKey] = []byte("theirs") })
		s.policy, db.down = refusing("updates are frozen", namespace, "Secret", "update", "patch"), true
		s.noteDeletion(token)
		s.must(s.api.Delete(s.t.Context(), token))
		s.runCalmly(time.Minute)

		delete(db.rows, token.Status.AtProvider.ID)
		db.down = false
		s.runCalmly(settling)
		if left, healthy := s.validKeysOf(operator.Name, db), s.loneToken().GetCondition(v1alpha1.TypeHealthy); len(left) > 0 || !strings.Contains(healthy.Message, "frozen") {
			s.fail("the user has %d keys, and Healthy is %+v; want no key, and the refusal", len(left), healthy)
		}
	})
}

func TestLeavingAConfigDoesNotSaveAUserFromOffboarding(t *testing.T) {
	withdrawAfter := map[string]time.Duration{"DuringTheOverlap": overlap / 2, "AfterTheOverlap": 2 * overlap}
	for name, wait := range withdrawAfter {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				useConfig := func(config v1alpha1.ConfigReference, user v1alpha1.User) {
					update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { t.Spec.ProviderConfigRef, t.Spec.ForProvider.User = config, user })
				}
				useConfig(sharedConfigRef, ciUser)
				s.createSharedConfig()
				s.runCalmly(time.Minute)
				db := s.planeServer()
				s.addOtherKey(db, ciUser.Name, sessionKey, "", 24*time.Hour)
				useConfig(ownConfigRef, operator)
				s.runCalmly(wait)

				update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
				s.runCalmly(time.Minute)
				if left, roles := s.validKeysOf(ciUser.Name, db), db.identityOf(ciUser.Name).roles; len(left) > 0 || roles != "" {
					s.fail("the user has %d keys and the roles [%s], want none of either", len(left), roles)
				}
			})
		})
	}
}

func TestARestoreUndoesNoOffboarding(t *testing.T) {
	for name, comesBack := range map[string]func(s *simulation, db *server){
		"OnlyTheRoles": func(_ *simulation, db *server) { clear(db.dump.rows) },
		"ASessionThatHadLoggedOut": func(s *simulation, db *server) {
			s.addOtherKey(db, ciUser.Name, sessionKey, "", 24*time.Hour)
			before := db.dump
			db.dump = db.clone()
			db.content = before
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) {
					t.Spec.ProviderConfigRef, t.Spec.ForProvider.User = sharedConfigRef, ciUser
				})
				s.createSharedConfig()
				s.runCalmly(time.Minute)
				db := s.planeServer()
				db.dump = db.clone()
				comesBack(s, db)
				update(s, sharedConfig(s.api), func(config *v1alpha1.ClusterProviderConfig) { config.Spec.Grants = nil })
				s.runCalmly(time.Minute)

				s.restore(db, db.dump)
				s.runCalmly(time.Minute)
				if left, roles := s.validKeysOf(ciUser.Name, db), db.identityOf(ciUser.Name).roles; len(left) > 0 || roles != "" {
					s.fail("the user has %d keys and the roles [%s], want none of either", len(left), roles)
				}
			})
		})
	}
}

func TestAContestedSecretIsReportedBesideAnotherProblem(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		s.policy = changeAKey
		editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.ForProvider.Scopes, spec.ForProvider.RotateAt = []string{misspeltScope}, v1alpha1.NewTime(time.Now())
		})(s)
		s.runCalmly(5 * time.Minute)
		if message := s.loneToken().GetCondition(v1alpha1.TypeHealthy).Message; !strings.Contains(message, misspeltScope) || !strings.Contains(message, changeAKey.words) {
			s.fail("Healthy says %q, want both problems", message)
		}
	})
}

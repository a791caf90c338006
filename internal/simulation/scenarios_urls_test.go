package simulation

import (
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// These are histories in which a config's url and its database do not change together.

// withURLOfA runs a test with a lone token of the first Coder, which is published with that Coder's URL.
func withURLOfA(t *testing.T, test func(s *simulation, a, b *server)) {
	t.Helper()
	withLoneToken(t, func(s *simulation) {
		a, b := s.servers[hosts[0]], s.servers[hosts[1]]
		s.setURL(coderURL(a.host))
		s.expectURL(coderURL(a.host), xpv2.ReasonAvailable)
		test(s, a, b)
	})
}

func (s *simulation) setURL(url string) {
	update(s, s.ownConfig(), func(config *v1alpha1.ProviderConfig) { config.Spec.URL = v1alpha1.URL(url) })
}

// expectURL lets things settle, and checks the lone token's URL and the reason of its config's Ready.
func (s *simulation) expectURL(want string, wantReason xpv2.ConditionReason) {
	s.runCalmly(time.Minute)
	published := named[*corev1.Secret](s.api, namespace, string(s.loneToken().Spec.WriteConnectionSecretToRef.Name))
	url, reason := string(published.Data[v1alpha1.KeyURL]), s.ownConfig().Status.GetCondition(xpv2.TypeReady).Reason
	if url != want || reason != wantReason {
		s.fail("the published URL is %q and the config is %s, want %q and %s", url, reason, want, wantReason)
	}
}

func TestAMoveThatIsHalfUndoneKeepsTheTokensURL(t *testing.T) {
	withURLOfA(t, func(s *simulation, a, b *server) {
		s.writeDatabaseSecret(ownDatabase, b.host)
		s.setURL(coderURL(b.host))
		s.expectURL(coderURL(a.host), xpv2.ReasonAvailable)

		s.writeDatabaseSecret(ownDatabase, a.host)
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)
	})
}

func TestANewURLIsTakenBackIfItsFirstAnswerIsAnotherCoders(t *testing.T) {
	withURLOfA(t, func(s *simulation, a, b *server) {
		s.stopCoder(b)
		s.setURL(coderURL(b.host))
		s.expectURL(coderURL(b.host), xpv2.ReasonAvailable)
		s.stopProvidersFor(time.Minute)

		b.isCoderDown = false
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)
	})
}

func TestAnotherCodersURLIsNotPublishedWhileThatCoderRestarts(t *testing.T) {
	withURLOfA(t, func(s *simulation, a, b *server) {
		s.setURL(coderURL(b.host))
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)
		b.isCoderDown = true
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)
		s.stopProvidersFor(time.Minute)
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)

		s.setURL(coderURL(a.host))
		s.expectURL(coderURL(a.host), xpv2.ReasonAvailable)
	})
}

func TestAURLThatIsSilentAfterAMoveIsReportedWhenAnotherCoderAnswers(t *testing.T) {
	withURLOfA(t, func(s *simulation, a, b *server) {
		s.writeDatabaseSecret(ownDatabase, b.host)
		s.setURL(coderURL(b.host))
		s.expectURL(coderURL(a.host), xpv2.ReasonAvailable)
		s.stopCoder(b)
		s.writeDatabaseSecret(ownDatabase, a.host)
		s.expectURL(coderURL(b.host), xpv2.ReasonAvailable)

		b.isCoderDown = false
		s.expectURL(coderURL(b.host), v1alpha1.ReasonCoderMismatch)
	})
}

func TestANewURLIsNotAskedAgainOnceItHasAnswered(t *testing.T) {
	withURLOfA(t, func(s *simulation, _, _ *server) {
		next := s.servers[copyHost]
		next.isCoderDown = true
		s.setURL(coderURL(next.host))
		s.expectURL(coderURL(next.host), xpv2.ReasonAvailable)
		next.isCoderDown = false
		s.expectURL(coderURL(next.host), xpv2.ReasonAvailable)

		next.deploymentID = "another"
		s.expectURL(coderURL(next.host), xpv2.ReasonAvailable)
	})
}

func TestAURLThatIsAddedIsAskedFirst(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.runCalmly(time.Minute)
		s.setURL(coderURL(hosts[1]))
		s.expectURL("", v1alpha1.ReasonCoderMismatch)
	})
}

func TestTheURLOfAConfigThatIsCreatedAgainIsAskedFirst(t *testing.T) {
	withURLOfA(t, func(s *simulation, a, b *server) {
		s.must(s.api.Delete(s.t.Context(), s.ownConfig()))
		s.runCalmly(time.Minute)
		s.createOwnConfig()
		s.setURL(coderURL(b.host))
		update(s, s.ownConfig(), func(config *v1alpha1.ProviderConfig) { config.Spec.VerifyURL = v1alpha1.URL(coderURL(a.host)) })
		s.runCalmly(tokenLifetime)
		s.expectURL(coderURL(a.host), v1alpha1.ReasonCoderMismatch)
	})
}

func TestARestoredResourceThatMintsInAnotherCoderLeavesItsOldURLBehind(t *testing.T) {
	withURLOfA(t, func(s *simulation, _, b *server) {
		saved := s.takeBackup()
		s.loseCluster(false)
		s.restoreBackup(saved)
		s.must(s.api.Delete(s.t.Context(), s.ownConfig()))
		s.runCalmly(10 * time.Minute)

		s.writeDatabaseSecret(ownDatabase, b.host)
		s.createOwnConfig()
		// The token mints although its config is not ready, and so has no URL in its status.
		b.isCoderDown = true
		update(s, s.ownConfig(), func(config *v1alpha1.ProviderConfig) { config.Spec.VerifyURL = v1alpha1.URL(coderURL(b.host)) })
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.DeploymentID = b.deploymentID })(s)
		s.expectURL("", v1alpha1.ReasonCoderUnreachable)
	})
}

func TestAFirstTokenWaitsForTheURLOfAConfigThatHasJustMoved(t *testing.T) {
	withURLOfA(t, func(s *simulation, _, b *server) {
		s.deleteToken(s.loneToken())
		s.runCalmly(time.Minute)
		s.writeDatabaseSecret(ownDatabase, b.host)
		s.must(s.api.Create(s.t.Context(), newLoneToken(loneNames[0], ownConfigRef, operator)))
		if s.runCalmly(time.Minute); len(s.validKeysOf(operator.Name, b)) > 0 {
			s.fail("a token was minted, although the Coder at url runs on another database")
		}

		s.setURL(coderURL(b.host))
		s.expectURL(coderURL(b.host), xpv2.ReasonAvailable)
	})
}

// Deleting its Secret would rotate the token, if its user were not suspended.
func TestAPublicationGetsANewURLWhileOnlyAHoldKeepsTheTokensSecret(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "publication"},
			Spec:       v1alpha1.TokenPublicationSpec{TokenRef: v1alpha1.TokenReference{Name: "lone"}, SecretName: "publication"},
		}))
		s.runCalmly(time.Minute)
		db := s.planeServer()
		account := db.users[operator.Name]
		account.Suspended = true
		db.users[operator.Name] = account
		held := named[*corev1.Secret](s.api, namespace, secrets.TokenName("lone", s.loneToken().Status.AtProvider.ID))
		update(s, held, func(secret *corev1.Secret) { meta.AddFinalizer(secret, v1alpha1.HoldPrefix+"test") })
		s.must(s.api.Delete(s.t.Context(), held))
		s.runCalmly(time.Minute)

		want := coderURL(db.host)
		s.setURL(want)
		s.runCalmly(time.Minute)
		if got := string(named[*corev1.Secret](s.api, namespace, "publication").Data[v1alpha1.KeyURL]); got != want {
			s.fail("the published URL is %q, want %q", got, want)
		}
	})
}

// A release noted no URL on a token's Secret, and a paused OperatorToken writes none.
func TestAPublicationGetsATokenThatIsPausedSinceBeforeTheUpgrade(t *testing.T) {
	for name, firstSource := range map[string]string{"New": "lone", "Switched": "other"} {
		t.Run(name, func(t *testing.T) {
			withURLOfA(t, func(s *simulation, a, _ *server) {
				paused := s.loneToken()
				update(s, paused, func(token *v1alpha1.OperatorToken) {
					meta.AddAnnotations(token, map[string]string{meta.AnnotationKeyReconciliationPaused: "true"})
				})
				s.must(s.api.Create(s.t.Context(), newLoneToken(types.NamespacedName{Namespace: namespace, Name: "other"}, ownConfigRef, operator)))
				s.runCalmly(time.Minute)
				stored := named[*corev1.Secret](s.api, namespace, secrets.TokenName(paused.Name, paused.Status.AtProvider.ID))
				update(s, stored, func(secret *corev1.Secret) { meta.RemoveAnnotations(secret, v1alpha1.AnnotationURL) })
				s.runCalmly(time.Minute)

				s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
					ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "publication"},
					Spec:       v1alpha1.TokenPublicationSpec{TokenRef: v1alpha1.TokenReference{Name: v1alpha1.ObjectName(firstSource)}, SecretName: "publication"},
				}))
				s.runCalmly(time.Minute)
				update(s, all[*v1alpha1.TokenPublication](s.api)[0], func(p *v1alpha1.TokenPublication) { p.Spec.TokenRef.Name = v1alpha1.ObjectName(paused.Name) })
				s.runCalmly(time.Minute)

				data := named[*corev1.Secret](s.api, namespace, "publication").Data
				if id, url := string(data[v1alpha1.KeyTokenID]), string(data[v1alpha1.KeyURL]); id != paused.Status.AtProvider.ID || url != coderURL(a.host) {
					s.fail("token %s is published with the URL %q, want %s and %q", id, url, paused.Status.AtProvider.ID, coderURL(a.host))
				}
			})
		})
	}
}

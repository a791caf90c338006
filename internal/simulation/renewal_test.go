package simulation

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These take longer than a token lives, which is why they run on the simulation's clock.

// withGrantedToken runs a test with a token of ciUser under a grant, which a TokenPublication publishes.
func withGrantedToken(t *testing.T, test func(s *simulation)) {
	t.Helper()
	simulate(t, 1, func(s *simulation) {
		token := newLoneToken(loneNames[0], sharedConfigRef, ciUser)
		token.Spec.WriteConnectionSecretToRef = nil
		s.must(s.api.Create(s.t.Context(), token))
		s.must(s.api.Create(s.t.Context(), &v1alpha1.TokenPublication{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"},
			Spec:       v1alpha1.TokenPublicationSpec{TokenRef: v1alpha1.TokenReference{Name: "lone"}, SecretName: "app"},
		}))
		s.createSharedConfig()
		s.runCalmly(time.Minute)
		test(s)
	})
}

func editToken(edit func(*v1alpha1.OperatorTokenSpec)) func(*simulation) {
	return func(s *simulation) {
		update(s, s.loneToken(), func(t *v1alpha1.OperatorToken) { edit(&t.Spec) })
	}
}

func editUserUnderAnyGrant(edit func(*v1alpha1.User)) func(*simulation) {
	return func(s *simulation) {
		update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) {
			c.Spec.Grants = append(c.Spec.Grants, v1alpha1.Grant{Namespaces: []string{namespace}, AnyUser: new(true)})
		})
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { edit(&spec.ForProvider.User) })(s)
	}
}

func (s *simulation) publishedTokenIsValid() bool {
	secret := named[*corev1.Secret](s.api, namespace, "app")
	return secret != nil && s.servers[hosts[0]].hasValid(secret.Labels[v1alpha1.LabelTokenID])
}

func TestRenewalGoesOnWhileSomethingElseWaits(t *testing.T) {
	for name, tc := range map[string]struct {
		obstacle func(*simulation)
		reason   string
	}{
		"RolesAreNotGranted":    {editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.User.Roles = []string{"owner"} }), "NotGranted"},
		"TheUserIsNotGranted":   {editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.User = v1alpha1.User{Name: "other"} }), "NotGranted"},
		"AScopeIsMisspelt":      {editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = []string{misspeltScope} }), "UnknownScope"},
		"TheUserIsAPerson":      {editUserUnderAnyGrant(func(user *v1alpha1.User) { user.Name = "alice" }), "UserConflict"},
		"TheUsersTypeIsEdited":  {editUserUnderAnyGrant(func(user *v1alpha1.User) { user.Type = v1alpha1.UserTypeRegular }), "UserConflict"},
		"TheNewConfigIsMissing": {editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ProviderConfigRef = ownConfigRef }), "ProviderConfigNotFound"},
		"ASecretsNameIsTaken": {editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.WriteConnectionSecretToRef = &v1alpha1.SecretReference{Name: "app"}
		}), "SecretConflict"},
		"TheConfigLeadsToAnotherCoder": {func(s *simulation) { s.writeDatabaseSecret(sharedDatabases[0], hosts[1]) }, "DeploymentMismatch"},
		"TheNewServerIsDown": {func(s *simulation) {
			s.servers[hosts[1]].down = true
			s.writeDatabaseSecret(sharedDatabases[0], hosts[1])
		}, "Unreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			withGrantedToken(t, func(s *simulation) {
				tc.obstacle(s)
				for range 2 * tokenLifetime / time.Minute {
					if s.runCalmly(time.Minute); !s.publishedTokenIsValid() {
						s.fail("the published token is not valid, want it renewed")
					}
				}
				if healthy := s.loneToken().GetCondition(v1alpha1.TypeHealthy); string(healthy.Reason) != tc.reason {
					s.fail("Healthy is %+v, want the reason %s", healthy, tc.reason)
				}
				if got := s.servers[hosts[0]].identityOf(ciUser.Name); got != identityInSpec(ciUser) {
					s.fail("the user is %+v, want it unchanged", got)
				}
			})
		})
	}
}

func TestRenewalStopsWithTheRightToIt(t *testing.T) {
	for name, takeAway := range map[string]func(*simulation){
		"TheGrantIsWithdrawnWhileAMoveWaits": func(s *simulation) {
			s.writeDatabaseSecret(sharedDatabases[0], hosts[1])
			update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) { c.Spec.Grants = nil })
		},
		"TheLoginIsTakenAway": func(s *simulation) {
			s.asUser(func() {
				s.writeSecret(sharedDatabases[0], map[string][]byte{"url": []byte("postgres://platform:wrong@" + hosts[0] + "/coder")})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withGrantedToken(t, func(s *simulation) {
				takeAway(s)
				s.runCalmly(tokenLifetime)
				if minted := s.keysWhere(isToken); len(minted) != 1 || s.publishedTokenIsValid() {
					s.fail("%d tokens were minted, and the published one is valid: %t; want 1 that has ended", len(minted), s.publishedTokenIsValid())
				}
			})
		})
	}
}

// Another cluster's token keeps the new role from being given. The old one must go all the same.
func TestAGrantsEditTakesRolesAtOnceAndGivesThemWhenItCan(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.User = v1alpha1.User{} })(s)
		other := s.addCluster()
		other.createOwnConfig()
		s.must(other.api.Create(s.t.Context(), newLoneToken(loneNames[0], ownConfigRef, ciUser)))
		s.runCalmly(time.Minute)

		update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) { c.Spec.Grants[0].User.Roles = []string{"template-admin"} })
		var roles []string
		for range tokenLifetime/time.Minute + 1 {
			s.runCalmly(time.Minute)
			roles = append(roles, s.servers[hosts[0]].identityOf(ciUser.Name).roles)
			if !s.publishedTokenIsValid() {
				s.fail("the published token is not valid, want it kept and renewed")
			}
		}
		if got := slices.Compact(roles); !slices.Equal(got, []string{"", "template-admin"}) {
			s.fail("the user has had the roles %q, want none until the other token has expired, and then the grant's", got)
		}
	})
}

// The wider scopes may be meant only for the weaker user.
func TestScopesWaitWithAnEditThatIsNotGranted(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		narrow := []string{"template:read"}
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = narrow })(s)
		s.runCalmly(time.Minute)
		editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.ForProvider.User, spec.ForProvider.Scopes = v1alpha1.User{Name: "other"}, []string{"coder:all"}
		})(s)
		s.runCalmly(2 * tokenLifetime)
		if got := s.loneToken().Status.AtProvider; !s.publishedTokenIsValid() || !slices.Equal(s.servers[hosts[0]].rows[got.ID].Scopes, narrow) {
			s.fail("the row is %+v, want a valid one with the scopes %v", s.servers[hosts[0]].rows[got.ID], narrow)
		}
	})
}

// The edit may have been meant to narrow the token that leaked.
func TestARevokedTokenIsNotReplacedByOneFromBeforeAMisspeltEdit(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.ForProvider.Scopes, spec.ForProvider.RevokeAt = []string{misspeltScope}, v1alpha1.NewTime(time.Now())
		})(s)
		if s.runCalmly(time.Minute); len(s.validKeysOf(ciUser.Name, s.servers[hosts[0]])) > 0 {
			s.fail("the user has a valid token, want none")
		}
	})
}

func TestTheScopesOfARefusedEditNeverReachTheEarlierUser(t *testing.T) {
	for name, meanwhile := range map[string]func(*simulation){
		"WithItsRecord":     func(*simulation) {},
		"WithItsRecordLost": func(s *simulation) { s.asUser(func() { s.deleteRecord(s.recordOf(s.loneToken())) }) },
	} {
		t.Run(name, func(t *testing.T) {
			withLoneToken(t, func(s *simulation) {
				for _, step := range []func(*simulation){
					editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = []string{"user:read"} }),
					editToken(func(spec *v1alpha1.OperatorTokenSpec) {
						spec.ForProvider.User.Name, spec.ForProvider.Scopes = "alice", []string{"user:create"}
					}),
					meanwhile,
					editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ProviderConfigRef.Name = "misspelt" }),
				} {
					step(s)
					s.runCalmly(time.Minute)
					if row := s.planeServer().rows[s.loneToken().Status.AtProvider.ID]; !slices.Equal(row.Scopes, []string{"user:read"}) {
						s.fail("the row is %+v, want one with the scope user:read", row)
					}
				}
			})
		})
	}
}

// The first edit names a user that exists, and the second is put aside in favour of the first.
func TestTwoRefusedEditsGiveNoUserTheScopesOfAnother(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		for _, edit := range []func(*v1alpha1.OperatorTokenSpec){
			func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = []string{"user:read"} },
			func(spec *v1alpha1.OperatorTokenSpec) {
				spec.ForProvider.User, spec.ForProvider.Scopes = ciUser, []string{"user:create"}
			},
			func(spec *v1alpha1.OperatorTokenSpec) {
				spec.ForProvider.User, spec.ForProvider.Scopes = operator, []string{misspeltScope}
			},
			func(spec *v1alpha1.OperatorTokenSpec) { spec.ProviderConfigRef.Name = "misspelt" },
		} {
			editToken(edit)(s)
			s.runCalmly(time.Minute)
		}
		s.runCalmly(2 * tokenLifetime)

		db, id := s.planeServer(), s.loneToken().Status.AtProvider.ID
		if row := db.rows[id]; !db.hasValid(id) || row.User.CreatedAs != ciUser.Name || !slices.Equal(row.Scopes, []string{"user:create"}) {
			s.fail("the row is %+v, want a valid one of %s with the scope user:create", row, ciUser.Name)
		}
	})
}

// Roles apply to the current token too, and its scopes may be wider than those that are meant for them.
func TestMoreRolesWaitForTheScopesOfTheSameEdit(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		db := s.planeServer()
		for _, step := range []struct {
			roles, scopes []string
			wantRoles     string
		}{
			{[]string{"owner"}, []string{"coder:all"}, "owner"},
			{[]string{}, []string{misspeltScope}, ""},
			{[]string{"owner"}, []string{misspeltScope}, ""},
			{[]string{"owner"}, []string{"user:read"}, "owner"},
		} {
			editToken(func(spec *v1alpha1.OperatorTokenSpec) {
				spec.ForProvider.User.Roles, spec.ForProvider.Scopes = step.roles, step.scopes
			})(s)
			s.runCalmly(tokenLifetime)
			if got, isValid := db.identityOf(operator.Name).roles, db.hasValid(s.loneToken().Status.AtProvider.ID); got != step.wantRoles || !isValid {
				s.fail("after %+v, the user has the roles %q and its token is valid: %t", step, got, isValid)
			}
		}
	})
}

func TestMoreRolesWaitForTheScopesOfEachResourceThatSharesTheUser(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		db, otherName := s.planeServer(), types.NamespacedName{Namespace: namespace, Name: "other"}
		s.must(s.api.Create(s.t.Context(), newLoneToken(otherName, ownConfigRef, operator)))
		s.runCalmly(time.Minute)
		for _, step := range []struct {
			roles, othersScopes []string
			wantRoles           string
			waits               bool
		}{
			{[]string{}, []string{"coder:all"}, "", false},
			{[]string{"owner"}, []string{misspeltScope}, "", true},
			{[]string{"owner"}, []string{"user:read"}, "owner", false},
		} {
			for name, scopes := range map[string][]string{"lone": {"coder:all"}, otherName.Name: step.othersScopes} {
				update(s, named[*v1alpha1.OperatorToken](s.api, namespace, name), func(t *v1alpha1.OperatorToken) {
					t.Spec.ForProvider.User.Roles, t.Spec.ForProvider.Scopes = step.roles, scopes
				})
			}
			s.runCalmly(tokenLifetime)
			lone := named[*v1alpha1.OperatorToken](s.api, namespace, "lone")
			got, waits := db.identityOf(operator.Name).roles, lone.GetCondition(v1alpha1.TypeHealthy).Reason == v1alpha1.ReasonUserShared
			if got != step.wantRoles || waits != step.waits || !db.hasValid(lone.Status.AtProvider.ID) {
				s.fail("after %+v, the user has the roles %q, and the first resource has %+v", step, got, lone.Status)
			}
		}
	})
}

// Another resource needs the user's roles, so the edit waits. An outage hides that it does.
func TestTheScopesOfAnEditOfRolesWaitThroughAnOutage(t *testing.T) {
	withLoneToken(t, func(s *simulation) {
		narrow, db := []string{"user:read"}, s.planeServer()
		editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = narrow })(s)
		s.must(s.api.Create(s.t.Context(), newLoneToken(types.NamespacedName{Namespace: namespace, Name: "other"}, ownConfigRef, operator)))
		s.runCalmly(time.Minute)
		editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.ForProvider.User.Roles, spec.ForProvider.Scopes = []string{}, []string{"coder:all"}
		})(s)
		for _, db.down = range []bool{false, true, false} {
			s.runCalmly(2 * time.Minute)
		}
		s.runCalmly(tokenLifetime)

		token := s.loneToken()
		if id := token.Status.AtProvider.ID; !db.hasValid(id) || !slices.Equal(db.rows[id].Scopes, narrow) || token.GetCondition(v1alpha1.TypeHealthy).Reason != v1alpha1.ReasonUserShared {
			s.fail("the row is %+v and Healthy %+v, want a valid row with the scopes %v, and UserShared", db.rows[id], token.GetCondition(v1alpha1.TypeHealthy), narrow)
		}
	})
}

func TestANewMaxDurationCutsNoOverlapThatHasBegun(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		old := s.loneToken().Status.AtProvider.ID
		editToken(func(spec *v1alpha1.OperatorTokenSpec) {
			spec.ForProvider.Overlap, spec.ForProvider.RotateAt = "9m", v1alpha1.NewTime(time.Now())
		})(s)
		s.runCalmly(5 * time.Minute)
		update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) { c.Spec.Grants[0].MaxDuration = "6m" })
		s.runCalmly(time.Minute)
		if at := s.loneToken().Status.AtProvider; !s.servers[hosts[0]].hasValid(old) || at.Overlap != "2m" {
			s.fail("the status is %+v, want token %s still valid, and an overlap of 2m for new tokens", at, old)
		}
	})
}

func TestReducingAGrantsRolesTakesThemFromTheOtherKeysToo(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		db := s.servers[hosts[0]]
		s.addOtherKey(db, ciUser.Name, sessionKey, "", time.Hour)
		session := s.keysWhere(func(k *key) bool { return k.kind == sessionKey })[0].id
		update(s, sharedConfig(s.api), func(c *v1alpha1.ClusterProviderConfig) { c.Spec.Grants[0].User.Roles = []string{} })
		s.runCalmly(time.Minute)
		if roles := db.identityOf(ciUser.Name).roles; roles != "" || s.publishedTokenIsValid() || !db.hasValid(session) {
			s.fail("the user has the roles [%s], want none, with its session valid and its token revoked", roles)
		}
	})
}

func TestATokenRenewsWithoutAScopeThatCoderHasRemoved(t *testing.T) {
	withGrantedToken(t, func(s *simulation) {
		db := s.servers[hosts[0]]
		setScopes := func(scopes ...string) {
			editToken(func(spec *v1alpha1.OperatorTokenSpec) { spec.ForProvider.Scopes = scopes })(s)
			s.runCalmly(time.Minute)
		}
		setScopes("task:read", "template:read")
		db.removedScope = "task:read"
		s.runCalmly(2 * tokenLifetime)

		token := s.loneToken()
		healthy, scopes := token.GetCondition(v1alpha1.TypeHealthy), db.rows[token.Status.AtProvider.ID].Scopes
		if !s.publishedTokenIsValid() || !slices.Equal(scopes, []string{"template:read"}) || healthy.Reason != v1alpha1.ReasonUnknownScope {
			s.fail("the token has the scopes %v and Healthy is %+v, want a valid one with template:read, and a warning", scopes, healthy)
		}
		setScopes("template:read")
		if next := s.loneToken(); next.Status.AtProvider.ID != token.Status.AtProvider.ID || next.GetCondition(v1alpha1.TypeHealthy).Status != corev1.ConditionTrue {
			s.fail("after the correction the status is %+v, want the same token, and healthy", next.Status)
		}
	})
}

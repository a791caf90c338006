package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// This test is not parallel: two seconds are promised of a provider that has a processor.
func TestThePublishedSecretComesBackWithTheSameToken(t *testing.T) {
	damage := map[string]func(s *subject, secret *corev1.Secret){
		"deleted": func(s *subject, secret *corev1.Secret) { s.Delete(secret) },
		"emptied": func(s *subject, secret *corev1.Secret) { harness.Change(s.World, secret, func() { secret.Data = nil }) },
		"edited": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() { secret.Data[v1alpha1.KeyToken] = apikey.Generate().Reveal() })
		},
		"given another deployment": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() { secret.Data[v1alpha1.KeyDeploymentID] = []byte("another") })
		},
		"stripped": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() {
				secret.Labels, secret.Data = nil, nil
				// Without its own annotation Crossplane stops composing.
				maps.DeleteFunc(secret.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "crossplane.io/") })
			})
		},
	}
	for name, create := range subjectKinds {
		t.Run(name, func(t *testing.T) {
			w := harness.New(t)
			db := w.A()
			toDB := w.Proxy(db)
			s := create(w, db, toDB.URL, withOverlap("1h"))
			token := s.await("")
			want := s.secret().Data
			w.Must(harness.Equal("keys", slices.Sorted(maps.Keys(want)), []string{"CODER_SESSION_TOKEN", "deploymentID", "token", "tokenID"}))
			heals := func(how string) {
				damage[how](s, s.secret())
				w.Within(2*time.Second, "the Secret that was "+how+" is back", func() error {
					return harness.Expect(maps.EqualFunc(s.secret().Data, want, bytes.Equal), "its data differs")
				})
			}
			for how := range damage {
				heals(how)
			}

			toDB.Down()
			w.AwaitReason(s.resource(), xpv2.TypeReady, v1alpha1.ReasonUnreachable)
			heals("deleted")
			w.Must(db.HasOnly(token))
		})
	}
}

func TestAFrozenPublishedSecretIsReplaced(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token := s.await("")
	secret := s.secret()
	harness.Change(w, secret, func() { secret.Immutable, secret.Data = new(true), nil })
	w.Eventually("the token is back", func() error { return harness.Expect(w.Published(tokenName) == token, "it is not") })
	s.settlesOn(s.rotate(token))
}

func TestDeletingTheTokensOwnSecretRotates(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		old := s.await("")
		s.Delete(s.TokenSecret(s.resource().Name, old))
		token := s.await(old)
		s.staysValid(s.db, old)
		s.change(withOverlap(shortOverlap))
		s.settlesOn(token)
	})
}

// versions returns the version of every object of the World, and of its records.
func versions(w *harness.World) map[string]string {
	found := map[string]string{}
	var records corev1.SecretList
	w.Must(harness.Kube().List(w.Context(), &records, client.InNamespace(harness.ProviderNamespace)))
	for _, s := range records.Items {
		if strings.Contains(s.Annotations[v1alpha1.AnnotationOwner], "/"+w.Namespace+"/") {
			found[s.Name] = s.ResourceVersion
		}
	}
	for _, list := range []client.ObjectList{
		&corev1.SecretList{}, &corev1.EventList{}, &appsv1.DeploymentList{}, &controlplane.ControlPlaneList{},
		&v1alpha1.OperatorTokenList{}, &v1alpha1.ProviderConfigList{}, &v1alpha1.TokenConsumerList{},
	} {
		w.List(list)
		w.Must(apimeta.EachListItem(list, func(item kruntime.Object) error {
			o, err := apimeta.Accessor(item)
			found[fmt.Sprintf("%T %s %s", item, o.GetName(), o.GetUID())] = o.GetResourceVersion()
			return err
		}))
	}
	return found
}

// awaitRest returns the versions once they have stood for a second.
func awaitRest(w *harness.World) (last map[string]string) {
	var since time.Time
	w.Eventually("everything is at rest", func() error {
		if now := versions(w); !maps.Equal(now, last) {
			last, since = now, time.Now()
		}
		return harness.Expect(time.Since(since) > time.Second, "objects still change")
	})
	return last
}

func TestARestartChangesNothing(t *testing.T) {
	w := harness.New(t)
	db := w.A()
	toDB := w.Proxy(db)
	s := newPlane(w, db, toDB.URL, withOverlap("1h"))
	old := s.await("")
	s.deployment("app")
	c := s.consume("Deployment", "app")
	token := s.rotate(old)
	s.awaitApplied(c, token)
	before := awaitRest(w)

	var commits, writes atomic.Int32
	toDB.Intercept(func(sql string) harness.Fault {
		if sql == "COMMIT" {
			commits.Add(1)
		} else if strings.Contains(sql, "READ WRITE") {
			writes.Add(1)
		}
		return harness.Pass
	})
	w.Must(errors.Join(harness.Kill(w.Context(), "PROVIDER"), harness.Kill(w.Context(), "FUNCTION")))
	commits.Store(0)
	w.Eventually("the provider has looked several times", func() error { return harness.Expect(commits.Load() >= 4, "it has not") })
	w.Throughout(pastOverlap, "no object changes", func() error {
		return harness.Expect(maps.Equal(versions(w), before), "%s", gocmp.Diff(before, versions(w)))
	})
	w.Must(errors.Join(harness.Equal("transactions that may write", writes.Load(), 0), db.HasOnly(old, token)))
}

func TestAHarmlessEditMintsNothing(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		token := s.await("")
		before := s.secret()
		s.change(func(t *settings) {
			t.Duration, t.Overlap, t.Scopes = "30d", "2h", []string{"coder:all", "coder:all"}
			t.RotateAt, t.RevokeAt = "2020-01-01T00:00:00+01:00", "2999-01-01T00:00:00Z"
		})
		s.PutSecret(harness.DatabaseSecret, map[string]string{"url": s.db.URL + "&connect_timeout=3", "note": "x"})
		s.Eventually("the edit is in force", func() error { return harness.Equal("duration", s.resource().Status.AtProvider.Duration, "720h") })
		s.Throughout(pastSweep, "the token and its Secret stay", func() error {
			now := s.secret()
			return errors.Join(s.db.HasOnly(token), harness.Equal("version", now.ResourceVersion, before.ResourceVersion), harness.Equal("UID", now.UID, before.UID))
		})
	})
}

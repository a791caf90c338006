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

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The sandbox polls once an hour, so only a watch can do this. `make bench` times it.
func TestThePublishedSecretComesBackWithTheSameToken(t *testing.T) {
	damage := map[string]func(s *subject, secret *corev1.Secret){
		"deleted": func(s *subject, secret *corev1.Secret) { s.Delete(secret) },
		"emptied": func(s *subject, secret *corev1.Secret) { harness.Change(s.World, secret, func() { secret.Data = nil }) },
		"edited": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() { secret.Data[v1alpha1.KeyToken] = coder.GenerateKey().Reveal() })
		},
		"given another deployment": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() { secret.Data[v1alpha1.KeyDeploymentID] = []byte("another") })
		},
		"stripped": func(s *subject, secret *corev1.Secret) {
			harness.Change(s.World, secret, func() { secret.Labels, secret.Annotations, secret.Data = nil, nil, nil })
		},
	}
	forBothKindsAlone(t, func(w *harness.World, create newSubject) {
		db := w.A()
		toDB := w.Proxy(db)
		s := create(db, toDB.URL, withOverlap("1h"))
		token := s.await("")
		want := s.secret().Data
		w.Must(harness.Equal("keys", slices.Sorted(maps.Keys(want)), []string{"CODER_SESSION_TOKEN", "deploymentID", "token", "tokenID"}))
		isRepaired := func(how string) {
			damage[how](s, s.secret())
			w.Eventually("the Secret that was "+how+" is back", func() error {
				got := s.secret().Data
				return harness.Expect(maps.EqualFunc(got, want, bytes.Equal), "%s", harness.Redact(fmt.Sprintf("the data is %q, want %q", got, want)))
			})
		}
		for how := range damage {
			isRepaired(how)
		}

		toDB.Down()
		w.AwaitReason(s.resource(), xpv2.TypeReady, v1alpha1.ReasonUnreachable)
		isRepaired("deleted")
		w.Must(db.HasOnly(token))
	})
}

func TestAnImmutablePublishedSecretIsReplacedWhenItMustChange(t *testing.T) {
	forBothKinds(t, withOverlap(shortOverlap), func(s *subject) {
		token, secret := s.await(""), s.secret()
		harness.Change(s.World, secret, func() { secret.Immutable, secret.Data = new(true), nil })
		s.Eventually("the token is back", func() error { return harness.SameToken(s.Published(s.secretName()), token) })

		harness.Change(s.World, secret, func() { secret.Immutable = new(true) })
		s.change(func(t *settings) { t.RevokeAt = harness.Now() })
		s.settlesOn(s.await(token))
	})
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

func TestARestartChangesNothing(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	toDB := w.Proxy(db)
	s := newPlane(w, db, toDB.URL, withOverlap("1h"))
	old := s.await("")
	s.Deployment("app")
	c := s.consume("Deployment", "app")
	token := s.rotate(old)
	s.AwaitApplied(c, token)
	w.Eventually("the provider has written all that the rotation leads to", func() error {
		at := s.resource().Status.AtProvider
		inOverlap := len(at.Retiring) == 1 && at.Retiring[0].RevokeAfter != nil && len(at.Retiring[0].HeldBy) == 0
		return errors.Join(harness.Expect(inOverlap, "the retiring tokens are %v", at.Retiring),
			harness.Equal("heldBy", at.HeldBy, []string{holderOf(c)}), harness.Equal("mints", len(w.Events("Minted")), 2))
	})
	w.Eventually("the config has counted both tokens", func() error {
		return harness.Equal("counts", statusOf(w, harness.Get[v1alpha1.ProviderConfig](w, harness.PlaneName)).KeyCounts, &v1alpha1.KeyCounts{Wanted: 2})
	})
	published := s.secret()

	var commits, writes atomic.Int32
	toDB.Intercept(func(sql string) harness.Fault {
		if sql == "COMMIT" {
			commits.Add(1)
		} else if strings.Contains(sql, "READ WRITE") {
			writes.Add(1)
		}
		return harness.Pass
	})
	endCounting := providerRequests(w)
	w.Must(errors.Join(harness.Kill(w.Context(), "PROVIDER"), harness.Kill(w.Context(), "FUNCTION")))
	commits.Store(0)
	w.Eventually("the provider has polled several times", func() error { return harness.AtLeast("commits", commits.Load(), 4) })
	for _, o := range []client.Object{harness.Get[v1alpha1.ProviderConfig](w, harness.PlaneName), s.resource(), &w.Publications()[0], c} {
		w.AwaitReconcile(o)
	}
	w.Must(harness.SameToken(s.await(""), token))
	w.Must(errors.Join(
		harness.Equal("the provider's writes", withoutReads(endCounting()), nil),
		harness.Equal("the Secret's version", s.secret().ResourceVersion, published.ResourceVersion),
		harness.Equal("transactions that may write", writes.Load(), 0), db.HasOnly(old, token)))
}

func TestAHarmlessEditMintsNothing(t *testing.T) {
	forBothKinds(t, withOverlap("1h"), func(s *subject) {
		token := s.await("")
		before, connection := s.secret(), s.resource().Status.AtProvider.ObservedConnection
		s.change(func(t *settings) {
			t.Duration, t.Overlap, t.Scopes = "30d", "2h", []string{"coder:all", "coder:all"}
			t.RotateAt, t.RevokeAt = "2020-01-01T00:00:00+01:00", "2999-01-01T00:00:00Z"
		})
		s.PutSecret(harness.DatabaseSecret, map[string]string{"url": s.db.URL + "&connect_timeout=3", "note": "x"})
		s.Eventually("the edit is in force", func() error { return harness.Equal("duration", s.resource().Status.AtProvider.Duration, "720h") })
		s.Eventually("the new connection is in use", func() error {
			return harness.Expect(s.resource().Status.AtProvider.ObservedConnection != connection, "observedConnection is still %q, want another", connection)
		})
		s.await("")
		s.AwaitReconcile(s.resource())
		now := s.secret()
		s.Must(errors.Join(s.db.HasOnly(token), harness.Equal("version", now.ResourceVersion, before.ResourceVersion), harness.Equal("UID", now.UID, before.UID)))
	})
}

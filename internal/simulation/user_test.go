package simulation

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// This is what the simulated user, and the world around the provider, can do.

const databaseSecret = "database"

// asUser runs do without faults.
func (s *simulation) asUser(do func()) { s.api.direct(do) }

func tokenSettings() v1alpha1.TokenSettings {
	return v1alpha1.TokenSettings{
		User: v1alpha1.User{Name: operator.Name}, Scopes: []string{"coder:all"},
		Duration: v1alpha1.NewDuration(tokenLifetime), Overlap: v1alpha1.NewDuration(overlap),
	}
}

func (s *simulation) createDatabaseSecret() {
	s.must(s.api.Create(s.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: databaseSecret}}))
	s.pointAt(hosts[0])
}

func (s *simulation) createPlane() {
	cp := &controlplane.ControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: planeName}}
	if s.usesGrant {
		cp.Spec.ProviderConfigRef = &v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: clusterConfigName}
	} else {
		cp.Spec.Database.SecretRef.Name = databaseSecret
	}
	cp.Spec.OperatorAccess.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	cp.Spec.OperatorAccess.Token = tokenSettings()
	s.must(s.api.Create(s.t.Context(), cp))
}

func (s *simulation) bringDatabasesUp() {
	for _, db := range s.servers {
		db.down, db.restoring, db.readOnly = false, false, false
	}
}

func (s *simulation) plane() *controlplane.ControlPlane {
	for _, cp := range all[*controlplane.ControlPlane](s.api) {
		return cp
	}
	return nil
}

func (s *simulation) change(edit func(*controlplane.OperatorAccess)) {
	if cp := s.plane(); cp != nil {
		cp = copyOf(cp)
		edit(&cp.Spec.OperatorAccess)
		s.must(s.api.Update(s.t.Context(), cp))
	}
}

func (s *simulation) pointAt(host string) {
	s.note("  to %s", host)
	secret, err := secrets.Get(s.t.Context(), s.api, types.NamespacedName{Namespace: namespace, Name: databaseSecret})
	s.configured, secret.Data = host, map[string][]byte{"url": []byte("postgres://coder@" + host + "/coder")}
	s.must(errors.Join(err, s.api.Update(s.t.Context(), secret)))
}

func (s *simulation) noteAllDeleted() {
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		s.deletedOwners[string(t.UID)] = true
	}
}

func (s *simulation) deletePlane() {
	s.noteAllDeleted()
	s.must(s.api.Delete(s.t.Context(), s.plane()))
}

// withSecret does something to one of the Secrets with a role, if there is one.
func (s *simulation) withSecret(role string, do func(*corev1.Secret, *life)) {
	found := slices.DeleteFunc(all[*corev1.Secret](s.api), func(o *corev1.Secret) bool { return o.Labels[v1alpha1.LabelRole] != role || meta.WasDeleted(o) })
	if len(found) > 0 {
		secret := pickOne(s, found)
		s.note("  %s with token %s", secret.Name, secret.Labels[v1alpha1.LabelTokenID])
		do(secret.DeepCopy(), s.tokens[secret.Labels[v1alpha1.LabelTokenID]])
	}
}

func (s *simulation) releaseHolds() {
	for _, secret := range all[*corev1.Secret](s.api) {
		secret = secret.DeepCopy()
		meta.RemoveFinalizer(secret, v1alpha1.HoldPrefix+"test")
		s.must(s.api.Update(s.t.Context(), secret))
	}
	for _, t := range s.tokens {
		t.held = false
	}
}

func (s *simulation) userActions() []action {
	ctx, here := s.t.Context(), s.servers[s.configured]
	spec := func(edit func(*controlplane.OperatorAccess)) func() { return func() { s.change(edit) } }
	remove := func(role string) func() {
		return func() { s.withSecret(role, func(secret *corev1.Secret, _ *life) { s.must(s.api.Delete(ctx, secret)) }) }
	}
	rotate := action{"set rotateAt", spec(func(a *controlplane.OperatorAccess) { a.Token.RotateAt = v1alpha1.NewTime(time.Now()) })}
	move := action{"move", func() { s.pointAt(pickOne(s, hosts)) }}
	hold := action{"hold a token", func() {
		s.withSecret(v1alpha1.RoleToken, func(secret *corev1.Secret, t *life) {
			meta.AddFinalizer(secret, v1alpha1.HoldPrefix+"test")
			t.held = true
			s.must(s.api.Update(ctx, secret))
		})
	}}
	return []action{
		rotate, rotate, move, move, move, hold, hold,
		{"release every hold", s.releaseHolds},
		{"set revokeAt", spec(func(a *controlplane.OperatorAccess) {
			s.revokeAt, a.Token.RevokeAt = time.Now().Truncate(time.Second), v1alpha1.NewTime(time.Now())
		})},
		{"change the scopes", spec(func(a *controlplane.OperatorAccess) {
			a.Token.Scopes = []string{pickOne(s, []string{"coder:all", "user:read"})}
		})},
		{"rename the Secret", spec(func(a *controlplane.OperatorAccess) {
			a.GeneratedTokenSecretName = pickOne(s, []v1alpha1.ObjectName{"", "x", "y"})
		})},
		{"disable or enable", spec(func(a *controlplane.OperatorAccess) {
			if a.Disabled = !a.Disabled && s.rand.IntN(3) == 0; a.Disabled {
				s.noteAllDeleted()
			}
		})},
		{"replace the manifest, which loses Crossplane's references", func() {
			s.crossplane.refs = nil
			s.crossplane.wakeAfter(0)
		}},
		{"pause or resume Crossplane", func() { s.crossplane.paused = !s.crossplane.paused && s.rand.IntN(2) == 0 }},
		{"make a published Secret immutable", func() {
			s.withSecret(v1alpha1.RolePublished, func(secret *corev1.Secret, _ *life) {
				secret.Immutable = new(true)
				s.must(s.api.Update(ctx, secret))
			})
		}},
		{"delete a published Secret", remove(v1alpha1.RolePublished)},
		{"delete a token's Secret", remove(v1alpha1.RoleToken)},
		{"revoke a token in Coder", func() {
			s.withSecret(v1alpha1.RoleToken, func(secret *corev1.Secret, t *life) {
				t.killed = true
				delete(here.rows, secret.Labels[v1alpha1.LabelTokenID])
			})
		}},
		{"lose every status", func() {
			for _, o := range all[client.Object](s.api) {
				empty, _ := reflect.New(reflect.TypeOf(o).Elem()).Interface().(client.Object)
				s.must(s.api.Status().Update(ctx, withStatusOf(copyOf(o), empty)))
			}
		}},
		{"take the database down", func() { here.down = true }},
		{"bring every database up", s.bringDatabasesUp},
		{"dump the database", func() { here.dump = maps.Clone(here.rows) }},
		{"restore the dump", func() { s.restore(here, here.dump) }},
		{"copy the first database and move to the copy", func() {
			s.restore(s.servers[copyHost], s.servers[hosts[0]].rows)
			s.pointAt(copyHost)
		}},
	}
}

package simulation

import (
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

const (
	userHold   = v1alpha1.HoldPrefix + "test"
	copyName   = "copy"
	foreignKey = "webhook-key"
)

// withSecret returns an action that does something to one of the Secrets with a role.
func withSecret(role string, do func(*simulation, *corev1.Secret, *key)) func(*simulation) bool {
	return func(s *simulation) bool {
		return withOne(s, func(o *corev1.Secret) bool { return o.Labels[v1alpha1.LabelRole] == role && isLive(o) }, func(secret *corev1.Secret) {
			s.note("  with token %s", secret.Labels[v1alpha1.LabelTokenID])
			do(s, secret, s.keys[secret.Labels[v1alpha1.LabelTokenID]])
		})
	}
}

func deleteSecret(s *simulation, secret *corev1.Secret, _ *key) {
	s.must(s.api.Delete(s.t.Context(), secret))
}

var secretActions = []userAction{
	{"hold a token", 2, withSecret(v1alpha1.RoleToken, func(s *simulation, secret *corev1.Secret, k *key) {
		k.isHeld = true
		update(s, secret, func(secret *corev1.Secret) { meta.AddFinalizer(secret, userHold) })
	})},
	{"copy a published Secret", 1, withSecret(v1alpha1.RolePublished, func(s *simulation, secret *corev1.Secret, k *key) {
		copied := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: copyName, Labels: map[string]string{v1alpha1.LabelTokenID: k.id}}, Data: secret.Data}
		s.must(client.IgnoreAlreadyExists(s.api.Create(s.t.Context(), copied)))
	})},
	{"release every hold", 2, func(s *simulation) bool {
		s.releaseHolds()
		return true
	}},
	{"rename a published Secret", 1, func(s *simulation) bool {
		return withOne(s, isWrittenByUser, func(o client.Object) {
			name := v1alpha1.ObjectName(o.GetName() + pickOne(s, []string{"-x", "-y"}))
			s.endProtectionOfPod()
			update(s, o, func(o client.Object) {
				switch o := o.(type) {
				case *v1alpha1.OperatorToken:
					o.Spec.WriteConnectionSecretToRef = &v1alpha1.SecretReference{Name: name}
				case *controlplane.ControlPlane:
					o.Spec.OperatorAccess.GeneratedTokenSecretName = name
				}
			})
		})
	}},
	{"make a published Secret immutable", 1, withSecret(v1alpha1.RolePublished, func(s *simulation, secret *corev1.Secret, _ *key) {
		update(s, secret, func(secret *corev1.Secret) { secret.Immutable = new(true) })
	})},
	{"put a key of one's own in a published Secret", 1, withSecret(v1alpha1.RolePublished, func(s *simulation, secret *corev1.Secret, _ *key) {
		if secret.Immutable == nil {
			update(s, secret, func(secret *corev1.Secret) { secret.Data[foreignKey] = []byte("theirs") })
		}
	})},
	{"delete a published Secret", 1, withSecret(v1alpha1.RolePublished, deleteSecret)},
	{"delete a token's Secret", 2, withSecret(v1alpha1.RoleToken, func(s *simulation, secret *corev1.Secret, k *key) {
		deleteSecret(s, secret, k)
		hasRecord := slices.ContainsFunc(k.claimants, func(r *resource) bool { return s.recordOf(r.OperatorToken) != nil })
		if k.hasLostRecord && !hasRecord {
			k.excuseBy("only the lost record and the deleted Secret knew that it was in use")
		}
	})},
	{"lose every status", 1, func(s *simulation) bool {
		for _, o := range all[client.Object](s.api) {
			s.must(s.api.Status().Update(s.t.Context(), withStatusOf(copyOf(o), emptyLike(o))))
		}
		return true
	}},
}

func (s *simulation) releaseHolds() {
	for _, secret := range all[*corev1.Secret](s.api) {
		if secret.Name == copyName {
			deleteSecret(s, secret, nil)
		} else if meta.FinalizerExists(secret, userHold) {
			update(s, secret, func(secret *corev1.Secret) { meta.RemoveFinalizer(secret, userHold) })
		}
	}
	for _, k := range s.keys {
		k.isHeld = false
	}
}

package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These are the obstacles that last: admission policies, other controllers' finalizers,
// withdrawn grants, and databases that take no writes.

const (
	foreignFinalizer  = "example.org/backup"
	clusterConfigName = "shared"
)

// A policy is what admission does to the provider's writes. The zero value does nothing.
type policy struct {
	name string
	// words must be in the condition that reports the policy's effect.
	words string
	admit func(verb string, sent client.Object) error
}

func refusal(o client.Object, words string) error {
	return kerrors.NewForbidden(schema.GroupResource{}, o.GetName(), errors.New(words))
}

// refusing returns a policy that refuses some verbs on one kind in one namespace.
func refusing(words, inNamespace, kind string, verbs ...string) policy {
	return policy{name: words, words: words, admit: func(verb string, sent client.Object) error {
		if kindOf(sent) == kind && sent.GetNamespace() == inNamespace && slices.Contains(verbs, verb) {
			return refusal(sent, words)
		}
		return nil
	}}
}

// mutating returns a policy that changes each published Secret that is written.
func mutating(name string, change func(*corev1.Secret)) policy {
	return policy{name: name, words: "does not stay as", admit: func(_ string, sent client.Object) error {
		if secret, ok := sent.(*corev1.Secret); ok && secret.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished {
			change(secret)
		}
		return nil
	}}
}

var (
	fullQuota             = refusing("exceeded quota", namespace, "Secret", "create", "dry-run")
	refuseResourceUpdates = refusing("resources are frozen", namespace, v1alpha1.OperatorTokenKind, "update", "patch")
	// A webhook with side effects may pass a dry run, and refuse the real request.
	refuseAfterDryRun = refusing("the vault is sealed", namespace, "Secret", "create")
)

func (s *simulation) policies() []policy {
	changingWords := policy{name: "a refusal whose words change", words: "denied request", admit: func(_ string, sent client.Object) error {
		if kindOf(sent) == "Secret" && sent.GetNamespace() == namespace {
			return refusal(sent, fmt.Sprint("denied request ", len(s.api.requests)))
		}
		return nil
	}}
	return []policy{
		fullQuota, refuseResourceUpdates, refuseAfterDryRun, changingWords,
		refusing("updates are frozen", namespace, "Secret", "update"),
		refusing("deletions are frozen", namespace, "Secret", "delete"),
		refusing("records are frozen", providerNamespace, "Secret", "create", "update", "delete"),
		mutating("make published Secrets immutable", func(secret *corev1.Secret) { secret.Immutable = new(true) }),
		mutating("add a key to published Secrets", func(secret *corev1.Secret) { secret.Data["injected"] = []byte("x") }),
	}
}

func (s *simulation) obstacles() []action {
	here := s.servers[s.configured]
	enforce := action{"enforce a policy", func() {
		s.policy = pickOne(s, s.policies())
		s.note("  %s", s.policy.name)
	}}
	return []action{
		enforce, enforce,
		{"lift the policy", func() { s.policy = policy{} }},
		{"add another controller's finalizer", s.addForeignFinalizer},
		{"withdraw or restore the grant", func() { s.setGrant(s.isGrantWithdrawn() || s.rand.IntN(2) == 0) }},
		{"begin to restore the database", func() { here.restoring = true }},
		{"set the database read-only", func() { here.readOnly = true }},
	}
}

func (s *simulation) removeObstacles() {
	s.policy = policy{}
	s.setGrant(true)
	s.bringDatabasesUp()
	for _, o := range all[client.Object](s.api) {
		if o = copyOf(o); controllerutil.RemoveFinalizer(o, foreignFinalizer) {
			s.must(s.api.Update(s.t.Context(), o))
		}
	}
}

func (s *simulation) addForeignFinalizer() {
	o := copyOf(pickOne(s, all[client.Object](s.api)))
	if !meta.WasDeleted(o) {
		s.note("  to %s %s", kindOf(o), o.GetName())
		meta.AddFinalizer(o, foreignFinalizer)
		s.must(s.api.Update(s.t.Context(), o))
	}
}

// useGrant makes the ControlPlane that is about to be created name a ClusterProviderConfig.
func (s *simulation) useGrant() {
	s.usesGrant = true
	config := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: clusterConfigName}}
	config.Spec.Database.SecretRef.Namespace = namespace
	config.Spec.Database.SecretRef.Name = databaseSecret
	s.must(s.api.Create(s.t.Context(), config))
	s.setGrant(true)
}

func (s *simulation) setGrant(granted bool) {
	if !s.usesGrant || granted != s.isGrantWithdrawn() {
		return
	}
	config := copyOf(all[*v1alpha1.ClusterProviderConfig](s.api)[0])
	config.Spec.Grants = nil
	if granted {
		config.Spec.Grants = []v1alpha1.Grant{{Namespaces: []string{namespace}}}
	}
	s.grantChangedAt = time.Now()
	s.must(s.api.Update(s.t.Context(), config))
}

func (s *simulation) isGrantWithdrawn() bool {
	return s.usesGrant && len(all[*v1alpha1.ClusterProviderConfig](s.api)[0].Spec.Grants) == 0
}

package simulation

import (
	"errors"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These are the obstacles that last: admission policies, other controllers' finalizers, and
// databases that take no writes.

const foreignFinalizer = "example.org/backup"

// A policy is what admission does to the provider's writes. The zero value does nothing.
type policy struct {
	name string
	// words must be in the condition that reports the policy's effect.
	words string
	admit func(verb string, sent client.Object) error
	// freezesMemory is set if it refuses writes of the records or the ledger.
	freezesMemory bool
}

func refusal(o client.Object, words string) error {
	return kerrors.NewForbidden(schema.GroupResource{}, o.GetName(), errors.New(words))
}

// refusing returns a policy that refuses some verbs on one kind in one namespace.
func refusing(words, inNamespace, kind string, verbs ...string) policy {
	return policy{name: words, words: words, freezesMemory: inNamespace == providerNamespace, admit: func(verb string, sent client.Object) error {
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
	changeAKey        = mutating("change a key of published Secrets", func(secret *corev1.Secret) { secret.Data[v1alpha1.KeyCoderSessionToken] = []byte("x") })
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
		refusing("the ledger is frozen", providerNamespace, "ConfigMap", "create", "patch", "delete"),
		refusing("permits are frozen", exchangeNamespace, "Secret", "create", "update", "delete"),
		mutating("make published Secrets immutable", func(secret *corev1.Secret) { secret.Immutable = new(true) }),
		changeAKey,
	}
}

var obstacleActions = []userAction{
	{"enforce a policy", 2, func(s *simulation) bool {
		s.policy = pickOne(s, s.policies())
		s.note("  %s", s.policy.name)
		return true
	}},
	{"lift the policy", 3, func(s *simulation) bool {
		s.policy = policy{}
		return true
	}},
	{"add another controller's finalizer", 1, (*simulation).addForeignFinalizer},
	{"take a database down", 2, withServer(func(_ *simulation, db *server) { db.down = true })},
	{"stop a Coder", 1, withServer((*simulation).stopCoder)},
	{"begin to restore a database", 1, withServer(func(_ *simulation, db *server) { db.restoring = true })},
	{"set a database read-only", 1, withServer(func(_ *simulation, db *server) { db.readOnly = true })},
	{"turn row-level security on", 1, withServer(func(_ *simulation, db *server) { db.hasRowSecurity = true })},
	{"take the privilege to edit users", 1, withServer(func(s *simulation, db *server) {
		db.cannotEditUsers = true
		s.breakPromises(func(p *promise) bool { return p.takesRoles })
	})},
	{"bring every database up", 8, func(s *simulation) bool {
		s.bringDatabasesUp()
		return true
	}},
}

func (s *simulation) stopCoder(db *server) {
	db.isCoderDown = true
	s.noteSilentURLs()
}

func (s *simulation) bringDatabasesUp() {
	for _, db := range s.servers {
		if db.cannotEditUsers {
			s.breakPromises(func(p *promise) bool { return p.takesRoles })
		}
		db.down, db.restoring, db.readOnly, db.hasRowSecurity, db.cannotEditUsers = false, false, false, false, false
		db.isCoderDown = false
	}
}

func (s *simulation) removeObstacles() {
	s.policy = policy{}
	s.bringDatabasesUp()
	for _, r := range s.resources {
		if r.isLosingRecord && r.cluster == s {
			r.isLosingRecord = false
			s.noteLostRecord(r)
		}
	}
	for _, o := range all[client.Object](s.api) {
		if meta.FinalizerExists(o, foreignFinalizer) {
			update(s, o, func(o client.Object) { meta.RemoveFinalizer(o, foreignFinalizer) })
		}
	}
}

func (s *simulation) addForeignFinalizer() bool {
	return withOne(s, func(o client.Object) bool { return isLive(o) && kindOf(o) != "Pod" }, func(o client.Object) {
		update(s, o, func(o client.Object) { meta.AddFinalizer(o, foreignFinalizer) })
	})
}

package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// These happen to the cluster as a whole.

var clusterActions = []userAction{
	{"back the cluster up", 1, func(s *simulation) bool {
		s.backup = s.takeBackup()
		return true
	}},
	{"restore the cluster from a backup", 1, func(s *simulation) bool {
		if s.backup == nil || s.mostly() {
			s.backup = s.takeBackup()
		}
		s.loseCluster(false)
		s.restoreBackup(s.backup)
		return true
	}},
	{"lose the cluster, and apply the manifests again", 1, func(s *simulation) bool {
		manifests := slices.DeleteFunc(s.takeBackup().objects, isMadeByControllers)
		s.loseCluster(true)
		for _, o := range manifests {
			o.SetFinalizers(nil)
			o.SetAnnotations(nil)
		}
		s.restoreBackup(&backup{objects: manifests})
		return true
	}},
	{"delete an OperatorToken's revocation record", 1, func(s *simulation) bool {
		return withOne(s, isLive, func(t *v1alpha1.OperatorToken) {
			record := s.recordOf(t)
			if record == nil {
				return
			}
			s.noteLostRecord(s.resources[t.UID])
			s.resources[t.UID].isLosingRecord = meta.FinalizerExists(record, foreignFinalizer)
			s.deleteRecord(record)
		})
	}},
	{"start a second cluster on the first database", 1, func(s *simulation) bool {
		if len(s.clusters) > 1 {
			return false
		}
		second := s.addCluster()
		second.asUser(func() {
			second.createOwnConfig()
			s.must(second.api.Create(s.t.Context(), newLoneToken(loneNames[0], ownConfigRef, pickOne(s, users))))
		})
		return true
	}},
	{"stop the provider for longer than a token lives", 1, func(s *simulation) bool {
		s.stopProvidersFor(tokenLifetime + time.Minute)
		return true
	}},
}

func (s *simulation) hasTokenSecret(k *key) bool {
	return slices.ContainsFunc(all[*corev1.Secret](s.api), func(secret *corev1.Secret) bool {
		return secret.Labels[v1alpha1.LabelRole] == v1alpha1.RoleToken && secret.Labels[v1alpha1.LabelTokenID] == k.id && isLive(secret)
	})
}

// recordOf returns the Secret with a resource's revocation record, or nil.
func (s *simulation) recordOf(t *v1alpha1.OperatorToken) *corev1.Secret {
	return named[*corev1.Secret](s.api, providerNamespace, recordstore.SecretName(string(t.UID)))
}

// A backup has what a backup tool keeps: no UIDs, owners or status.
type backup struct {
	objects []client.Object
	refs    map[string]objectKey
}

func (s *simulation) takeBackup() *backup {
	b := &backup{refs: maps.Clone(s.crossplane.refs)}
	for _, o := range all[client.Object](s.api) {
		isLeftOver := !isLive(o) || s.resources[o.GetUID()] != nil && s.resources[o.GetUID()].isUnwanted
		// A consumer that is still releasing its holds is restored with them, and deleted again.
		if o = withStatusOf(copyOf(o), emptyLike(o)); !isLeftOver || kindOf(o) == v1alpha1.TokenConsumerKind {
			o.SetDeletionTimestamp(nil)
			o.SetOwnerReferences(nil)
			b.objects = append(b.objects, o)
		}
	}
	// Backup tools restore Secrets before custom resources.
	slices.SortStableFunc(b.objects, func(a, b client.Object) int {
		order := map[bool]int{true: 0, false: 1}
		return order[kindOf(a) == "Secret"] - order[kindOf(b) == "Secret"]
	})
	return b
}

func isMadeByControllers(o client.Object) bool {
	labels := o.GetLabels()
	return labels[v1alpha1.LabelRole] != "" || labels[v1alpha1.LabelTokenID] != "" || labels[v1alpha1.LabelControlPlane] != ""
}

func (s *simulation) loseCluster(isForGood bool) {
	for _, r := range s.resources {
		if r.cluster == s && r.end == "" {
			r.end = lost
		}
		// A backup may bring back a record that still owes something.
		r.finishedAt = never
	}
	for user := range s.offboardedUntil {
		s.offboardedUntil[user] = never
	}
	for _, k := range s.keysWhere(func(k *key) bool { return !isToken(k) || k.claimants[0].cluster == s || k.owed != "" }) {
		if isToken(k) && k.claimants[0].cluster != s {
			k.owed = ""
			continue
		}
		k.forget()
		k.isForgotten, k.isHeld, k.isInPod = isForGood, false, false
	}
	s.forgetExchangedKeys()
	s.forgetRequests()
	s.promises = nil
	s.api, s.crossplane = s.newAPI(), crossplane{}
	s.startProvider()
}

func (s *simulation) restoreBackup(b *backup) {
	s.crossplane.refs = maps.Clone(b.refs)
	s.asUser(func() {
		for _, o := range b.objects {
			o = copyOf(o)
			meta.RemoveFinalizer(o, foreignFinalizer)
			s.must(s.api.Create(s.t.Context(), o))
		}
	})
}

// deleteRecord lets the provider see a new record first. A real watch has an event for its creation and one
// for its deletion, but the simulated cache compares only before and after.
func (s *simulation) deleteRecord(record *corev1.Secret) {
	if named[*corev1.Secret](s.provider.cache, record.Namespace, record.Name) == nil {
		s.provider.syncCache()
	}
	deleteSecret(s, record, nil)
}

func (s *simulation) noteLostRecord(r *resource) {
	r.settledGeneration, r.agreement = 0, nil
	s.breakPromises(func(p *promise) bool { return r.users[p.user] || p.by == r })
	for _, k := range s.keysWhere(func(k *key) bool { return k.isOf(r) }) {
		k.forget()
		k.hasLostRecord = true
		switch db := s.serverOf(r); {
		case db == nil || !db.hasValid(k.id) || !s.hasTokenSecret(k):
			k.excuseBy("only the lost record knew that it was in use")
		case r.usesGrant() && r.Spec.ForProvider.User.Name != "" && r.Spec.ForProvider.User.Name != k.user:
			k.excuseBy("only the lost record knew what its user was granted")
		}
	}
	s.noteGrants()
}

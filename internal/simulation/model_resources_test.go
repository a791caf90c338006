package simulation

import (
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// This part of the model follows each OperatorToken, and what its spec has asked for.

// A resource is what has happened to one OperatorToken.
type resource struct {
	// OperatorToken is as it was last stored.
	*v1alpha1.OperatorToken

	cluster *simulation
	end     end
	endedAt time.Time
	// finishedAt is when the provider had certainly done all that the end calls for, or never.
	finishedAt time.Time
	// isUnwanted is set if the user has deleted it or its ControlPlane, or has disabled that.
	isUnwanted bool
	// isDeletedByHand is set if the user has deleted it or its ControlPlane.
	isDeletedByHand bool
	// settledGeneration is the last one that the provider has certainly recorded.
	settledGeneration int64

	// The rest has what any version of the spec has asked for.

	users, grantedUsers map[string]bool
	revokeAts           map[time.Time]bool
	otherKeys           map[v1alpha1.OtherKeysPolicy]bool
	shortestOverlap     time.Duration
	// hasAllowedDelete is about any time, and the other two about the time since its deletion began.
	hasAllowedDelete, wasDeletedWithDelete, wasLeft bool
	// isLosingRecord is set while only another controller's finalizer keeps a record that the user has deleted.
	isLosingRecord                       bool
	hasWrittenRoles, hasLeftRolesToGrant bool
	// identities has the users that it has written out, or has had by default.
	identities map[identity]bool
	// accesses has each user with the scopes and the allow list that went with it.
	accesses map[access]bool
	// agreement is nil unless the provider is sure to know what the resource's user has been.
	agreement *agreement
}

type end string

const (
	finalized end = "finalized"
	vanished  end = "vanished"
	lost      end = "lost with its cluster"
)

func (r *resource) allows(action xpv2.ManagementAction) bool {
	return slices.Contains(r.Spec.ManagementPolicies, action) || slices.Contains(r.Spec.ManagementPolicies, xpv2.ManagementActionAll)
}

func (r *resource) isPaused() bool { return meta.IsPaused(r) || len(r.Spec.ManagementPolicies) == 0 }

func (r *resource) isAttended() bool {
	return r.end == "" && !meta.WasDeleted(r) && !r.isPaused() && r.allows(xpv2.ManagementActionCreate)
}

func (r *resource) isComposed() bool { return r.Labels[v1alpha1.LabelControlPlane] != "" }

func (r *resource) usesGrant() bool {
	return r.Spec.ProviderConfigRef.Kind == v1alpha1.ClusterProviderConfigKind
}

func (r *resource) isReadyAndHealthy() bool {
	return r.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue && r.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionTrue
}

func (r *resource) mayEndOtherKeys() bool {
	return r.otherKeys[""] || r.otherKeys[v1alpha1.OtherKeysRevoke]
}

func (s *simulation) noteResource(t *v1alpha1.OperatorToken) {
	r := s.resources[t.UID]
	if r == nil {
		r = &resource{
			OperatorToken: t, cluster: s, finishedAt: never, shortestOverlap: overlap,
			users: map[string]bool{}, grantedUsers: map[string]bool{}, revokeAts: map[time.Time]bool{}, otherKeys: map[v1alpha1.OtherKeysPolicy]bool{},
			identities: map[identity]bool{}, accesses: map[access]bool{},
		}
		s.resources[t.UID] = r
		s.noteSuccessor(r)
	}
	if r.end != "" {
		return
	}

	if t.Spec.ProviderConfigRef != r.Spec.ProviderConfigRef || t.Spec.ForProvider.User.Name != r.Spec.ForProvider.User.Name {
		r.agreement = nil
	}
	r.OperatorToken = t
	settings := t.Spec.ForProvider
	r.otherKeys[settings.OtherKeys] = true
	if r.followsGrant() {
		asked := accessOf(identity{name: settings.User.Name}, settings.Scopes, settings.AllowList)
		asked.followsGrant = true
		r.hasLeftRolesToGrant, r.accesses[asked] = true, true
	} else {
		r.accesses[accessOf(r.writtenUser(), settings.Scopes, settings.AllowList)] = true
		r.hasWrittenRoles, r.identities[r.writtenUser()], r.users[r.writtenUser().name] = true, true, true
	}
	if settings.RevokeAt != "" {
		r.revokeAts[timeOf(settings.RevokeAt)] = true
	}
	asked, _ := time.ParseDuration(string(settings.Overlap))
	r.shortestOverlap = min(r.shortestOverlap, asked)
	r.hasAllowedDelete = r.hasAllowedDelete || r.allows(xpv2.ManagementActionDelete)
	r.wasDeletedWithDelete = r.wasDeletedWithDelete || meta.WasDeleted(t) && r.allows(xpv2.ManagementActionDelete)
	r.wasLeft = r.wasLeft || meta.WasDeleted(t) && !r.wasDeletedWithDelete && !r.isPaused()
	if meta.WasDeleted(t) && !meta.FinalizerExists(t, managed.FinalizerName) {
		r.end, r.endedAt = finalized, time.Now()
		s.judgeFinishedDeletion(r)
	}
}

// noteSuccessor gives a new resource a claim on the tokens in the Secrets that one of its name has left.
func (s *simulation) noteSuccessor(r *resource) {
	isPredecessor := func(other *resource) bool {
		return other.cluster == s && other.Namespace == r.Namespace && other.Name == r.Name
	}
	for _, secret := range all[*corev1.Secret](s.api) {
		if k := s.keys[secret.Labels[v1alpha1.LabelTokenID]]; k != nil && !k.isOf(r) && slices.ContainsFunc(k.claimants, isPredecessor) {
			k.claimants, k.owner = append(k.claimants, r), nil
			s.breakPromises(func(p *promise) bool { return p.user == k.user })
		}
	}
}

// noteDeletion is called before the user deletes an object.
func (s *simulation) noteDeletion(o client.Object) {
	if r := s.resources[o.GetUID()]; r != nil {
		r.isUnwanted, r.isDeletedByHand = true, true
	}
}

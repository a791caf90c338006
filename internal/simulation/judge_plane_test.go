package simulation

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
)

// This part of the judge is about the ControlPlane, and about the provider's timers and watches.

// planeTokenIDs returns the tokens in the ControlPlane's Secrets.
func (s *simulation) planeTokenIDs() []string {
	return s.publishedIDs(func(secret *corev1.Secret) bool { return secret.Labels[v1alpha1.LabelControlPlane] == planeName })
}

func (s *simulation) judgeMint(db *server, row coder.Row) {
	if s.keys[row.ID] != nil {
		s.fail("token %s was inserted again", row.ID)
	}
	if n := len(db.rowsOf(row.Owner())); n > 2*plan.MaxLiveTokens {
		s.fail("the resource has %d rows, want at most %d", n, 2*plan.MaxLiveTokens)
	}
	// If the database moves straight back, an OperatorToken may renew before it has seen
	// that it is to retire. Nobody gets that token before access is not ready.
	r, cp := s.resources[types.UID(row.Owner())], s.plane()
	isActive := cp != nil && metav1.IsControlledBy(r, cp) && r.Annotations[v1alpha1.AnnotationRetire] != "true" && r.end == ""
	if isActive && cp.Status.OperatorAccessReady && cp.Status.DeploymentID != db.deploymentID {
		s.fail("token %s was minted in %s while access was ready on %s", row.ID, db.deploymentID, cp.Status.DeploymentID)
	}
}

// judgeStatus goes by what the provider has reported, since Crossplane reads no Secret.
func (s *simulation) judgeStatus(cp *controlplane.ControlPlane) {
	status := cp.Status
	if !status.OperatorAccessReady {
		return
	}
	want := s.planeConfigStatus().DeploymentID
	if got := s.keys[status.OperatorTokenID].deploymentID; got != want || status.DeploymentID != want {
		s.fail("access is ready with a token of %s, and the config has found %s", got, want)
	}
	// The user may just have deleted the Secret.
	secret := named[*corev1.Secret](s.api, namespace, status.OperatorTokenSecretRef.Name)
	if secret != nil && s.keys[secret.Labels[v1alpha1.LabelTokenID]].deploymentID != want {
		s.fail("access is ready on %s, and the Secret has a token of another Coder deployment", want)
	}
}

// planeConfigStatus is the status as Crossplane sees it: from its cache, unless that lacks the config.
func (s *simulation) planeConfigStatus() v1alpha1.ProviderConfigStatus {
	if s.usesGrant {
		return sharedConfig(s.crossplaneCache()).Status
	}
	return cmp.Or(named[*v1alpha1.ProviderConfig](s.crossplaneCache(), namespace, planeName), named[*v1alpha1.ProviderConfig](s.api, namespace, planeName)).Status
}

func (s *simulation) judgePublishedTokenWorks() {
	if ids := s.planeTokenIDs(); len(ids) != 1 || !s.planeServer().hasValid(ids[0]) {
		s.fail("the published tokens are %v, want one that is valid", ids)
	}
}

// judgeNothingWasMissed is called when time has passed, and nothing has been woken.
// It reconciles every OperatorToken, TokenPublication and TokenExchange all the same. If that
// changes anything, the provider lacks a timer or a watch for it.
func (s *simulation) judgeNothingWasMissed() {
	for _, o := range all[client.Object](s.api) {
		if kind := kindOf(o); kind != v1alpha1.OperatorTokenKind && kind != v1alpha1.TokenPublicationKind && kind != v1alpha1.TokenExchangeKind {
			continue
		}
		w, req := s.provider.workerOf(o), reconcile.RequestFor(o.GetNamespace(), o.GetName())
		if w.failed[req] {
			// It knows that it has work left, and is backing off.
			continue
		}
		before, due := s.writes, maps.Clone(w.due)
		s.reconcile(w, req)
		if s.writes > before {
			s.fail("%s %s had something to do, and nothing woke it", kindOf(o), o.GetName())
		}
		// This reconcile must not make up for a timer that is missing.
		w.due = due
		w.failed[req] = false
	}
}

// judgeRest is called when every fault is over and every overlap has passed.
func (s *simulation) judgeRest() {
	cp := s.plane()
	current, ids := cp.Status.OperatorTokenID, s.planeTokenIDs()
	if !cp.Status.OperatorAccessReady || !s.planeServer().hasValid(current) || !slices.Equal(ids, []string{current}) || len(cp.Status.Databases) != 1 {
		s.fail("at rest the ControlPlane has %+v, and publishes %v", cp.Status, ids)
	}
	ref := cp.Status.OperatorTokenSecretRef
	if secret := named[*corev1.Secret](s.api, namespace, ref.Name); secret == nil || secret.UID != ref.UID {
		s.fail("at rest the Secret in status is gone, or is another")
	}
	if healthy := cp.Status.GetCondition(v1alpha1.TypeHealthy); healthy.Status != corev1.ConditionTrue {
		s.fail("at rest Healthy is %+v", healthy)
	}
}

// judgeNothingIsLeft is called when the user has deleted every resource, and every token has expired.
func (s *simulation) judgeNothingIsLeft() {
	for _, o := range all[client.Object](s.api) {
		_, isSecret := o.(*corev1.Secret)
		// The ledger may stay, and so may the Secrets that the user has orphaned.
		isOrphaned := isSecret && o.GetNamespace() != providerNamespace && o.GetNamespace() != exchangeNamespace && metav1.GetControllerOf(o) == nil && isLive(o)
		if kind := kindOf(o); !isOrphaned && kind != "ConfigMap" && kind != "Deployment" {
			s.fail("%s %s/%s is left, with the finalizers %v", kind, o.GetNamespace(), o.GetName(), o.GetFinalizers())
		}
	}
}

package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// This is what the simulation holds the provider and the function to. It keeps
// books of its own, and asks the code under test nothing.

// books are the judge's notes.
type books struct {
	tokens map[string]*life
	// revokeAt is the latest that the user has set.
	revokeAt time.Time
	// grantChangedAt is when the grant was last given or withdrawn.
	grantChangedAt time.Time
	// deletedOwners has the UIDs of the OperatorTokens that the user has deleted.
	deletedOwners map[string]bool
}

func newBooks() books { return books{tokens: map[string]*life{}, deletedOwners: map[string]bool{}} }

// A life is what has happened to one token.
type life struct {
	deploymentID, owner string
	createdAt           time.Time
	// lastPublished is the last time at which the ControlPlane's Secret had the token.
	lastPublished time.Time
	held          bool
	// killed is set if the user, or a restore, removed a row of it.
	killed bool
}

// publishedIDs returns the tokens in the ControlPlane's Secrets.
func (s *simulation) publishedIDs() (ids []string) {
	for _, secret := range all[*corev1.Secret](s.api) {
		if secret.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished && secret.Labels[v1alpha1.LabelControlPlane] == planeName {
			ids = append(ids, secret.Labels[v1alpha1.LabelTokenID])
		}
	}
	return ids
}

func (s *simulation) notePublished() {
	for _, id := range s.publishedIDs() {
		s.tokens[id].lastPublished = time.Now()
	}
}

func (s *simulation) noteStored(o client.Object) {
	s.notePublished()
	secret, ok := o.(*corev1.Secret)
	if !ok || secret.Labels[v1alpha1.LabelRole] != v1alpha1.RoleRecord || meta.WasDeleted(o) {
		return
	}
	// A row that the record lists is one that the provider must see to.
	r, _ := recordstore.FromSecret(secret)
	for _, t := range r.Tokens {
		for _, address := range t.Addresses {
			host, _, _ := strings.Cut(address, ":")
			delete(s.servers[host].unknown, t.ID)
		}
	}
}

func (s *simulation) judgeMint(db *server, row coder.Row) {
	if s.tokens[row.ID] != nil {
		s.fail("token %s was inserted again", row.ID)
	}
	s.tokens[row.ID] = &life{deploymentID: db.deploymentID, owner: row.Owner(), createdAt: row.CreatedAt}
	// If the database moves straight back, an OperatorToken may renew before it has seen
	// that it is to retire. Nobody gets that token before access is not ready.
	toldToRetire := slices.ContainsFunc(all[*v1alpha1.OperatorToken](s.api), func(t *v1alpha1.OperatorToken) bool {
		return string(t.UID) == row.Owner() && t.Annotations[v1alpha1.AnnotationRetire] == "true"
	})
	if cp := s.plane(); cp != nil && cp.Status.OperatorAccessReady && cp.Status.DeploymentID != db.deploymentID && !toldToRetire {
		s.fail("token %s was minted in %s while access was ready on %s", row.ID, db.deploymentID, cp.Status.DeploymentID)
	}
	if n := len(db.list(row.Owner(), nil)); n > 2*plan.MaxLiveTokens {
		s.fail("%d rows", n)
	}
}

func (s *simulation) judgeRevocation(db *server, row coder.Row) {
	t := s.tokens[row.ID]
	if t == nil || t.deploymentID != db.deploymentID {
		s.fail("row %s is not the provider's in %s", row.ID, db.deploymentID)
	}
	cutOff := !s.revokeAt.IsZero() && t.createdAt.Before(s.revokeAt.Add(time.Second))
	lostItsGrant := s.isGrantWithdrawn() || t.createdAt.Before(s.grantChangedAt)
	if cutOff || lostItsGrant || t.killed || !row.ExpiresAt.After(time.Now()) || s.deletedOwners[t.owner] || t.lastPublished.IsZero() {
		return
	}
	if slices.Contains(s.publishedIDs(), row.ID) || time.Now().Before(t.lastPublished.Add(overlap)) {
		s.fail("token %s was revoked %s after it was last published", row.ID, time.Since(t.lastPublished))
	}
	for id, earlier := range s.tokens {
		if earlier.held && earlier.owner == t.owner && !earlier.createdAt.After(t.createdAt) {
			s.fail("token %s was revoked while %s was held", row.ID, id)
		}
	}
}

// judgeStatus goes by what the provider has reported, since Crossplane reads no Secret.
func (s *simulation) judgeStatus(status controlplane.ControlPlaneStatus) {
	if !status.OperatorAccessReady {
		return
	}
	want := s.configStatus().DeploymentID
	if got := s.tokens[status.OperatorTokenID].deploymentID; got != want || status.DeploymentID != want {
		s.fail("access is ready with a token of %s, and the config has found %s", got, want)
	}
	secret, err := secrets.Get(s.t.Context(), s.api, types.NamespacedName{Namespace: namespace, Name: status.OperatorTokenSecretRef.Name})
	s.must(err)
	// The user may just have deleted the Secret.
	if secret != nil && s.tokens[secret.Labels[v1alpha1.LabelTokenID]].deploymentID != want {
		s.fail("access is ready on %s, and the Secret has a token of another Coder deployment", want)
	}
}

// configStatus is the status as Crossplane sees it: from its cache, unless that lacks the config.
func (s *simulation) configStatus() v1alpha1.ProviderConfigStatus {
	if s.usesGrant {
		return all[*v1alpha1.ClusterProviderConfig](s.crossplaneCache())[0].Status
	}
	return append(all[*v1alpha1.ProviderConfig](s.crossplaneCache()), all[*v1alpha1.ProviderConfig](s.api)...)[0].Status
}

func (s *simulation) judgePublishedTokenWorks() {
	ids := s.publishedIDs()
	if len(ids) != 1 || !s.servers[s.configured].rows[ids[0]].ExpiresAt.After(time.Now()) {
		s.fail("the published tokens are %v, want one that is valid", ids)
	}
}

// judgeNothingWasMissed is called when time has passed, and nothing has been woken.
// It reconciles every OperatorToken and TokenPublication all the same. If that
// changes anything, the provider lacks a timer or a watch for it.
func (s *simulation) judgeNothingWasMissed() {
	for _, o := range all[client.Object](s.api) {
		if kind := kindOf(o); kind != v1alpha1.OperatorTokenKind && kind != v1alpha1.TokenPublicationKind {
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
	var current string
	if cp := s.plane(); cp != nil {
		current = cp.Status.OperatorTokenID
		row, ok := s.servers[s.configured].rows[current]
		if !cp.Status.OperatorAccessReady || !ok || !row.ExpiresAt.After(time.Now()) || !slices.Equal(s.publishedIDs(), []string{current}) || len(cp.Status.Databases) != 1 {
			s.fail("at rest the ControlPlane has %+v, and publishes %v", cp.Status, s.publishedIDs())
		}
		ref := cp.Status.OperatorTokenSecretRef
		if !slices.ContainsFunc(all[*corev1.Secret](s.api), func(o *corev1.Secret) bool { return o.Name == ref.Name && o.UID == ref.UID }) {
			s.fail("at rest the Secret in status is gone, or is another")
		}
		if healthy := cp.Status.GetCondition(v1alpha1.TypeHealthy); healthy.Status != corev1.ConditionTrue {
			s.fail("at rest Healthy is %+v", healthy)
		}
	} else {
		for _, o := range all[client.Object](s.api) {
			if o.GetName() != databaseSecret && o.GetName() != clusterConfigName {
				s.fail("%s %s is left", kindOf(o), o.GetName())
			}
		}
	}
	for host, db := range s.servers {
		if _, ok := db.rows[foreignID]; !ok {
			s.fail("someone else's row is gone from %s", host)
		}
		for id, row := range db.rows {
			if id != foreignID && id != current && !db.unknown[id] && row.ExpiresAt.After(time.Now()) {
				s.fail("token %s is still valid at %s", id, host)
			}
		}
	}
}

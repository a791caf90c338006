package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// The model is what the judge knows. It follows from what the user does, and from the rows and
// Secrets that anyone could see. It reads no revocation record, and calls no rule of the provider's.
//
// A provider may miss something that the user does and soon undoes. So the model has two bounds.
// A key *may* end from the moment that the user gives a reason (judge_revocations_test.go). It
// *must* end once that reason has lasted for a while (judge_owed_test.go).
type model struct {
	keys      map[string]*key
	resources map[types.UID]*resource
	promises  []*promise
	// offboardedUntil has the users that have lost a grant. Their keys from before that time may end.
	offboardedUntil map[string]time.Time
	// secrets has each published Secret as it was last stored.
	secrets map[types.UID]*corev1.Secret
	// pairedURLs has each url with each Coder deployment that its config has led to at the same time.
	pairedURLs map[[2]string]bool
	// trustedURLs are those of them that a config has had before it was first ready.
	trustedURLs map[[2]string]bool
	// silentURLs are those of them whose Coder has been down since they were paired.
	silentURLs map[[2]string]bool
	// pod is what the team's pod has read, or nil.
	pod *corev1.Secret
	// warnedOf has the reasons of the warnings so far.
	warnedOf map[string]bool
	// guardedConfigs are the ClusterProviderConfigs that have been healthy before their deletion.
	guardedConfigs map[types.UID]bool
	requests       map[requestID]*request

	// judge_exchanges_test.go keeps the rest.

	exchanges map[types.UID]*exchangeHistory
	// usersOfExchanges has each user that a TokenExchange has asked for, and endedByExchanges those whose other keys one may end.
	usersOfExchanges, endedByExchanges map[string]bool
	lastPermittedHost                  string
}

func newModel() model {
	return model{
		keys: map[string]*key{}, resources: map[types.UID]*resource{},
		offboardedUntil: map[string]time.Time{}, warnedOf: map[string]bool{}, guardedConfigs: map[types.UID]bool{},
		secrets: map[types.UID]*corev1.Secret{}, requests: map[requestID]*request{},
		pairedURLs: map[[2]string]bool{}, trustedURLs: map[[2]string]bool{}, silentURLs: map[[2]string]bool{},
		exchanges: map[types.UID]*exchangeHistory{}, usersOfExchanges: map[string]bool{}, endedByExchanges: map[string]bool{},
	}
}

// never is the end of something that still lasts.
var never = time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)

// covers reports whether a revokeAt has come, and is about a key.
func covers(revokeAt time.Time, k *key) bool {
	end := revokeAt.Add(time.Second)
	return !end.After(time.Now()) && k.createdAt.Before(end)
}

func timeOf(t v1alpha1.Time) time.Time {
	parsed, _ := time.Parse(time.RFC3339, string(t))
	return parsed
}

// noteStored is called with each object that anyone has changed.
func (s *simulation) noteStored(o client.Object) {
	s.notePublished()
	s.noteURLs(o)
	switch o := o.(type) {
	case *v1alpha1.OperatorToken:
		s.noteResource(copyOf(o))
		s.noteGrants()
		if k := s.keys[meta.GetExternalName(o)]; k != nil {
			k.wasHandedOut = true
		}
	case *v1alpha1.TokenExchange:
		s.noteExchange(copyOf(o))
	case *v1alpha1.ClusterProviderConfig:
		s.noteGrants()
		s.noteExchangeGrants()
	case *corev1.Secret:
		s.notePermit(o)
		// A record that the user has deleted is lost only when its last finalizer goes.
		r := s.resources[types.UID(strings.TrimPrefix(o.Name, recordstore.SecretName("")))]
		if r != nil && r.end == "" && !s.isReconciling && meta.WasDeleted(o) && len(o.Finalizers) == 0 {
			s.noteLostRecord(r)
		}
	}
}

// publishedIDs returns the tokens in the published Secrets that match.
func (s *simulation) publishedIDs(match func(*corev1.Secret) bool) (ids []string) {
	for _, o := range s.api.objects {
		if secret, ok := o.(*corev1.Secret); ok && secret.Labels[v1alpha1.LabelRole] == v1alpha1.RolePublished && match(secret) {
			ids = append(ids, secret.Labels[v1alpha1.LabelTokenID])
		}
	}
	slices.Sort(ids)
	return ids
}

func (w *world) notePublished() {
	for _, s := range w.clusters {
		for _, id := range s.publishedIDs(func(*corev1.Secret) bool { return true }) {
			s.keys[id].lastPublished, s.keys[id].wasHandedOut = time.Now(), true
		}
	}
}

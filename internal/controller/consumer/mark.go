package consumer

import (
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// A mark is what a consumer writes on a workload to roll it to the content of its Secret.
type mark struct {
	annotation string
	tokenID    string
	// deploymentID is that of the token. It is not written.
	deploymentID string
	// revision is empty unless the Secret's keys have changed since it got the token.
	revision string
}

func markFor(c *v1alpha1.TokenConsumer, published, token *corev1.Secret) mark {
	m := mark{annotation: v1alpha1.RolloutPrefix + holderName(c), tokenID: secretcache.TokenID(token), deploymentID: string(token.Data[v1alpha1.KeyDeploymentID])}
	if published.Annotations[v1alpha1.AnnotationRevised] == "true" {
		m.revision = published.Annotations[v1alpha1.AnnotationContent]
	}
	return m
}

// value returns what to write.
func (m mark) value() string { return strings.TrimSuffix(m.tokenID+"."+m.revision, ".") }

// isMetBy reports whether a value that was written earlier is as good. A Secret that was deleted and
// has come back no longer says that it was revised, and that is no reason to restart.
func (m mark) isMetBy(written string) bool {
	return written == m.value() || m.revision == "" && strings.HasPrefix(written, m.tokenID+".")
}

// sightings has the mark that each consumer last wanted its workload to have, and since when. The zero value is ready for use.
type sightings struct {
	// byConsumer has a sighting for each types.NamespacedName.
	byConsumer sync.Map
}

type sighting struct {
	mark  mark
	since time.Time
}

// kubeletsHaveAt returns the time from which a new pod is sure to get what a mark stands for. A kubelet keeps one
// copy of a Secret for all its pods, so a pod that starts at once could get the old token, and pass for a new one.
func (s *sightings) kubeletsHaveAt(consumer types.NamespacedName, m mark) time.Time {
	stored, _ := s.byConsumer.Load(consumer)
	last, _ := stored.(sighting)
	if last.mark != m {
		last = sighting{mark: m, since: time.Now()}
		s.byConsumer.Store(consumer, last)
	}
	return last.since.Add(readLag)
}

func (s *sightings) forget(consumer types.NamespacedName) { s.byConsumer.Delete(consumer) }

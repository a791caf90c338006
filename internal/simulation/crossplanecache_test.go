package simulation

import (
	"maps"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A brokenWatch keeps Crossplane's cache of one kind as it was. That happens for some
// seconds whenever the kind's CRD changes, as in an upgrade of the provider.
type brokenWatch struct {
	kind    string
	objects map[objectKey]client.Object
	until   time.Time
}

func (w brokenWatch) hides(o client.Object) bool {
	return kindOf(o) == w.kind && time.Now().Before(w.until)
}

func (s *simulation) breakWatch() bool {
	if time.Now().Before(s.crossplane.broken.until) {
		return false
	}
	config := v1alpha1.ProviderConfigKind
	if s.usesGrant {
		config = v1alpha1.ClusterProviderConfigKind
	}
	kind := pickOne(s, []string{config, v1alpha1.OperatorTokenKind, v1alpha1.TokenPublicationKind})
	span := pickOne(s, []time.Duration{2 * time.Second, 10 * time.Second, time.Minute})
	s.note("  of %ss, for %s", kind, span)
	s.crossplane.broken = brokenWatch{kind: kind, objects: maps.Clone(s.api.objects), until: time.Now().Add(span)}
	return true
}

// crossplaneCache returns the objects as Crossplane's cache has them.
func (s *simulation) crossplaneCache() *memoryAPI {
	broken := s.crossplane.broken
	if !time.Now().Before(broken.until) {
		return s.api
	}
	objects := maps.Clone(s.api.objects)
	maps.DeleteFunc(objects, func(_ objectKey, o client.Object) bool { return broken.hides(o) })
	for key, o := range broken.objects {
		if broken.hides(o) {
			objects[key] = o
		}
	}
	return &memoryAPI{objects: objects}
}

// observeComposed returns the composed resources by their keys. Crossplane asks the API
// server only for those that its cache lacks.
func (s *simulation) observeComposed() map[string]client.Object {
	cache, observed := s.crossplaneCache(), map[string]client.Object{}
	for key, ref := range s.crossplane.refs {
		if o := cache.objects[ref]; o != nil {
			observed[key] = o
		} else if o := s.api.objects[ref]; o != nil {
			observed[key] = o
		}
	}
	return observed
}

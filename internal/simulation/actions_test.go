package simulation

import (
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The files actions_*_test.go have what the simulated user, and the world around the provider, can do.

// A userAction reports false if there was nothing that it could be done to.
type userAction struct {
	name string
	// weight says how often it is picked.
	weight int
	do     func(*simulation) bool
}

var userActions = slices.Concat(settingsActions, resourceActions, secretActions, planeActions, consumerActions, exchangeActions, configActions, coderActions, clusterActions, obstacleActions)

// asUser runs do without faults.
func (s *simulation) asUser(do func()) { s.api.direct(do) }

func (s *simulation) doRandomUserAction() {
	var weighted []*userAction
	for i := range userActions {
		weighted = append(weighted, slices.Repeat([]*userAction{&userActions[i]}, userActions[i].weight)...)
	}
	a := pickOne(s, weighted)
	s.run(action{"USER: " + a.name, func() {
		s.asUser(func() {
			if a.do(s) {
				s.noteAction(a.name)
			}
		})
		s.noteRolesBeyondGrants()
		s.noteRequests()
	}})
}

// update stores an edited copy of an object.
func update[T client.Object](s *simulation, o T, edit func(T)) {
	o = copyOf(o)
	edit(o)
	s.must(s.api.Update(s.t.Context(), o))
}

// withOne does something to one of the stored objects that match, if there is one.
func withOne[T client.Object](s *simulation, match func(T) bool, do func(T)) bool {
	found := slices.DeleteFunc(all[T](s.api), func(o T) bool { return !match(o) })
	if len(found) == 0 {
		return false
	}
	o := pickOne(s, found)
	s.note("  %s %s/%s", kindOf(o), o.GetNamespace(), o.GetName())
	do(o)
	return true
}

func isLive[T client.Object](o T) bool { return !meta.WasDeleted(o) }

func anyOne[T client.Object](T) bool { return true }

// mostly returns true three times in four.
func (s *simulation) mostly() bool { return s.rand.IntN(4) > 0 }

package simulation

import (
	"flag"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "replay only the history with this seed")
	seeds     = flag.Uint64("seeds", 60, "how many histories TestRandomHistories tries")
	keepGoing = flag.Bool("keep-going", false, "go on after a history has failed")
	steps     = flag.Int("steps", 150, "how many steps each history has")
)

// TestRandomHistories runs a ControlPlane through random sequences of user actions,
// faults and time. judge_test.go has what must hold.
func TestRandomHistories(t *testing.T) {
	first, last := uint64(1), *seeds
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last && (!t.Failed() || *keepGoing); seed++ {
		runHistory(t, seed)
	}
}

func TestASeedReplaysItsHistoryExactly(t *testing.T) {
	for seed := uint64(1); seed <= 5; seed++ {
		first, second := runHistory(t, seed), runHistory(t, seed)
		if diff := gocmp.Diff(first, second); diff != "" {
			t.Fatalf("seed %d: -first run +second run:\n%s", seed, diff)
		}
		if !strings.Contains(strings.Join(first, "\n"), "minted token") {
			t.Fatalf("seed %d: the history names no token, so it does not show that IDs repeat", seed)
		}
	}
}

// runHistory returns the history's log.
func runHistory(t *testing.T, seed uint64) (log []string) {
	t.Helper()
	simulate(t, seed, func(s *simulation) {
		if seed%3 == 0 {
			s.asUser(s.useGrant)
		}
		s.asUser(s.createPlane)
		s.faulty = true
		for range *steps {
			s.randomStep()
		}

		s.letObstaclesLast()
		s.comeToRest()
		s.judgeRest()
		// Only the provider's timers can carry the token through its renewals.
		s.crossplane.paused = true
		s.runCalmly(2 * tokenLifetime)
		s.judgePublishedTokenWorks()
		s.comeToRest()
		s.judgeRest()

		s.asUser(s.addForeignFinalizer)
		s.asUser(s.deletePlane)
		s.letObstaclesLast()
		s.comeToRest()
		s.judgeRest()
		log = s.log
	})
	return log
}

func (s *simulation) randomStep() {
	switch n := s.rand.IntN(46); {
	case n >= 43:
		s.run(action{"break one of Crossplane's watches", s.breakWatch})
	case n == 42:
		s.letObstaclesLast()
	case n >= 40:
		s.asUser(func() { s.run(pickOne(s, s.obstacles())) })
	case n < 6:
		s.asUser(func() { s.run(pickOne(s, s.userActions())) })
	case n < 12:
		// The controllers are busy, or down, while this time passes.
		s.pass(pickOne(s, []time.Duration{time.Second, 2 * time.Second, 20 * time.Second, overlap, overlap, 40 * time.Minute}))
	case n < 13:
		s.runCalmly(pickOne(s, []time.Duration{2 * time.Second, 30 * time.Second, 2 * overlap}))
	case n < 19:
		for _, a := range s.dueWork() {
			s.run(a)
		}
	default:
		if due := s.dueWork(); len(due) > 0 {
			s.run(pickOne(s, due))
		}
	}
}

// comeToRest ends every fault and hold, and lets the controllers finish.
func (s *simulation) comeToRest() {
	s.note("coming to rest")
	s.faulty = false
	s.crossplane.paused = false
	s.asUser(func() {
		s.removeObstacles()
		s.releaseHolds()
		s.change(func(access *controlplane.OperatorAccess) { access.Disabled = false })
	})
	// This is the longest back-off of a mint.
	s.runCalmly(5 * time.Minute)
	// A renewal may fall into this time. Its overlap is then waited for too.
	for range 5 {
		before := s.writes
		if s.runCalmly(3 * overlap); s.writes == before {
			return
		}
	}
	s.fail("the controllers do not come to rest")
}

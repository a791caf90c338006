package simulation

import (
	"flag"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

const defaultSeeds = 420

var (
	onlySeed  = flag.Uint64("seed", 0, "replay only the history with this seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many histories TestRandomHistories tries")
	firstSeed = flag.Uint64("first-seed", 1, "the first of those seeds")
	verbose   = flag.Bool("writes", false, "show every write in the history of a failure")
	keepGoing = flag.Bool("keep-going", false, "go on after a history has failed")
	steps     = flag.Int("steps", 150, "how many steps each history has")
)

// TestRandomHistories runs a ControlPlane, lone OperatorTokens and their configs through random
// sequences of user actions, faults and time. The files judge_*_test.go have what must hold.
func TestRandomHistories(t *testing.T) {
	first, last := *firstSeed, *firstSeed+*seeds-1
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	reached := newCoverage()
	for seed := first; seed <= last && (!t.Failed() || *keepGoing); seed++ {
		_, covered := runHistory(t, seed)
		reached.add(covered)
	}
	if !t.Failed() && last-first+1 >= defaultSeeds {
		t.Run("EveryPairOfActions", reached.checkPairs)
		t.Run("EveryField", reached.checkFields)
	}
}

func TestASeedReplaysItsHistoryExactly(t *testing.T) {
	for seed := uint64(1); seed <= 5; seed++ {
		first, _ := runHistory(t, seed)
		second, _ := runHistory(t, seed)
		if diff := gocmp.Diff(first, second); diff != "" {
			t.Fatalf("seed %d: -first run +second run:\n%s", seed, diff)
		}
		if !strings.Contains(strings.Join(first, "\n"), "minted token") {
			t.Fatalf("seed %d: the history names no token, so it does not show that IDs repeat", seed)
		}
	}
}

// runHistory returns the history's log, and what it has covered.
func runHistory(t *testing.T, seed uint64) (log []string, covered coverage) {
	t.Helper()
	simulate(t, seed, func(s *simulation) {
		s.usesGrant = seed%3 == 0
		s.asUser(func() {
			s.createPlane()
			s.createOwnConfig()
			s.createLoneToken()
			s.createLoneToken()
			s.installService()
			s.createExchange()
			s.createSharedConfig()
		})
		s.faulty = true
		for range *steps {
			s.randomStep()
		}

		s.letObstaclesLast()
		s.comeToRest()
		s.judgeRest()
		// Only the provider's timers can carry the token through its renewals.
		s.crossplane.paused = true
		s.runCalmly(tokenLifetime)
		s.judgePublishedTokenWorks()
		s.releaseOffboardings()

		s.asUser(func() {
			s.addForeignFinalizer()
			s.deleteEverything()
		})
		s.letObstaclesLast()
		s.outliveEveryToken()
		s.judgeNothingIsLeft()
		log, covered = s.log, s.coverage
	})
	return log, covered
}

func (s *simulation) randomStep() {
	switch n := s.rand.IntN(100); {
	case n < 30:
		s.doRandomUserAction()
	case n < 34:
		s.letObstaclesLast()
	case n < 44:
		// The controllers are busy while this time passes.
		s.pass(pickOne(s, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 20 * time.Second, overlap}))
	case n < 52:
		s.runCalmly(pickOne(s, []time.Duration{2 * time.Second, 5 * time.Second, 30 * time.Second}))
	case n < 72:
		for _, a := range s.dueWork() {
			s.run(a)
		}
	default:
		if due := s.dueWork(); len(due) > 0 {
			s.run(pickOne(s, due))
		}
	}
}

package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	namespace         = "team"
	providerNamespace = "provider"
	planeName         = "coder"
	overlap           = time.Minute
	tokenLifetime     = 3 * time.Hour
)

// A simulation is a cluster and four databases.
type simulation struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand
	log  []string

	api        *memoryAPI
	provider   *provider
	crossplane crossplane
	servers    map[string]*server
	// configured is the host that the database's Secret points to.
	configured string

	// faulty is set while writes may fail and caches may lag. crashed is set once
	// the controller that is running can write no more.
	faulty, crashed bool
	// losesNextAnswer is set if the next write is to happen, and seem to fail.
	losesNextAnswer bool
	// writes counts the changes to objects and rows.
	writes int
	// providerWrites counts the provider's attempts to change them.
	providerWrites int

	// policy is what admission does to the provider's writes.
	policy policy
	// usesGrant is set if the ControlPlane names a ClusterProviderConfig.
	usesGrant bool

	books
}

// simulate runs a test on a simulated clock. Everything in it that is random, token
// IDs included, depends on the seed alone.
func simulate(t *testing.T, seed uint64, test func(*simulation)) {
	t.Helper()
	t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		synctest.Test(t, func(t *testing.T) {
			s := &simulation{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), servers: newServers(), books: newBooks()}
			s.api = newMemoryAPI(s.attempt, s.stored)
			s.startProvider()
			s.asUser(s.createDatabaseSecret)
			test(s)
		})
	})
}

func (s *simulation) note(format string, args ...any) {
	s.log = append(s.log, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) fail(format string, args ...any) {
	s.t.Fatalf("%s\n\n%s\nReplay it with -seed=%d -steps=%d", strings.Join(s.log, "\n"), fmt.Sprintf(format, args...), s.seed, *steps)
}

func (s *simulation) must(err error) {
	if err != nil {
		s.fail("%v", err)
	}
}

func pickOne[T any](s *simulation, from []T) T { return from[s.rand.IntN(len(from))] }

// lagging decides whether a cache or a poll is behind this time.
func (s *simulation) lagging() bool { return s.faulty && s.rand.IntN(4) == 0 }

// attempt may fail a write before it happens or after it, and may crash its author.
func (s *simulation) attempt(write func() error) error {
	fault := kerrors.NewInternalError(errors.New("injected fault"))
	if s.crashed {
		return fault
	}
	if s.losesNextAnswer {
		s.losesNextAnswer = false
		return cmp.Or(write(), error(fault))
	}
	if !s.faulty || s.rand.IntN(14) > 0 {
		return write()
	}
	done := s.rand.IntN(2) == 0
	s.crashed = s.rand.IntN(2) == 0
	s.note("  fault (done: %t, crash: %t)", done, s.crashed)
	if done {
		// The answer is lost, whatever it was.
		_ = write()
	}
	return fault
}

// stored is called after each change to an object.
func (s *simulation) stored(o client.Object) {
	s.writes++
	s.noteStored(o)
	s.provider.secrets.changed(o)
	s.crossplane.changed(o)
}

// pass moves the clock.
func (s *simulation) pass(d time.Duration) {
	time.Sleep(d)
	s.notePublished()
}

// An action is one thing that a controller or the user does.
type action struct {
	name string
	do   func()
}

func (s *simulation) run(a action) {
	s.note("%s", a.name)
	s.pass(time.Millisecond)
	a.do()
	s.crashed = false
}

// dueWork delivers the changes that the provider has not seen yet, unless they lag.
// It returns one pass over each object that has been woken.
func (s *simulation) dueWork() []action {
	if !s.lagging() {
		s.provider.syncCache()
	}
	if !s.lagging() {
		s.provider.poller.poll()
	}
	return slices.Concat(s.dueInCrossplane(), s.dueInGarbageCollector(), s.dueInProvider())
}

// runCalmly lets a span of time pass without faults. Everything that is woken runs
// at once, and the clock jumps from one timer to the next.
func (s *simulation) runCalmly(span time.Duration) {
	defer func(faulty bool) { s.faulty = faulty }(s.faulty)
	s.faulty = false
	for end := time.Now().Add(span); ; {
		s.finishDueWork()
		if !time.Now().Before(end) {
			return
		}
		next := s.provider.nextTimer(end)
		// Crossplane comes back every minute in any case. That would only slow the long spans down.
		if wake := s.crossplane.due; span < time.Hour && !s.crossplane.paused && !wake.IsZero() && wake.Before(next) {
			next = wake
		}
		if s.pass(time.Until(next) - time.Microsecond); time.Until(next) > 0 {
			s.judgeNothingWasMissed()
		}
		s.pass(time.Until(next))
	}
}

func (s *simulation) finishDueWork() {
	for range 100 {
		due := s.dueWork()
		if len(due) == 0 {
			return
		}
		for _, a := range due {
			s.run(a)
		}
	}
	s.fail("the controllers keep waking each other")
}

package simulation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
)

const (
	namespace = "team"
	// otherNamespace has tokens only through a grant.
	otherNamespace    = "guests"
	providerNamespace = "provider"
	planeName         = "coder"
	overlap           = time.Minute
	tokenLifetime     = 30 * time.Minute
)

// A world has what all clusters share: the databases, the dice, and the judge's model.
type world struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand
	log  []string

	servers map[string]*server
	// clusters has the one that the user works in, and after it any that shares its databases.
	clusters []*simulation
	// createdObjects makes each UID unique in the world.
	createdObjects int

	// faulty is set while writes may fail and caches may lag. crashed is set once
	// the controller that is running can write no more.
	faulty, crashed bool
	// losesNextAnswer is set if the next write is to happen, and seem to fail.
	losesNextAnswer bool
	// writes counts the changes to objects and rows.
	writes int
	// providerWrites counts the providers' attempts to change them.
	providerWrites int

	// Pollers run in goroutines of their own, but only while the simulation waits. They all
	// use the work queues, and then tell the simulation through woken.
	queues sync.Mutex
	woken  chan struct{}

	// converted has the objects that have been sent to the function, as it gets them.
	converted map[client.Object]*fnv1.Resource

	model
	coverage
}

// A simulation is one cluster in a world.
type simulation struct {
	*world

	api        *memoryAPI
	provider   *provider
	crossplane crossplane

	// policy is what admission does to the provider's writes.
	policy policy
	// isReconciling is set while the provider is the one that writes.
	isReconciling bool
	// usesGrant is set if the ControlPlane names a ClusterProviderConfig.
	usesGrant bool
	// garbageCollectedAt is the count of writes when there was last nothing to collect.
	garbageCollectedAt int
	// backup has the cluster's objects as they once were.
	backup *backup
	// cachedPermit is the one that the exchange service has last seen.
	cachedPermit permit.Permit
	// lastSpent is the last identity token that a job has traded. It must not work again, except under a permit that is reusable.
	lastSpent *exchange.Identity
}

// simulate runs a test on a simulated clock. Everything in it that is random, token
// IDs included, depends on the seed alone.
func simulate(t *testing.T, seed uint64, test func(*simulation)) {
	t.Helper()
	t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), woken: make(chan struct{}, 1), model: newModel(), coverage: newCoverage()}
			w.converted = map[client.Object]*fnv1.Resource{}
			w.addServers()
			defer w.end()
			test(w.addCluster())
		})
	})
}

// addCluster returns a cluster with a provider, and a Secret that leads to the first database.
func (w *world) addCluster() *simulation {
	s := &simulation{world: w}
	w.clusters = append(w.clusters, s)
	s.api = s.newAPI()
	s.startProvider()
	s.asUser(func() { s.writeDatabaseSecret(ownDatabase, hosts[0]) })
	return s
}

func (s *simulation) newAPI() *memoryAPI {
	api := newMemoryAPI()
	api.attempt, api.stored = s.attempt, s.stored
	api.nextUID = func() types.UID {
		s.createdObjects++
		return types.UID(fmt.Sprintf("uid-%08d", s.createdObjects))
	}
	return api
}

// end lets the providers' goroutines finish.
func (w *world) end() {
	for _, s := range w.clusters {
		s.provider.stop()
	}
	time.Sleep(time.Second)
}

func (s *simulation) note(format string, args ...any) {
	if s != s.clusters[0] {
		format = "(other cluster) " + format
	}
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
	if *verbose {
		s.note("  stored %s", describe(o))
	}
	s.noteFieldsOf(o)
	s.noteStored(o)
	s.judgeStored(o)
	s.provider.secrets.changed(o)
	s.provider.workloads.changed(o)
	s.crossplane.changed(o)
}

// describe shows what a history cannot be understood without: a record's content, or a status.
func describe(o client.Object) string {
	var content []byte
	switch o := o.(type) {
	case *corev1.Secret:
		content = o.Data["record.json"]
	case *corev1.ConfigMap:
		content = fmt.Append(nil, o.Data)
	default:
		content, _ = json.Marshal(reflect.ValueOf(o).Elem().FieldByName("Status").Interface())
	}
	return fmt.Sprintf("%s %s/%s (deleted: %t) %s", kindOf(o), o.GetNamespace(), o.GetName(), meta.WasDeleted(o), content)
}

// pass moves the clock.
func (s *simulation) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	s.notePublished()
}

// passUnlessWoken moves the clock to a time, or to the first poll before that which wakes a resource.
func (s *simulation) passUnlessWoken(until time.Time) {
	select {
	case <-s.woken:
	default:
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-s.woken:
	case <-timer.C:
	}
	s.pass(0)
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
	var due []action
	for _, cluster := range s.clusters {
		if !s.lagging() {
			cluster.provider.syncCache()
		}
		due = slices.Concat(due, cluster.dueInCrossplane(), cluster.dueInGarbageCollector(), cluster.dueInProvider())
	}
	return due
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
		next := s.nextTimer(end)
		isLongWait := time.Until(next) >= longWait
		if s.passUnlessWoken(next.Add(-time.Microsecond)); s.nextTimer(end).Before(next) {
			continue
		}
		if isLongWait && time.Until(next) > 0 {
			s.judgeNothingWasMissed()
		}
		s.passUnlessWoken(next)
	}
}

// longWait is the least time without a reconcile after which the judge looks for a missing timer.
const longWait = 45 * time.Second

// nextTimer returns when the next work is due, or limit if that is sooner.
func (w *world) nextTimer(limit time.Time) time.Time {
	for _, s := range w.clusters {
		limit = s.provider.nextTimer(limit)
		if wake := s.crossplane.due; !s.crossplane.paused && !wake.IsZero() && wake.Before(limit) {
			limit = wake
		}
	}
	return limit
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

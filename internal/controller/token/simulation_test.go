package token

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
)

var (
	simSeeds = flag.Int("seeds", 100, "how many seeds TestRandomHistories tries")
	simFirst = flag.Uint64("seed", 1, "its first seed")
	simSteps = flag.Int("steps", 150, "how many steps each history has")
)

const (
	simNamespace = "team"
	simName      = "coder"
	simOverlap   = time.Minute
	foreignID    = "Foreign000"
	// Each server has its own deployment, except that this one has a copy of the first.
	copyHost = "copy.test"
)

var simHosts = []string{"a.test", "b.test", "c.test", copyHost}

// TestRandomHistories runs the real reconciler, plan and function through random
// sequences of user actions, faults and time. The API server, the databases and
// Crossplane are simulated, so that a history takes milliseconds.
func TestRandomHistories(t *testing.T) {
	for i := range *simSeeds {
		s := newSimulation(t, *simFirst+uint64(i))
		for range *simSteps {
			s.step()
		}
		s.comeToRest()
		s.user(func() { s.deletePlane() })
		s.comeToRest()
	}
}

type simulation struct {
	t      *testing.T
	seed   uint64
	rand   *rand.Rand
	scheme *kruntime.Scheme
	log    []string
	now    time.Time

	api, cache *memoryAPI
	refs       map[string]objectKey
	servers    map[string]*server
	views      map[string]monitor.View
	configured string

	// faulty is set while writes may fail and caches may lag, and crashed once the
	// running controller can write no more.
	faulty, crashed bool
	writes          int

	tokens   map[string]*life
	revokeAt time.Time
	// doomed has the OperatorTokens that the user has deleted, by their UIDs.
	doomed map[string]bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{
		t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0)), scheme: kruntime.NewScheme(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		servers: map[string]*server{}, views: map[string]monitor.View{}, tokens: map[string]*life{}, doomed: map[string]bool{}, faulty: true,
	}
	s.must(v1alpha1.AddToScheme(s.scheme))
	s.api = &memoryAPI{objects: map[objectKey]client.Object{}, now: s.clock, attempt: s.attempt, stored: s.stored}
	for _, host := range simHosts {
		rows := map[string]coder.Row{foreignID: {ID: foreignID, Name: coder.RowName("another", foreignID), User: simAccount}}
		s.servers[host] = &server{deploymentID: "of-" + host, rows: rows, dump: maps.Clone(rows), unknown: map[string]bool{}}
	}
	s.servers[copyHost].deploymentID = s.servers[simHosts[0]].deploymentID

	cp := &controlplane.ControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: simNamespace, Name: simName}}
	cp.Spec.Database.SecretRef.Name = "database"
	cp.Spec.OperatorAccess.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	cp.Spec.OperatorAccess.Token = v1alpha1.TokenSettings{
		User: v1alpha1.User{Name: simAccount.Name}, Scopes: []string{"coder:all"}, Duration: "3h", Overlap: v1alpha1.NewDuration(simOverlap),
	}
	s.user(func() {
		s.must(s.api.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: simNamespace, Name: "database"}}))
		s.pointAt(simHosts[0])
		s.must(s.api.Create(t.Context(), cp))
	})
	s.cache = s.api.snapshot()
	return s
}

func (s *simulation) clock() time.Time { return s.now }

func (s *simulation) note(format string, args ...any) {
	s.log = append(s.log, s.now.Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *simulation) fail(format string, args ...any) {
	s.t.Fatalf("%s\n\n%s\nRun it again with -seed=%d -seeds=1 -steps=%d", strings.Join(s.log, "\n"), fmt.Sprintf(format, args...), s.seed, *simSteps)
}

func (s *simulation) must(err error) {
	if err != nil {
		s.fail("%v", err)
	}
}

func (s *simulation) lagging() bool { return s.faulty && s.rand.IntN(4) == 0 }

// attempt may fail a write before it, or after it, and may crash its author.
func (s *simulation) attempt(do func() error) error {
	fault := kerrors.NewInternalError(errors.New("injected fault"))
	if s.crashed {
		return fault
	}
	if !s.faulty || s.rand.IntN(14) > 0 {
		return do()
	}
	done := s.rand.IntN(2) == 0
	s.crashed = s.rand.IntN(2) == 0
	s.note("  fault (done: %t, crash: %t)", done, s.crashed)
	if done {
		// The answer is lost, whatever it was.
		_ = do()
	}
	return fault
}

func (s *simulation) pass(d time.Duration) {
	s.now = s.now.Add(d)
	s.keepBooks()
}

// controllers returns one pass of each controller over each of its objects.
func (s *simulation) controllers() []action {
	passes := []action{{"Crossplane", s.compose}, {"the config", s.verifyConfig}, {"the garbage collector", s.collectGarbage}}
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		passes = append(passes, action{"the token of " + t.Spec.ForProvider.DeploymentID, func() { s.reconcileToken(t) }})
	}
	return passes
}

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

func pickOne[T any](s *simulation, from []T) T { return from[s.rand.IntN(len(from))] }

func (s *simulation) step() {
	switch n := s.rand.IntN(20); {
	case n < 3:
		s.user(func() { s.run(pickOne(s, s.userActions())) })
	case n < 6:
		s.pass(pickOne(s, []time.Duration{time.Second, 2 * time.Second, 20 * time.Second, simOverlap, simOverlap, 40 * time.Minute}))
	case n < 9:
		s.round()
	default:
		s.run(pickOne(s, s.controllers()))
	}
}

func (s *simulation) round() {
	for _, a := range s.controllers() {
		s.run(a)
	}
}

// comeToRest ends every fault and hold, and lets the controllers work and a few
// minutes pass until they write no more.
func (s *simulation) comeToRest() {
	s.note("coming to rest")
	s.faulty = false
	for _, db := range s.servers {
		db.down = false
	}
	s.user(func() {
		s.releaseHolds()
		s.change(func(access *controlplane.OperatorAccess) { access.Disabled = false })
	})
	for quiet, rounds := 0, 0; quiet < 4; rounds++ {
		before := s.writes
		s.pass(simOverlap / 2)
		if s.round(); s.writes > before {
			quiet = -1
		}
		if quiet++; rounds > 60 {
			s.fail("the controllers do not come to rest")
		}
	}
	s.judgeRest()
}

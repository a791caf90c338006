package e2e

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The crash sweep records the steps of each flow, and then runs the flow twice
// more for every step: once failing before the step, and once with the step done
// and its answer lost. From that step on its author can write nothing more, until
// the provider and the function have been killed and have started again.

// sweepWave is how many runs share one kill.
const sweepWave = 12

// A flow prepares its subject, and returns what is recorded.
type flow func(r *run) (act func())

var flows = map[string]flow{
	"create": func(r *run) func() {
		return func() {
			r.subject = newPlane(r.w, r.a, r.toA.URL, withOverlap(shortOverlap))
			r.settlesOn(r.await(""))
		}
	},
	"rotate": func(r *run) func() {
		old := r.prepare(newPlane)
		release := r.holdAndWatch(old)
		return func() {
			token := r.rotate(old)
			release()
			r.settlesOn(token)
		}
	},
	"rename":      func(r *run) func() { return renameFlow(r, r.prepare(newPlane)) },
	"rename-lone": func(r *run) func() { return renameFlow(r, r.prepare(newLone)) },
	"move": func(r *run) func() {
		release := r.holdAndWatch(r.prepare(newPlane))
		return func() {
			r.db = r.b
			r.PointAt(r.toB.URL)
			token := r.await("")
			release()
			r.settlesOn(token)
			r.Eventually("the old database is cleaned up", func() error {
				return errors.Join(r.a.HasOnly(), harness.Equal("databases", len(r.databases()), 1), harness.Equal("records", len(r.Records()), 1))
			})
		}
	},
	"delete": func(r *run) func() {
		r.prepare(newPlane)
		return func() {
			r.deleting.Store(true)
			r.Delete(r.plane)
			r.Eventually("nothing is left", r.NothingLeft)
		}
	},
}

func renameFlow(r *run, token string) func() {
	return func() {
		old := &corev1.Secret{ObjectMeta: r.Meta(r.secretName())}
		r.rename("renamed")
		r.Eventually("only the new name is left", func() error {
			return errors.Join(r.Gone(old), harness.Expect(r.Published("renamed") == token, "it lacks the token"))
		})
		r.settlesOn(r.await(""))
		r.Must(r.a.HasOnly(token))
	}
}

type faultPoint struct {
	flow  string
	step  step
	fault harness.Fault
}

func (p faultPoint) String() string {
	return fmt.Sprintf("%s %s %s", p.flow, map[harness.Fault]string{harness.Pass: "recording", harness.Refuse: "before", harness.LoseAnswer: "after"}[p.fault], p.step)
}

func TestCrashSweep(t *testing.T) {
	var mu sync.Mutex
	var recordings, points, missed []faultPoint
	for _, name := range slices.Sorted(maps.Keys(flows)) {
		recordings = append(recordings, faultPoint{flow: name})
	}
	sweep(t, recordings, func(r *run) {
		mu.Lock()
		defer mu.Unlock()
		for _, s := range r.steps {
			points = append(points, faultPoint{r.point.flow, s, harness.Refuse}, faultPoint{r.point.flow, s, harness.LoseAnswer})
		}
	})
	if t.Failed() {
		return
	}
	// Neighbours in a wave should not all wait for the same thing.
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
	sweep(t, points, func(r *run) {
		mu.Lock()
		defer mu.Unlock()
		if !r.struck {
			missed = append(missed, r.point)
		}
	})

	// How often a status is written depends on how passes interleave, so a later
	// write of one may not come again. Every other step must.
	for _, p := range missed {
		if !p.step.mayNotRecur() {
			t.Errorf("never reached %s", p)
		}
	}
	fmt.Printf("the crash sweep struck %d of %d recorded fault points\n", len(points)-len(missed), len(points))
}

// sweep runs the points in waves. A wave's runs come to rest while the next goes on.
func sweep(t *testing.T, points []faultPoint, done func(*run)) {
	var all sync.WaitGroup
	defer all.Wait()
	for wave := range slices.Chunk(points, sweepWave) {
		var struck sync.WaitGroup
		var restarted atomic.Bool
		for _, point := range wave {
			struck.Add(1)
			reached := sync.OnceFunc(struck.Done)
			all.Go(func() {
				defer reached()
				t.Run(point.String(), func(t *testing.T) {
					r := newRun(t, point, reached, &restarted)
					act := flows[point.flow](r)
					r.record(act)
					done(r)
				})
			})
		}
		struck.Wait()
		if wave[0].fault != harness.Pass {
			if err := errors.Join(harness.Kill(t.Context(), "PROVIDER"), harness.Kill(t.Context(), "FUNCTION")); err != nil {
				t.Error(err)
			}
		}
		restarted.Store(true)
	}
}

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// The crash sweep records the steps of each flow, and then runs the flow twice
// more for every step: once failing before the step, and once with the step done
// and its answer lost. From that step on its author can write nothing more, until
// the provider, or for Crossplane the function, has been killed and has started again.

const (
	// sweepWidth is how many runs are on their way to a fault at once.
	sweepWidth = 12
	// sweepGathering is how long a run that has met its fault waits for others to share its kill.
	sweepGathering = 5 * time.Second
	// leastStruck keeps the sweep from passing when it has stopped seeing the steps.
	leastStruck = 180
)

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
			return errors.Join(r.Gone(old), harness.SameToken(r.Published("renamed"), token))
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

// mayNotRecur reports whether a step depends on how passes interleave. Every other
// recorded step must come again.
func (p faultPoint) mayNotRecur() bool {
	s := p.step
	if p.flow == "delete" && s.author == "provider" && strings.Contains(s.write, "status") {
		// A resource may go before it has anything to report. The garbage collector
		// deletes in any order, and the kill for another run can fall between a
		// revocation and its report.
		return true
	}
	if strings.Contains(s.write, "DELETE api_keys") {
		// The runs share their databases. Another run's config may be the first to revoke what a record owes.
		return true
	}
	if strings.Contains(s.write, "providerconfigs status") && s.author == "provider" {
		// A config reports its count of keys whenever some run has changed it.
		return true
	}
	// A status or a record may be written in one go, or in several.
	return s.nth > 1 && (s.author == "crossplane" || strings.Contains(s.write, "status") || strings.Contains(s.write, "record"))
}

// TestCrashSweep is run by `make sweep`, and left out of `make test`.
func TestCrashSweep(t *testing.T) {
	leaks.least = wholeSweep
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
	for _, author := range []string{"provider", "crossplane"} {
		sweep(t, slices.DeleteFunc(slices.Clone(points), func(p faultPoint) bool { return p.step.author != author }), func(r *run) {
			mu.Lock()
			defer mu.Unlock()
			if !r.struck {
				missed = append(missed, r.point)
			}
		})
	}

	for _, p := range missed {
		if !p.mayNotRecur() {
			t.Errorf("never reached %s", p)
		}
	}
	struck := len(points) - len(missed)
	fmt.Printf("the crash sweep struck %d of %d recorded fault points\n", struck, len(points))
	if struck < leastStruck {
		t.Errorf("struck %d fault points, want at least %d", struck, leastStruck)
	}
}

// sweep runs the points, a few at a time up to their faults. Runs that have met
// theirs share one kill, and then come to rest while the next ones go on.
func sweep(t *testing.T, points []faultPoint, done func(*run)) {
	slots, struck := make(chan struct{}, sweepWidth), make(chan func(), len(points))
	var runs, killer sync.WaitGroup
	killer.Go(func() {
		for first := range struck {
			resumes, gathering := []func(){first}, time.After(sweepGathering)
			for gathering != nil && len(resumes) < sweepWidth {
				select {
				case resume := <-struck:
					resumes = append(resumes, resume)
				case <-gathering:
					gathering = nil
				}
			}
			process := map[string]string{"provider": "PROVIDER", "crossplane": "FUNCTION"}[points[0].step.author]
			if err := harness.Kill(t.Context(), process); err != nil {
				t.Error(err)
			}
			for _, resume := range resumes {
				resume()
			}
		}
	})
	for _, point := range points {
		slots <- struct{}{}
		leave := sync.OnceFunc(func() { <-slots })
		runs.Go(func() {
			defer leave()
			t.Run(point.String(), func(t *testing.T) {
				r := newRun(t, point)
				r.reached = func() {
					struck <- func() {
						r.restarted.Store(true)
						leave()
					}
				}
				r.record(flows[point.flow](r))
				done(r)
				r.Eventually("the process is back", func() error {
					return harness.Expect(!r.struck || r.restarted.Load(), "the fault struck at %s and no restart has ended, want one", point)
				})
			})
		})
	}
	runs.Wait()
	close(struck)
	killer.Wait()
}

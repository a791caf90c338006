// Command bench measures the provider in the sandbox: `make bench`. Beside each
// time it measures a floor in the same run. It reports, and fails only if
// something does not work.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

var (
	small    = flag.Int("small", 200, "the smaller number of tokens")
	large    = flag.Int("large", 2000, "the larger number of tokens")
	workers  = flag.Int("workers", 16, "how many objects are applied at a time, by the floor too")
	idle     = flag.Duration("idle", 30*time.Second, "how long idling is watched")
	huge     = flag.Bool("huge", false, "run only 10,000 tokens over 10 databases")
	release  = flag.Bool("beside-release", false, "run only a comparison with the last release")
	rounds   = flag.Int("rounds", 3, "how often that comparison is repeated")
	sections = flag.String("only", "", "run only the sections whose names match this pattern")
)

// A section measures some rows of the table. Later ones use the tokens of "large".
type section struct {
	name string
	run  func(*bench)
}

func main() {
	flag.Parse()
	b := newBench()
	all := []section{
		{"idle-memory", (*bench).idleMemory},
		{"single", (*bench).single},
		{"plane-memory", (*bench).crossplaneMemory},
		{"plane", (*bench).planes},
		{"plane-idle", (*bench).idlePlane},
		{"plane-burst", (*bench).manyPlanes},
		{"beside-lock", (*bench).lockedTable},
		{"beside-urls", (*bench).hangingURLs},
		{"beside-admission", (*bench).slowAdmission},
		{"slow-link", (*bench).slowLink},
		{"limited", (*bench).limitedRole},
		{"exchange", (*bench).exchanges},
		{"churn", (*bench).churn},
		{"small", (*bench).smallBurst},
		{"large", (*bench).largeBurst},
		{"large-idle", (*bench).idling},
		{"large-replace", (*bench).replacement},
		{"large-plans", (*bench).queryPlans},
		{"large-unrelated", (*bench).unrelatedObjects},
		{"large-restart", (*bench).restart},
	}
	if *huge {
		all = []section{{"idle-memory", (*bench).idleMemory}, {"huge", (*bench).hugeBurst}}
	}
	if *release {
		all = []section{{"release", (*bench).besideRelease}}
	}
	for _, s := range all {
		if regexp.MustCompile(*sections).MatchString(s.name) {
			fmt.Fprintln(os.Stderr, "==>", s.name)
			s.run(b)
		}
	}
	fmt.Printf("\n%d cores, %s/%s\n\n| What | Measured | Target | Met |\n|---|---|---|---|\n%s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, b.table.String())
}

// A bench stands in for a test, so that it can use the harness. It cleans nothing
// up, since the sandbox ends with it.
type bench struct {
	testing.TB

	table strings.Builder
	ready *readiness
	// stopFollowing ends the watch that feeds ready.
	stopFollowing context.CancelFunc

	// installed is the version that runs during a comparison.
	installed string
	// smallEach is the time for each token of the small burst.
	smallEach time.Duration
	// large has the large burst, which stays for the later sections.
	large *fleet
	// idleMB is the provider's memory before it had any token.
	idleMB float64
}

func (b *bench) Helper()                  {}
func (b *bench) Cleanup(func())           {}
func (b *bench) Name() string             { return "bench" }
func (b *bench) Context() context.Context { return context.Background() }
func (b *bench) Fatal(args ...any)        { b.Fatalf("%s", fmt.Sprint(args...)) }

func (b *bench) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	os.Exit(1)
}

func (b *bench) must(err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func newBench() *bench {
	b := &bench{ready: &readiness{reached: map[types.NamespacedName]chan struct{}{}}}
	b.followTokens()
	b.installFloor()
	return b
}

// followTokens starts the watch of OperatorTokens, in place of any earlier one.
// The API server ends a watch for good when the CRD changes.
func (b *bench) followTokens() {
	if b.stopFollowing != nil {
		b.stopFollowing()
	}
	var ctx context.Context
	ctx, b.stopFollowing = context.WithCancel(b.Context())
	b.must(harness.Follow(ctx, &v1alpha1.OperatorTokenList{}, b.ready.see))
}

// report adds a row that has a target.
func (b *bench) report(what string, met bool, target, format string, args ...any) {
	b.row(what, fmt.Sprintf(format, args...), target, map[bool]string{true: "yes", false: "**no**"}[met])
}

// mention adds a row that has none.
func (b *bench) mention(what, format string, args ...any) {
	b.row(what, fmt.Sprintf(format, args...), "reported", "")
}

func (b *bench) row(cells ...string) {
	line := "| " + strings.Join(cells, " | ") + " |\n"
	fmt.Fprint(os.Stderr, line)
	b.table.WriteString(line)
}

// each runs do for 0 to n-1, with the configured number of workers, and times it.
func (b *bench) each(n int, do func(i int) error) time.Duration {
	var group errgroup.Group
	group.SetLimit(*workers)
	began := time.Now()
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	b.must(group.Wait())
	return time.Since(began)
}

func (b *bench) scrape(which string) harness.Metrics {
	m, err := harness.Scrape(which)
	b.must(err)
	return m
}

func (b *bench) sum(which string, parts ...string) float64 {
	sum, _ := b.scrape(which).Sum(parts...)
	return sum
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

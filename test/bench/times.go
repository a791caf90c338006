package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func (b *bench) timed(do func() error) time.Duration {
	began := time.Now()
	b.must(do())
	return time.Since(began)
}

// single takes turns with the floor, so that both see the same machine.
func (b *bench) single() {
	f, floor := b.newFleet(asSuperuser), b.floor()
	var ours, floors []time.Duration
	for i := range 51 {
		floors = append(floors, b.timed(func() error { return floor(i) }))
		ours = append(ours, f.timeOne(i))
	}
	times := ratio(median(ours), median(floors))
	b.report("Apply to Ready, one OperatorToken, median of 51", times <= 4, "4 × floor", "%s; floor %s; %.1f ×", ms(median(ours)), ms(median(floors)), times)

	var slowest time.Duration
	for i := range 9 {
		slowest = max(slowest, f.timeRepair(i))
	}
	b.report("A deleted published Secret is back, slowest of 9", slowest <= 2*time.Second, "2 s", "%s", ms(slowest))
	f.dissolve()
}

// timeOne returns the time from applying the fleet's next token to its being ready.
func (f *fleet) timeOne(i int) time.Duration {
	took := f.b.timed(func() error { return errors.Join(f.apply(i), f.await(i)) })
	// The work that follows Ready would be counted against whatever is timed next.
	f.Eventually("the event is written", func() error { return harness.Equal("events", len(f.Events("Minted")), i+1) })
	return took
}

// timeRepair deletes one of the fleet's published Secrets, and returns how long it is gone.
func (f *fleet) timeRepair(i int) time.Duration {
	secret := harness.Get[corev1.Secret](f.World, tokenName(i))
	ctx, stop := context.WithCancel(f.Context())
	defer stop()
	back := make(chan struct{})
	signal := sync.OnceFunc(func() { close(back) })
	f.Must(harness.Follow(ctx, &corev1.SecretList{}, func(_ watch.EventType, o client.Object) {
		if o.GetUID() != secret.UID {
			signal()
		}
	}, client.InNamespace(f.Namespace), client.MatchingFields{"metadata.name": secret.Name}))

	return f.b.timed(func() error {
		f.Delete(secret)
		select {
		case <-back:
			return nil
		case <-time.After(harness.Patience):
			return fmt.Errorf("the Secret %s is not back", secret.Name)
		}
	})
}

// dissolve deletes a fleet's tokens, so that they do not count in later sections.
func (f *fleet) dissolve() {
	f.Must(harness.Kube().DeleteAllOf(f.Context(), &v1alpha1.OperatorToken{}, client.InNamespace(f.Namespace)))
	f.Within(10*time.Minute, "the tokens are gone", f.NoTokenLeft)
}

func (b *bench) limitedRole() {
	f := b.newFleet(func(db *harness.Database) string {
		role, password := "limited_"+db.Name, uuid.NewString()
		db.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' CONNECTION LIMIT 5", role, password))
		grants, err := os.ReadFile(harness.Path("cluster/sql/grants.sql"))
		b.must(err)
		db.Load(string(grants), "--set=role="+role)
		return fmt.Sprintf("postgres://%s:%s@127.0.0.1/%s?sslmode=disable", role, password, db.Name)
	})
	most := f.sessions()
	took := f.burst(*small)
	sessions := most()
	b.report(fmt.Sprintf("%d tokens under a role limited to 5 connections", *small), sessions <= 4, "converges; 4 connections", "%.1f s; at most %d connections", took.Seconds(), sessions)

	f.dissolve()
	began := time.Now()
	stillOpen := harness.Poll(b.Context(), harness.Patience, func() error { return harness.Equal("sessions", f.openSessions(), 0) })
	b.report("The pool, once only a config is left", stillOpen == nil, "closes", "%d sessions after %.0f s", f.openSessions(), time.Since(began).Seconds())
}

// compareBurst returns the fleet, and the time for each token.
func (b *bench) compareBurst(n int) (*fleet, time.Duration) {
	plain := b.floor()
	floor, floorShares := b.profiled(n, func() time.Duration { return b.each(n, plain) })
	f := b.newFleet(asSuperuser)
	took, shares := b.profiled(n, func() time.Duration { return f.burst(n) })
	b.report(fmt.Sprintf("%d OperatorTokens, all Ready", n), ratio(took, floor) <= 3, "3 × floor", "%.1f s; floor %.1f s; %.1f ×", took.Seconds(), floor.Seconds(), ratio(took, floor))
	b.mention("Processor time for each of those", "%s. Floor: %s", shares, floorShares)
	return f, took / time.Duration(n)
}

func (b *bench) smallBurst() {
	f, each := b.compareBurst(*small)
	b.smallEach = each
	b.idleStatements(f, *small)
	f.dissolve()
}

func (b *bench) largeBurst() {
	f, each := b.compareBurst(*large)
	b.large = f
	if b.smallEach > 0 {
		growth := 100 * (ratio(each, b.smallEach) - 1)
		b.report("Time per token between the two", growth <= 20, "+20%", "%s, then %s; %+.0f%%", ms(b.smallEach), ms(each), growth)
	}
}

func (b *bench) hugeBurst() {
	const databases, each = 10, 1000
	var fleets []*fleet
	for range databases {
		fleets = append(fleets, b.newFleet(asSuperuser))
	}
	took := b.each(databases*each, func(i int) error { return fleets[i%databases].apply(i) }) +
		b.each(databases*each, func(i int) error { return fleets[i%databases].await(i) })
	memory := b.memory(*idle)
	b.mention("10,000 tokens over 10 databases", "%.0f s, or %s a token; %.0f MB, or %.0f kB a token", took.Seconds(), ms(took/(databases*each)), memory, (memory-b.idleMB)*1000/(databases*each))
}

func (b *bench) replacement() {
	f := b.large
	var slowest time.Duration
	for i := range 5 {
		name := tokenName(i * *large / 5)
		old := f.Published(name)
		f.db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(old))
		slowest = max(slowest, b.timed(func() error {
			return harness.Poll(b.Context(), harness.Patience, func() error { return harness.OtherToken(f.Published(name), old) })
		}))
	}
	b.report(fmt.Sprintf("A token deleted in Coder, among %d, slowest of 5", *large), slowest <= 10*time.Second, "10 s", "replaced in %.1f s", slowest.Seconds())
}

// restart takes the provider to have observed every token when it reports on each.
func (b *bench) restart() {
	f := b.large
	rows, changes := f.db.Rows(), b.ready.changes.Load()
	took := b.timed(func() error {
		return errors.Join(harness.Kill(b.Context(), "PROVIDER"), harness.Poll(b.Context(), 5*time.Minute, func() error {
			m, err := harness.Scrape("PROVIDER")
			_, observed := m.Sum("provider_coder_token_expiry_timestamp_seconds", f.Namespace)
			return errors.Join(err, harness.Equal("observed", observed, *large))
		}))
	})
	same, changed := slices.Equal(rows, f.db.Rows()), b.ready.changes.Load()-changes
	b.report(fmt.Sprintf("Restart after SIGKILL with %d tokens", *large), same && took <= time.Minute, "nothing minted; 60 s",
		"all observed in %.0f s; same rows: %t; %d resources changed", took.Seconds(), same, changed)
}

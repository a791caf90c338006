package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// memory returns the provider's greatest resident memory over a span, in MB.
func (b *bench) memory(span time.Duration) float64 {
	var most float64
	for end, tick := time.Now().Add(span), time.Tick(250*time.Millisecond); time.Now().Before(end); <-tick {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", harness.PID("PROVIDER")))
		b.must(err)
		var kB float64
		_, rest, _ := strings.Cut(string(status), "VmRSS:")
		_, err = fmt.Sscan(rest, &kB)
		b.must(err)
		most = max(most, kB*1024/1e6)
	}
	return most
}

func (b *bench) idleMemory() {
	b.idleMB = b.memory(3 * time.Second)
	b.report("Provider memory, no tokens", b.idleMB <= 60, "60 MB", "%.0f MB", b.idleMB)
}

// statements are those of a database, by pg_stat_statements.
type statements struct {
	calls, writes int
	// rowsMillis is the mean time of the statement that lists tokens.
	rowsMillis float64
}

func (b *bench) statementsDuring(db *harness.Database, wait func()) (s statements) {
	_, err := harness.Admin().Exec(b.Context(), `SELECT pg_stat_statements_reset()`)
	b.must(err)
	wait()
	b.must(harness.Admin().QueryRow(b.Context(), `
		SELECT coalesce(sum(calls), 0), coalesce(sum(calls) FILTER (WHERE wal_records > 0 AND query !~* '^\s*select' OR query ~* '^\s*(insert|update|delete)'), 0),
		       coalesce(max(mean_exec_time) FILTER (WHERE query LIKE '%hashed_secret%'), 0)
		FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid WHERE d.datname = $1`, db.Name).Scan(&s.calls, &s.writes, &s.rowsMillis))
	return s
}

func perMinute(n int) float64 { return float64(n) / idle.Minutes() }

// settle waits until the provider has nothing queued and has written its events.
func (f *fleet) settle() {
	last := -1.0
	f.Eventually("the provider is at rest", func() error {
		<-time.After(time.Second)
		requests := f.b.sum("PROVIDER", "rest_client_requests_total")
		defer func() { last = requests }()
		// The leader renews its lease once a second.
		return harness.Expect(requests-last <= 2, "%.0f requests in a second, want at most 2", requests-last)
	})
}

func (b *bench) idleStatements(f *fleet, tokens int) (memory float64) {
	f.settle()
	s := b.statementsDuring(f.db, func() { memory = b.memory(*idle) })
	b.report(fmt.Sprintf("Idle SQL, %d tokens in one database", tokens), s.writes == 0, "no writes; independent of tokens", "%.0f statements a minute; %d writes", perMinute(s.calls), s.writes)
	return memory
}

func (b *bench) idling() {
	f := b.large
	f.settle()
	versions := func() map[types.UID]string {
		found := map[types.UID]string{}
		for _, namespace := range []string{f.Namespace, harness.ProviderNamespace} {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
			b.must(harness.Kube().List(b.Context(), list, client.InNamespace(namespace)))
			for _, s := range list.Items {
				found[s.UID] = s.ResourceVersion
			}
		}
		return found
	}
	secretsBefore, changes := versions(), b.ready.changes.Load()
	began, before := time.Now(), b.scrape("PROVIDER")
	memory := b.idleStatements(f, *large)
	span, after := time.Since(began), b.scrape("PROVIDER")
	spent := func(name string) float64 {
		now, _ := after.Sum(name)
		then, _ := before.Sum(name)
		return now - then
	}

	quiet := b.ready.changes.Load() == changes && maps.Equal(secretsBefore, versions())
	hourly := spent("rest_client_requests_total") / span.Hours()
	b.report(fmt.Sprintf("Idle Kubernetes traffic, %d tokens", *large), quiet, "no stored object changes",
		"resources, Secrets and records unchanged: %t; %.0f requests an hour with the leader's lease, or %.1f a token", quiet, hourly, hourly/float64(*large))
	b.mention(fmt.Sprintf("Idle processor time, %d tokens", *large), "%.1f%% of a core", 100*spent("process_cpu_seconds_total")/span.Seconds())
	b.report(fmt.Sprintf("Provider memory, %d tokens", *large), memory <= 200, "200 MB", "%.0f MB", memory)
}

// queryPlans gives the foreign rows to one user, which is what most tempts the
// planner to scan the table.
func (b *bench) queryPlans() {
	db := b.large.db
	polls := func() { <-time.After(3*poller.Interval + time.Second) }
	before := b.statementsDuring(db, polls)
	db.Exec(`
		WITH person AS (
			INSERT INTO users (id, username, email, hashed_password, created_at, updated_at) VALUES (gen_random_uuid(), 'person', 'person@example.org', '', now(), now()) RETURNING id)
		INSERT INTO api_keys (id, hashed_secret, user_id, login_type, last_used, created_at, updated_at, expires_at, scopes, allow_list)
		SELECT lpad(n::text, 10, '0'), sha256(n::text::bytea), person.id, 'password', now(), now(), now(), now() + interval '1 day', '{coder:all}', '{*:*}'
		FROM person, generate_series(1, 100000) n`)
	db.Exec(`ANALYZE api_keys, users`)
	scanned := func() int {
		// A session reports its counts within a second of a transaction's end.
		polls()
		return harness.Value[int](db, `SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'api_keys'`)
	}
	scans := -scanned()
	after := b.statementsDuring(db, func() {
		token := harness.Get[v1alpha1.OperatorToken](b.large.World, tokenName(1))
		b.large.Delete(token)
		b.large.Eventually("it is gone", func() error { return b.large.Gone(token) })
		b.large.AwaitToken(b.large.Token(token.Name), "")
		scans += scanned()
	})
	b.report("Poll, mint and revocation among 100,000 foreign rows", scans == 0, "no scan of `api_keys`", "%d scans; listing takes %.1f ms, and took %.1f ms without them", scans, after.rowsMillis, before.rowsMillis)
}

// createUnrelatedSecrets creates n Secrets of 50 kB.
func (b *bench) createUnrelatedSecrets(w *harness.World, n int) {
	payload := bytes.Repeat([]byte("x"), 50_000)
	b.each(n, func(i int) error {
		return harness.Kube().Create(b.Context(), &corev1.Secret{ObjectMeta: w.Meta(fmt.Sprint("unrelated-", i)), Data: map[string][]byte{"data": payload}})
	})
}

func (b *bench) unrelatedObjects() {
	// The consumer selects every pod, and looks at them for as long as they hold the replaced token.
	f := b.newFleet(asSuperuser)
	w, resource := f.World, f.Token(tokenName(0))
	token := w.AwaitToken(resource, "")
	selector, template := harness.PodTemplate("job")
	consumer := &v1alpha1.TokenConsumer{ObjectMeta: w.Meta("jobs")}
	consumer.Spec.SecretRef.Name, consumer.Spec.PodSelector = v1alpha1.ObjectName(resource.Name), selector
	w.Create(consumer)
	w.AwaitApplied(consumer, token)
	before := b.memory(*idle / 2)
	b.createUnrelatedSecrets(w, 4000)
	b.each(2000, func(i int) error {
		// The gate only spares the sandbox's scheduler.
		spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}, SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.org/never"}}}
		pod := &corev1.Pod{ObjectMeta: w.Meta(fmt.Sprint("job-", i)), Spec: spec}
		pod.Labels = template.Labels
		return harness.Kube().Create(b.Context(), pod)
	})
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RotateAt = harness.Now() })
	w.AwaitToken(resource, token)
	after := b.memory(*idle / 2)
	b.report("Provider memory after 4,000 unrelated Secrets of 50 kB, and 2,000 pods that a `podSelector` holds a token for", after <= 1.1*before, "+10%", "%.0f MB, from %.0f MB; %+.0f%%", after, before, 100*(after/before-1))
}

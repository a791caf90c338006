package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/poller"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// Counts do not depend on the machine, so they are tests. Times are in `make bench`.

// providerRequests counts the provider's requests about a World, until end is called.
func providerRequests(w *harness.World) (end func() map[string]int) {
	var mu sync.Mutex
	counts := map[string]int{}
	stop := harness.Tap(w, func(r harness.Request, _ func() int) *kerrors.StatusError {
		mu.Lock()
		defer mu.Unlock()
		if r.FromProvider && (r.Namespace == w.Namespace || isRecordOf(w, r)) {
			counts[r.Method+" "+r.Resource]++
		}
		return nil
	})
	return func() map[string]int {
		stop()
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(counts)
	}
}

// isRecordOf reports whether a request writes a revocation record of a World.
func isRecordOf(w *harness.World, r harness.Request) bool {
	return r.Namespace == harness.ProviderNamespace && bytes.Contains(r.Body, []byte("/"+w.Namespace+"/"))
}

func withoutReads(requests map[string]int) map[string]int {
	maps.DeleteFunc(requests, func(request string, _ int) bool { return strings.HasPrefix(request, http.MethodGet) })
	return requests
}

func awaitMintEvents(w *harness.World, want int) {
	w.Helper()
	w.Eventually("each mint has its event", func() error { return harness.Equal("events", len(w.Events("Minted")), want) })
}

func TestTheWritesOfAMintAreCounted(t *testing.T) {
	w := harness.New(t)
	w.PointAt(w.Database().URL)
	connectionAwaitConfig(w, w.Config(), xpv2.ReasonAvailable, "")

	end := providerRequests(w)
	token := w.Token("token")
	w.AwaitToken(token, "")
	awaitMintEvents(w, 1)
	w.AwaitReconcile(token)
	writes := withoutReads(end())
	// The config counts the token a few seconds later, together with any others.
	delete(writes, "PUT providerconfigs/status")
	w.Must(harness.Equal("writes", writes, map[string]int{
		"PUT operatortokens":        1, // The finalizer, and that Create is pending.
		"POST secrets":              3, // The record, the token's Secret and the published one.
		"PUT secrets":               1, // The record again: that the token was delivered, and that the record was written here.
		"PATCH operatortokens":      1, // The external name.
		"PUT operatortokens/status": 1,
		"POST events":               1,
	}))
}

func TestIdleCostDoesNotGrowWithTokensOrConfigs(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	w.PointAt(proxy.URL)
	var most atomic.Int32
	stop := w.KeepCalling(func() error {
		open, _ := proxy.Connections()
		most.Store(max(most.Load(), int32(open)))
		return nil
	})
	var tokens []*v1alpha1.OperatorToken
	for i := range 30 {
		name := fmt.Sprintf("config-%d", i%10)
		if i < 10 {
			w.Config(func(pc *v1alpha1.ProviderConfig) { pc.Name = name })
		}
		tokens = append(tokens, w.Token(fmt.Sprintf("token-%d", i), func(t *v1alpha1.OperatorToken) { t.Spec.ProviderConfigRef.Name = v1alpha1.ObjectName(name) }))
	}
	renewals := map[int64]bool{}
	for _, token := range tokens {
		w.AwaitToken(token, "")
		renewals[token.Status.AtProvider.RenewalTime.Unix()] = true
	}
	awaitMintEvents(w, len(tokens))
	for i, token := range tokens {
		config := harness.Get[v1alpha1.ProviderConfig](w, fmt.Sprintf("config-%d", i%10))
		w.Eventually("the config has counted every token", func() error {
			return harness.Equal("counts", statusOf(w, config).KeyCounts, &v1alpha1.KeyCounts{Wanted: int64(len(tokens))})
		})
		w.AwaitReconcile(token)
	}
	stop()
	w.Must(harness.Expect(most.Load() <= 4, "%d connections, want at most 4", most.Load()))
	w.Must(harness.Expect(len(renewals) > len(tokens)/2, "%d tokens renew in only %d different seconds", len(tokens), len(renewals)))

	var mu sync.Mutex
	var statements []string
	var polls atomic.Int32
	began, end := time.Now(), providerRequests(w)
	proxy.Intercept(func(sql string) harness.Fault {
		mu.Lock()
		defer mu.Unlock()
		statements = append(statements, sql)
		if sql == "COMMIT" {
			polls.Add(1)
		}
		return harness.Pass
	})
	// A reconcile with nothing to do is free too.
	w.AwaitReconcile(tokens[0])
	w.Eventually("the database has been polled three times", func() error { return harness.AtLeast("polls", polls.Load(), 3) })
	proxy.Intercept(nil)

	const statementsPerPoll = 7
	mu.Lock()
	defer mu.Unlock()
	mostPolls := int(time.Since(began)/poller.Interval) + 1
	w.Must(errors.Join(
		harness.Equal("requests to the API server", end(), nil),
		harness.Expect(len(statements) > 0 && len(statements) <= mostPolls*statementsPerPoll, "%d statements in at most %d polls, want 1 to %d", len(statements), mostPolls, mostPolls*statementsPerPoll),
		harness.Expect(!strings.Contains(strings.Join(statements, "\n"), "READ WRITE"), "the statements are %q, want none with READ WRITE", statements)))

	w.Must(harness.Kube().DeleteAllOf(w.Context(), &v1alpha1.OperatorToken{}, client.InNamespace(w.Namespace)))
	w.Eventually("the idle pool closes, although the configs stay", func() error {
		open, _ := proxy.Connections()
		return errors.Join(w.NoTokenLeft(), harness.Equal("connections", open, 0))
	})
}

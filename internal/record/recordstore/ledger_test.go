package recordstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/crossplane-contrib/provider-coder/internal/record"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A ledger is a Store whose errors fail the test.
type ledger struct {
	Store

	t *testing.T
}

func newLedger(t *testing.T, intercept interceptor.Funcs) ledger {
	t.Helper()
	api := fake.NewClientBuilder().WithIndex(&corev1.ConfigMap{}, LedgerIndex, LedgerIndexValues).WithInterceptorFuncs(intercept).Build()
	return ledger{Store: Store{Namespace: "provider", Cache: api, API: api}, t: t}
}

func (l ledger) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("got the error %v, want none", err)
	}
}

func (l ledger) remember(namespace string, memories ...record.Memory) {
	l.t.Helper()
	l.must(l.Remember(l.t.Context(), namespace, memories...))
}

func (l ledger) recall(names ...string) []record.Memory {
	l.t.Helper()
	memories, err := l.Recall(l.t.Context(), names...)
	l.must(err)
	return memories
}

func (l ledger) pages() []corev1.ConfigMap {
	l.t.Helper()
	var pages corev1.ConfigMapList
	l.must(l.API.List(l.t.Context(), &pages))
	return pages.Items
}

// names returns those of all the entries in a namespace's ledger.
func (l ledger) names(namespace string) []string {
	l.t.Helper()
	var names []string
	for _, page := range l.pages() {
		if NamespaceOfPage(&page) == namespace {
			names = slices.AppendSeq(names, maps.Keys(page.Data))
		}
	}
	slices.Sort(names)
	return names
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

func revokedKey(id string, until time.Time) record.Memory {
	return record.MemoryOfKey(id, strings.Repeat("0", 64), until, false)
}

// keysOnOnePage returns entries that expire a minute apart, the first a minute after from.
func keysOnOnePage(count int, from time.Time) []record.Memory {
	var memories []record.Memory
	for i := 0; len(memories) < count; i++ {
		m := revokedKey(fmt.Sprint(i), from.Add(time.Duration(len(memories)+1)*time.Minute))
		if pageName("team", m.Name) == pageName("team", "key.0") {
			memories = append(memories, m)
		}
	}
	return memories
}

func namesOf(memories []record.Memory) []string {
	var names []string
	for _, m := range memories {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

func TestAnEntryIsRecalledFromItsNamespaceUntilItIsForgotten(t *testing.T) {
	for _, namespace := range []string{"team", "1-team-a", ""} {
		l := newLedger(t, interceptor.Funcs{})
		m := revokedKey("id", now.Add(time.Millisecond)).Of(record.Resource{Namespace: namespace, Name: "token"})
		l.remember(namespace, m)
		remembers := func(namespace string) bool {
			found, err := l.Remembers(t.Context(), namespace, m.Name)
			l.must(err)
			return found
		}

		// An entry is never dropped before its time.
		m.Until = now.Add(time.Second)
		in := fmt.Sprintf("in %q, ", namespace)
		expect(t, in+"recalled", l.recall(m.Name, "key.absent"), []record.Memory{m})
		expect(t, in+"remembered there and elsewhere", []bool{remembers(namespace), remembers("other")}, []bool{true, false})

		l.must(l.Forget(t.Context(), m))
		expect(t, in+"recalled once it is forgotten", l.recall(m.Name), nil)
		expect(t, in+"remembered once it is forgotten", remembers(namespace), false)
	}
}

func TestAPageIsStoredUnderItsReleasedNames(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	l.remember("team", revokedKey("id", now))
	page := l.pages()[0]
	expect(t, "the page", page.Namespace+"/"+page.Name, "provider/coder-ledger-4-team")
	expect(t, "its labels", page.Labels, map[string]string{"coder.crossplane.io/role": "ledger"})
}

func TestNoTenantOverwritesAnothersEntry(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	l.remember("team", revokedKey("id", now))
	l.remember("other", record.MemoryOfKey("id", "another hash", now, true))
	kept := map[string]bool{}
	for _, m := range l.recall("key.id") {
		kept[m.Resource.Namespace] = m.Kept
	}
	expect(t, "kept, by namespace", kept, map[string]bool{"team": false, "other": true})
}

func TestTheEntriesOfAConfigAreFound(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	user := record.MemoryOfGrantedUser(record.GrantedUser{Grantor: "shared", Name: "operator"}, "deployment", now)
	request := record.MemoryOfRequest("shared", "id", false, now)
	l.remember("team", append(keysOnOnePage(1, now), user, record.MemoryOfRequest("other", "id", false, now))...)
	l.remember("", request)
	got, err := l.RecallOfConfig(t.Context(), "shared")
	l.must(err)
	expect(t, "recalled", namesOf(got), namesOf([]record.Memory{user, request}))
}

func TestAnIDThatCannotBeStoredCostsNoOtherEntry(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	l.remember("team", revokedKey("a b/c", now), revokedKey(strings.Repeat("a", 300), now), revokedKey("id", now))
	expect(t, "the entries", l.names("team"), []string{"key.id"})
}

func TestTwoWritersOfANewPageLoseNothing(t *testing.T) {
	both := keysOnOnePage(2, now)
	l := newLedger(t, interceptor.Funcs{Create: func(ctx context.Context, api client.WithWatch, page client.Object, _ ...client.CreateOption) error {
		return errors.Join(Store{Namespace: "provider", API: api}.Remember(ctx, "team", both[0]), api.Create(ctx, page))
	}})
	l.remember("team", both[1])
	expect(t, "the entries", l.names("team"), namesOf(both))
}

func TestWhatTidyLeavesOfAPage(t *testing.T) {
	const left = entriesPerPage * 3 / 4
	for name, tc := range map[string]struct {
		entries, expired int
		// The entries that expire last are the ones that stay.
		wantLeft, wantEvicted int
	}{
		"AllExpired":          {entries: 3, expired: 3},
		"OneIsNeeded":         {entries: 3, expired: 2, wantLeft: 3},
		"Full":                {entries: entriesPerPage, wantLeft: entriesPerPage},
		"TooFull":             {entries: entriesPerPage + 1, wantLeft: left, wantEvicted: entriesPerPage + 1 - left},
		"TooFullOfExpired":    {entries: entriesPerPage + 1, expired: entriesPerPage, wantLeft: left},
		"TooFullWithAFewOver": {entries: entriesPerPage + 1, expired: 5, wantLeft: left, wantEvicted: entriesPerPage + 1 - left - 5},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t, interceptor.Funcs{})
			memories := keysOnOnePage(tc.entries, now.Add(-time.Duration(tc.expired)*time.Minute-time.Second))
			for some := range slices.Chunk(memories, entriesPerPage) {
				l.remember("team", some...)
			}
			got, err := l.Tidy(t.Context(), &l.pages()[0], now)
			l.must(err)

			want := Tidied{Evicted: tc.wantEvicted}
			if tc.wantLeft > 0 {
				want.LastNeeded = now.Add(time.Duration(tc.entries-tc.expired) * time.Minute)
			}
			expect(t, "the result", got, want)
			expect(t, "the entries", l.names("team"), namesOf(memories[tc.entries-tc.wantLeft:]))
			expect(t, "the pages", len(l.pages()), min(tc.wantLeft, 1))
		})
	}
}

func TestTidyDeletesNoPageThatHasJustGotAnEntry(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	both := keysOnOnePage(2, now)
	both[0].Until = now.Add(-time.Hour)
	l.remember("team", both[0])
	stale := l.pages()[0]
	l.remember("team", both[1])

	if _, err := l.Tidy(t.Context(), &stale, now); !kerrors.IsConflict(err) {
		t.Errorf("got the error %v, want a conflict", err)
	}
	expect(t, "the entries", l.names("team"), namesOf(both))
}

func TestALedgerIsBoundedAndPushesOutNoOtherNamespace(t *testing.T) {
	l := newLedger(t, interceptor.Funcs{})
	l.remember("other", revokedKey("theirs", now.Add(time.Minute)))
	for round := range 3 {
		var flood []record.Memory
		for i := range 2 * LedgerSize {
			flood = append(flood, revokedKey(fmt.Sprint(round, "-", i), now.Add(time.Hour)))
		}
		l.remember("team", flood...)
		for _, page := range l.pages() {
			_, err := l.Tidy(t.Context(), &page, now)
			l.must(err)
		}
		if got := len(l.names("team")); got > LedgerSize || got < LedgerSize*3/4 {
			t.Errorf("after flood %d the ledger has %d entries, want %d to %d", round, got, LedgerSize*3/4, LedgerSize)
		}
	}
	expect(t, "the other namespace's entries", l.names("other"), []string{"key.theirs"})
}

func TestADamagedEntryIsAboutNothingAndKeepsNoPage(t *testing.T) {
	for _, damaged := range []string{"", "text", `{"until": 7}`, `{"until": "2040-01-01T00:00:00Z", "spared": "id"}`} {
		l := newLedger(t, interceptor.Funcs{})
		both := keysOnOnePage(2, now)
		l.remember("team", both...)
		page := &l.pages()[0]
		page.Data[both[1].Name] = damaged
		l.must(l.API.Update(t.Context(), page))

		with := fmt.Sprintf("with %q, ", damaged)
		expect(t, with+"the damaged entry", l.recall(both[1].Name), []record.Memory{{}})
		expect(t, with+"its neighbor", namesOf(l.recall(both[0].Name)), namesOf(both[:1]))
		_, err := l.Tidy(t.Context(), page, now.Add(time.Hour))
		l.must(err)
		expect(t, with+"the pages once its neighbor has expired", len(l.pages()), 0)
	}
}

func TestARepeatedOffboardingIsNoNewsForTheKeysOnItsPage(t *testing.T) {
	page := func(memories ...record.Memory) *corev1.ConfigMap {
		p := &corev1.ConfigMap{Data: map[string]string{}}
		for _, m := range memories {
			value, err := json.Marshal(m)
			if err != nil {
				t.Fatal(err)
			}
			p.Data[m.Name] = string(value)
		}
		return p
	}
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	offboarding := func(at time.Time) record.Memory {
		return record.MemoryOfOffboarding(record.GrantedUser{Grantor: "shared", Name: "ci"}, "deployment", at)
	}
	key := record.MemoryOfKey("Kl9mNo2pQr", "hash", at, false)
	if DifferBeyondOffboardings(page(key, offboarding(at)), page(key, offboarding(at.Add(time.Second)))) {
		t.Error("a repeated offboarding counts as a change, want it left out")
	}
	if !DifferBeyondOffboardings(page(offboarding(at)), page(key, offboarding(at))) {
		t.Error("a new key is left out, want it to count as a change")
	}
}

package collector

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/internal/metrics"
)

const (
	mintsTotal       = "provider_coder_token_mints_total"
	revocationsTotal = "provider_coder_token_revocations_total"
)

// countsByCause has the values of counters, by the counter's name and then by cause.
type countsByCause map[string]map[string]float64

func TestEveryCauseHasASeriesBeforeItIsCounted(t *testing.T) {
	all := metrics.New()
	newAnnouncer(nil, all)
	name := types.NamespacedName{Namespace: "coder", Name: "token"}
	want := documentedCauses(t)
	check := func(when string, want countsByCause) {
		t.Helper()
		if diff := cmp.Diff(want, gatherCounters(t, all)); diff != "" {
			t.Errorf("the counters %s: -want +got:\n%s", when, diff)
		}
	}
	check("with no resource", countsByCause{revocationsTotal: want[revocationsTotal]})

	all.UpdateToken(name, func(*metrics.TokenState) {})
	check("of a resource that has not minted", want)

	// A cause that was never declared must still count.
	all.Minted(name, "Lost")
	all.Minted(name, "Undeclared")
	all.Revoked("Lost")
	want[mintsTotal]["Lost"] = 1
	want[mintsTotal]["Undeclared"] = 1
	want[revocationsTotal]["Lost"] = 1
	check("after counting", want)

	all.ForgetToken(name)
	check("after the resource is gone", countsByCause{revocationsTotal: want[revocationsTotal]})
}

// With the test above, this notices a cause that is missing from the lists in package record.
func TestEveryCauseIsDocumented(t *testing.T) {
	var declared, documented []string
	for _, constant := range findInFile(t, "../../record/cause.go", `\bCause = "(\w+)"`) {
		declared = append(declared, constant[1])
	}
	for _, counts := range documentedCauses(t) {
		for cause := range counts {
			documented = append(documented, cause)
		}
	}
	// The exchange service counts its mints itself.
	for _, row := range findInFile(t, "../../../docs/monitoring.md", "(?m)^\\| `(\\w+)` \\| \\| \\| Only in audit entries") {
		documented = append(documented, row[1])
	}
	slices.Sort(declared)
	slices.Sort(documented)
	if diff := cmp.Diff(declared, slices.Compact(documented)); diff != "" {
		t.Errorf("the causes: -cause.go +docs/monitoring.md:\n%s", diff)
	}
}

// documentedCauses returns a zero for each tick in the manual's table of causes.
func documentedCauses(t *testing.T) countsByCause {
	t.Helper()
	counts := countsByCause{mintsTotal: {}, revocationsTotal: {}}
	for _, row := range findInFile(t, "../../../docs/monitoring.md", `(?m)^\|([^|]+)\| (✓ )?\| (✓ )?\|`) {
		for _, cause := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			if row[2] != "" {
				counts[mintsTotal][cause] = 0
			}
			if row[3] != "" {
				counts[revocationsTotal][cause] = 0
			}
		}
	}
	return counts
}

func findInFile(t *testing.T, path, pattern string) [][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
	if len(matches) == 0 {
		t.Fatalf("%s has no match for %s, want at least one", path, pattern)
	}
	return matches
}

func gatherCounters(t *testing.T, all *metrics.Metrics) countsByCause {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(all)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counts := countsByCause{}
	for _, family := range families {
		byCause := map[string]float64{}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if label.GetName() == "cause" {
					byCause[label.GetValue()] = series.GetCounter().GetValue()
				}
			}
		}
		if len(byCause) > 0 {
			counts[family.GetName()] = byCause
		}
	}
	return counts
}

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// startPrometheus returns the URL of a real Prometheus that scrapes the provider and one replica of the exchange service as the PodMonitors do, but more often.
func startPrometheus(w *harness.World) string {
	w.Helper()
	target, err := url.Parse(harness.Getenv("PROVIDER_METRICS_URL"))
	w.Must(err)
	dir, address := w.TempDir(), harness.FreeAddress()
	listIssuers(w)
	replica := strings.TrimPrefix(harness.URLOfReplica(w.ExchangePods()[0], 8080), "http://")
	settings := fmt.Sprintf("scrape_configs: [{job_name: provider, scrape_interval: 2s, honor_labels: true, static_configs: [{targets: [%q, %q]}]}]", target.Host, replica)
	w.Must(os.WriteFile(filepath.Join(dir, "prometheus.yaml"), []byte(settings), 0o600))
	// It must end before its folder is removed.
	w.Cleanup(w.Start(exec.Command("prometheus",
		"--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)))
	return "http://" + address
}

// queryPrometheus returns each series as its labels' values, and its value.
func queryPrometheus(server, query string) ([]string, error) {
	resp, err := http.PostForm(server+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.Number
			}
		}
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	var series []string
	for _, r := range answer.Data.Result {
		series = append(series, fmt.Sprint(r.Metric, " ", r.Value[1]))
	}
	return series, errors.Join(err, harness.Equal("Prometheus's error", answer.Error, ""))
}

func TestEveryPanelOfTheDashboardShowsItsData(t *testing.T) {
	w := parallelWorld(t)
	prometheus := startPrometheus(w)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	// Two configs of one database must not count its keys twice.
	w.Config(func(c *v1alpha1.ProviderConfig) { c.Name = "second" })
	w.Config(func(c *v1alpha1.ProviderConfig) { c.Name, c.Spec.Database.Name = "broken", "misspelt" })
	first := s.await("")
	db.AddOtherKey(w.User())
	w.Eventually("Prometheus has the counters from before the rotations", func() error {
		series, err := queryPrometheus(prometheus, fmt.Sprintf("provider_coder_token_mints_total{namespace=%q}", w.Namespace))
		return errors.Join(err, harness.AtLeast("series", len(series), 1))
	})
	held := s.rotate(first)
	defer s.hold(held)()
	s.rotate(held)

	// Each panel must have a series that contains its text.
	want := map[string]string{
		"Provider": "map[] 1", "Overdue for renewal": "map[] 0", "Revocations pending": "map[] 0", "Replaced, and still in use": "map[] 0", "Databases out of reach": "map[] 1",
		"Next expiries":        "name:token namespace:" + w.Namespace + "] 604",
		"Keys by state":        "map[state:Wanted] 2",
		"Mints by cause":       "map[cause:RotateAt]",
		"Revocations by cause": "map[cause:Replaced]",
		"Exchanges by result":  "map[result:Unavailable]",
		"Holds":                "name:token",
		"Databases":            "name:broken namespace:" + w.Namespace + "] 0",
		"Problems":             "name:broken namespace:" + w.Namespace + " reason:DatabaseNotFound",
	}
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	w.Must(json.Unmarshal([]byte(w.ReadFile("cluster/monitoring/dashboard.json")), &dashboard))
	w.Must(harness.Equal("panels", len(dashboard.Panels), len(want)))
	for _, panel := range dashboard.Panels {
		text, isTested := want[panel.Title]
		w.Must(harness.Expect(isTested && len(panel.Targets) == 1, "panel %q has %d queries, want one that this test knows", panel.Title, len(panel.Targets)))
		w.Eventually("panel "+panel.Title+" has its data", func() error {
			series, err := queryPrometheus(prometheus, strings.ReplaceAll(panel.Targets[0].Expr, "$namespace", w.Namespace))
			return errors.Join(err, harness.Expect(slices.ContainsFunc(series, func(s string) bool { return strings.Contains(s, text) }), "got %q, want %q in one", series, text))
		})
	}

	rendered, err := w.Run("", "kubectl", "kustomize", harness.Path("cluster/monitoring"))
	w.Must(errors.Join(err, harness.Contains("the kustomization", rendered, `grafana_dashboard: "1"`), harness.Contains("the kustomization", rendered, "Keys by state")))
}

package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestMonitoringAlerts(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	var resource struct{ Spec json.RawMessage }
	w.Must(yaml.Unmarshal([]byte(w.ReadFile("cluster/monitoring/alerts.yaml")), &resource))
	dir, tests := t.TempDir(), w.ReadFile("cluster/monitoring/alerts_test.yaml")
	w.Must(errors.Join(os.WriteFile(filepath.Join(dir, "rules.yaml"), resource.Spec, 0o600), os.WriteFile(filepath.Join(dir, "tests.yaml"), []byte(tests), 0o600)))
	if out, err := w.Run("", "promtool", "test", "rules", filepath.Join(dir, "tests.yaml")); err != nil {
		t.Errorf("%v\n%s", err, out)
	}

	type alertRule struct {
		Alert       string
		Annotations struct{ Runbook string }
	}
	var spec struct {
		Groups []struct {
			Interval string
			Rules    []alertRule
		}
	}
	w.Must(json.Unmarshal(resource.Spec, &spec))
	var rules []alertRule
	intervals := map[string]string{}
	for _, group := range spec.Groups {
		rules = append(rules, group.Rules...)
		for _, rule := range group.Rules {
			intervals[rule.Alert] = group.Interval
		}
	}
	// promtool ignores a group's interval, and takes the one in alerts_test.yaml.
	w.Must(harness.Equal("the interval of CoderTokenNearExpiry", intervals["CoderTokenNearExpiry"], "10s"))
	for _, rule := range rules {
		page, anchor, _ := strings.Cut(rule.Annotations.Runbook, "#")
		if anchor != strings.ToLower(rule.Alert) || !slices.Contains(monitoringAnchors(w.ReadFile(page)), anchor) {
			t.Errorf("%s links to %q, which is not its section", rule.Alert, rule.Annotations.Runbook)
		}
		if !strings.Contains(tests, "alertname: "+rule.Alert) {
			t.Errorf("alerts_test.yaml does not test %s", rule.Alert)
		}
	}
}

// monitoringAnchors returns the anchors of a page's headings.
func monitoringAnchors(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}

// TestMonitoringPodMonitor scrapes as the PodMonitor says. The sandbox has no Prometheus Operator to do that.
func TestMonitoringPodMonitor(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	rendered, err := w.Run("", "kubectl", "kustomize", harness.Path("cluster/monitoring"))
	w.Must(err)
	documents := strings.Split(rendered, "\n---\n")
	i := slices.IndexFunc(documents, func(d string) bool { return strings.Contains(d, "kind: PodMonitor") })
	w.Must(harness.Expect(i >= 0, "the kustomization has no PodMonitor:\n%s", rendered))
	var monitor struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct {
				Port        string
				Interval    string
				HonorLabels bool
			}
		}
	}
	w.Must(yaml.Unmarshal([]byte(documents[i]), &monitor))
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Spec.Selector)
	w.Must(err)

	pod, endpoint := w.ProviderPods()[0], monitor.Spec.PodMetricsEndpoints[0]
	w.Must(errors.Join(
		harness.Equal("namespace", monitor.Metadata.Namespace, pod.Namespace),
		harness.Expect(selector.Matches(labels.Set(pod.Labels)), "%s does not select a pod with %v", selector, pod.Labels),
		harness.Equal("honorLabels, without which every alert would name the provider's namespace", endpoint.HonorLabels, true),
		harness.Equal("the interval, which alerts_test.yaml assumes", endpoint.Interval, "15s"),
		harness.Expect(strings.Contains(installGet(w, pod, endpoint.Port, "/metrics"), "controller_runtime_reconcile_total"), "port %s has no metrics", endpoint.Port)))
}

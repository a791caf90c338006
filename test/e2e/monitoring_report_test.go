package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestMonitoringColumns(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	cp := w.Plane()
	id := harness.ID(w.AwaitPlane(cp, db, ""))
	token := w.Tokens()[0]
	expires, renews := token.Status.AtProvider.ExpiresAt.UTC().Format(time.RFC3339), token.Status.AtProvider.RenewalTime.UTC().Format(time.RFC3339)
	shows := func(kind string, want map[string]string) {
		t.Helper()
		w.Eventually("kubectl get shows the "+kind, func() error {
			row := monitoringRow(w.Kubectl("get", kind, "--output", "wide"))
			var err error
			for column, value := range want {
				err = errors.Join(err, harness.Expect(strings.Contains(row[column], value), "%s is %q, want %q", column, row[column], value))
			}
			return err
		})
	}
	for _, kind := range []string{"controlplanes", "operatortokens"} {
		shows(kind, map[string]string{"READY": "True", "REASON": "Available", "TOKEN-ID": id, "DEPLOYMENT": db.DeploymentID, "EXPIRES": expires, "RENEWS": renews})
		shows(kind, map[string]string{"USER": w.User(), "ROLES": "owner"})
	}
	shows("controlplanes", map[string]string{"HEALTHY": "True", "SECRET": harness.PlaneSecret})
	shows("providerconfigs", map[string]string{"READY": "True", "DEPLOYMENT": db.DeploymentID})

	w.PointAt(harness.URLOf("misspelt"))
	for _, kind := range []string{"controlplanes", "operatortokens", "providerconfigs"} {
		shows(kind, map[string]string{"READY": "False", "REASON": "DatabaseNotFound", "MESSAGE": "misspelt"})
	}
	shows("controlplanes", map[string]string{"HEALTHY": "False", "PROBLEM": "misspelt"})
}

func TestTheUsualColumnsFitATerminal(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	w.AwaitPlane(w.Plane(func(cp *controlplane.ControlPlane) { cp.Spec.OperatorAccess.Token.User = v1alpha1.User{} }), db, "")
	w.AwaitToken(w.Token("template-ci", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.User = v1alpha1.User{} }), "")

	for what, want := range map[string]map[string]string{
		"controlplanes/coder":        {"USER": v1alpha1.DefaultUser, "SECRET": harness.PlaneSecret},
		"operatortokens/template-ci": {"USER": v1alpha1.DefaultUser, "SECRET": "template-ci"},
	} {
		row := monitoringRow(w.Kubectl("get", what))
		w.Must(errors.Join(harness.Equal("USER", row["USER"], want["USER"]), harness.Equal("SECRET", row["SECRET"], want["SECRET"]), harness.Contains("EXPIRES", row["EXPIRES"], "Z")))
	}
	for _, kind := range []string{"controlplanes", "operatortokens", "providerconfigs", "tokenpublications"} {
		for line := range strings.SplitSeq(w.Kubectl("get", kind), "\n") {
			w.Must(harness.Expect(len(line) <= 120 && !strings.Contains(line, db.DeploymentID), "the line %q has %d characters, want at most 120 and no deployment ID", line, len(line)))
		}
	}
}

// monitoringRow reads a table of one row by the positions of its headings, since a cell may be empty.
func monitoringRow(table string) map[string]string {
	head, row, _ := strings.Cut(strings.TrimSpace(table), "\n")
	cells := map[string]string{}
	for _, at := range regexp.MustCompile(`\S+\s*`).FindAllStringIndex(head, -1) {
		end := min(at[1], len(row))
		if at[1] == len(head) {
			end = len(row)
		}
		cells[strings.TrimSpace(head[at[0]:at[1]])] = strings.TrimSpace(row[min(at[0], end):end])
	}
	return cells
}

func TestMonitoringEvents(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	token := w.Token("token", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = "1s" })
	first := w.AwaitToken(token, "")
	harness.Change(w, token, func() { token.Spec.ForProvider.RotateAt = harness.Now() })
	second := w.AwaitToken(token, first)
	w.Eventually("the first token is revoked", func() error { return db.HasOnly(second) })

	harness.Change(w, token, func() { token.Spec.ForProvider.Scopes = []string{"no:such"} })
	w.AwaitReason(token, v1alpha1.TypeHealthy, v1alpha1.ReasonUnknownScope)
	want := []string{
		"Normal Minted x1 " + harness.ID(first) + " Initial", "Normal Minted x1 " + harness.ID(second) + " RotateAt",
		"Normal Revoked x1 " + harness.ID(first) + " Replaced", "Warning UnknownScope x1 " + harness.ID(second),
	}
	words := regexp.MustCompile(harness.ID(first) + "|" + harness.ID(second) + "|Initial|RotateAt|Replaced|Deleted")
	same := func() error {
		var list corev1.EventList
		w.List(&list)
		var got []string
		for _, e := range list.Items {
			got = append(got, fmt.Sprintf("%s %s x%d %s", e.Type, e.Reason, e.Count, strings.Join(words.FindAllString(e.Message, -1), " ")))
		}
		return harness.Equal("events", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
	w.Eventually("each step has left one event", same)
	// These meet the refusal again. An object's events are written in order, so an
	// event too many would be there before that of the deletion.
	w.AwaitReconcile(token)
	w.AwaitReconcile(token)

	w.Delete(token)
	want = append(want, "Normal Revoked x1 "+harness.ID(second)+" Deleted")
	w.Eventually("the deletion has left one event", same)
}

func TestMonitoringMetrics(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	db := w.Database()
	proxy := w.Proxy(db)
	w.PointAt(proxy.URL)
	config := w.Config()
	token := w.Token("token", func(t *v1alpha1.OperatorToken) { t.Spec.ForProvider.Overlap = "1s" })
	first := w.AwaitToken(token, "")

	// await waits for a series, or the sum of several, that has every one of the parts.
	await := func(ok func(float64) bool, parts ...string) {
		t.Helper()
		w.Eventually("the metric "+strings.Join(parts, " "), func() error {
			m, err := harness.Scrape("PROVIDER")
			sum, series := m.Sum(parts...)
			return errors.Join(err, harness.Expect(series > 0 && ok(sum), "%d series add up to %v", series, sum))
		})
	}
	is := func(want int64) func(float64) bool { return func(got float64) bool { return got == float64(want) } }
	positive := func(got float64) bool { return got > 0 }
	ours := `namespace="` + w.Namespace + `"`

	await(is(token.Status.AtProvider.ExpiresAt.Unix()), "provider_coder_token_expiry_timestamp_seconds{", ours, `name="token"`)
	await(is(token.Status.AtProvider.RenewalTime.Unix()), "provider_coder_token_renewal_timestamp_seconds{", ours)
	await(is(1), "provider_coder_token_mints_total{", ours, `cause="Initial"`)
	await(is(0), "provider_coder_token_mints_total{", ours, `cause="RotateAt"`)
	await(positive, "process_start_time_seconds")
	await(is(1), "provider_coder_database_reachable{", ours, `kind="ProviderConfig"`)
	await(is(0), "provider_coder_token_oldest_hold_age_seconds{", ours)

	harness.Change(w, token, func() { token.Spec.ForProvider.RotateAt = harness.Now() })
	first = w.AwaitToken(token, first)
	await(positive, "provider_coder_token_revocations_total{", `cause="Replaced"`)
	w.Eventually("one row is left", func() error { return db.HasOnly(first) })

	held := w.TokenSecret("token", first)
	harness.Change(w, held, func() { held.Finalizers = []string{v1alpha1.HoldPrefix + "test"} })
	harness.Change(w, token, func() { token.Spec.ForProvider.RotateAt = harness.Now() })
	w.AwaitToken(token, first)
	await(is(2), "provider_coder_token_mints_total{", ours, `cause="RotateAt"`)
	await(positive, "provider_coder_token_oldest_hold_age_seconds{", ours)

	proxy.Down()
	harness.Change(w, held, func() { held.Finalizers = nil })
	await(is(1), "provider_coder_token_revocations_pending{", ours)
	await(is(0), "provider_coder_token_oldest_hold_age_seconds{", ours)
	await(is(0), "provider_coder_database_reachable{", ours)
	await(is(1), "provider_coder_resource_unhealthy{", ours, `kind="OperatorToken"`, `reason="RevocationPending"`)
	await(is(1), "provider_coder_running")
	monitoringNamesAgree(w, harness.Getenv("PROVIDER_METRICS_URL"), false)
	proxy.PointTo(db)
	await(is(0), "provider_coder_token_revocations_pending{", ours)
	await(is(1), "provider_coder_database_reachable{", ours)

	w.AwaitReason(token, xpv2.TypeReady, xpv2.ReasonAvailable)
	for _, name := range []string{"exists", "ready", "synced", "first_time_to_reconcile_seconds_count", "first_time_to_readiness_seconds_count"} {
		await(positive, "crossplane_managed_resource_"+name+"{", "OperatorToken")
	}

	w.Delete(token)
	w.Delete(config)
	await(positive, "crossplane_managed_resource_deletion_seconds_count{", "OperatorToken")
	w.Eventually("the series go with their resources", func() error {
		m, err := harness.Scrape("PROVIDER")
		_, series := m.Sum(ours)
		return errors.Join(err, harness.Equal("series", series, 0))
	})
}

// monitoringNamesAgree compares a scrape that has all the metrics of the provider, or of the exchange service, with the manual and the alerts.
func monitoringNamesAgree(w *harness.World, url string, isExchange bool) {
	w.Helper()
	m, err := harness.ScrapeAt(url)
	w.Must(err)
	names := func(text string) []string {
		text = regexp.MustCompile(`_seconds_(bucket|sum|count)\b`).ReplaceAllString(text, "_seconds")
		found := slices.DeleteFunc(regexp.MustCompile(`provider_coder_\w+`).FindAllString(text, -1), func(name string) bool {
			return strings.HasPrefix(name, "provider_coder_exchange_") != isExchange
		})
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	served := names(fmt.Sprint(m))
	w.Must(harness.Equal("metrics in docs/monitoring.md", names(w.ReadFile("docs/monitoring.md")), served))
	for _, name := range names(w.ReadFile("cluster/monitoring/alerts.yaml")) {
		w.Must(harness.Expect(slices.Contains(served, name), "an alert uses %s, which is not served", name))
	}
}

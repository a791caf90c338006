package e2e

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestInstallUpgrade goes to another version and back, each with one `kubectl apply -k`.
func TestInstallUpgrade(t *testing.T) {
	w := harness.New(t)
	db := w.A()
	w.PointAt(db.URL)
	w.Config()
	cp := w.Plane()
	composed := w.AwaitPlane(cp, db, "")
	alone := w.Token("alone")
	replaced := w.AwaitToken(alone, "")
	harness.Change(w, alone, func() { alone.Spec.ForProvider.RotateAt = harness.Now() })
	current := w.AwaitToken(alone, replaced)

	stop := installKeepCalling(w, db, harness.PlaneSecret, "alone")
	install := func(version string) {
		t.Helper()
		pid := harness.PID("PROVIDER")
		_, err := w.Run("", "sandbox-install", version)
		w.Must(err)
		w.AwaitProvider(1)
		w.Must(harness.Expect(harness.PID("PROVIDER") != pid, "the provider's process is still the same"))
		w.Eventually("the new process has looked at both OperatorTokens", func() error {
			m, err := harness.Scrape("PROVIDER")
			_, seen := m.Sum("provider_coder_token_expiry", `"`+w.Namespace+`"`)
			return errors.Join(err, harness.Equal("expiry series", seen, 2))
		})
		w.Must(errors.Join(db.HasOnly(composed, replaced, current), db.Accepts(replaced),
			harness.Equal("the ControlPlane's token", harness.ID(w.AwaitPlane(cp, db, "")), harness.ID(composed)),
			harness.Equal("the OperatorToken's token", harness.ID(w.AwaitToken(alone, "")), harness.ID(current)),
			harness.Equal("mints", len(w.Events("Minted")), 3)))
	}
	original := w.InstalledVersion()
	defer func() {
		if t.Failed() {
			_, err := w.Run("", "sandbox-install", original)
			w.Must(err)
		}
	}()
	install("v0.0.2")
	packages := w.Kubectl("get", "providers,functions,configurations", "--output", "jsonpath={.items[*].status.currentIdentifier}")
	w.Must(harness.Equal("packages at v0.0.2 among "+packages, strings.Count(packages, ":v0.0.2"), 3))
	install(original)

	calls, err := stop()
	w.Must(errors.Join(err, harness.Expect(calls >= 20, "only %d requests were made", calls)))

	// An overlap that began under one version is ended by another.
	harness.Change(w, alone, func() { alone.Spec.ForProvider.Overlap = "1s" })
	w.Eventually("the replaced token is revoked", func() error { return db.Refuses(replaced) })
}

// installKeepCalling reads each Secret and calls Coder with it, until it is stopped.
func installKeepCalling(w *harness.World, db *harness.Database, secrets ...string) (stop func() (int, error)) {
	var calls int
	var failures error
	var caller sync.WaitGroup
	ctx, cancel := context.WithCancel(w.TB.Context())
	caller.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			for _, name := range secrets {
				var s corev1.Secret
				err := harness.Kube().Get(w.Context(), types.NamespacedName{Namespace: w.Namespace, Name: name}, &s)
				calls, failures = calls+1, errors.Join(failures, err, db.Accepts(string(s.Data[v1alpha1.KeyToken])))
			}
		}, 250*time.Millisecond)
	})
	return func() (int, error) {
		cancel()
		caller.Wait()
		return calls, failures
	}
}

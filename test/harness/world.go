// Package harness drives the sandbox for the SQL tests, the end-to-end tests and
// the benchmark. Each test gets a World: a namespace, and databases of its own.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

const (
	// ProviderNamespace is where the provider runs and keeps its records.
	ProviderNamespace = "crossplane-system"
	// Patience is how long a condition may take to come true.
	Patience = 90 * time.Second

	pollInterval = 100 * time.Millisecond
)

// Getenv returns a variable of the sandbox, and ends the process outside one.
func Getenv(name string) string {
	value := os.Getenv(name)
	if value == "" || os.Getenv("PG_A_URL") == "" {
		fmt.Fprintf(os.Stderr, "%s is not set: this runs in the sandbox, through `make test` or `make bench`\n", name)
		os.Exit(1)
	}
	return value
}

// RESTConfig returns the administrator's way to the sandbox's API server.
var RESTConfig = sync.OnceValue(func() *rest.Config {
	cfg := must(clientcmd.BuildConfigFromFlags("", Getenv("KUBECONFIG")))
	cfg.QPS = -1
	return cfg
})

// Kube returns a client without a cache.
var Kube = sync.OnceValue(func() client.WithWatch {
	log.SetLogger(logr.Discard())
	s := runtime.NewScheme()
	must(s, errors.Join(scheme.AddToScheme(s), v1alpha1.AddToScheme(s), controlplane.AddToScheme(s)))
	return must(client.NewWithWatch(RESTConfig(), client.Options{Scheme: s}))
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("cannot use the sandbox: %v", err))
	}
	return value
}

// A World is one test's part of the sandbox. Its methods fail the test.
type World struct {
	testing.TB

	Namespace string

	databases []*Database
	closers   []func()
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// New returns a World whose resources are deleted when the test ends. The test
// fails if that leaves a row, a record or an object behind.
func New(t testing.TB) *World {
	t.Helper()
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: name[:min(len(name), 24)] + "-"}}
	w := &World{TB: t}
	w.Must(Kube().Create(t.Context(), ns))
	w.Namespace = ns.Name
	t.Cleanup(w.end)
	return w
}

// Context outlives the test, so that cleaning up can use it.
func (w *World) Context() context.Context { return context.WithoutCancel(w.TB.Context()) }

// Defer runs f after the namespace has been emptied. A server that tokens are
// revoked through must last that long, which with Cleanup it would not.
func (w *World) Defer(f func()) { w.closers = append(w.closers, f) }

func (w *World) end() {
	defer func() {
		for i := len(w.closers) - 1; i >= 0; i-- {
			w.closers[i]()
		}
	}()
	if w.Failed() {
		w.dump()
	}
	// Deleting the namespace itself would cost the API server more than most tests do.
	for _, kind := range []client.Object{
		&controlplane.ControlPlane{}, &v1alpha1.OperatorToken{}, &v1alpha1.TokenPublication{}, &v1alpha1.TokenConsumer{}, &v1alpha1.TokenExchange{},
		&v1alpha1.ProviderConfig{}, &appsv1.Deployment{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{},
	} {
		// An earlier release lacks some of the kinds.
		if err := Kube().DeleteAllOf(w.Context(), kind, client.InNamespace(w.Namespace)); !isMissingKind(err) {
			w.Must(err)
		}
	}
	if w.Failed() {
		return
	}
	defer func() {
		if w.Failed() {
			w.dump()
		}
	}()
	w.Eventually("deleting the resources leaves nothing", w.NothingLeft)
}

func isMissingKind(err error) bool { return apimeta.IsNoMatchError(err) || kerrors.IsNotFound(err) }

// Must fails the test at once on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Poll calls check until it returns nil, and otherwise returns its last error.
func Poll(ctx context.Context, limit time.Duration, check func() error) error {
	var last error
	delay := wait.Backoff{Duration: pollInterval / 4, Factor: 1.3, Steps: 100, Cap: 5 * pollInterval}.DelayFunc()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	// The last check says more than "timed out".
	_ = delay.Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return last
}

// Eventually waits until check returns nil.
func (w *World) Eventually(what string, check func() error) {
	w.Helper()
	w.Within(Patience, what, check)
}

// Within is Eventually for something that takes longer than Patience.
func (w *World) Within(limit time.Duration, what string, check func() error) {
	w.Helper()
	if err := Poll(w.Context(), limit, check); err != nil {
		w.Fatalf("not within %s: %s: %v", limit, what, err)
	}
}

// Equal returns an error unless got is want.
func Equal[T any](what string, got, want T) error {
	if !cmp.Equal(want, got, cmpopts.EquateEmpty()) {
		return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
	}
	return nil
}

// AtLeast returns an error if got is less than least.
func AtLeast[T ~int | ~int32 | ~int64](what string, got, least T) error {
	return Expect(got >= least, "%s: got %v, want at least %v", what, got, least)
}

// Contains returns an error unless a text has a phrase in it.
func Contains(what, text, phrase string) error {
	return Expect(strings.Contains(text, phrase), "%s: got %q, want %q in it", what, text, phrase)
}

// Expect returns an error unless ok. The message must say what was seen, and what was wanted.
func Expect(ok bool, format string, args ...any) error {
	if !ok {
		return fmt.Errorf(format, args...)
	}
	return nil
}

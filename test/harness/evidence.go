package harness

import (
	"bufio"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A test that checks that nothing happens must first know that the provider has
// looked. The provider logs each finished reconcile at debug level, and this file
// follows that log.

// PokeAnnotation is what AwaitReconcile changes on an object.
const PokeAnnotation = "test.example.org/poke"

var reconciledLine = regexp.MustCompile(`\tReconciled\t.*"uid": "([^"]+)", "version": "(\d+)"`)

// reconciles sums up the log for one object.
type reconciles struct {
	count       int
	lastVersion int
}

var providerLog = struct {
	sync.Mutex

	reader *bufio.Reader
	// partial is the start of a line whose end has not been written yet.
	partial string
	byUID   map[types.UID]reconciles
}{byUID: map[types.UID]reconciles{}}

func reconcilesOf(o client.Object) reconciles {
	log := &providerLog
	log.Lock()
	defer log.Unlock()
	if log.reader == nil {
		log.reader = bufio.NewReader(must(os.Open(Getenv("PROVIDER_LOG"))))
	}
	for {
		text, err := log.reader.ReadString('\n')
		log.partial += text
		if err != nil {
			return log.byUID[o.GetUID()]
		}
		if match := reconciledLine.FindStringSubmatch(log.partial); match != nil {
			uid := types.UID(match[1])
			log.byUID[uid] = reconciles{count: log.byUID[uid].count + 1, lastVersion: must(strconv.Atoi(match[2]))}
		}
		log.partial = ""
	}
}

// Poke changes an annotation that means nothing, which wakes the object's controller.
func (w *World) Poke(o client.Object) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, PokeAnnotation, uuid.NewString())
	w.Must(Kube().Patch(w.Context(), o, client.RawPatch(types.MergePatchType, patch)))
}

// AwaitReconcile pokes one of the provider's resources, and waits for the end of a
// reconcile that began after that.
func (w *World) AwaitReconcile(o client.Object) {
	w.Helper()
	w.Poke(o)
	poked := must(strconv.Atoi(o.GetResourceVersion()))
	w.Eventually(fmt.Sprintf("the provider has reconciled %T %s", o, o.GetName()), func() error {
		seen := reconcilesOf(o).lastVersion
		return Expect(seen >= poked, "it has seen version %d, want at least %d", seen, poked)
	})
}

// AwaitTime waits until a time has passed. PostgreSQL has the same clock as the test.
func (w *World) AwaitTime(t time.Time) {
	w.Helper()
	w.Eventually("the time has come", func() error {
		now := time.Now()
		return Expect(now.After(t), "it is %s, want a time after %s", now, t)
	})
}

// AwaitOverlapEnd waits until an OperatorToken has reconciled after the end of a
// token's overlap. If the token is valid then, something holds it.
func (w *World) AwaitOverlapEnd(t *v1alpha1.OperatorToken, token string) {
	w.Helper()
	w.Eventually("the overlap of token "+ID(token)+" is over", func() error {
		if err := Refresh(w, t); err != nil {
			return err
		}
		// Status has whole seconds, so the overlap may last up to a second longer.
		over := func(r v1alpha1.RetiringToken) bool {
			return r.ID == ID(token) && r.RevokeAfter != nil && time.Since(r.RevokeAfter.Time) > time.Second
		}
		return Expect(slices.ContainsFunc(t.Status.AtProvider.Retiring, over), "the retiring tokens are %v", t.Status.AtProvider.Retiring)
	})
	w.AwaitReconcile(t)
}

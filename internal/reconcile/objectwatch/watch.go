// Package objectwatch wakes resources when particular Kubernetes objects change,
// without caching every object of the kind.
package objectwatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

const rewatchDelay = 3 * time.Second

// A Watch wakes resources when objects that they track change.
//
// An informer would keep every Secret or Deployment of the cluster in memory. A
// Watch only reads the metadata of each change, and keeps none of it.
type Watch struct {
	start func()

	mu      sync.Mutex
	objects map[types.NamespacedName]*tracked
	tracks  map[wake.Waker][]types.NamespacedName
}

type tracked struct {
	wakers map[wake.Waker]struct{}
	// memo is replaced at every change, so what is kept in it cannot go stale.
	memo *memo
}

type memo struct {
	sync.Mutex

	value any
}

// NewWatch returns a Watch that starts when something is first tracked, and
// ends with ctx.
func NewWatch(ctx context.Context, resource metadata.ResourceInterface, log logging.Logger) *Watch {
	w := &Watch{objects: map[types.NamespacedName]*tracked{}, tracks: map[wake.Waker][]types.NamespacedName{}}
	w.start = sync.OnceFunc(func() {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := w.watchUntilError(ctx, resource); err != nil {
				log.Debug("Cannot watch; trying again", "error", err)
			}
		}, rewatchDelay)
	})
	return w
}

// Untrack stops waking a resource.
func (w *Watch) Untrack(waker wake.Waker) { w.Track(waker) }

// Track replaces the set of objects whose changes wake a resource.
func (w *Watch) Track(waker wake.Waker, names ...types.NamespacedName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range w.tracks[waker] {
		if t := w.objects[name]; t != nil && !slices.Contains(names, name) {
			delete(t.wakers, waker)
			if len(t.wakers) == 0 {
				delete(w.objects, name)
			}
		}
	}
	delete(w.tracks, waker)
	for _, name := range names {
		if w.objects[name] == nil {
			w.objects[name] = &tracked{wakers: map[wake.Waker]struct{}{}, memo: &memo{}}
		}
		w.objects[name].wakers[waker] = struct{}{}
		w.tracks[waker] = names
		w.start()
	}
}

// memoize calls load once for each version of a tracked object, and every time for
// an object that is not tracked. Callers share the result and must not change it.
func memoize[T any](w *Watch, name types.NamespacedName, load func() (T, error)) (T, error) {
	m := &memo{}
	w.mu.Lock()
	if t := w.objects[name]; t != nil {
		m = t.memo
	}
	w.mu.Unlock()

	m.Lock()
	defer m.Unlock()
	if value, ok := m.value.(T); ok {
		return value, nil
	}
	value, err := load()
	if err == nil {
		m.value = value
	}
	return value, err
}

func (w *Watch) watchUntilError(ctx context.Context, resource metadata.ResourceInterface) error {
	// One item is enough to learn where to watch from.
	list, err := resource.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: resource.Watch})
	if err != nil {
		return err
	}
	defer events.Stop()

	// Anything may have changed while nobody watched.
	w.mu.Lock()
	for _, t := range w.objects {
		t.changed()
	}
	w.mu.Unlock()

	for e := range events.ResultChan() {
		o, ok := e.Object.(*metav1.PartialObjectMetadata)
		if e.Type == watch.Error || !ok {
			return kerrors.FromObject(e.Object)
		}
		w.mu.Lock()
		if t := w.objects[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}]; t != nil {
			t.changed()
		}
		w.mu.Unlock()
	}
	return nil
}

func (t *tracked) changed() {
	t.memo = &memo{}
	for waker := range t.wakers {
		waker.Now()
	}
}

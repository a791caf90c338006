package token

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// Crossplane's managed reconciler is made for cloud APIs, which are slow, and whose
// resources become ready long after they were created. This file has every place
// where the provider works around that. Each has a test of the same number in
// internal/simulation/workarounds_test.go.

// Workaround 1: a client of our own.
//
// The managed reconciler writes status at the end of every reconcile, changed or
// not. With thousands of tokens that would be most of the provider's traffic. It
// has no option for its client, and takes the manager's. So it is given a manager
// that has nothing but our client.
type clientOnlyManager struct {
	// Manager is nil. The managed reconciler calls only the two methods below.
	manager.Manager

	client client.Client
}

func (m clientOnlyManager) GetClient() client.Client    { return m.client }
func (m clientOnlyManager) GetScheme() *kruntime.Scheme { return m.client.Scheme() }

// A managedClient reads from the cache, and skips status writes that would change nothing.
type managedClient struct {
	client.Client

	cache client.Reader
	// statusChanged is called after a status has been stored.
	statusChanged func(before, after *v1alpha1.OperatorToken)
	// lastWrites has a statusWrite for each resource, until the cache shows it.
	lastWrites sync.Map
}

func (c *managedClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
	return c.cache.Get(ctx, key, o, opts...)
}

func (c *managedClient) Status() client.SubResourceWriter {
	return statusWriter{SubResourceWriter: c.Client.Status(), client: c}
}

type statusWriter struct {
	client.SubResourceWriter

	client *managedClient
}

func (w statusWriter) Update(ctx context.Context, o client.Object, opts ...client.SubResourceUpdateOption) error {
	t, ok := o.(*v1alpha1.OperatorToken)
	if !ok {
		return w.SubResourceWriter.Update(ctx, o, opts...)
	}
	key, stored := client.ObjectKeyFromObject(t), &v1alpha1.OperatorToken{}
	if err := w.client.Get(ctx, key, stored); err != nil {
		return client.IgnoreNotFound(err)
	}

	restoreReady(ctx, t)
	// A condition that changed and changed back within the reconcile has a new
	// lastTransitionTime, and is otherwise the same. Keep the stored one.
	for i, condition := range t.Status.Conditions {
		if before := stored.GetCondition(condition.Type); before.Equal(condition) {
			t.Status.Conditions[i] = before
		}
	}
	t.Status.ObservedGeneration = t.Generation
	if equality.Semantic.DeepEqual(stored.Status, t.Status) {
		return nil
	}

	if err := w.SubResourceWriter.Update(ctx, t, opts...); err != nil {
		return err
	}
	w.client.lastWrites.Store(key, statusWrite{version: t.ResourceVersion, at: time.Now()})
	w.client.statusChanged(stored, t)
	return nil
}

// Workaround 2: no reconcile on a stale copy.
//
// A reconcile's own writes wake the resource again, often before the cache shows
// the last of them. The managed reconciler would work on that stale copy, read
// everything afresh, and end in a conflict. So that reconcile is skipped.

// maxCacheLag limits the wait for the cache. After etcd is restored, versions start
// from a lower number, and the cache would never seem to catch up.
const maxCacheLag = 5 * time.Second

type statusWrite struct {
	version string
	at      time.Time
}

// isStale reports whether a cached resource is older than our last status write.
func (c *managedClient) isStale(t *v1alpha1.OperatorToken) bool {
	key := client.ObjectKeyFromObject(t)
	value, _ := c.lastWrites.Load(key)
	if write, ok := value.(statusWrite); ok && time.Since(write.at) < maxCacheLag {
		if order, err := resourceversion.CompareResourceVersion(t.ResourceVersion, write.version); err == nil && order < 0 {
			return true
		}
	}
	c.forget(key)
	return false
}

func (c *managedClient) forget(key client.ObjectKey) { c.lastWrites.Delete(key) }

// Workaround 3: Ready straight after Create.
//
// After Create, the managed reconciler sets Ready to Creating, and expects the next
// Observe to correct that. But a token is ready when Create returns. The detour
// would cost a status write, and a pass of Crossplane over the ControlPlane.
//
// So Create keeps its Ready condition, and the status writer puts it back. The
// context is the only thing that the managed reconciler passes to both.
type readyKey struct{}

func withReadyKeeper(ctx context.Context) context.Context {
	return context.WithValue(ctx, readyKey{}, &xpv2.Condition{})
}

func keepReady(ctx context.Context, t *v1alpha1.OperatorToken) {
	if kept, ok := ctx.Value(readyKey{}).(*xpv2.Condition); ok {
		*kept = t.GetCondition(xpv2.TypeReady)
	}
}

func restoreReady(ctx context.Context, t *v1alpha1.OperatorToken) {
	if kept, ok := ctx.Value(readyKey{}).(*xpv2.Condition); ok && kept.Type != "" {
		t.SetConditions(*kept)
	}
}

// createAnnotationUpdater stores the annotations that the managed reconciler sets
// after Create. Its own updater reads the stored resource into the one in memory,
// which would discard the status that Create has just reported.
func createAnnotationUpdater(api client.Writer) managed.CriticalAnnotationUpdateFn {
	return func(ctx context.Context, o client.Object) error {
		annotations := map[string]string{}
		for _, key := range []string{meta.AnnotationKeyExternalName, meta.AnnotationKeyExternalCreateSucceeded, meta.AnnotationKeyExternalCreateFailed} {
			if value, ok := o.GetAnnotations()[key]; ok {
				annotations[key] = value
			}
		}
		return patchAnnotations(ctx, api, o, annotations)
	}
}

// patchAnnotations sets annotations on the stored resource and on o. It leaves the
// rest of o as it is, apart from its version.
func patchAnnotations(ctx context.Context, api client.Writer, o client.Object, annotations map[string]string) error {
	// A UID cannot be changed, so the patch fails on another resource of this name.
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: o.GetUID(), Annotations: annotations}})
	if err != nil {
		return fmt.Errorf("cannot encode annotations: %w", err)
	}
	stored := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName()}}
	if err := api.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("cannot store the external name: %w", err)
	}
	meta.AddAnnotations(o, annotations)
	o.SetResourceVersion(stored.ResourceVersion)
	return nil
}

// requestCreate prepares a resource for Create. It returns false if Update should
// mint the first token instead.
//
// Workaround 4: Create only once. The managed reconciler annotates the resource
// before and after every Create. Each annotation wakes the resource, so a Create
// that keeps failing would be retried in a tight loop, and not with a back-off.
//
// Workaround 5: the early finalizer. The managed reconciler would add its finalizer
// in one write, and its "create pending" annotation in the next. Adding the
// finalizer in memory here makes it skip the first write, and the second stores
// both. That is still before anything is minted.
func requestCreate(t *v1alpha1.OperatorToken) bool {
	if !meta.GetExternalCreatePending(t).IsZero() {
		return false
	}
	meta.AddFinalizer(t, managed.FinalizerName)
	return true
}

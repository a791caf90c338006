package token

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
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
	stored := &v1alpha1.OperatorToken{}
	if err := w.client.Get(ctx, client.ObjectKeyFromObject(t), stored); err != nil {
		return client.IgnoreNotFound(err)
	}

	applyStatusEdits(ctx, t)
	reportOwnFailure(t)
	keepSteady(stored, t)
	t.Status.ObservedGeneration = t.Generation
	if equality.Semantic.DeepEqual(stored.Status, t.Status) {
		return nil
	}
	return w.SubResourceWriter.Update(ctx, t, opts...)
}

// keepSteady keeps each stored condition that has not really changed. One that changed
// and changed back within the reconcile has a new lastTransitionTime, for example.
func keepSteady(stored, t *v1alpha1.OperatorToken) {
	for i, condition := range t.Status.Conditions {
		before := stored.GetCondition(condition.Type)
		if p := conditions.Steady(before, conditions.IfFalse(condition)); p != nil {
			condition.Message = p.Message
		}
		if before.Equal(condition) {
			condition = before
		}
		t.Status.Conditions[i] = condition
	}
	// Synced quotes the same error as Healthy, so its words need not change either.
	synced, before := t.GetCondition(xpv2.TypeSynced), stored.GetCondition(xpv2.TypeSynced)
	sameHealth := t.GetCondition(v1alpha1.TypeHealthy).Equal(stored.GetCondition(v1alpha1.TypeHealthy))
	if sameHealth && before.Equal(synced.WithMessage(before.Message)) {
		t.SetConditions(before)
	}
}

// Workaround 2: Ready straight after Create.
//
// After Create, the managed reconciler sets Ready to Creating, and expects the next
// Observe to correct that. But a token is ready when Create returns. The detour
// would cost a status write, and a pass of Crossplane over the ControlPlane.
//
// So Create leaves an edit that puts its Ready condition back, and the status writer applies it.
// The context is the only thing that the managed reconciler passes to both. The report on a
// paused resource reaches the status writer in the same way.
type statusEdits []func(*v1alpha1.OperatorToken)

type statusEditsKey struct{}

func withStatusEdits(ctx context.Context) context.Context {
	return context.WithValue(ctx, statusEditsKey{}, &statusEdits{})
}

func editStatus(ctx context.Context, edit func(*v1alpha1.OperatorToken)) {
	if edits, ok := ctx.Value(statusEditsKey{}).(*statusEdits); ok {
		*edits = append(*edits, edit)
	}
}

func applyStatusEdits(ctx context.Context, t *v1alpha1.OperatorToken) {
	if edits, ok := ctx.Value(statusEditsKey{}).(*statusEdits); ok {
		for _, edit := range *edits {
			edit(t)
		}
	}
}

func keepReady(ctx context.Context, t *v1alpha1.OperatorToken) {
	ready := t.GetCondition(xpv2.TypeReady)
	editStatus(ctx, func(stored *v1alpha1.OperatorToken) {
		if ready.Status != corev1.ConditionUnknown {
			stored.SetConditions(ready)
		}
	})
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
// Workaround 3: Create only once. The managed reconciler annotates the resource
// before and after every Create. Each annotation wakes the resource, so a Create
// that keeps failing would be retried in a tight loop, and not with a back-off.
//
// Workaround 4: the early finalizer. The managed reconciler would add its finalizer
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

// hideOtherFinalizers leaves a resource in memory with our finalizer alone.
//
// Workaround 5: deleting beside other finalizers. While a resource has a second finalizer,
// the managed reconciler neither calls Delete nor writes status. The tokens would stay
// valid, and Ready true, for as long as that other controller takes.
func hideOtherFinalizers(t *v1alpha1.OperatorToken) { t.Finalizers = []string{managed.FinalizerName} }

// showOtherFinalizers puts them back before the resource is written. If the cache has a
// later version than o, that write ends in a conflict.
func showOtherFinalizers(ctx context.Context, cache client.Reader, o client.Object) error {
	stored := &v1alpha1.OperatorToken{}
	if err := cache.Get(ctx, client.ObjectKeyFromObject(o), stored); err != nil {
		return fmt.Errorf("cannot get OperatorToken: %w", err)
	}
	o.SetFinalizers(stored.Finalizers)
	return nil
}

// reportOwnFailure makes a resource unhealthy if the managed reconciler has failed.
//
// Workaround 6: its own failures. If a policy refuses its finalizer or its annotations,
// it says so in Synced alone, and a ControlPlane and the alerts would never know.
func reportOwnFailure(t *v1alpha1.OperatorToken) {
	synced := t.GetCondition(xpv2.TypeSynced)
	if synced.Reason == xpv2.ReasonReconcileError && t.GetCondition(v1alpha1.TypeHealthy).Status != corev1.ConditionFalse {
		conditions.Set(&t.Status.ConditionedStatus, v1alpha1.TypeHealthy, conditions.Explain(errors.New(synced.Message)), t.Generation)
	}
}

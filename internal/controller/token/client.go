package token

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
)

// maxCacheLag bounds the wait for the cache to show a write. After a restore of
// etcd it never would.
const maxCacheLag = 5 * time.Second

// A quietClient is the managed reconciler's client. That writes status in every
// pass, and this leaves out the writes that would change nothing.
type quietClient struct {
	client.Client

	connector *connector
	// written has, for a moment, the last write to each resource.
	written sync.Map
}

type write struct {
	version string
	at      time.Time
}

func (q *quietClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, opts ...client.GetOption) error {
	return q.connector.Cache.Get(ctx, key, o, opts...)
}

func (q *quietClient) Status() client.SubResourceWriter {
	return statusWriter{SubResourceWriter: q.Client.Status(), quiet: q}
}

// behind reports whether the cache has yet to show the last status write. A pass
// over such a copy would only end in a conflict.
func (q *quietClient) behind(cr *v1alpha1.OperatorToken) bool {
	key := client.ObjectKeyFromObject(cr)
	value, _ := q.written.Load(key)
	if w, ok := value.(write); ok && time.Since(w.at) < maxCacheLag {
		if order, err := resourceversion.CompareResourceVersion(cr.ResourceVersion, w.version); err == nil && order < 0 {
			return true
		}
	}
	q.written.Delete(key)
	return false
}

type statusWriter struct {
	client.SubResourceWriter

	quiet *quietClient
}

func (w statusWriter) Update(ctx context.Context, o client.Object, opts ...client.SubResourceUpdateOption) error {
	cr, ok := o.(*v1alpha1.OperatorToken)
	if !ok {
		return w.SubResourceWriter.Update(ctx, o, opts...)
	}
	key, stored := client.ObjectKeyFromObject(cr), &v1alpha1.OperatorToken{}
	if err := w.quiet.Get(ctx, key, stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	if ready, ok := ctx.Value(readyKey{}).(*xpv2.Condition); ok && ready.Type != "" {
		cr.SetConditions(*ready)
	}
	// A condition that changed and changed back within the pass has not changed.
	for i, c := range cr.Status.Conditions {
		if was := stored.GetCondition(c.Type); was.Equal(c) {
			cr.Status.Conditions[i] = was
		}
	}
	cr.Status.ObservedGeneration = cr.Generation
	if equality.Semantic.DeepEqual(stored.Status, cr.Status) {
		return nil
	}
	if err := w.SubResourceWriter.Update(ctx, cr, opts...); err != nil {
		return err
	}
	w.quiet.written.Store(key, write{version: cr.ResourceVersion, at: time.Now()})
	w.quiet.connector.announce(stored, cr)
	return nil
}

// After Create the managed reconciler says Creating, to learn better in the next
// pass. A token is ready when Create returns, so the pass hands its own condition
// to the status writer. Each write saved is also an event that a ControlPlane's
// circuit breaker does not count.
type readyKey struct{}

func withRoomForReady(ctx context.Context) context.Context {
	return context.WithValue(ctx, readyKey{}, &xpv2.Condition{})
}

func keepReady(ctx context.Context, cr *v1alpha1.OperatorToken) {
	if ready, ok := ctx.Value(readyKey{}).(*xpv2.Condition); ok {
		*ready = cr.GetCondition(xpv2.TypeReady)
	}
}

// announce leaves one event for each refusal, once that is in the status.
func (c *connector) announce(before, after *v1alpha1.OperatorToken) {
	was, is := before.GetCondition(v1alpha1.TypeHealthy), after.GetCondition(v1alpha1.TypeHealthy)
	if is.Status != corev1.ConditionFalse || is.Reason == was.Reason || is.Reason == v1alpha1.ReasonConnecting {
		return
	}
	// For a ControlPlane's resource that is how every move begins.
	if _, composed := after.Labels[v1alpha1.LabelControlPlane]; composed && is.Reason == v1alpha1.ReasonDeploymentMismatch {
		return
	}
	message := is.Message
	if id := after.Status.AtProvider.ID; id != "" {
		message += " (the current token is " + id + ")"
	}
	c.Events.Record(reference(after), kube.Event{Warning: true, Reason: string(is.Reason), Message: message, Occasion: after.ResourceVersion})
}

// saveCreateAnnotations stores what the managed reconciler notes around Create.
// Its own updater would drop the status that Create has just summed up.
func (c *connector) saveCreateAnnotations(ctx context.Context, o client.Object) error {
	annotations := map[string]string{}
	for _, key := range []string{meta.AnnotationKeyExternalName, meta.AnnotationKeyExternalCreateSucceeded, meta.AnnotationKeyExternalCreateFailed} {
		if value, ok := o.GetAnnotations()[key]; ok {
			annotations[key] = value
		}
	}
	return c.annotate(ctx, o, annotations)
}

// annotate patches the stored resource. Of o it changes only the version.
func (c *connector) annotate(ctx context.Context, o client.Object, annotations map[string]string) error {
	type metadata struct {
		// The UID cannot change, so the patch fails on another object of this name.
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {UID: o.GetUID(), Annotations: annotations}})
	if err != nil {
		return fmt.Errorf("cannot encode annotations: %w", err)
	}
	stored := &v1alpha1.OperatorToken{}
	stored.Namespace, stored.Name = o.GetNamespace(), o.GetName()
	if err := c.API.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("cannot store the external name: %w", err)
	}
	o.SetResourceVersion(stored.ResourceVersion)
	return nil
}

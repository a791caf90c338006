package reconcile

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// maxCacheLag limits the wait for the cache. After etcd is restored, versions start
// from a lower number, and the cache would never seem to catch up.
const maxCacheLag = 5 * time.Second

// A Client remembers each status that it stores, until the cache shows it. All controllers
// write through one, so that the Supervisor can tell when a cached resource is stale.
type Client struct {
	client.Client

	mu         sync.Mutex
	lastWrites map[resourceKey]statusWrite
}

type resourceKey struct {
	kind schema.GroupVersionKind
	name types.NamespacedName
}

type statusWrite struct {
	version string
	at      time.Time
}

// NewClient returns a Client that sends its requests through api.
func NewClient(api client.Client) *Client {
	return &Client{Client: api, lastWrites: map[resourceKey]statusWrite{}}
}

// Status returns a writer whose writes are remembered.
func (c *Client) Status() client.SubResourceWriter {
	return statusWriter{SubResourceWriter: c.Client.Status(), client: c}
}

func (c *Client) kindOf(o client.Object) schema.GroupVersionKind {
	// Every kind that is reconciled is in the scheme, or names its kind itself.
	kind, _ := apiutil.GVKForObject(o, c.Scheme())
	return kind
}

func (c *Client) remember(stored client.Object) {
	key := resourceKey{kind: c.kindOf(stored), name: client.ObjectKeyFromObject(stored)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastWrites[key] = statusWrite{version: stored.GetResourceVersion(), at: time.Now()}
}

// remainingWait returns how much longer to wait, at most, for the cache to show the last write
// of a resource's status. If that is zero, the write is forgotten. cachedVersion is empty if
// the resource is gone.
func (c *Client) remainingWait(key resourceKey, cachedVersion string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	write, found := c.lastWrites[key]
	if !found {
		return 0
	}
	order, err := resourceversion.CompareResourceVersion(cachedVersion, write.version)
	isStale := err == nil && order < 0
	if wait := maxCacheLag - time.Since(write.at); isStale && wait > 0 {
		return wait
	}
	delete(c.lastWrites, key)
	return 0
}

type statusWriter struct {
	client.SubResourceWriter

	client *Client
}

func (w statusWriter) Update(ctx context.Context, o client.Object, opts ...client.SubResourceUpdateOption) error {
	if err := w.SubResourceWriter.Update(ctx, o, opts...); err != nil {
		return err
	}
	w.client.remember(o)
	return nil
}

func (w statusWriter) Patch(ctx context.Context, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	if err := w.SubResourceWriter.Patch(ctx, o, patch, opts...); err != nil {
		return err
	}
	w.client.remember(o)
	return nil
}

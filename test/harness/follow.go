package harness

import (
	"context"
	"slices"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Follow calls see with every change to the objects of a list's kind, in order,
// until ctx ends. Objects that exist already come first.
func Follow(ctx context.Context, list client.ObjectList, see func(watch.EventType, client.Object), opts ...client.ListOption) error {
	if err := Kube().List(ctx, list, opts...); err != nil {
		return err
	}
	err := apimeta.EachListItem(list, func(item kruntime.Object) error {
		if o, ok := item.(client.Object); ok {
			see(watch.Added, o)
		}
		return nil
	})
	if err != nil {
		return err
	}
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return Kube().Watch(ctx, list, append(slices.Clone(opts), &client.ListOptions{Raw: &from})...)
		},
	})
	if err != nil {
		return err
	}
	go func() {
		for e := range events.ResultChan() {
			if o, ok := e.Object.(client.Object); ok {
				see(e.Type, o)
			}
		}
	}()
	return nil
}

// Package kubelet stands in for the kubelet of a cluster with one node. It runs the pods whose image
// is in one of the sandbox's registries, and only reports the others as running.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	nodeName = "sandbox"
	workers  = 8
)

// Config says where the kubelet finds the rest of the sandbox.
type Config struct {
	// Registries are the hosts and ports of the images that are really run.
	Registries []string
	// Function is the host name of a function that is known to be coming.
	Function string
	// APIServerPort is the port on 127.0.0.1 that pods are given for the API server.
	APIServerPort string
	// ProviderMetrics is an address that leads to the metrics of whichever provider pod is in charge.
	ProviderMetrics string
	// Exchange is an address that stands in for the exchange service's Service.
	Exchange string
	// HostsFile is every pod's /etc/hosts. It must be on the file system of Dir.
	HostsFile string
	// Dir gets the pods' files and process IDs.
	Dir string
	// LogDir gets a log for each program, such as provider.log.
	LogDir string
	// Env has NAME=value pairs for pods that do not set them.
	Env []string
	// Rootless says that there is no other user to switch to.
	Rootless bool
	// Log gets what the kubelet does, and what it cannot do.
	Log *log.Logger
}

type kubelet struct {
	Config
	client kubernetes.Interface
	pods   cache.Store
	queue  workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// containers are in the order they were created, so the first of a package is its oldest.
	containers []*container
	addresses  int
	services   map[string]bool
	secrets    map[types.NamespacedName]*watchedSecret
}

// Start registers the node, and looks after its pods until the context ends.
func Start(ctx context.Context, client kubernetes.Interface, config Config) error {
	k := &kubelet{
		Config:   config,
		client:   client,
		queue:    workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]()),
		services: map[string]bool{},
		secrets:  map[types.NamespacedName]*watchedSecret{},
	}
	if err := os.MkdirAll(k.Dir, 0o755); err != nil {
		return fmt.Errorf("cannot create the folder for pods: %w", err)
	}
	if err := errors.Join(k.exposeProviderMetrics(ctx), k.exposeExchange(ctx)); err != nil {
		return err
	}
	// Go caches the hosts file for five seconds, so a name that came with its pod could be missed.
	if err := k.exposeFunction(ctx, k.Function); err != nil {
		return err
	}
	if _, err := client.CoreV1().Nodes().Create(ctx, node(), metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("cannot register the node: %w", err)
	}

	var informer cache.Controller
	k.pods, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
			fields.OneTermEqualSelector("spec.nodeName", nodeName)),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    k.enqueue,
			UpdateFunc: func(_, pod any) { k.enqueue(pod) },
			DeleteFunc: k.enqueue,
		},
	})
	go informer.RunWithContext(ctx)
	for range workers {
		go k.work(ctx)
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	return nil
}

// node has room for anything, as most pods use nothing.
func node() *corev1.Node {
	room := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("10k"),
		corev1.ResourceMemory:           resource.MustParse("100Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"),
		corev1.ResourcePods:             resource.MustParse("10k"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{
			corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{
			Capacity:    room,
			Allocatable: room,
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func (k *kubelet) enqueue(pod any) {
	if key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(pod); err == nil {
		k.queue.Add(key)
	}
}

func (k *kubelet) work(ctx context.Context) {
	for {
		key, stopped := k.queue.Get()
		if stopped {
			return
		}
		if err := k.sync(ctx, key); err != nil {
			k.Log.Printf("%s: %v", key, err)
			k.queue.AddRateLimited(key)
		} else {
			k.queue.Forget(key)
		}
		k.queue.Done(key)
	}
}

// sync brings one pod's process and status in line with its spec.
func (k *kubelet) sync(ctx context.Context, key string) error {
	item, _, err := k.pods.GetByKey(key)
	if err != nil {
		return fmt.Errorf("cannot look up the pod: %w", err)
	}
	pod, exists := item.(*corev1.Pod)

	c := k.oldest(func(c *container) bool { return c.key == key })
	if c != nil && (!exists || pod.UID != c.pod.UID || pod.DeletionTimestamp != nil) {
		// The pod is queued again when its process has gone.
		c.stop()
		return nil
	}
	switch {
	case !exists:
		return nil
	case pod.DeletionTimestamp != nil:
		return k.finishDeletion(ctx, pod.Namespace, pod.Name, pod.UID)
	case c != nil:
		return k.report(ctx, pod, c.state())
	case k.reallyRuns(pod):
		return k.startContainer(ctx, key, pod)
	}
	return k.pretendToRun(ctx, pod)
}

func (k *kubelet) reallyRuns(pod *corev1.Pod) bool {
	registry, _, _ := strings.Cut(pod.Spec.Containers[0].Image, "/")
	return slices.Contains(k.Registries, registry)
}

func (k *kubelet) finishDeletion(ctx context.Context, namespace, name string, uid types.UID) error {
	err := k.client.CoreV1().Pods(namespace).Delete(ctx, name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      &metav1.Preconditions{UID: &uid},
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot finish deleting the pod: %w", err)
	}
	return nil
}

// oldest returns the first container that matches, or nil.
func (k *kubelet) oldest(match func(*container) bool) *container {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.containers {
		if match(c) {
			return c
		}
	}
	return nil
}

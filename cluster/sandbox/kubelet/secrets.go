package kubelet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// A real kubelet watches each Secret that its pods use, and starts a pod with the copy that it
// has. So a pod that starts just after a change can get the old value. Here that always happens.
const secretLag = 2 * time.Second

// readSecretCondition is on a pod that is not really run, and takes variables from a Secret
// through envFrom. Its message is what the pod got for the key tokenID.
const readSecretCondition corev1.PodConditionType = "sandbox/ReadSecret"

// A watchedSecret has the versions of one Secret, oldest first.
type watchedSecret struct {
	mu       sync.Mutex
	versions []secretVersion
}

type secretVersion struct {
	data   map[string][]byte
	seenAt time.Time
}

func (w *watchedSecret) add(o any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.versions = append(w.versions, secretVersion{data: o.(*corev1.Secret).Data, seenAt: time.Now()}) //nolint:forcetypeassert // The informer has one kind.
}

// lagging returns the latest version that is old enough, or else the first. It is nil if there is none.
func (w *watchedSecret) lagging() map[string][]byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, version := range slices.Backward(w.versions) {
		if i == 0 || time.Since(version.seenAt) >= secretLag {
			return version.data
		}
	}
	return nil
}

func (k *kubelet) watchSecret(ctx context.Context, name types.NamespacedName) *watchedSecret {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.secrets[name] == nil {
		w := &watchedSecret{}
		_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(k.client.CoreV1().RESTClient(), "secrets", name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name)),
			ObjectType:    &corev1.Secret{},
			Handler:       cache.ResourceEventHandlerFuncs{AddFunc: w.add, UpdateFunc: func(_, o any) { w.add(o) }},
		})
		go informer.RunWithContext(ctx)
		k.secrets[name] = w
	}
	return k.secrets[name]
}

// pretendToRun reports a pod as running. When it starts, it notes what it would have read.
func (k *kubelet) pretendToRun(ctx context.Context, pod *corev1.Pod) error {
	s := state{ready: true}
	for _, source := range pod.Spec.Containers[0].EnvFrom {
		if source.SecretRef != nil && pod.Status.StartTime == nil {
			data := k.watchSecret(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: source.SecretRef.Name}).lagging()
			if data == nil {
				return fmt.Errorf("cannot start without Secret %s", source.SecretRef.Name)
			}
			s.readTokenID = string(data["tokenID"])
		}
	}
	return k.report(ctx, pod, s)
}

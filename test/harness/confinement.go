package harness

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PackagePods returns the pods of the "provider" or the "function", terminating ones too.
func (w *World) PackagePods(kind string) []corev1.Pod {
	w.Helper()
	var pods corev1.PodList
	w.Must(Kube().List(w.Context(), &pods, client.InNamespace(ProviderNamespace), client.MatchingLabels{"app.kubernetes.io/name": kind + "-coder"}))
	return pods.Items
}

// AwaitConfinedPods waits until the provider and the function run only in pods that a strict cluster admits.
func (w *World) AwaitConfinedPods() {
	w.Helper()
	w.Eventually("both packages run confined", func() error {
		var errs []error
		for _, kind := range []string{"provider", "function"} {
			pods := w.PackagePods(kind)
			errs = append(errs, Expect(len(pods) > 0, "the %s has no pod", kind))
			for _, pod := range pods {
				errs = append(errs, w.isConfined(pod))
			}
		}
		return errors.Join(errs...)
	})
}

func (w *World) isConfined(pod corev1.Pod) error {
	if len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
		return errors.New(pod.Name + " is not ready")
	}
	// The pod may be older than the policy, so admission is asked again. The two spoilt
	// copies show that the policy is in force.
	lenient, unbounded := pod.DeepCopy(), pod.DeepCopy()
	lenient.Spec.Containers[0].SecurityContext = nil
	unbounded.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	return errors.Join(
		w.admit(&pod),
		refusedFor(w.admit(lenient), `violates PodSecurity "restricted`),
		refusedFor(w.admit(unbounded), "must specify requests.cpu"),
		Expect(pod.Spec.Containers[0].StartupProbe != nil, "%s has no startup probe", pod.Name),
		Expect(pod.Labels["runtime-config"] == "", "%s has the site's default runtime config", pod.Name),
		hasReadOnlyRoot(pod),
	)
}

// admit asks whether the API server would create another pod like this one.
func (w *World) admit(pod *corev1.Pod) error {
	another := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "copy-"}, Spec: *pod.Spec.DeepCopy()}
	return Kube().Create(w.Context(), another, client.DryRunAll)
}

func refusedFor(err error, reason string) error {
	return Expect(err != nil && strings.Contains(err.Error(), reason), "admission answered %v, want %q", err, reason)
}

func hasReadOnlyRoot(pod corev1.Pod) error {
	pid, err := os.ReadFile(filepath.Join(Getenv("SANDBOX_PODS"), pod.Name+".pid"))
	if err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join("/proc", string(pid), "root/written"), nil, 0o600)
	return Expect(errors.Is(err, syscall.EROFS), "writing to the root of %s gives %v", pod.Name, err)
}

package harness

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kubectl runs kubectl in the World's namespace, and returns its output.
func (w *World) Kubectl(args ...string) string {
	w.Helper()
	out, err := w.Run("", "kubectl", append([]string{"--namespace", w.Namespace}, args...)...)
	w.Must(err)
	return out
}

// PackageName returns what the installed "provider" or "function" is called.
func PackageName(kind string) string {
	const columns = "custom-columns=NAME:.metadata.name,PACKAGE:.spec.package"
	packages := must(exec.Command("kubectl", "get", kind+"s.pkg.crossplane.io", "--output", columns).Output())
	for line := range strings.Lines(string(packages)) {
		if strings.Contains(line, " "+Getenv("SANDBOX_REGISTRY")+"/"+kind+"-coder:") {
			return strings.Fields(line)[0]
		}
	}
	panic("cannot find the " + kind + " among:\n" + string(packages))
}

// The versions under which the sandbox publishes packages.
const (
	// FirstReleaseVersion has the packages of the first release. A sandbox can only start with
	// them, since the policy that every other version brings refuses their pods.
	FirstReleaseVersion = "v0.0.0-first"
	// ReleaseVersion has the packages of the last release, built from git history.
	ReleaseVersion = "v0.0.0"
	// BuildVersion has the packages of this checkout.
	BuildVersion = "v0.0.1"
)

// Install moves all three packages to a version as docs/install.md says, and waits
// until only that version runs.
func (w *World) Install(version string) {
	w.Helper()
	_, err := w.Run("", "sandbox-install", version)
	w.Must(err)
	w.AwaitProvider(1)
	packages := w.Kubectl("get", "providers,functions,configurations", "--output", "jsonpath={.items[*].status.currentIdentifier}")
	w.Must(Equal("packages at "+version+" among "+packages, strings.Count(packages, ":"+version), 3))
}

// InstallOnly moves one of "provider", "function" and "configuration" to a version,
// and leaves the other two as they are.
func (w *World) InstallOnly(kind, version string) {
	w.Helper()
	_, err := w.Run("", "sandbox-install", version, kind)
	w.Must(err)
	w.AwaitProvider(1)
}

// InstalledVersion returns the version that the Configuration asks for.
func (w *World) InstalledVersion() string {
	w.Helper()
	image := w.Kubectl("get", "configuration/configuration-coder", "--output", "jsonpath={.spec.package}")
	return image[strings.LastIndexByte(image, ':')+1:]
}

// ProviderPods returns the provider's pods, terminating ones too.
func (w *World) ProviderPods() []corev1.Pod {
	w.Helper()
	var pods corev1.PodList
	w.Must(Kube().List(w.Context(), &pods, client.InNamespace(ProviderNamespace), client.HasLabels{"pkg.crossplane.io/provider"}))
	return pods.Items
}

// Leader returns the name of the pod that holds the provider's lease, or "".
func (w *World) Leader() string {
	w.Helper()
	var lease coordinationv1.Lease
	w.Must(client.IgnoreNotFound(Kube().Get(w.Context(), types.NamespacedName{Namespace: ProviderNamespace, Name: "provider-coder"}, &lease)))
	pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return pod
}

// FollowLease returns a function that says whether a leader has since given up the provider's lease.
func (w *World) FollowLease() (givenUp func() bool) {
	w.Helper()
	var seen atomic.Bool
	w.Must(Follow(w.TB.Context(), &coordinationv1.LeaseList{}, func(_ watch.EventType, o client.Object) {
		if lease, ok := o.(*coordinationv1.Lease); ok && lease.Name == "provider-coder" && ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
			seen.Store(true)
		}
	}, client.InNamespace(ProviderNamespace)))
	return seen.Load
}

// RunProvider sets the provider's replicas and flags in its runtime config,
// and waits for just those pods. It is for tests that are not parallel.
func (w *World) RunProvider(replicas int, args ...string) {
	w.Helper()
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = fmt.Sprintf("%q", arg)
	}
	w.Kubectl("patch", "deploymentruntimeconfig/provider-coder", "--type=json", "--patch", fmt.Sprintf(`[
		{"op": "add", "path": "/spec/deploymentTemplate/spec/replicas", "value": %d},
		{"op": "add", "path": "/spec/deploymentTemplate/spec/template/spec/containers/0/args", "value": [%s]}]`, replicas, strings.Join(quoted, ",")))
	w.Kubectl("annotate", "providerrevisions", "--all", "--overwrite", fmt.Sprintf("edited=%d", time.Now().UnixNano()))
	w.AwaitProvider(replicas, args...)
}

// AwaitProvider waits until the provider has so many ready pods with these flags,
// and no other, and one of them leads.
func (w *World) AwaitProvider(replicas int, args ...string) {
	w.Helper()
	w.Eventually("the provider runs as asked", func() error {
		pods, leader, led := w.ProviderPods(), w.Leader(), false
		err := Equal("pods", len(pods), replicas)
		for _, pod := range pods {
			ready := pod.DeletionTimestamp == nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
			err = errors.Join(err, Expect(ready, "pod %s is not ready", pod.Name), Equal("flags", pod.Spec.Containers[0].Args, args))
			led = led || pod.Name == leader
		}
		return errors.Join(err, Expect(led, "the leader is %q", leader))
	})
}

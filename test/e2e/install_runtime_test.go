package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// TestInstallTwoReplicas covers flags, probes, leader election and shutdown in
// one test, since each change of the provider's Deployment costs a rollout.
func TestInstallTwoReplicas(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	flags := []string{"--max-concurrent-reconciles=3", "--enable-management-policies=false", "--enable-changelogs"}
	defer w.RunProvider(1)
	w.RunProvider(2, flags...)

	token := w.Token("token")
	first := w.AwaitToken(token, "")
	pods := w.ProviderPods()
	if pods[0].Name != w.Leader() {
		slices.Reverse(pods)
	}
	leader, standby := pods[0], pods[1]
	for _, pod := range pods {
		container := pod.Spec.Containers[0]
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
			installGet(w, pod, probe.HTTPGet.Port.String(), probe.HTTPGet.Path)
		}
	}
	const workers = `controller_runtime_max_concurrent_reconciles{controller="managed/operatortoken.coder.m.crossplane.io"} 3` + "\n"
	standbyMetrics := strings.Split(installGet(w, standby, "metrics", "/metrics"), "\n")
	// A standby has the revocation counters at 0, so that its first revocations as the leader show as an increase.
	standbyMetrics = slices.DeleteFunc(standbyMetrics, func(line string) bool {
		isUnusedCounter := strings.HasPrefix(line, "provider_coder_token_revocations_total{") && strings.HasSuffix(line, " 0")
		return isUnusedCounter || !strings.HasPrefix(line, "provider_coder_token") && !strings.HasPrefix(line, "provider_coder_running")
	})
	w.Must(errors.Join(db.HasOnly(first),
		harness.Expect(strings.Contains(installGet(w, leader, "metrics", "/metrics"), workers), "the leader's metrics lack %s", workers),
		harness.Equal("the standby's metrics", standbyMetrics, []string{"provider_coder_running 0"})))

	log, err := os.ReadFile(harness.Getenv("PROVIDER_LOG"))
	w.Must(errors.Join(err, harness.Expect(strings.Contains(string(log), `"flag": "--enable-changelogs"`),
		"the %d bytes in %s have no line about the ignored flag, want one with --enable-changelogs", len(log), harness.Getenv("PROVIDER_LOG"))))

	observer := w.Token("observer", func(t *v1alpha1.OperatorToken) {
		t.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionObserve}
	})
	message := w.AwaitReason(observer, xpv2.TypeSynced, xpv2.ReasonReconcileError)
	w.Must(harness.Contains("the message with management policies off", message, "not enabled"))

	// A lease that is not given up keeps the standby waiting for 15 seconds.
	givenUp := w.FollowLease()
	w.Delete(&leader)
	w.Eventually("the leader gives up its lease, and another pod takes over", func() error {
		now := w.Leader()
		return errors.Join(harness.Equal("whether the lease was seen without a holder", givenUp(), true), harness.Expect(now != "" && now != leader.Name, "the leader is %q, want a pod other than %s", now, leader.Name))
	})
	w.Eventually("SIGTERM ends the old leader cleanly", func() error {
		log, err := os.ReadFile(filepath.Join(harness.Getenv("SANDBOX_DIR"), "kubelet.log"))
		return errors.Join(err, harness.Expect(strings.Contains(string(log), leader.Name+": provider ended: exit status 0"), "kubelet.log has no clean end of %s", leader.Name))
	})

	harness.Change(w, token, func() { token.Spec.ForProvider.RotateAt = harness.Now() })
	w.Must(db.HasOnly(first, w.AwaitToken(token, first)))
}

// installGet fetches a path from a pod's named port. The sandbox moves each port up by 10000.
func installGet(w *harness.World, pod corev1.Pod, port, path string) string {
	w.Helper()
	ports := pod.Spec.Containers[0].Ports
	i := slices.IndexFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == port })
	w.Must(harness.Expect(i >= 0, "pod %s has no port %q", pod.Name, port))
	out, err := w.Run("", "curl", "--silent", "--show-error", "--fail", fmt.Sprintf("http://%s:%d%s", pod.Status.PodIP, ports[i].ContainerPort+10000, path))
	w.Must(err)
	return out
}

func TestInstallWithoutConsumersRole(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	restore := func() {
		w.Kubectl("apply", "--filename", filepath.Join(harness.Getenv("SANDBOX_DIR"), w.InstalledVersion(), "install", "consumers-role.yaml"))
	}
	defer restore()
	w.Delete(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "provider-coder-consumers"}})
	// It must also be able to start without the role.
	w.Must(harness.Kill(w.Context(), "PROVIDER"))

	w.Kubectl("create", "deployment", "app", "--image", "app")
	cp := w.Plane(func(cp *controlplane.ControlPlane) {
		cp.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{{Kind: "Deployment", Name: "app"}}
	})
	first := w.AwaitPlane(cp, db, "")
	await := func(want xpv2.ConditionReason) (c v1alpha1.TokenConsumer) {
		t.Helper()
		w.Eventually("the TokenConsumer gives its reason", func() error {
			var list v1alpha1.TokenConsumerList
			if w.List(&list); len(list.Items) != 1 {
				return harness.Equal("TokenConsumers", len(list.Items), 1)
			}
			c = list.Items[0]
			return harness.HasReason(c.Status.GetCondition(xpv2.TypeReady), want)
		})
		return c
	}
	forbidden := await(v1alpha1.ReasonForbidden)
	message := forbidden.Status.GetCondition(xpv2.TypeReady).Message
	w.Must(harness.Expect(strings.Contains(message, "ClusterRole provider-coder-consumers"), "the message does not name the role: %s", message))

	harness.Change(w, cp, func() { cp.Spec.OperatorAccess.Token.RotateAt = harness.Now() })
	second := w.AwaitPlane(cp, db, first)

	restore()
	w.Must(harness.Equal("appliedTokenID", await(xpv2.ReasonAvailable).Status.AppliedTokenID, harness.ID(second)))
}

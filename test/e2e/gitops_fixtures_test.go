package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/gitops"
)

// The verdicts that the tests expect.
var (
	allSayReady     = gitops.Verdict{ArgoCD: gitops.Healthy, Kstatus: status.CurrentStatus, Flux: status.CurrentStatus}
	allSayUnderWay  = gitops.Verdict{ArgoCD: gitops.Progressing, Kstatus: status.InProgressStatus, Flux: status.InProgressStatus}
	allSayNotReady  = gitops.Verdict{ArgoCD: gitops.Degraded, Kstatus: status.InProgressStatus, Flux: status.InProgressStatus}
	readyButPaused  = gitops.Verdict{ArgoCD: gitops.Suspended, Kstatus: status.CurrentStatus, Flux: status.CurrentStatus}
	readyButBlocked = gitops.Verdict{ArgoCD: gitops.Degraded, Kstatus: status.CurrentStatus, Flux: status.InProgressStatus}

	deletionIsBlocked = gitops.Verdict{ArgoCD: gitops.Degraded, Kstatus: status.TerminatingStatus, Flux: status.InProgressStatus}
)

// A judged is one stored version of an object, and what the tools make of it.
type judged struct {
	*unstructured.Unstructured

	verdict gitops.Verdict
	message string
	err     error
}

func (j judged) String() string {
	return fmt.Sprintf("%s %s of generation %d is %+v (%s), with the status %v", j.GetKind(), j.GetName(), j.GetGeneration(), j.verdict, j.message, j.Object["status"])
}

// check returns an error unless the version has a verdict, and some words in Argo CD's message.
func (j judged) check(want gitops.Verdict, saying string) error {
	return errors.Join(j.err, harness.Expect(j.verdict == want && strings.Contains(j.message, saying), "%s; want %+v saying %q", j, want, saying))
}

// A gitopsWatch judges every version of a World's resources, since some states last only milliseconds.
type gitopsWatch struct {
	*harness.World

	mu   sync.Mutex
	seen []judged
}

func watchAsGitOps(w *harness.World) *gitopsWatch {
	g, judge := &gitopsWatch{World: w}, gitops.NewJudge(w)
	see := func(_ watch.EventType, o client.Object) {
		j := judged{Unstructured: o.(*unstructured.Unstructured)} //nolint:forcetypeassert // The lists are unstructured.
		j.verdict, j.message, j.err = judge.Judge(j.Unstructured)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.seen = append(g.seen, j)
	}
	follow := func(group schema.GroupVersion, kind string, which client.ListOption) {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(group.WithKind(kind + "List"))
		w.Must(harness.Follow(w.TB.Context(), list, see, which))
	}
	follow(controlplane.GroupVersion, controlplane.ControlPlaneKind, client.InNamespace(w.Namespace))
	follow(v1alpha1.GroupVersion, v1alpha1.ClusterProviderConfigKind, client.MatchingFields{"metadata.name": w.Namespace})
	for _, kind := range []string{v1alpha1.ProviderConfigKind, v1alpha1.OperatorTokenKind, v1alpha1.TokenPublicationKind, v1alpha1.TokenConsumerKind} {
		follow(v1alpha1.GroupVersion, kind, client.InNamespace(w.Namespace))
	}
	return g
}

// versions returns what has been seen so far, of all resources.
func (g *gitopsWatch) versions() []judged {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.seen)
}

func (g *gitopsWatch) versionsOf(o client.Object) []judged {
	return slices.DeleteFunc(g.versions(), func(j judged) bool { return j.GetUID() != o.GetUID() })
}

// wasUnseen checks the very version in o: the API server's answer to a write, which no controller has seen yet.
func (g *gitopsWatch) wasUnseen(o client.Object, want gitops.Verdict) {
	g.Helper()
	g.Must(g.awaitVersion(o, func(j judged) bool { return j.GetResourceVersion() == o.GetResourceVersion() }).check(want, "Waiting for a report"))
}

// awaitVersion returns the first version of o that matches.
func (g *gitopsWatch) awaitVersion(o client.Object, matches func(judged) bool) (found judged) {
	g.Helper()
	g.Eventually("the watch has the version of "+o.GetName(), func() error {
		versions := g.versionsOf(o)
		i := slices.IndexFunc(versions, matches)
		if i < 0 {
			return fmt.Errorf("it has only %v", versions)
		}
		found = versions[i]
		return nil
	})
	return found
}

// become waits until the latest version of each object has a verdict.
func (g *gitopsWatch) become(want gitops.Verdict, saying string, objects ...client.Object) {
	g.Helper()
	for _, o := range objects {
		g.Eventually(o.GetName()+" has its verdict", func() error {
			versions := g.versionsOf(o)
			i := slices.IndexFunc(versions, func(j judged) bool { return j.GetResourceVersion() == o.GetResourceVersion() })
			if i < 0 {
				return fmt.Errorf("the watch has seen %v, want version %s among them", versions, o.GetResourceVersion())
			}
			return versions[len(versions)-1].check(want, saying)
		})
	}
}

// checkNoAlarm checks that nothing has been Degraded so far.
func (g *gitopsWatch) checkNoAlarm() {
	g.Helper()
	for _, j := range g.versions() {
		g.Must(errors.Join(j.err, harness.Expect(j.verdict.ArgoCD != gitops.Degraded, "%s", j)))
	}
}

func pauseAnnotation() map[string]string {
	return map[string]string{meta.AnnotationKeyReconciliationPaused: "true"}
}

// setPaused leaves the API server's answer in o.
func setPaused(w *harness.World, o client.Object, paused bool) {
	w.Helper()
	before := client.MergeFrom(o.DeepCopyObject().(client.Object)) //nolint:forcetypeassert // A copy has the type of its original.
	meta.RemoveAnnotations(o, meta.AnnotationKeyReconciliationPaused)
	if paused {
		meta.AddAnnotations(o, pauseAnnotation())
	}
	w.Must(harness.Kube().Patch(w.Context(), o, before))
}

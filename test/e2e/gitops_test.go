package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/gitops"
)

// providerKinds has one resource of each of the provider's kinds, as a user would write them.
type providerKinds struct {
	*subject

	config        *v1alpha1.ProviderConfig
	clusterConfig *v1alpha1.ClusterProviderConfig
	publication   *v1alpha1.TokenPublication
	consumer      *v1alpha1.TokenConsumer
}

func newProviderKinds(w *harness.World, db *harness.Database) *providerKinds {
	w.PointAt(db.URL)
	w.Deployment("app")
	k := &providerKinds{config: w.Config(), clusterConfig: w.ClusterConfig(grantsFor(w, harness.Owner(w.User())))}
	k.subject = &subject{World: w, db: db, lone: w.Token(tokenName)}
	k.publication = publicationOfToken(w)
	k.consumer = k.consume("Deployment", "app")
	return k
}

func (k *providerKinds) all() []client.Object {
	return []client.Object{k.config, k.clusterConfig, k.lone, k.publication, k.consumer}
}

func TestGitOpsWaitsForEachSpecOfTheProvidersKinds(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	k := newProviderKinds(w, w.A())
	for _, created := range k.all() {
		g.wasUnseen(created, allSayUnderWay)
	}
	g.become(allSayReady, "", k.all()...)

	harness.Change(w, k.config, func() { k.config.Spec.URL = "https://coder.example.org" })
	harness.Change(w, k.clusterConfig, func() { k.clusterConfig.Spec.URL = "https://coder.example.org" })
	harness.Change(w, k.lone, func() { k.lone.Spec.ForProvider.Overlap = shortOverlap })
	harness.Change(w, k.publication, func() { k.publication.Spec.SecretTemplate.Labels = map[string]v1alpha1.LabelValue{"team": "a"} })
	harness.Change(w, k.consumer, func() { k.consumer.Spec.SecretRef.Name = publishedName })
	for _, edited := range k.all() {
		g.wasUnseen(edited, allSayUnderWay)
	}
	g.become(allSayReady, "", k.all()...)

	for _, j := range g.versions() {
		w.Must(harness.Expect(j.verdict.Kstatus != status.CurrentStatus || j.verdict == allSayReady, "kstatus is early: %s", j))
	}
}

func TestGitOpsShowsTroubleOfTheProvidersKinds(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	k := newProviderKinds(w, w.Database())
	g.become(allSayReady, "", k.all()...)

	k.db.SetReadOnly(true)
	g.become(readyButBlocked, "ReadOnly: ", k.lone, k.publication)
	k.db.SetReadOnly(false)
	g.become(allSayReady, "", k.all()...)

	w.PointAt("not a URL")
	g.become(allSayNotReady, "InvalidURL: ", k.config, k.clusterConfig, k.lone, k.publication)
	// Only a ControlPlane follows a move.
	w.PointAt(w.B().URL)
	g.become(allSayNotReady, "DeploymentMismatch: ", k.lone, k.publication)
	w.PointAt(k.db.URL)
	g.become(allSayReady, "", k.all()...)

	g.become(allSayNotReady, "WorkloadNotFound: ", k.consume("Deployment", "mistyped"))
}

func TestGitOpsShowsPausesAndDeletionsOfTheProvidersKinds(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	k := newProviderKinds(w, w.A())
	g.become(allSayReady, "", k.all()...)

	for _, o := range k.all() {
		setPaused(w, o, true)
	}
	g.become(readyButPaused, "Paused", k.lone, k.publication, k.consumer)
	// A config cannot be paused.
	g.become(allSayReady, "", k.config, k.clusterConfig)
	for _, o := range k.all() {
		setPaused(w, o, false)
	}
	g.become(allSayReady, "", k.all()...)

	// A paused OperatorToken reports its generation although it has done nothing, which misleads kstatus.
	pausedTooEarly := gitops.Verdict{ArgoCD: gitops.Suspended, Kstatus: status.CurrentStatus, Flux: status.InProgressStatus}
	unborn := w.Token("unborn", func(t *v1alpha1.OperatorToken) { t.Annotations = pauseAnnotation() })
	harness.Change(w, k.lone, func() { k.lone.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{} })
	g.become(pausedTooEarly, "Paused", unborn)
	// One that has a token goes on reporting on it.
	g.become(readyButPaused, "Paused", k.lone)
	harness.Change(w, k.lone, func() { k.lone.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{"*"} })
	g.become(allSayReady, "", k.lone)

	for _, o := range k.all() {
		g.checkDeletion(o)
	}
}

func TestGitOpsShowsAnOwedKeyWhateverBecomesOfItsResource(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	db := w.Database()
	w.PointAt(db.URL)
	config, resource := w.Config(), w.Token(tokenName)
	w.AwaitToken(resource, "")
	showsOwedKey := func(j judged) bool {
		return j.verdict.ArgoCD == gitops.Degraded && j.verdict.Flux == status.InProgressStatus && strings.HasPrefix(j.message, "RevocationPending: ")
	}

	db.SetReadOnly(true)
	setPaused(w, resource, true)
	harness.Change(w, resource, func() { resource.Spec.ForProvider.RevokeAt = harness.Now() })
	g.awaitVersion(resource, showsOwedKey)

	setPaused(w, resource, false)
	w.Delete(resource)
	// The version that Kubernetes stores at the deletion still has the status from before.
	w.AwaitReason(resource, xpv2.TypeReady, xpv2.ReasonDeleting)
	g.become(deletionIsBlocked, "RevocationPending: ", resource)

	w.Kubectl("patch", "operatortoken", resource.Name, "--type", "merge", "--patch", `{"spec": {"managementPolicies": ["Observe", "Create", "Update"]}}`)
	w.Eventually("the resource is gone", func() error { return w.Gone(resource) })
	g.become(readyButBlocked, "RevocationPending: ", config)
	db.SetReadOnly(false)
	g.become(allSayReady, "", config)
}

// checkDeletion deletes an object in the foreground, so that even one without a finalizer is seen to go.
func (g *gitopsWatch) checkDeletion(o client.Object) {
	g.Helper()
	g.Delete(o, client.PropagationPolicy(metav1.DeletePropagationForeground))
	j := g.awaitVersion(o, func(j judged) bool { return j.GetDeletionTimestamp() != nil })
	want := gitops.Verdict{ArgoCD: gitops.Progressing, Kstatus: status.TerminatingStatus, Flux: status.InProgressStatus}
	if j.GetKind() == v1alpha1.TokenConsumerKind {
		// It has no expression.
		want.Flux = status.TerminatingStatus
	}
	g.Must(j.check(want, "Being deleted"))
}

func TestGitOpsWaitsForTheSecretOfAControlPlane(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	// Crossplane drops the default of an XRD's status, so kstatus by itself is wrong here.
	g.wasUnseen(s.plane, gitops.Verdict{ArgoCD: gitops.Progressing, Kstatus: status.CurrentStatus, Flux: status.UnknownStatus})
	g.awaitVersion(s.plane, func(j judged) bool { return j.check(allSayUnderWay, "Creating: ") == nil })
	g.become(allSayReady, "", s.plane)

	// Nothing writes the Secret twice in a creation, and all versions come from one etcd.
	published := s.secret().ResourceVersion
	for _, j := range g.versionsOf(s.plane) {
		order, err := resourceversion.CompareResourceVersion(j.GetResourceVersion(), published)
		saysReady := j.verdict.ArgoCD == gitops.Healthy || j.verdict.Flux == status.CurrentStatus
		w.Must(errors.Join(err, harness.Expect(!saysReady || order > 0, "before the Secret exists, %s", j)))
	}

	edited := gitops.Verdict{ArgoCD: gitops.Progressing, Kstatus: status.CurrentStatus, Flux: status.InProgressStatus}
	// A pass of Crossplane that has read a stale composite puts its conditions back, until the next pass.
	w.Eventually("a version that is ready is edited", func() error {
		if err := errors.Join(harness.Refresh(w, s.plane), harness.HasReason(s.plane.Status.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable)); err != nil {
			return err
		}
		before := s.plane.DeepCopy()
		s.plane.Spec.OperatorAccess.Disabled = true
		return harness.Kube().Patch(w.Context(), s.plane, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	g.wasUnseen(s.plane, edited)
	g.become(allSayReady, "Disabled: ", s.plane)
	w.Must(db.HasOnly())

	harness.Change(w, s.plane, func() { s.plane.Spec.OperatorAccess.Disabled = false })
	g.become(allSayReady, "Available", s.plane)
	w.Must(db.Accepts(w.Published(harness.PlaneSecret)))
	g.checkNoAlarm()
	g.checkDeletion(s.plane)
}

func TestGitOpsTakesAMoveAndARolloutForProgress(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	a, b := w.A(), w.B()
	app := w.Deployment("app")
	s := newPlane(w, a, a.URL, withOverlap(shortOverlap))
	first := s.await("")
	c := s.consume("Deployment", "app")
	s.AwaitApplied(c, first)
	old := s.resource()

	s.pause(app, true)
	s.moveTo(b)
	g.awaitVersion(s.plane, func(j judged) bool { return j.check(allSayUnderWay, "Moving: ") == nil })
	g.become(allSayUnderWay, "RollingOut: ", c)
	g.become(allSayUnderWay, "Retiring: ", old)

	s.pause(app, false)
	g.become(allSayReady, "", c, s.plane, s.resource())
	g.awaitVersion(old, func(j judged) bool { return j.GetDeletionTimestamp() != nil })
	g.checkNoAlarm()
}

func TestGitOpsShowsTroubleOfAControlPlane(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	db := w.Database()
	s := &subject{World: w, db: db, plane: w.Plane()}
	g.become(allSayNotReady, "SecretNotFound: ", s.plane)
	w.PointAt(db.URL)
	g.become(allSayReady, "", s.plane)

	db.SetReadOnly(true)
	g.become(readyButBlocked, "ReadOnly: ", s.plane, s.resource())
	s.pausePlane()
	// Crossplane's last pass can put an earlier Healthy back, until the provider sees that.
	g.become(readyButBlocked, "ReadOnly: ", s.plane)
	db.SetReadOnly(false)
	g.become(readyButPaused, "Paused", s.plane)
	s.resumePlane()
	g.become(allSayReady, "", s.plane)

	c := s.consume("Deployment", "mistyped")
	g.become(allSayNotReady, "WorkloadNotFound: ", c)
	g.become(readyButBlocked, "WorkloadNotFound: ", s.plane)
}

func TestGitOpsWaitsForAControlPlaneThatWasPausedAsItBecameReady(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	db := w.A()
	s := &subject{World: w, db: db, plane: w.Plane()}
	g.become(allSayNotReady, "SecretNotFound: ", s.plane)

	hasAccess := func(applied controlplane.ControlPlaneStatus) bool { return applied.OperatorAccessReady }
	s.pausePlaneAt(hasAccess, func() { w.PointAt(db.URL) })
	w.Must(db.Accepts(s.await("")))
	g.become(gitops.Verdict{ArgoCD: gitops.Suspended, Kstatus: status.InProgressStatus, Flux: status.InProgressStatus}, "Paused", s.plane)
	s.resumePlane()
	g.become(allSayReady, "", s.plane)
}

func TestGitOpsShowsAControlPlaneThatCrossplaneCannotCompose(t *testing.T) {
	w := parallelWorld(t)
	g := watchAsGitOps(w)
	w.Must(w.Apply(`{"apiVersion": "coder.crossplane.io/v1alpha1", "kind": "ControlPlane", "metadata": {"name": "coder"},
		"spec": {"crossplane": {"compositionRef": {"name": "absent"}}, "database": {"secretRef": {"name": "database"}}}}`))
	want := gitops.Verdict{ArgoCD: gitops.Degraded, Kstatus: status.CurrentStatus, Flux: status.InProgressStatus}
	g.become(want, "ReconcileError: ", harness.Get[controlplane.ControlPlane](w, harness.PlaneName))
}

func TestBothWaysAddTheHealthChecksToArgoCD(t *testing.T) {
	w := parallelWorld(t)
	const folder = "cluster/gitops/argo-cd"
	var want corev1.ConfigMap
	w.Must(yaml.Unmarshal([]byte(w.ReadFile(folder+"/argocd-cm.yaml")), &want))
	own := map[string]string{"url": "https://argo.example.org"}
	maps.Copy(want.Data, own)

	installed := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: w.Meta("argocd-cm"), Data: own}
	manifest, err := yaml.Marshal(installed)
	w.Must(err)
	w.Create(installed)
	w.Kubectl("patch", "configmap", "argocd-cm", "--patch-file", harness.Path(folder+"/argocd-cm.yaml"))
	w.Must(harness.Equal("patched settings", harness.Get[corev1.ConfigMap](w, "argocd-cm").Data, want.Data))

	site := t.TempDir()
	w.Must(errors.Join(
		os.CopyFS(filepath.Join(site, "checks"), os.DirFS(harness.Path(folder))),
		os.WriteFile(filepath.Join(site, "install.yaml"), manifest, 0o600),
		os.WriteFile(filepath.Join(site, "kustomization.yaml"), []byte("{resources: [install.yaml], components: [checks]}"), 0o600)))
	var built corev1.ConfigMap
	w.Must(yaml.Unmarshal([]byte(w.Kubectl("kustomize", site)), &built))
	w.Must(harness.Equal("kustomized settings", built.Data, want.Data))
}

package runbooks

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

// The blocks of these pages mostly show things.

func alerts(w *harness.World, r *runbook.Reader) {
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	resource := w.Token("ci")
	token := w.AwaitToken(resource, "")
	harness.Change(w, resource, func() { resource.Spec.ForProvider.User.Roles = []string{"auditer"} })
	w.AwaitReason(resource, v1alpha1.TypeHealthy, v1alpha1.ReasonUnknownRole)

	r.Set("OPERATOR_TOKEN", resource.Name)
	r.Paste("Alerts", harness.ID(token), "! UnknownRole", "auditer")
	r.Paste("CoderTokenRevocationPending", w.Namespace, "Available")
	r.Paste("CoderResourceUnhealthy", "operatortoken.coder.m.crossplane.io/ci", "auditer")
	r.Paste("CoderProviderNotRunning", "/provider-coder:", w.Leader())
}

func awaitEvent(w *harness.World, reason string) {
	w.Helper()
	w.Eventually("there is an event "+reason, func() error { return harness.AtLeast("events", len(w.Events(reason)), 1) })
}

func argoCD(w *harness.World, r *runbook.Reader) {
	settings := &corev1.ConfigMap{ObjectMeta: w.Meta("argocd-cm"), Data: map[string]string{"url": "https://argo.example.org"}}
	w.Create(settings)
	r.Dir = harness.Path(".")
	r.Set("ARGOCD_NAMESPACE", w.Namespace)
	r.Paste("Health checks")
	w.Must(harness.Refresh(w, settings))
	w.Must(errors.Join(
		harness.Equal("url", settings.Data["url"], "https://argo.example.org"),
		harness.Expect(settings.Data["resource.customizations.health.coder.crossplane.io_ControlPlane"] != "",
			"the keys are %v, want a health check for ControlPlanes among them", slices.Sorted(maps.Keys(settings.Data)))))

	w.PointAt(w.Database().URL)
	w.Config()
	resource := w.Token("ci")
	old := w.AwaitToken(resource, "")
	consumer := consume(w, resource, "app")
	w.AwaitApplied(consumer, old)
	token := rotate(w, resource, old)
	w.AwaitApplied(consumer, token)
	r.Paste("The pod template annotation", v1alpha1.RolloutPrefix, harness.ID(token))
}

func fromCoderK8s(w *harness.World, r *runbook.Reader) {
	db := w.Database()
	db.AddPerson("coder-k8s-operator")
	old := db.AddOtherKey("coder-k8s-operator")
	w.PutSecret("coder-operator-token", map[string]string{"token": old})
	w.PointAt(db.URL)
	r.Set("SECRET", harness.DatabaseSecret)
	r.Set("DATABASE_URL", db.URL)

	r.Paste("1. Create a ControlPlane")
	r.Paste("3. See whether the old token is still in use", harness.ID(old))
	w.Must(errors.Join(db.Accepts(w.Published("coder-api-token")), db.Accepts(old),
		harness.SameToken(w.Published("coder-operator-token"), old)))
}

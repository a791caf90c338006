package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestInstallPassesAStrictCluster(t *testing.T) {
	t.Parallel()
	harness.New(t).AwaitConfinedPods()
}

// TestInstallHasMetadata reads the revisions, to which Crossplane copies a package's annotations.
func TestInstallHasMetadata(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	for kind, name := range map[string]string{
		"provider": harness.PackageName("provider"), "function": harness.PackageName("function"), "configuration": "configuration-coder",
	} {
		revision := w.Kubectl("get", kind+"/"+name, "--output", "jsonpath={.status.currentRevision}")
		annotations := w.Kubectl("get", kind+"revision/"+revision, "--output", `go-template={{range $key, $value := .metadata.annotations}}{{if $value}}{{$key}} {{end}}{{end}}`)
		for _, want := range []string{
			"friendly-name.meta.crossplane.io", "meta.crossplane.io/maintainer", "meta.crossplane.io/source",
			"meta.crossplane.io/license", "meta.crossplane.io/description", "meta.crossplane.io/readme",
		} {
			if !slices.Contains(strings.Fields(annotations), want) {
				t.Errorf("the %s has the annotations %q, want %s among them", kind, annotations, want)
			}
		}
	}
}

// TestInstallAggregatesRoles has a user for each of Kubernetes' roles, named after it.
func TestInstallAggregatesRoles(t *testing.T) {
	t.Parallel()
	w := harness.New(t)
	db := w.Database()
	w.PointAt(db.URL)
	w.Config()
	w.AwaitToken(w.Token("token"), "")
	for _, role := range []string{"view", "edit", "admin"} {
		w.Kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
	}
	as := func(user string, args ...string) (string, error) {
		return w.Run("", "kubectl", append([]string{"--namespace", w.Namespace, "--as", user}, args...)...)
	}
	forbidden := func(_ string, err error) error {
		return harness.Expect(err != nil && strings.Contains(err.Error(), "Forbidden"), "got %v, want Forbidden", err)
	}
	read := []string{"get", "list", "watch"}
	write := slices.Concat(read, []string{"create", "update", "patch", "delete"})

	w.Eventually("all three may read, and none may write", func() error {
		return errors.Join(installAllows(w, "view", read), installAllows(w, "edit", read), installAllows(w, "admin", read))
	})
	tokens, err := as("view", "get", "operatortokens", "--output", "name")
	w.Must(errors.Join(err, harness.Equal("the viewer's list", tokens, "operatortoken.coder.m.crossplane.io/token\n"),
		forbidden(as("view", "get", "secret/token")),
		forbidden(as("admin", "label", "operatortoken/token", "by=admin"))))

	editRole := harness.Path("cluster/roles/edit-role.yaml")
	w.Kubectl("apply", "--filename", editRole)
	defer w.Kubectl("delete", "--filename", editRole)
	w.Eventually("edit and admin may write", func() error {
		return errors.Join(installAllows(w, "edit", write), installAllows(w, "admin", write), installAllows(w, "view", read))
	})
	_, err = as("admin", "label", "operatortoken/token", "by=admin")
	w.Must(errors.Join(err,
		forbidden(as("admin", "patch", "operatortoken/token", "--subresource=status", "--type=merge", "--patch={}")),
		forbidden(as("admin", "get", "operatortokens", "--namespace=default")),
		forbidden(as("admin", "get", "clusterproviderconfigs"))))
}

// installAllows checks that a user has just these verbs on each of our namespaced kinds.
func installAllows(w *harness.World, user string, want []string) error {
	var errs []error
	for _, name := range []string{
		"controlplanes.coder.crossplane.io", "operatortokens.coder.m.crossplane.io", "providerconfigs.coder.m.crossplane.io",
		"tokenconsumers.coder.m.crossplane.io", "tokenpublications.coder.m.crossplane.io",
	} {
		resource := schema.ParseGroupResource(name)
		var allowed []string
		for _, verb := range []string{"get", "list", "watch", "create", "update", "patch", "delete"} {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               user,
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: w.Namespace, Verb: verb, Group: resource.Group, Resource: resource.Resource},
			}}
			w.Create(review)
			if review.Status.Allowed {
				allowed = append(allowed, verb)
			}
		}
		errs = append(errs, harness.Equal(fmt.Sprintf("verbs of %s on %s", user, name), allowed, want))
	}
	return errors.Join(errs...)
}

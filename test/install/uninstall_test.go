package install

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
	"github.com/crossplane-contrib/provider-coder/test/harness/runbook"
)

const (
	deleteResources = "1. Delete the resources"
	revokeTheRest   = "2. Revoke the keys that are left"
	removePackages  = "3. Remove the packages"
)

func openUninstalling(w *harness.World) *runbook.Reader {
	r := runbook.Open(w, "uninstalling.md")
	r.Set("CROSSPLANE_NAMESPACE", harness.ProviderNamespace)
	return r
}

// uninstall removes the packages that were installed from a folder, with the commands of the runbook.
func (s *site) uninstall(dir string) {
	s.Helper()
	r := openUninstalling(s.World)
	r.Paste(deleteResources)
	r.Paste(removePackages)
	s.awaitRemoval(dir)
}

// awaitRemoval waits until nothing is left of what was installed from a folder.
func (s *site) awaitRemoval(dir string) {
	s.Helper()
	s.Eventually("the packages have gone", func() error {
		left := s.Kubectl("--namespace", harness.ProviderNamespace, "get", "pkg,pkgrev,imageconfigs,pods,services", "--output", "name")
		return errors.Join(harness.Equal("objects", left, ""), harness.Equal("kinds", ourKinds(s.World), nil))
	})
	left, err := s.Run("", "kubectl", "get", "--kustomize", filepath.Join(dir, "_output/upgrade"), "--ignore-not-found", "--output", "name")
	lease := s.Kubectl("--namespace", harness.ProviderNamespace, "get", "lease/provider-coder", "--ignore-not-found", "--output", "name")
	ledger := s.Kubectl("--namespace", harness.ProviderNamespace, "get", "configmaps", "--selector", v1alpha1.LabelRole+"="+v1alpha1.RoleLedger, "--output", "name")
	service := s.Kubectl("get", "namespace", harness.ExchangeNamespace, "--ignore-not-found", "--output", "name")
	s.Must(errors.Join(err, harness.Equal("objects of the install", left+service, ""), harness.Equal("the Lease", lease, ""), harness.Equal("the ledger", ledger, "")))
}

// uninstallWhileInUse follows the whole runbook in a cluster with tokens. One has started a workspace,
// and two are spared by their management policies, of which one is under a grant.
func (s *site) uninstallWhileInUse(dir string) {
	db := s.Database()
	s.Cleanup(db.Serve(harness.FreeAddress(), "CODER_PROVISIONER_DAEMONS=1", "CHECKPOINT_DISABLE=1"))
	s.PointAt(db.URL)
	s.Config()
	s.Deployment("app")
	plane := s.Plane()
	harness.Change(s.World, plane, func() {
		plane.Spec.OperatorAccess.Consumers = []v1alpha1.WorkloadReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "app"}}
	})
	keptUser, grantedUser, jobUser := s.User()+"-kept", s.User()+"-team", s.User()+"-job"
	grantor := s.ClusterConfig(harness.AnyUser(s.Namespace))
	kept := s.AwaitToken(s.Token("kept", withoutDelete(keptUser)), "")
	granted := s.AwaitToken(s.Token("granted", withoutDelete(grantedUser), harness.Using(grantor)), "")
	token, planeToken := s.AwaitToken(s.Token("ci"), ""), s.AwaitPlane(plane, db, "")
	s.startWorkspace(db, token)
	job := v1alpha1.Trust{OIDC: &v1alpha1.OIDCTrust{Issuer: harness.ClusterIssuer, Subject: "job"}}
	s.AwaitExchange(s.Exchange("jobs", job, func(e *v1alpha1.TokenExchange) { e.Spec.User.Name = jobUser }), "Available")

	r := openUninstalling(s.World)
	r.PasteAndFail(removePackages, "Delete these first")
	s.Must(harness.Equal("kinds after a failed step", len(ourKinds(s.World)), 7))
	r.Paste(deleteResources)
	keys := harness.Value[int](db, `SELECT count(*) FROM api_keys k JOIN users u ON u.id = k.user_id WHERE u.username = $1`, s.User())
	s.Must(errors.Join(db.Refuses(token), db.Refuses(planeToken), harness.Equal("keys of the user", keys, 0)))
	s.Must(errors.Join(db.Refuses(granted), db.Accepts(kept)))
	r.Set("DATABASE_URL", db.URL)
	r.Paste(revokeTheRest, harness.ID(kept))
	s.Must(db.Refuses(kept))
	r.Paste(removePackages)
	s.awaitRemoval(dir)

	s.deleteUsers(r, db, keptUser, grantedUser, jobUser)
	r.Finish()
}

func withoutDelete(user string) func(*v1alpha1.OperatorToken) {
	return func(t *v1alpha1.OperatorToken) {
		t.Spec.ForProvider.User.Name = user
		t.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{"Observe", "Create", "Update"}
	}
}

func (s *site) startWorkspace(db *harness.Database, token string) {
	s.Helper()
	template := s.TempDir()
	s.Must(os.WriteFile(filepath.Join(template, "main.tf"), []byte(s.ReadFile("examples/bootstrap/main.tf")), 0o600))
	_, err := db.CLI(token, "templates", "push", "starter", "--directory", template, "--ignore-lockfile", "--yes")
	s.Must(err)
	_, err = db.CLI(token, "create", "scratch", "--template", "starter", "--yes")
	s.Must(err)
}

// deleteUsers follows the end of the runbook as an owner who is logged in. It deletes the World's user, and some others.
func (s *site) deleteUsers(r *runbook.Reader, db *harness.Database, others ...string) {
	db.AddPerson("admin")
	admin := db.AddOtherKey("admin")
	r.Set("CODER_URL", db.CoderURL)
	r.Set("CODER_SESSION_TOKEN", admin)
	r.Set("CODER_CONFIG_DIR", s.TempDir())
	r.Type("export CODER_URL CODER_SESSION_TOKEN CODER_CONFIG_DIR")
	r.Set("CODER_USER", s.User())

	r.Paste("The user that stays behind", s.User(), "{scratch}")
	r.PasteAndFail("Delete the user", "has workspaces")
	_, err := db.CLI(admin, "delete", s.User()+"/scratch", "--yes")
	s.Must(err)
	for _, user := range append(others, s.User()) {
		r.Set("CODER_USER", user)
		r.Paste("Delete the user")
	}
	r.Paste("The user that stays behind", "(0 rows)")
}

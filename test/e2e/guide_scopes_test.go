package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A guideJob is one row of the table of scopes.
type guideJob struct {
	name, command string
	settings      settings
}

// guideOutcomes has what each job's command prints when it has worked. Success alone
// would not show that, since Coder answers a token that may see nothing with an empty list.
var guideOutcomes = map[string]string{
	"Create users":                 "alice@example.org",
	"Read users":                   "alice@example.org",
	"Push templates":               "template has been created",
	"Read templates":               "starter",
	"Create workspaces for others": "workspace has been created",
	"Read everyone's workspaces":   "alice/dev",
	"Stop workspaces":              "workspace has been stopped",
	"Start workspaces":             "workspace has been started",
	"Delete workspaces":            "has been deleted",
	"Delete users":                 "deleted alice",
}

// TestGuideScopes runs the table's jobs from top to bottom, since each works on what the
// earlier ones made. Its Coder has real Terraform.
func TestGuideScopes(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.Cleanup(db.Serve(harness.FreeAddress(), "CODER_PROVISIONER_DAEMONS=1", "CHECKPOINT_DISABLE=1"))
	w.PointAt(db.URL)
	w.Config()
	r := guideNewReader(w, db)
	template := t.TempDir()
	w.Must(os.WriteFile(filepath.Join(template, "main.tf"), []byte(w.ReadFile("examples/bootstrap/main.tf")), 0o600))

	ran := map[string]settings{}
	for i, job := range r.jobs() {
		ran[job.name] = job.settings
		name := fmt.Sprintf("%s-%d", w.User(), i)
		job.settings.User.Name = name
		env := append(r.variables(r.mint(name, job.settings)), "PASSWORD="+adminPassword, "TEMPLATE_DIR="+template)
		// The CLI prints to both streams, and the error of a failed command quotes only the second.
		r.prints(guideOutcomes[job.name], job.command+" 2>&1 | tee /dev/stderr", env...)
	}
	w.Must(harness.Equal("jobs in the table", slices.Sorted(maps.Keys(ran)), slices.Sorted(maps.Keys(guideOutcomes))))

	var manifest struct{ Token settings }
	w.Must(yaml.UnmarshalStrict([]byte(r.block("Scopes for common jobs", "yaml")), &manifest))
	manifest.Token.User.Name = ""
	w.Must(harness.Equal("the manifest below the table", manifest.Token, ran["Push templates"]))
}

// jobs reads the table of scopes.
func (r *guideReader) jobs() []guideJob {
	_, section, _ := strings.Cut(r.ReadFile(guideUsingTheToken), "## Scopes for common jobs\n")
	_, rows, _ := strings.Cut(section, "---|\n")
	rows, _, _ = strings.Cut(rows, "\n\n")

	var jobs []guideJob
	for row := range strings.Lines(strings.ReplaceAll(rows, "`", "")) {
		cells := strings.Split(strings.Trim(row, "|\n"), "|")
		r.Must(harness.Equal("cells in "+row, len(cells), 5))
		job := guideJob{name: strings.TrimSpace(cells[0]), command: cells[1]}
		job.settings.User.Roles = guideList(cells[2])
		job.settings.User.Organizations = []v1alpha1.Membership{{Name: "default", Roles: guideList(cells[3])}}
		job.settings.Scopes = guideList(cells[4])
		jobs = append(jobs, job)
	}
	return jobs
}

// guideList returns the items of a cell. It is never nil, since a user without the field roles is an owner.
func guideList(cell string) []string {
	return append([]string{}, strings.Fields(strings.ReplaceAll(cell, ",", " "))...)
}

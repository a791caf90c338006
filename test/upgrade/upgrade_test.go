// Package upgrade tests the upgrade from the last release. It needs a sandbox of
// its own, which starts with the release's packages installed.
package upgrade

import (
	"errors"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A situation is state that the release created, and that an upgrade must carry on.
type situation struct {
	*harness.World

	// inUse has the tokens that readers have, and the database of each.
	inUse map[string]*harness.Database
	// published are the names of the Secrets that workloads read.
	published []string
	// plane is nil if the situation has no ControlPlane.
	plane *controlplane.ControlPlane
	// finish ends the situation under the new version, and rotates and revokes.
	finish func()
}

func TestUpgradeFromTheRelease(t *testing.T) {
	cluster := harness.New(t)
	cluster.Must(harness.Equal("the installed version", cluster.InstalledVersion(), harness.ReleaseVersion))
	situations := []*situation{heldTokenInItsOverlap(t), controlPlaneInMidMove(t), tokenUnderAGrant(t), deletionThatWaits(t)}

	// Going back is how each order comes to start from what the release stores.
	orders := [][]string{
		{"function", "provider", "configuration"},
		{"provider", "function", "configuration"},
		{"configuration", "function", "provider"},
	}
	for i, order := range orders {
		if i > 0 {
			goBack(cluster, situations)
		}
		upgrade(cluster, situations, order)
	}
	for _, s := range situations {
		s.finish()
	}
}

// upgrade moves one package at a time, while the tokens are in use.
func upgrade(cluster *harness.World, situations []*situation, order []string) {
	before := make([]state, len(situations))
	stops := make([]func() int, len(situations))
	for i, s := range situations {
		before[i] = s.state()
		stops[i] = s.KeepCalling(func() error { return errors.Join(s.useTokens(), s.readSecrets()) })
	}
	checkUnchanged := func(after string) {
		for i, s := range situations {
			s.awaitProvider()
			s.awaitCrossplane()
			if diff := gocmp.Diff(before[i], s.state()); diff != "" {
				s.Fatalf("in %s, after %s of the order %v: -before +after:\n%s", s.Namespace, after, order, diff)
			}
		}
	}

	for _, kind := range order {
		cluster.InstallOnly(kind, harness.BuildVersion)
		checkUnchanged("the " + kind)
	}
	// The release's pods need a lenient namespace. The sandbox makes it strict before this step.
	cluster.Install(harness.BuildVersion)
	cluster.AwaitConfinedPods()
	for _, s := range situations {
		s.awaitTakeover()
		s.awaitGitOps()
	}
	checkUnchanged("the takeover")
	for i, s := range situations {
		calls := stops[i]()
		s.Must(harness.Expect(calls >= 20, "the tokens were used only %d times", calls))
	}
}

// goBack installs the release again, with the commands of the install page. That replaces a
// ControlPlane's Secret by another with the same token, and changes nothing else.
func goBack(cluster *harness.World, situations []*situation) {
	before := make([]state, len(situations))
	stops := make([]func() int, len(situations))
	for i, s := range situations {
		before[i] = s.state()
		stops[i] = s.KeepCalling(s.useTokens)
	}
	cluster.Install(harness.ReleaseVersion)
	_, err := cluster.Run(cluster.CodeBlock("docs/install.md", "### Going back", "sh"), "bash", "-euo", "pipefail")
	cluster.Must(err)
	for i, s := range situations {
		s.awaitProvider()
		s.awaitComposedSecret()
		s.awaitGitOps()
		after := s.state()
		delete(before[i].UIDs, harness.PlaneSecret)
		delete(after.UIDs, harness.PlaneSecret)
		if diff := gocmp.Diff(before[i], after); diff != "" {
			s.Fatalf("in %s, after going back: -before +after:\n%s", s.Namespace, diff)
		}
		stops[i]()
	}
}

// Package upgrade tests the upgrades from the last release and from the first. Each of the two
// tests needs a sandbox of its own, which starts with that release's packages installed.
package upgrade

import (
	"errors"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A situation is state that a release created, and that an upgrade must carry on.
type situation struct {
	*harness.World

	// inUse has the tokens that readers have, and the database of each.
	inUse map[string]*harness.Database
	// published are the names of the Secrets that workloads read.
	published []string
	// keys are those that each of these Secrets must have, apart from its token.
	keys map[string]string
	// plane is nil if the situation has no ControlPlane.
	plane *controlplane.ControlPlane
	// finish ends the situation under the new version, and rotates and revokes.
	finish func()
}

// The orders share one cluster, so they run in turn. Each finishes its situations before the
// next installs the release again, since a release need not read what a later one has stored.
func TestUpgradeFromTheLastRelease(t *testing.T) {
	// On their way, these orders pass through all six mixes of old and new packages.
	for _, order := range [][]string{
		{"function", "provider", "configuration"},
		{"provider", "configuration", "function"},
		{"configuration", "function", "provider"},
	} {
		t.Run(strings.Join(order, "-"), func(t *testing.T) { upgradeInOrder(t, order) })
	}
}

// upgradeInOrder moves one package at a time. The last moves with the rest of the upgrade folder.
func upgradeInOrder(t *testing.T, order []string) {
	t.Helper()
	cluster := harness.New(t)
	if cluster.InstalledVersion() != harness.ReleaseVersion {
		cluster.Install(harness.ReleaseVersion)
	}
	// The first release has neither maxDuration nor secretTemplate.data.
	u := beginUpgrade(t, cluster, tokenLateInAShortenedLife(t), controlPlaneWithURLAndTemplate(t))
	for _, kind := range order[:len(order)-1] {
		cluster.InstallOnly(kind, harness.BuildVersion)
		u.checkUnchanged("the " + kind)
	}
	u.end()
}

// This upgrade follows the changelog. It shows that records of format 1, and a
// Secret that Crossplane composed, still open whole.
func TestUpgradeFromTheFirstRelease(t *testing.T) {
	cluster := harness.New(t)
	cluster.Must(harness.Equal("the installed version", cluster.InstalledVersion(), harness.FirstReleaseVersion))
	_, err := cluster.Run("", "sandbox-publish", harness.BuildVersion)
	cluster.Must(err)
	commands := cluster.CodeBlock("CHANGELOG.md", "### From c989d3f, upgrade the Provider first", "sh")
	commands = strings.ReplaceAll(commands, "_output/", `"$SANDBOX_DIR/$VERSION"/`)

	u := beginUpgrade(t, cluster)
	for _, s := range u.situations {
		if s.plane != nil {
			s.Must(s.checkController(controlplane.ControlPlaneKind))
		}
	}
	_, err = cluster.Run(commands, "env", "REGISTRY="+harness.Getenv("SANDBOX_REGISTRY"), "VERSION="+harness.BuildVersion, "bash", "-euo", "pipefail")
	cluster.Must(err)
	u.end()
}

// An upgrade is under way. The tokens of its situations are in use until it ends.
type upgrade struct {
	cluster    *harness.World
	situations []*situation
	before     map[*situation]state
	stopUsing  map[*situation]func() (calls int)
}

// beginUpgrade sets up the situations that every release can have under the installed one. It
// starts to use their tokens, and those of any further situations.
func beginUpgrade(t *testing.T, cluster *harness.World, further ...*situation) *upgrade {
	t.Helper()
	u := &upgrade{
		cluster: cluster,
		situations: append(further,
			heldTokenInItsOverlap(t), controlPlaneInMidMove(t), tokenUnderAGrant(t), defaultsThatWereStored(t),
			deletionThatWaits(t), sessionFromBeforeARevokeAt(t),
		),
		before:    map[*situation]state{},
		stopUsing: map[*situation]func() int{},
	}
	for _, s := range u.situations {
		u.before[s] = s.state()
		u.stopUsing[s] = s.KeepCalling(func() error { return errors.Join(s.useTokens(), s.readSecrets()) })
	}
	return u
}

// checkUnchanged fails if a situation has changed, once the packages that now run have looked at it.
func (u *upgrade) checkUnchanged(after string) {
	for _, s := range u.situations {
		s.awaitProvider()
		s.awaitCrossplane()
		if diff := gocmp.Diff(u.before[s], s.state()); diff != "" {
			s.Fatalf("in %s, after %s, want no change: -before +after:\n%s", s.Namespace, after, diff)
		}
	}
}

// end applies the rest of the upgrade folder, checks that nothing has changed and that no request
// has failed, and then finishes every situation.
func (u *upgrade) end() {
	u.cluster.Install(harness.BuildVersion)
	u.cluster.AwaitConfinedPods()
	for _, s := range u.situations {
		s.awaitSettled()
		s.awaitGitOps()
	}
	u.checkUnchanged("the whole upgrade")
	for _, s := range u.situations {
		const enough = 20
		calls := u.stopUsing[s]()
		s.Must(harness.Expect(calls >= enough, "in %s, the tokens were used %d times, want at least %d", s.Namespace, calls, enough))
	}
	for _, s := range u.situations {
		s.finish()
	}
}

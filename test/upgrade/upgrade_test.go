// Package upgrade tests the upgrade from the last release. It needs a sandbox of
// its own, which starts with the release's packages installed.
package upgrade

import (
	"errors"
	"fmt"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A situation is state that the release created, and that an upgrade must carry on.
type situation struct {
	*harness.World

	// inUse has the tokens that readers have, and the database of each.
	inUse map[string]*harness.Database
	// published are the names of the Secrets that workloads read.
	published []string
	// finish ends the situation under the new version, and rotates and revokes.
	finish func()
}

func TestUpgradeFromTheRelease(t *testing.T) {
	cluster := harness.New(t)
	cluster.Must(harness.Equal("the installed version", cluster.InstalledVersion(), harness.ReleaseVersion))
	situations := []*situation{heldTokenInItsOverlap(t), controlPlaneInMidMove(t), tokenUnderAGrant(t), deletionThatWaits(t)}

	before := make([]state, len(situations))
	stops := make([]func() int, len(situations))
	for i, s := range situations {
		before[i] = s.state()
		stops[i] = s.KeepCalling(s.useTokens)
	}

	// The install page says that one can go back, so that is tried too.
	for _, version := range []string{harness.BuildVersion, harness.ReleaseVersion, harness.BuildVersion} {
		cluster.Install(version)
		for i, s := range situations {
			s.awaitProvider()
			if diff := gocmp.Diff(before[i], s.state()); diff != "" {
				t.Fatalf("in %s, under %s: -before +after:\n%s", s.Namespace, version, diff)
			}
		}
	}

	for i, s := range situations {
		// The provider has now surely acted on all that it found.
		for _, token := range s.Tokens() {
			s.AwaitReconcile(&token)
		}
		s.Must(harness.Equal("the state", s.state(), before[i]))
		calls := stops[i]()
		s.Must(harness.Expect(calls >= 20, "the tokens were used only %d times", calls))
	}
	for _, s := range situations {
		s.finish()
	}
}

// state is what an upgrade must not change.
type state struct {
	// Rows has the IDs of the tokens in each database.
	Rows map[string][]string
	// Secrets has the UID and the token's ID of each Secret that readers use.
	Secrets map[string]string
	// Generations has that of each Deployment. A rollout would raise it.
	Generations map[string]int64
}

func (s *situation) state() state {
	now := state{Rows: map[string][]string{}, Secrets: map[string]string{}, Generations: map[string]int64{}}
	for _, db := range s.inUse {
		now.Rows[db.Name] = db.Rows()
	}
	var list corev1.SecretList
	s.List(&list, client.HasLabels{v1alpha1.LabelRole})
	for _, secret := range list.Items {
		now.Secrets[secret.Name] = fmt.Sprint(secret.UID, " ", secret.Labels[v1alpha1.LabelTokenID])
	}
	var deployments appsv1.DeploymentList
	s.List(&deployments)
	for _, d := range deployments.Items {
		now.Generations[d.Name] = d.Generation
	}
	return now
}

// useTokens calls Coder with each token that a reader has kept, and reads each Secret.
func (s *situation) useTokens() error {
	var errs []error
	for token, db := range s.inUse {
		errs = append(errs, db.Accepts(token))
	}
	for _, name := range s.published {
		token, err := s.ReadToken(name)
		errs = append(errs, err, harness.Expect(s.inUse[token] != nil, "Secret %s has the unexpected token %q", name, harness.ID(token)))
	}
	return errors.Join(errs...)
}

// awaitProvider waits until the running provider has metrics for each OperatorToken,
// which shows that this process has reconciled it.
func (s *situation) awaitProvider() {
	s.Helper()
	s.Eventually("the provider has reconciled every OperatorToken", func() error {
		m, err := harness.Scrape("PROVIDER")
		_, series := m.Sum("provider_coder_token_revocations_pending", `"`+s.Namespace+`"`)
		return errors.Join(err, harness.Equal("series", series, len(s.Tokens())))
	})
}

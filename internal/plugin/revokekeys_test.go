package plugin

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A sharedKey is one that the configs "first" and "second" list, and have been asked to revoke.
type sharedKey struct {
	t          *testing.T
	revocation *revokeKey
}

func requestSharedKey(t *testing.T) sharedKey {
	t.Helper()
	scheme := runtime.NewScheme()
	s := sharedKey{t: t}
	s.must(v1alpha1.AddToScheme(scheme))

	builder, k := fake.NewClientBuilder().WithScheme(scheme), key{ID: testID, DeploymentID: "coder"}
	for _, name := range []string{"first", "second"} {
		c := &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: name}}
		c.Status = v1alpha1.ProviderConfigStatus{DeploymentID: k.DeploymentID, Keys: []v1alpha1.Key{{ID: k.ID}}}
		builder.WithObjects(c)
		k.configs = append(k.configs, clusterConfig(c))
	}
	s.revocation = &revokeKey{cluster: &cluster{Client: builder.Build()}, key: k}
	s.must(s.revocation.request(t.Context()))
	return s
}

func (s sharedKey) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s sharedKey) config(name string) config {
	s.t.Helper()
	ref := v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(name)}
	c, err := s.revocation.cluster.getConfig(s.t.Context(), configNameOf("", ref))
	s.must(err)
	return c
}

func (s sharedKey) confirm(name string) {
	s.t.Helper()
	c := s.config(name)
	c.status.Keys, c.status.RevokedKeys = nil, []string{testID}
	s.must(s.revocation.cluster.Update(s.t.Context(), c.Object))
}

func (s sharedKey) delete(name string) {
	s.t.Helper()
	s.must(s.revocation.cluster.Delete(s.t.Context(), s.config(name).Object))
}

// expectWait takes "" for a revocation that is confirmed.
func (s sharedKey) expectWait(phrase string) {
	s.t.Helper()
	waitingFor, err := s.revocation.check(s.t.Context())
	if err != nil || !strings.Contains(waitingFor, phrase) || (waitingFor == "") != (phrase == "") {
		s.t.Fatalf("got a wait for %q and the error %v, want a wait for %q", waitingFor, err, phrase)
	}
}

func TestAConfigThatIsDeletedAfterItHasConfirmedHoldsNothingUp(t *testing.T) {
	for early, late := range map[string]string{"first": "second", "second": "first"} {
		t.Run(early, func(t *testing.T) {
			s := requestSharedKey(t)
			s.confirm(early)
			s.expectWait("the database of ClusterProviderConfig " + late)
			s.delete(early)
			s.expectWait("the database of ClusterProviderConfig " + late)
			s.confirm(late)
			s.expectWait("")
		})
	}
}

func TestAConfigThatIsDeletedBeforeItHasConfirmedIsNamed(t *testing.T) {
	s := requestSharedKey(t)
	s.delete("first")
	s.expectWait("the database of ClusterProviderConfig second")

	// The first may have pointed to a copy of the database, so the second cannot speak for it.
	s.confirm("second")
	s.expectWait("ClusterProviderConfig first, which was deleted before it confirmed")
}

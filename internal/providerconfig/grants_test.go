package providerconfig

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestAUserThatIsWrittenOutMustBeGrantedExactly(t *testing.T) {
	user := func(name string, roles []string, organizationRoles ...string) *v1alpha1.User {
		return &v1alpha1.User{Name: name, Roles: roles, Organizations: []v1alpha1.Membership{{Name: "default", Roles: organizationRoles}}}
	}
	grant := func(u *v1alpha1.User, namespaces ...string) []v1alpha1.Grant {
		return []v1alpha1.Grant{{Namespaces: namespaces, User: u}}
	}
	roles := []string{"auditor", "template-admin"}
	ci := user("ci", roles)
	cases := map[string]struct {
		grants  []v1alpha1.Grant
		asks    *v1alpha1.User
		refused bool
	}{
		"NoGrants":           {nil, ci, true},
		"OtherNamespace":     {grant(nil, "team-b", "tea"), ci, true},
		"AnyUser":            {grant(nil, "other", "team"), ci, false},
		"AnyNamespace":       {grant(nil, "*"), ci, false},
		"ThatUser":           {grant(ci, "team"), user("CI", []string{"template-admin", "auditor", "member"}), false},
		"OtherName":          {grant(ci, "team"), user("cd", roles), true},
		"MoreRoles":          {grant(ci, "team"), user("ci", append([]string{"owner"}, roles...)), true},
		"FewerRoles":         {grant(ci, "team"), user("ci", roles[:1]), true},
		"OrganizationRole":   {grant(ci, "team"), user("ci", roles, "organization-admin"), true},
		"SecondGrant":        {append(grant(user("cd", nil), "team"), grant(ci, "*")...), ci, false},
		"GrantsDoNotCombine": {append(grant(user("cd", nil), "team"), grant(ci, "other")...), ci, true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := Config{Object: &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
			c.Spec.Grants = tc.grants
			if _, got := c.Grant("team", User(*tc.asks), coder.User{}); got.Has(problem.NotGranted) != tc.refused {
				t.Errorf("got %v, want a refusal: %t", got, tc.refused)
			}
		})
	}
}

package providerconfig

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

func TestOnlyANamespacesOwnConfigGivesAnOwnerByOmission(t *testing.T) {
	for name, tc := range map[string]struct {
		kind string
		user v1alpha1.User
		want string
	}{
		"NoUser":        {v1alpha1.ProviderConfigKind, v1alpha1.User{}, `user "crossplane-operator" with the roles [owner] and the organizations [default]`},
		"NoRoles":       {v1alpha1.ProviderConfigKind, v1alpha1.User{Name: "ci"}, `user "ci" with the roles [] and the organizations []`},
		"UnderAGrant":   {v1alpha1.ClusterProviderConfigKind, v1alpha1.User{}, `user "" with the roles [] and the organizations []`},
		"NamedForGrant": {v1alpha1.ClusterProviderConfigKind, v1alpha1.User{Name: "ci"}, `user "ci" with the roles [] and the organizations []`},
	} {
		if got := Asked(tc.kind, tc.user).Describe(); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestAGrantSuppliesTheUser(t *testing.T) {
	grant := func(namespace, name string, roles ...string) v1alpha1.Grant {
		return v1alpha1.Grant{Namespaces: []string{namespace}, User: &v1alpha1.User{Name: name, Roles: roles}}
	}
	ci, ciAsOwner, cd := grant("team", "ci", "auditor"), grant("team", "ci", "owner"), grant("*", "cd")
	anyUser := v1alpha1.Grant{Namespaces: []string{"team"}, AnyUser: new(true)}
	type grants = []v1alpha1.Grant
	for name, tc := range map[string]struct {
		grants grants
		asks   string
		had    *v1alpha1.User
		// want is nil if there is a problem, whose message has some words.
		want   *v1alpha1.User
		reason problem.Reason
		words  string
	}{
		"TheOnlyOne":          {grants: grants{ci, grant("other", "cd")}, want: ci.User},
		"TheSameTwice":        {grants: grants{ci, ci}, want: ci.User},
		"ByName":              {grants: grants{ci, cd}, asks: "CD", want: cd.User},
		"KeptBesideAnother":   {grants: grants{cd, ci}, had: ci.User, want: ci.User},
		"KeptWithNewRoles":    {grants: grants{cd, ciAsOwner}, had: ci.User, want: ciAsOwner.User},
		"KeptBesideMoreRoles": {grants: grants{ciAsOwner, ci}, had: ci.User, want: ci.User},
		"NoLongerNamed":       {grants: grants{cd}, had: ci.User, want: cd.User},
		"BesideAnyUser":       {grants: grants{anyUser, ci}, want: ci.User},
		"TwoNames":            {grants: grants{ci, cd}, reason: problem.AmbiguousUser, words: `"ci" with the roles [auditor] and the organizations [], or user "cd"`},
		"TwoSetsOfRoles":      {grants: grants{ci, ciAsOwner}, asks: "ci", reason: problem.AmbiguousUser, words: "[owner]"},
		"AnyUser":             {grants: grants{anyUser}, reason: problem.NotGranted, words: "write user.name and user.roles"},
		"AnyUserByName":       {grants: grants{anyUser}, asks: "ci", reason: problem.NotGranted, words: "write user.name and user.roles"},
		"AnotherName":         {grants: grants{ci}, asks: "cd", reason: problem.NotGranted, words: `only user "ci"`},
		"NoGrant":             {reason: problem.NotGranted, words: "no grant for namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			c := Config{Object: &v1alpha1.ClusterProviderConfig{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}
			c.Spec.Grants = tc.grants
			var had coder.User
			if tc.had != nil {
				had = User(*tc.had)
			}
			got, p := c.Grant("team", Asked(c.Kind(), v1alpha1.User{Name: tc.asks}), had)
			if tc.want != nil && (p != nil || !got.Equal(User(*tc.want))) {
				t.Errorf("got %s (problem: %v), want %+v", got.Describe(), p, *tc.want)
			}
			if tc.want == nil && (!p.Has(tc.reason) || !strings.Contains(p.Message, tc.words)) {
				t.Errorf("got the problem %+v, want %s with the words %s", p, tc.reason, tc.words)
			}
		})
	}
}

package providerconfig

import (
	"strings"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// This file says which user a token has. Nobody gets a user or a role by leaving a field out,
// except the operator's own token under a namespace's own config.

// Asked returns the user that a token's spec asks a kind of config for.
func Asked(configKind string, u v1alpha1.User) coder.User {
	switch {
	case u.Roles != nil:
		return User(u)
	case configKind == v1alpha1.ClusterProviderConfigKind:
		return coder.User{Name: u.Name, FollowsGrant: true}
	case u.Name == "":
		return coder.User{Name: v1alpha1.DefaultUser, Roles: []string{"owner"}, Organizations: []coder.Membership{{Name: coder.DefaultOrganization}}}
	}
	// Admission refuses a user without roles here. If one is stored all the same, it has none.
	return User(u)
}

// AskedBy is Asked for an OperatorToken.
func AskedBy(t *v1alpha1.OperatorToken) coder.User {
	return Asked(t.Spec.ProviderConfigRef.Kind, t.Spec.ForProvider.User)
}

// Observed returns how a status shows a user of the database.
func Observed(u coder.User) v1alpha1.ObservedUser {
	observed := v1alpha1.ObservedUser{Name: u.Name, Roles: u.Roles}
	for _, m := range u.Organizations {
		observed.Organizations = append(observed.Organizations, v1alpha1.ObservedMembership{Name: m.Name, Roles: m.Roles})
	}
	return observed
}

// Grant returns the user that a namespace gets for what it asks, or why it gets none. had is the
// user that the token has had so far, or the zero User.
func (c *Config) Grant(namespace string, asked, had coder.User) (coder.User, *problem.Problem) {
	grants := c.Grants().For(namespace)
	if !asked.FollowsGrant {
		if grants.Allow(namespace, asked) {
			return asked, nil
		}
		return asked, c.notGranted(namespace, asked.Describe(), "ask for exactly what is granted, or give only user.name")
	}

	users := grants.Supply(namespace, asked.Name, had)
	switch {
	case len(users) == 1:
		return users[0], nil
	case len(users) > 1:
		return asked, problem.New(problem.AmbiguousUser, "ClusterProviderConfig %q grants this namespace %s; choose one with user.name, and with its roles if the names are the same",
			c.Object.GetName(), describeUsers(users))
	case grants.AllowAnyUser(namespace):
		return asked, problem.New(problem.NotGranted, "ClusterProviderConfig %q lets this namespace have any user, and so supplies none; write user.name and user.roles",
			c.Object.GetName())
	case asked.Name == "":
		return asked, c.notGranted(namespace, "a user", "")
	}
	return asked, c.notGranted(namespace, `user "`+asked.Name+`"`, "ask for that name, or leave user out")
}

// notGranted is for a namespace that may not have just any user. advice is for one that has other grants.
func (c *Config) notGranted(namespace, asked, advice string) *problem.Problem {
	granted := c.Grants().Supply(namespace, "", coder.User{})
	if len(granted) == 0 {
		return problem.New(problem.NotGranted, "ClusterProviderConfig %q has no grant for namespace %q; ask its owner to add one for %s", c.Object.GetName(), namespace, asked)
	}
	return problem.New(problem.NotGranted, "the spec asks for %s, but ClusterProviderConfig %q grants this namespace only %s; %s",
		asked, c.Object.GetName(), describeUsers(granted), advice)
}

func describeUsers(users []coder.User) string {
	described := make([]string, len(users))
	for i, user := range users {
		described[i] = user.Describe()
	}
	return strings.Join(described, ", or ")
}

// Admits reports whether a namespace may use the config for what it asks, although it may yet
// have to choose among several users.
func (c *Config) Admits(namespace string, asked coder.User) bool {
	_, p := c.Grant(namespace, asked, coder.User{})
	return p.Unless(problem.AmbiguousUser) == nil
}

// User converts a user from the API's type.
func User(u v1alpha1.User) coder.User {
	user := coder.User{Name: u.Name, Regular: u.Type == v1alpha1.UserTypeRegular, Roles: u.Roles}
	for _, m := range u.Organizations {
		user.Organizations = append(user.Organizations, coder.Membership{Name: m.Name, Roles: m.Roles})
	}
	return user
}

package main

import (
	"strings"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// These rules keep anyone from getting a user or a role by leaving a field out.

const listRoles = "a user must list its roles: write roles: [] for none, or roles: [owner] for an owner"

// addUserRule requires the roles of a token's user, unless a grant is to supply them. It is for
// the spec of an OperatorToken, a ControlPlane and a TokenExchange.
func addUserRule(s *extv1.JSONSchemaProps) {
	// Each of those specs has one of these fields, which says where its user is.
	var user string
	for field, path := range map[string]string{"forProvider": "forProvider.user", "operatorAccess": "operatorAccess.token.user", "trust": "user"} {
		if _, ok := s.Properties[field]; ok {
			user = path
		}
	}
	if user == "" {
		return
	}

	// The organizations have a default, so a user with only a name has that.
	const rule = "!has(USER) || has(USER.roles) || " +
		"has(self.providerConfigRef) && self.providerConfigRef.kind == 'ClusterProviderConfig' && !has(USER.type) && " +
		"size(USER.organizations) == 1 && USER.organizations[0].name == 'default' && !has(USER.organizations[0].roles)"
	s.XValidations = append(s.XValidations, extv1.ValidationRule{
		Rule:      strings.ReplaceAll(rule, "USER", "self."+user),
		Message:   listRoles + "; under a ClusterProviderConfig, give only its name to get the grant's roles",
		FieldPath: "." + user + ".roles",
	})
}

// addExchangeUserRules gives a TokenExchange no default user, and none that could make itself a lasting key.
func addExchangeUserRules(s *extv1.JSONSchemaProps) {
	if _, ok := s.Properties["trust"]; !ok {
		return
	}
	s.XValidations = append(s.XValidations,
		extv1.ValidationRule{
			Rule: "has(self.user) || self.providerConfigRef.kind == 'ClusterProviderConfig'", FieldPath: ".user",
			Message: "under a ProviderConfig, write user with its name and roles",
		},
		extv1.ValidationRule{
			Rule: "!has(self.user) || !has(self.user.type) || self.user.type == 'System'", FieldPath: ".user.type",
			Message: "must be System, since a Regular user's token can be turned into a session that outlives it",
		},
	)
}

// addGrantUserRules requires each grant to say whom it allows.
//
// A grant that was stored with neither user nor anyUser allows any user. The API server checks a
// list as a whole, so it would refuse to withdraw one grant while such another is left. Those may
// therefore stay and shrink, but not grow or multiply. Comparing each namespace with each would
// exceed the API server's limit on the cost of a rule, so shrinking goes by their number.
func addGrantUserRules(s *extv1.JSONSchemaProps) {
	grants, ok := s.Properties["grants"]
	if !ok {
		return
	}
	grant := grants.Items.Schema
	grant.XValidations = append(grant.XValidations,
		extv1.ValidationRule{Rule: "!has(self.anyUser) || self.anyUser != has(self.user)", Message: "set either user or anyUser: true", FieldPath: ".anyUser"},
		extv1.ValidationRule{Rule: "!has(self.user) || has(self.user.roles)", Message: listRoles, FieldPath: ".user.roles"},
	)

	const message = "each grant must have a user, or anyUser: true, which allows owners too"
	expand := strings.NewReplacer("NEITHER(g)", "!has(g.user) && !has(g.anyUser)", "NEITHER(o)", "!has(o.user) && !has(o.anyUser)").Replace
	grants.XValidations = append(grants.XValidations,
		extv1.ValidationRule{Message: message, OptionalOldSelf: new(true), Rule: expand("oldSelf.hasValue() || !self.exists(g, NEITHER(g))")},
		extv1.ValidationRule{Message: message, Rule: expand("size(self.filter(g, NEITHER(g))) <= size(oldSelf.filter(o, NEITHER(o)))")},
		extv1.ValidationRule{Message: message, Rule: expand("oldSelf.exists(o, NEITHER(o) && '*' in o.namespaces) || !self.exists(g, NEITHER(g) && ('*' in g.namespaces || " +
			"!oldSelf.exists(o, NEITHER(o) && (size(g.namespaces) < size(o.namespaces) || g.namespaces == o.namespaces))))")},
	)
	s.Properties["grants"] = grants
}

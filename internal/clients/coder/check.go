package coder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Coder keeps its built-in roles in code, and only custom ones in the database.
var (
	builtInSiteRoles         = []string{"owner", "template-admin", "user-admin", "auditor"}
	builtInOrganizationRoles = []string{
		"organization-admin", "organization-auditor", "organization-user-admin",
		"organization-template-admin", "organization-workspace-creation-ban",
	}
)

// checkMemory is how long a check that has passed stands for the next like it.
const checkMemory = time.Second

// Access is what a token may do.
type Access struct {
	User              User
	Scopes, AllowList []string
}

// Check says whether the database knows everything that a names. Coder checks
// this in its API, which the provider goes past; one unknown name in a row
// breaks Coder's own listings.
func (c *Client) Check(ctx context.Context, conn Connection, deploymentID string, a Access) error {
	// Tokens that are created together mostly name the same things.
	key := fmt.Sprintf("%x %q %q %q %q %q", conn.Key(), deploymentID, a.Scopes, a.AllowList, a.User.Roles, a.User.memberships())
	if _, passed := c.passed.Load(key); passed {
		return nil
	}
	err := c.transact(ctx, conn, deploymentID, readOnly, func(ctx context.Context, t *tx) error {
		_, err := t.check(ctx, a)
		return err
	})
	if err == nil {
		c.passed.Store(key, struct{}{})
		time.AfterFunc(checkMemory, func() { c.passed.Delete(key) })
	}
	return err
}

// An organization is listed with its custom roles.
type organization struct {
	Membership

	ID string `json:"id"`
}

const vocabularySQL = `
SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = 'api_key_scope'::regtype AND strpos(enumlabel, ':') > 0),
       ARRAY(SELECT name FROM custom_roles WHERE organization_id IS NULL),
       coalesce((SELECT json_agg(json_build_object('id', o.id, 'name', o.name, 'default', o.is_default,
                                                   'roles', ARRAY(SELECT name FROM custom_roles WHERE organization_id = o.id)))
                 FROM organizations o WHERE NOT o.deleted), '[]')`

// check returns the organizations that the user is to be a member of.
func (t *tx) check(ctx context.Context, a Access) ([]organization, error) {
	var scopes, customRoles []string
	var organizations []organization
	if err := t.QueryRow(ctx, vocabularySQL).Scan(&scopes, &customRoles, &organizations); err != nil {
		return nil, err
	}
	if scope, ok := firstUnknown(a.Scopes, scopes); ok {
		return nil, problem.New(v1alpha1.ReasonUnknownScope, "this Coder has no scope %q; use one of its API key scopes, such as coder:all or template:read", scope)
	}
	for _, entry := range a.AllowList {
		// Every type of resource has scopes, which start with its name.
		kind, _, _ := strings.Cut(entry, ":")
		known := kind != "coder" && slices.ContainsFunc(scopes, func(s string) bool { return strings.HasPrefix(s, kind+":") })
		if kind != "*" && !known {
			return nil, problem.New(v1alpha1.ReasonUnknownResourceType, "this Coder has no type of resource %q; in allowList use one such as template or workspace", kind)
		}
	}
	known := slices.Concat(builtInSiteRoles, customRoles)
	if role, ok := firstUnknown(siteRoles(a.User.Roles), known); ok {
		return nil, problem.New(v1alpha1.ReasonUnknownRole, "this Coder has no site-wide role %q; use one of %s", role, strings.Join(builtInSiteRoles, ", "))
	}

	var joined []organization
	for _, m := range a.User.Organizations {
		i := slices.IndexFunc(organizations, func(o organization) bool { return m.names(o.Membership) })
		if i < 0 {
			return nil, problem.New(v1alpha1.ReasonUnknownOrganization, "this Coder has no organization %q; create it, or use %q", m.Name, v1alpha1.DefaultOrganization)
		}
		if role, ok := firstUnknown(organizationRoles(m.Roles), slices.Concat(builtInOrganizationRoles, organizations[i].Roles)); ok {
			return nil, problem.New(v1alpha1.ReasonUnknownRole, "organization %q has no role %q; use one of its custom roles, or of %s", m.Name, role, strings.Join(builtInOrganizationRoles, ", "))
		}
		joined = append(joined, organizations[i])
	}
	return joined, nil
}

func firstUnknown(names, known []string) (string, bool) {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return name, true
		}
	}
	return "", false
}

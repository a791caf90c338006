package coderdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Tokens that are created together mostly ask for the same access. So a check
// that has passed is not repeated for this long.
const checkMemory = time.Second

// Check returns a problem unless Coder knows every scope, role and organization
// in a. Coder checks these in its API, which the provider bypasses, and one
// unknown name in a row breaks Coder's own listings.
//
// It returns the proven entries that Coder has removed, and that the token must go without.
func (c *Client) Check(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access) (removed []string, err error) {
	key := fmt.Sprintf("%x %q %q %q %q %#v", conn.Key(), deploymentID, a.Scopes, a.AllowList, a.User.Roles, a.User.Organizations)
	if _, passed := c.passedChecks.Load(key); passed {
		return nil, nil
	}
	err = c.transact(ctx, conn, deploymentID, readOnly, func(ctx context.Context, t *tx) (err error) {
		if a.User, err = t.withoutMovedRole(ctx, a.User); err != nil {
			return err
		}
		v, err := t.readVocabulary(ctx)
		if err != nil {
			return err
		}
		removed = v.removedFrom(a)
		_, err = v.check(a.Without(removed))
		return err
	})
	if err == nil && len(removed) == 0 {
		c.passedChecks.Store(key, struct{}{})
		time.AfterFunc(checkMemory, func() { c.passedChecks.Delete(key) })
	}
	return removed, err
}

// CheckUsers says for each of some users why it could never get a token, or nil.
func (c *Client) CheckUsers(ctx context.Context, conn coder.Connection, deploymentID string, users []coder.User) ([]*problem.Problem, error) {
	var query coder.Query
	for _, u := range users {
		query.Users = append(query.Users, u.Name)
	}
	problems := make([]*problem.Problem, len(users))
	err := c.transact(ctx, conn, deploymentID, readOnly, func(ctx context.Context, t *tx) error {
		v, err := t.readVocabulary(ctx)
		if err != nil {
			return err
		}
		l, err := t.list(ctx, &pgx.Batch{}, query, withoutCounts)
		for i, u := range users {
			account := l.Accounts[strings.ToLower(u.Name)]
			_, unknown := v.checkUser(withoutMovedRoleOf(account, u))
			problems[i] = cmp.Or(unknown, account.CheckCanBe(u))
		}
		return err
	})
	return problems, err
}

// withoutMovedRole is withoutMovedRoleOf for a user that has not been looked up.
func (t *tx) withoutMovedRole(ctx context.Context, u coder.User) (coder.User, error) {
	if !slices.Contains(u.Roles, coder.AgentsAccess) {
		return u, nil
	}
	l, err := t.list(ctx, &pgx.Batch{}, coder.Query{Users: []string{u.Name}}, withoutCounts)
	return withoutMovedRoleOf(l.Accounts[strings.ToLower(u.Name)], u), err
}

// withoutMovedRoleOf leaves agents-access out of an existing user's site-wide roles, once a migration has moved
// it to the organizations. The spec was right before that upgrade, and must go on renewing. account may be nil.
func withoutMovedRoleOf(account *coder.Account, u coder.User) coder.User {
	if account.IsProviderUser(u.Name) && account.SchemaVersion >= coder.AgentsAccessMoved {
		u.Roles = slices.DeleteFunc(u.SiteRoles(), func(role string) bool { return role == coder.AgentsAccess })
	}
	return u
}

// An organization has its custom roles in Roles.
type organization struct {
	coder.Membership

	ID string `json:"id"`
}

// Coder keeps internal roles among the custom ones, and its API gives them to nobody.
// Before migration 406 there is no column is_system, so it is read through JSON.
const vocabularySQL = `
WITH assignable AS (SELECT name, organization_id FROM custom_roles r WHERE to_jsonb(r) ->> 'is_system' IS DISTINCT FROM 'true')
SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = 'api_key_scope'::regtype AND strpos(enumlabel, ':') > 0),
       ARRAY(SELECT name FROM assignable WHERE organization_id IS NULL),
       coalesce((SELECT json_agg(json_build_object('id', o.id, 'name', o.name, 'default', o.is_default,
                                                   'roles', ARRAY(SELECT name FROM assignable WHERE organization_id = o.id)))
                 FROM organizations o WHERE NOT o.deleted), '[]')`

// A vocabulary has the names that one Coder knows.
type vocabulary struct {
	schemaVersion       int64
	scopes, customRoles []string
	organizations       []organization
}

func (t *tx) readVocabulary(ctx context.Context) (vocabulary, error) {
	v := vocabulary{schemaVersion: t.SchemaVersion}
	err := t.QueryRow(ctx, vocabularySQL).Scan(&v.scopes, &v.customRoles, &v.organizations)
	return v, err
}

// check returns the organizations that the user is to be a member of.
func (t *tx) check(ctx context.Context, a coder.Access) ([]organization, error) {
	v, err := t.readVocabulary(ctx)
	if err != nil {
		return nil, err
	}
	return v.check(a)
}

func (v vocabulary) check(a coder.Access) ([]organization, error) {
	joined, p := v.checkUser(a.User)
	if p = cmp.Or(v.checkScopes(a), p); p != nil {
		return nil, p
	}
	return joined, nil
}

func (v vocabulary) checkScopes(a coder.Access) *problem.Problem {
	if scope, ok := firstUnknown(a.Scopes, v.scopes); ok {
		return problem.New(problem.UnknownScope, "this Coder has no scope %q; use one of its API key scopes, of which the nearest are %s", scope, strings.Join(nearestScopes(scope, v.scopes), ", "))
	}
	for _, entry := range a.AllowList {
		if kind, _, _ := strings.Cut(entry, ":"); !v.hasResourceType(kind) {
			return problem.New(problem.UnknownResourceType, "this Coder has no type of resource %q; in allowList use one such as template or workspace", kind)
		}
	}
	return nil
}

// Every type of resource has scopes, which start with its name.
func (v vocabulary) hasResourceType(kind string) bool {
	return kind == "*" || kind != "coder" && slices.ContainsFunc(v.scopes, func(s string) bool { return strings.HasPrefix(s, kind+":") })
}

// removedFrom returns the proven entries that this Coder does not know. It returns none if that
// would leave a list empty, since Coder has no token without a scope or without an allow list.
func (v vocabulary) removedFrom(a coder.Access) []string {
	removed := slices.DeleteFunc(slices.Clone(a.Proven), func(entry string) bool {
		kind, _, _ := strings.Cut(entry, ":")
		return slices.Contains(v.scopes, entry) || slices.Contains(a.AllowList, entry) && v.hasResourceType(kind)
	})
	if left := a.Without(removed); len(left.Scopes) == 0 || len(left.AllowList) == 0 {
		return nil
	}
	return removed
}

// checkUser returns the organizations that the user is to be a member of.
func (v vocabulary) checkUser(u coder.User) ([]organization, *problem.Problem) {
	builtInSiteRoles, builtInOrganizationRoles := coder.BuiltInRoles(v.schemaVersion)
	if role, ok := firstUnknown(u.SiteRoles(), slices.Concat(builtInSiteRoles, v.customRoles)); ok {
		return nil, problem.New(problem.UnknownRole, "this Coder has no site-wide role %q; use one of %s", role, strings.Join(builtInSiteRoles, ", "))
	}

	var joined []organization
	for _, m := range u.Organizations {
		i := slices.IndexFunc(v.organizations, func(o organization) bool { return m.RefersTo(o.Membership) })
		if i < 0 {
			return nil, problem.New(problem.UnknownOrganization, "this Coder has no organization %q; create it, or use %q", m.Name, coder.DefaultOrganization)
		}
		if role, ok := firstUnknown(m.StoredRoles(), slices.Concat(builtInOrganizationRoles, v.organizations[i].Roles)); ok {
			return nil, problem.New(problem.UnknownRole, "organization %q has no role %q; use one of its custom roles, or of %s", m.Name, role, strings.Join(builtInOrganizationRoles, ", "))
		}
		joined = append(joined, v.organizations[i])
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
